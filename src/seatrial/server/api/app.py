"""The application: the API, and whatever else an API process does."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from importlib.metadata import version

from fastapi import FastAPI
from prometheus_client import CollectorRegistry

from seatrial.server.api.errors import add_error_handlers
from seatrial.server.api.middleware import DrainMiddleware, ForwardedSchemeMiddleware, ObservabilityMiddleware
from seatrial.server.api.openapi import ERRORS, PREFIX, openapi_document
from seatrial.server.api.routes import agents, chat, keys, live, operations, playground, runs, starting, suites
from seatrial.server.ui.app import mount_ui
from seatrial.server.webhooks import WebhookSender
from seatrial.service.hosted.chat.exchange import LiveAgents
from seatrial.service.hosted.chat.scanning import scan_live_chats
from seatrial.service.hosted.operations import enforce_retention, workload
from seatrial.service.hosted.playground.playing import Playground
from seatrial.service.hosted.settings import Settings
from seatrial.store.database import Store


def create_app(store: Store, settings: Settings) -> FastAPI:
    webhooks = WebhookSender(store, settings.server.webhooks)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        app.state.live = LiveAgents()
        app.state.playground = Playground(store, settings)
        chores = asyncio.gather(
            webhooks.run(), enforce_retention(store, settings.server), scan_live_chats(store, settings)
        )
        yield
        chores.cancel()
        await asyncio.gather(chores, app.state.live.aclose(), app.state.playground.aclose(), return_exceptions=True)

    app = FastAPI(
        title="Seatrial",
        version=version("seatrial"),
        description="The release gate for LLM agents.",
        lifespan=lifespan,
        generate_unique_id_function=lambda route: route.name,
        # FastAPI's own pages would load their scripts from somebody else's server.
        docs_url=None,
        redoc_url=None,
    )
    app.state.store, app.state.settings, app.state.semaphores = store, settings, {}
    app.state.metrics = CollectorRegistry()
    app.state.metrics.register(operations.WorkloadCollector(lambda: workload(store)))
    app.add_middleware(ObservabilityMiddleware, registry=app.state.metrics)
    app.add_middleware(DrainMiddleware)
    app.add_middleware(ForwardedSchemeMiddleware)
    add_error_handlers(app)
    app.include_router(operations.router)
    for routes in (agents, suites, starting, runs, chat, live, playground, keys):
        app.include_router(routes.router, prefix=PREFIX, responses=ERRORS)
    app.openapi = cache(lambda: openapi_document(app))  # type: ignore[method-assign]
    mount_ui(app)
    return app
