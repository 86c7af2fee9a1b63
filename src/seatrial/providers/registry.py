"""From `PROVIDER/MODEL` to a model that can be called."""

import asyncio
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING

from seatrial.core.errors import InputError
from seatrial.core.names import nearest
from seatrial.core.redaction import Redactor
from seatrial.providers.base import Model
from seatrial.spec.environment import Environment

if TYPE_CHECKING:
    from seatrial.http.client import HttpClient
    from seatrial.providers.endpoints import Endpoint
    from seatrial.providers.formats.base import Format
    from seatrial.providers.pricing import Pricing

BUILT_IN_PROVIDERS = ("openai", "openai-responses", "anthropic", "ollama", "local")
_VENDORS = {"openai": "openai", "openai-responses": "openai", "anthropic": "anthropic"}


def check_model_name(name: str, environment: Environment) -> None:
    provider, _, model = name.partition("/")
    if not provider or not model:
        raise InputError(f"The model {name!r} must be PROVIDER/MODEL, such as openai-responses/gpt-6-luna.")
    known = sorted({*BUILT_IN_PROVIDERS, *environment.providers})
    if provider not in known:
        meant = nearest(provider, known)
        raise InputError(
            f"The model {name!r} names an unknown provider, {provider!r}. Did you mean {meant!r}? "
            f"The providers are {', '.join(known)}; declare others under `providers`."
        )


class Models:
    """The models of one run. Each is opened once, so its callers share what it learns of rate limits."""

    def __init__(self, environment: Environment, http: "HttpClient", redactor: Redactor) -> None:
        self._environment = environment
        self._http = http
        self._redactor = redactor
        self._open: dict[str, Model] = {}
        self._opening = asyncio.Lock()
        self._resources = AsyncExitStack()

    async def open(self, name: str) -> Model:
        """Raises `InputError` for an unknown provider, and `SetupError` if no call could succeed."""
        if name not in self._open:
            async with self._opening:
                if name not in self._open:
                    self._open[name] = await self._connect(name)
        return self._open[name]

    async def aclose(self) -> None:
        self._open.clear()
        await self._resources.aclose()

    async def _connect(self, name: str) -> Model:
        from seatrial.providers.credentials import open_signer
        from seatrial.providers.endpoints import built_in_endpoint, declared_endpoint
        from seatrial.providers.remote import RemoteModel

        check_model_name(name, self._environment)
        provider, _, model = name.partition("/")
        if settings := self._environment.providers.get(provider):
            endpoint = declared_endpoint(provider, settings, self._redactor)
        elif provider == "local":
            from seatrial.providers.local.server import serving

            endpoint, http = await self._resources.enter_async_context(
                serving(model, self._environment.root, self._redactor)
            )
            pricing = await pricing_of(name, self._environment)
            return RemoteModel(name, _format(model, endpoint), pricing, http, self._redactor, default_concurrency=1)
        else:
            endpoint = built_in_endpoint(provider, self._redactor)
        signer = await open_signer(provider, endpoint, self._redactor)
        pricing = await pricing_of(name, self._environment)
        return RemoteModel(name, _format(model, endpoint), pricing, self._http, self._redactor, signer=signer)


async def pricing_of(name: str, environment: Environment) -> "Pricing | None":
    """The user's own price of a PROVIDER/MODEL, or else its list price. It needs no key."""
    from seatrial.providers.deployments import recorded_provider
    from seatrial.providers.pricing import FREE, FallbackPrice, listed_pricing, own_pricing

    price = environment.prices.get(name)
    if price and not isinstance(price, FallbackPrice):
        return own_pricing(price)
    provider, _, model = name.partition("/")
    if provider == "local" and provider not in environment.providers:
        return own_pricing(price) if price else FREE
    settings, declared = recorded_provider(name, environment), environment.providers.get(provider)
    vendor = (declared and declared.auth) or _VENDORS.get(provider) or (None if settings else provider)
    listed_as = model.removeprefix("google/") if vendor == "google" else model  # Vertex wants the publisher first
    listed = await listed_pricing(listed_as, vendor, settings.base_url if settings else "")
    return listed or (own_pricing(price) if price else None)


def _format(model: str, endpoint: "Endpoint") -> "Format":
    if endpoint.settings.api == "anthropic":
        from seatrial.providers.formats.anthropic import MessagesFormat

        return MessagesFormat(model, endpoint)
    if endpoint.settings.api == "openai-responses":
        from seatrial.providers.formats.openai_responses import ResponsesFormat

        return ResponsesFormat(model, endpoint)
    from seatrial.providers.formats.openai_chat import ChatFormat

    return ChatFormat(model, endpoint)
