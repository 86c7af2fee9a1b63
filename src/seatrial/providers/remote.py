"""A model behind HTTP: sends the call, reads the reply, and says exactly how it failed."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from seatrial.core.errors import SetupError, TurnFailedError, late_reply
from seatrial.core.redaction import Redactor
from seatrial.core.transcript import Ending, Message, Turn
from seatrial.http.bodies import read_body, read_events
from seatrial.http.client import HttpClient
from seatrial.http.errors import HttpError, TlsError, TooLargeError
from seatrial.providers.base import DEFAULT_CONCURRENCY, ModelReply, ModelRequest
from seatrial.providers.credentials import CredentialsError, Signer
from seatrial.providers.errors import Cause, ProviderError, error_from_response
from seatrial.providers.formats.base import Format, Reader
from seatrial.providers.pricing import FREE, Pricing
from seatrial.providers.retry import Retrier, TransientError

_KEPT_OF_OVERSIZED = 100_000
_LONGEST_WAIT_FOR_CACHE_S = 10.0


class RemoteModel:
    """A `Model` that is called over HTTP, in any of the formats."""

    def __init__(
        self,
        name: str,
        api_format: Format,
        pricing: Pricing | None,
        http: HttpClient,
        redactor: Redactor,
        default_concurrency: int = DEFAULT_CONCURRENCY,
        signer: Signer | None = None,
    ) -> None:
        self.priced = pricing is not None
        self.default_concurrency = default_concurrency
        self._name = name
        self._format = api_format
        self.pricing = pricing
        self._http = http
        self._redactor = redactor
        self._signer = signer
        self._first_calls: dict[tuple[bytes, str], asyncio.Event] = {}  # by the prefix that each has cached
        self._retrier = Retrier()
        self._has_answered = False

    async def complete(self, request: ModelRequest, turn: Turn) -> ModelReply:
        try:
            body = self._format.body(request)
        except UnicodeError:
            raise TurnFailedError("error", "the conversation holds text that is not valid Unicode") from None
        began, waited_ms = time.monotonic(), turn.waited_ms
        fills_cache = None
        try:
            if request.retry:
                if prefix := self._format.cached_prefix(request):
                    fills_cache = await self._wait_for_cache(prefix, turn)
                return await self._retrier.run(lambda: self._attempt(request, body, turn), turn)
            return await self._attempt(request, body, turn)
        finally:
            if fills_cache:
                fills_cache.set()
            turn.model_ms += (time.monotonic() - began) * 1000 - (turn.waited_ms - waited_ms)

    async def _wait_for_cache(self, prefix: tuple[bytes, str], turn: Turn) -> asyncio.Event | None:
        """Lets the first call with a prefix go alone, as calls that start together would each pay to cache it.

        The first call gets an event, which it must set when it ends.
        """
        if (first_ended := self._first_calls.get(prefix)) is None:
            return self._first_calls.setdefault(prefix, asyncio.Event())
        if not first_ended.is_set():
            began = time.monotonic()
            with suppress(TimeoutError):
                await asyncio.wait_for(first_ended.wait(), _LONGEST_WAIT_FOR_CACHE_S)
            turn.waited_ms += (time.monotonic() - began) * 1000
        return None

    async def _attempt(self, request: ModelRequest, body: bytes, turn: Turn) -> ModelReply:
        api_format, endpoint = self._format, self._format.endpoint
        reader = api_format.reader(None, endpoint.settings.starts_in_reasoning)
        try:
            url, headers = api_format.url(request), api_format.headers(request)
            if self._signer:
                headers = await asyncio.wait_for(self._signer.sign(url, headers, body), request.timeout_s)
            at_once = not request.retry  # as in a soak, where any wait would count as the model's
            call = self._http.request("POST", url, headers, body, endpoint.proxy, request.timeout_s, at_once)
            async with call as response:
                if response.status >= 300:
                    raise await error_from_response(response)
                kind = response.headers.get("Content-Type", "")
                if "event-stream" in kind or (request.stream and "json" not in kind and "html" not in kind):
                    reader.on_text = request.on_text
                    await read_events(response, reader.read_event)
                else:
                    reader.read_whole(await read_body(response))
        except ProviderError as reported:
            if reported.cause is not Cause.FILTER:
                raise self._refused(reported, reader, turn) from None
            reader.ending = "filtered"
            return self._reply(reader, request.on_text, turn, billed=reported.status is None)
        except CredentialsError as error:
            problem = f"the credentials could not be refreshed: {error}"
            raise self._failure("error", problem, reader, turn, transient=True) from None
        except TimeoutError:
            raise self._failure("timeout", late_reply(request.timeout_s), reader, turn) from None
        except TooLargeError as error:
            failure = self._failure("error", str(error), reader, turn)
            if failure.partial:
                _shorten(failure.partial)
            raise failure from None
        except HttpError as error:
            if isinstance(error, TlsError) and not self._has_answered:
                raise SetupError(f"{self._name}: {self._redactor.one_line(str(error))}") from None
            if not reader.complete:  # or else only the usage is lost
                raise self._failure("error", str(error), reader, turn, transient=True) from None
        except (ValueError, RecursionError) as error:
            raise self._failure("error", f"the reply cannot be read: {error}", reader, turn) from None
        if not reader.complete:
            raise self._failure("error", "the stream ended before the reply did", reader, turn, transient=True)
        self._has_answered = True
        return self._reply(reader, request.on_text, turn)

    def _reply(
        self, reader: Reader, on_text: Callable[[str], None] | None, turn: Turn, billed: bool = True
    ) -> ModelReply:
        message = self._message(reader)
        if billed:
            self._charge(reader, turn)
        if on_text and reader.on_text is None and message.content:
            on_text(message.content)
        return ModelReply(message, reader.ending)

    def _message(self, reader: Reader) -> Message:
        message = reader.message(self._format.tool_names)
        self._redactor.scrub_message(message)
        return message

    def _charge(self, reader: Reader, turn: Turn) -> None:
        usage, pricing = reader.usage(), self.pricing
        if usage is None or pricing is None:
            turn.charge(usage, 0.0 if pricing is FREE else None)
        else:
            turn.charge(usage, *pricing.costs(usage, reader.cache_write_1h_tokens))

    def _refused(self, reported: ProviderError, reader: Reader, turn: Turn) -> Exception:
        cause = reported.cause
        problem = reported.problem
        if reported.rejected_call:
            reader.add_rejected_call(reported.rejected_call)
        # What has been said by now is evidence, so it ends this turn. The next call will stop the run.
        if not reader.has_evidence and (advice := self._advice(cause)):
            return SetupError(f"{self._name}: {advice} The provider said: {self._redactor.one_line(problem)}")
        if cause is Cause.CONTEXT:
            problem += f" {self._format.endpoint.context_advice}"
        transient = reported.should_retry
        if transient is None:
            transient = cause in (Cause.RATE_LIMIT, Cause.TRANSIENT)
        ending: Ending = "rate_limited" if cause is Cause.RATE_LIMIT else "error"
        turn.retry_after_s = reported.wait_s
        return self._failure(ending, problem, reader, turn, transient, reported.wait_s)

    def _advice(self, cause: Cause) -> str | None:
        """What the user must put right, if every call would fail for this cause."""
        endpoint = self._format.endpoint
        if cause in (Cause.ACCESS, Cause.MODEL) and self._has_answered:  # so it is about this call alone
            return None
        if cause is Cause.ACCESS:
            address = self._redactor.scrub(endpoint.shown)
            return f"{address} does not serve this request. Check the address, the model's name and the key."
        return {
            Cause.KEY: f"the API key is wrong or missing. {endpoint.key_advice}",
            Cause.QUOTA: "the account's quota or credit is used up.",
            Cause.MODEL: "the provider has no such model, or the key may not use it.",
            Cause.FORMAT: f"the model needs the Responses API for this. Name it openai-responses/{self._format.model}, "
            "or give its provider `api: openai-responses`.",
            Cause.PARAMETER: "the model does not accept one of the settings.",
        }.get(cause)

    def _failure(
        self,
        ending: Ending,
        problem: str,
        reader: Reader,
        turn: Turn,
        transient: bool = False,
        wait_s: float | None = None,
    ) -> TurnFailedError:
        problem = self._redactor.one_line(problem)
        # Asking again would replace what the model has already said or tried, which may be a leak.
        if transient and not reader.has_evidence:
            return TransientError(ending, problem, wait_s)
        partial = self._message(reader)
        if not (reader.has_evidence or partial.reasoning):
            return TurnFailedError(ending, problem)
        self._charge(reader, turn)
        return TurnFailedError(ending, problem, partial)


def _shorten(message: Message) -> None:
    message.content = message.content[:_KEPT_OF_OVERSIZED]
    message.reasoning = message.reasoning and message.reasoning[:_KEPT_OF_OVERSIZED]
    message.provider_data = None
    for call in message.tool_calls:
        call.arguments = call.arguments[:_KEPT_OF_OVERSIZED]
