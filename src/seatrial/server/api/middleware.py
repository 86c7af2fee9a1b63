"""Wraps every request: its id, its line in the log, its metrics, and the end of a refused upload."""

import asyncio
import logging
import re
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPMethod
from time import perf_counter

from prometheus_client import CollectorRegistry, Counter, Histogram
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from seatrial.core.errors import InputError
from seatrial.core.ids import new_id
from seatrial.server.api.errors import failure_response
from seatrial.server.api.openapi import PREFIX
from seatrial.service.hosted.errors import Problem, problem_of

LONGEST_DRAIN_S = 5

_USABLE_ID = re.compile(r"[\w.:-]{1,128}", re.ASCII)
_BUCKETS_S = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 30, 120, 600)

log = logging.getLogger(__name__)


class ObservabilityMiddleware:
    def __init__(self, app: ASGIApp, registry: CollectorRegistry) -> None:
        self._app = app
        labels = ("method", "route")
        self._requests = Counter("seatrial_http_requests", "Requests.", (*labels, "status"), registry=registry)
        self._seconds = Histogram(
            "seatrial_http_request_seconds", "Time to answer.", labels, registry=registry, buckets=_BUCKETS_S
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = perf_counter(), 0
        given = Headers(scope=scope).get("x-request-id", "")
        request_id = given if _USABLE_ID.fullmatch(given) else new_id("req")

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                headers = MutableHeaders(scope=message)
                headers["X-Request-Id"] = request_id
                headers.setdefault("X-Content-Type-Options", "nosniff")
                headers.setdefault("Cache-Control", "no-store")
            await send(message)

        app = self._app
        if "\0" in scope["path"] or b"%00" in scope["query_string"]:  # PostgreSQL cannot even compare it
            app = failure_response(problem_of(InputError("The address has a NUL character in it.")))
        try:
            await app(scope, receive, send_with_id)
        except Exception:
            log.exception("the request failed", extra={"fields": {"request_id": request_id}})
            if not status:
                problem = Problem(
                    code="internal", message=f"The server's log has the cause, as {request_id}.", status=500
                )
                await failure_response(problem, {"X-Should-Retry": "false"})(scope, receive, send_with_id)
        finally:
            self._record(scope, request_id, status, perf_counter() - started)

    def _record(self, scope: Scope, request_id: str, status: int, seconds: float) -> None:
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
        route = getattr(scope.get("route"), "path", "other")  # never the path itself, which has ids
        if scope["path"].startswith(PREFIX) and route.startswith("/"):
            route = PREFIX + route.removeprefix(PREFIX)
        self._requests.labels(method, route, status).inc()
        self._seconds.labels(method, route).observe(seconds)
        fields = {
            "request_id": request_id,
            "method": method,
            "path": scope["path"],
            "status": status,
            "duration_ms": round(seconds * 1e3, 1),
            "key_id": scope.get("state", {}).get("key_id"),
        }
        log.info("request", extra={"fields": fields})


@dataclass(frozen=True)
class ForwardedSchemeMiddleware:
    """Believes anyone who says that the request came over HTTPS. That only makes the cookie and redirects stricter."""

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            nearest_the_browser = Headers(scope=scope).get("x-forwarded-proto", "").partition(",")[0]
            if nearest_the_browser.strip().lower() == "https":
                scope["scheme"] = "https"
        await self.app(scope, receive, send)


@dataclass(frozen=True)
class DrainMiddleware:
    """Lets a client finish sending a refused body. To close at once would reset the connection before it reads why."""

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        unread, refused = scope.get("method") in ("POST", "PUT", "PATCH"), False

        async def noting_the_end() -> Message:
            nonlocal unread
            message = await receive()
            unread = unread and message.get("more_body", False)
            return message

        async def ending_late(message: Message) -> None:
            nonlocal refused
            refused = refused or message.get("status", 0) >= 400
            if unread and refused and message["type"] == "http.response.body" and not message.get("more_body"):
                await send({**message, "more_body": True})
                with suppress(TimeoutError):
                    async with asyncio.timeout(LONGEST_DRAIN_S):
                        while unread:
                            await noting_the_end()
                message = {"type": "http.response.body"}
            await send(message)

        await self.app(scope, noting_the_end, ending_late)
