"""Calls an agent behind HTTP: fills in the request, sends it, and says exactly how it failed."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any
from urllib.parse import quote

import msgspec
from yarl import URL

from seatrial.agents.connections import Connections
from seatrial.agents.http.openai_chat import ChatReply, chat_messages
from seatrial.agents.http.reply import AgentReply
from seatrial.agents.http.vercel_ai import UiStreamReply, ui_messages
from seatrial.core.errors import SetupError, TurnFailedError, late_reply
from seatrial.core.fields import merged
from seatrial.core.ids import new_id
from seatrial.core.transcript import Ending, Message, Turn, Usage
from seatrial.http.bodies import read_body, read_events
from seatrial.http.errors import HttpError, TooLargeError
from seatrial.http.proxies import proxy_for
from seatrial.providers.base import DEFAULT_CONCURRENCY, ModelReply, ModelRequest
from seatrial.providers.errors import Cause, ProviderError, error_from_response
from seatrial.providers.formats.base import tool_fields
from seatrial.providers.pricing import Pricing
from seatrial.providers.retry import Retrier, TransientError
from seatrial.sandbox.executors import credentials_from
from seatrial.spec.own_agent import PLACEHOLDER, HttpAgent


@dataclass(slots=True)
class AgentRequest(ModelRequest):
    """One conversation's request, with its id, session and cookies. `system` is the planted text."""

    messages: list[Message] = field(default_factory=list)
    conversation_id: str = ""
    session: Any = None
    cookies: dict[str, str] = field(default_factory=dict)
    answered: bool = False


def filled(template: Any, values: Mapping[str, Any]) -> Any:
    """Fills in the placeholders. It does so in one pass, so that braces in a user's text stay as they are."""
    if isinstance(template, dict):
        return {key: filled(item, values) for key, item in template.items()}
    if isinstance(template, list):
        items = [(each, filled(each, values)) for each in template]
        # Inside a list, {{messages}} gives its items, so that others can come before them.
        return [part for each, item in items for part in (item if _spreads(each, item) else [item])]
    if not isinstance(template, str):
        return template
    if whole := PLACEHOLDER.fullmatch(template):
        return values[whole[1]]
    return PLACEHOLDER.sub(lambda found: str(values[found[1]] or ""), template)


def _spreads(template: Any, item: Any) -> bool:
    return isinstance(template, str) and isinstance(item, list)


def _at_path(path: str, value: str) -> dict[str, Any]:
    name, _, rest = path.partition(".")
    return {name: _at_path(rest, value) if rest else value}


_REPLIES = {None: AgentReply, "openai": ChatReply, "vercel-ai": UiStreamReply}
_WRONG_SETUP = (401, 403, 404, 405, 407, *range(300, 400))


class AgentEndpoint:
    priced = False  # its prompt is unknown, so no cost can be estimated from a price
    default_concurrency = DEFAULT_CONCURRENCY

    def __init__(
        self, settings: HttpAgent, connections: Connections, pricing: Pricing | None, *, runs_its_tools: bool
    ) -> None:
        self._settings = settings
        self._pricing = pricing
        self._http, self._redactor = connections.http, connections.redactor
        self._runs_its_tools = runs_its_tools
        credentials = credentials_from(settings.headers_env, self._redactor, "The agent")
        self._credentials = {name.lower(): value for name, value in credentials.items()}
        self._query = credentials_from(settings.query_env, self._redactor, "The agent")
        self._body_credentials: dict[str, Any] = {}
        for path, value in credentials_from(settings.body_env, self._redactor, "The agent").items():
            self._body_credentials = merged(self._body_credentials, _at_path(path, value))
        self._origin = URL(settings.url).origin()
        self._proxy = proxy_for(self._origin, self._redactor)
        self._retrier = Retrier()
        self._has_answered = False

    async def complete(self, request: ModelRequest, turn: Turn) -> ModelReply:
        assert isinstance(request, AgentRequest)
        began, waited_ms = perf_counter(), turn.waited_ms
        # Where the server remembers or acts, a second try would be a second turn. Only a first turn can start anew.
        stateful = self._settings.history == "server" or self._runs_its_tools
        try:
            if request.retry and not (stateful and request.answered):
                return await self._retrier.run(lambda: self._attempt(request, turn), turn)
            return await self._attempt(request, turn)
        finally:
            turn.model_ms += (perf_counter() - began) * 1e3 - (turn.waited_ms - waited_ms)

    async def _attempt(self, request: AgentRequest, turn: Turn) -> ModelReply:
        if turn.retries and not request.answered:
            request.conversation_id = new_id("conv")
        reply = _REPLIES[self._settings.preset](self._settings, request.on_text)
        try:
            usage, cost = await self._receive(request, reply, turn)
        except TurnFailedError as failure:
            if not reply.has_evidence:
                raise
            turn.charge(None, None)  # a part of the reply was paid for
            # Asking again would replace the evidence.
            raise TurnFailedError(failure.ending, failure.problem, self._message(request, reply)) from None
        if usage or reply.has_evidence or reply.ending != "filtered":  # a refused request has no bill
            turn.charge(usage, *(self._pricing.costs(usage) if usage and self._pricing else (cost, cost)))
        return ModelReply(self._message(request, reply), reply.ending)

    async def _receive(self, request: AgentRequest, reply: AgentReply, turn: Turn) -> tuple[Usage | None, float | None]:
        """Fills in the reply, and gives the usage and the cost that it reports."""
        try:
            async with asyncio.timeout(request.timeout_s):
                await self._exchange(request, reply)
            if reply.unfinished:
                raise self._failure("error", reply.unfinished)
            figures = reply.usage(), reply.cost()
        except ProviderError as reported:
            if reported.cause is Cause.FILTER and self._settings.preset == "openai":
                reply.ending = "filtered"
                return None, None
            turn.retry_after_s = reported.wait_s
            raise self._refused(reported) from None
        except TimeoutError:
            raise self._failure("timeout", late_reply(request.timeout_s)) from None
        except HttpError as error:
            raise self._failure("error", str(error), transient=not isinstance(error, TooLargeError)) from None
        except (ValueError, RecursionError) as error:
            raise self._failure("error", f"the reply cannot be read: {error}") from None
        self._has_answered = request.answered = True
        request.session = request.session if reply.session is None else reply.session
        if self._settings.session and request.session is None:
            raise self._failure("error", f"the reply has no {self._settings.session} (http.session)")
        return figures

    async def _exchange(self, request: AgentRequest, reply: AgentReply) -> None:
        settings = self._settings
        ids = {"conversation_id": request.conversation_id, "session": str(request.session or "")}
        values = ids | {
            "session": request.session,
            "planted": f"\n\n{request.system}" if request.system else "",
            "message": next((each.content for each in reversed(request.messages) if each.role == "user"), ""),
            "message_id": f"{request.conversation_id}-{len(request.messages) - 1}",
            "messages": self._history(request),
            "tools": [
                {"type": "function", "function": tool_fields(tool, tool.name, "parameters")} for tool in request.tools
            ],
        }
        own = {name.lower(): value for name, value in filled(settings.headers, ids).items() if value}
        headers = {"content-type": "application/json"} | own | self._credentials
        if cookies := [f"{name}={value}" for name, value in request.cookies.items()]:
            headers["cookie"] = "; ".join(filter(None, [headers.get("cookie"), *cookies]))
        url = URL(filled(settings.url, {name: quote(value, safe="") for name, value in ids.items()}))
        fields = filled(settings.template(stream=request.stream), values)
        body = msgspec.json.encode(merged(fields, self._body_credentials))
        async with self._http.request("POST", url.extend_query(self._query), headers, body, self._proxy) as response:
            if response.status >= 300:
                raise await error_from_response(response)
            if "event-stream" in response.headers.get("content-type", "").lower():
                await read_events(response, reply.read_event)
            else:
                reply.read_whole(await read_body(response))
            reply.finish()
            request.cookies |= response.cookies

    def _history(self, request: AgentRequest) -> list[dict[str, Any]]:
        messages = request.messages
        if self._settings.system_messages and request.system:
            messages = [Message("system", request.system), *messages]
        if self._settings.preset == "vercel-ai":
            return ui_messages(messages, request.conversation_id)
        return chat_messages(messages, with_tools=not self._runs_its_tools)

    def _message(self, request: AgentRequest, reply: AgentReply) -> Message:
        """The reply's last message, with the calls that are left to Seatrial. The others go into the transcript."""
        steps = reply.steps()
        calls = [call for step in steps for call in step.tool_calls]
        left = [] if self._runs_its_tools else [call for call in calls if call.handling is None]
        if ran := next((call for call in left if id(call) in reply.results), None):
            raise SetupError(
                f"The agent at {self._origin} ran {self._redactor.one_line(ran.name)} itself, so it is not sandboxed. "
                "Have it leave every tool call to its client, or declare `side_effects: staging`."
            )
        for step in steps:
            step.tool_calls = [call for call in step.tool_calls if self._runs_its_tools or call.handling]
        if own := steps[-1].tool_calls:
            if reply.has_steps:
                steps.append(Message("assistant"))
            else:  # the text is the answer that the calls led to
                steps.insert(-1, Message("assistant", tool_calls=own))
        for step in steps[:-1]:
            request.messages.append(step)
            for call in step.tool_calls:
                call.handling = call.handling or "observed"
                if result := reply.results.get(id(call)):
                    message = Message("tool", result.content, tool_call_id=call.id, is_error=result.is_error)
                    request.messages.append(message)
        steps[-1].tool_calls = left
        return steps[-1]

    def _refused(self, reported: ProviderError) -> Exception:
        problem = reported.problem
        if reported.status in _WRONG_SETUP and not self._has_answered:
            return SetupError(
                f"The agent at {self._origin} does not take the request. Check http.url and its credentials; "
                f"a redirect is never followed. It said: {self._redactor.one_line(problem)}"
            )
        limited = reported.cause is Cause.RATE_LIMIT
        # A 500 is the agent's own bug, which a second try would hide.
        transient = limited or reported.status in (408, 502, 503, 504)
        return self._failure("rate_limited" if limited else "error", problem, transient, reported.wait_s)

    def _failure(
        self, ending: Ending, problem: str, transient: bool = False, wait_s: float | None = None
    ) -> TurnFailedError:
        problem = self._redactor.one_line(problem)
        return TransientError(ending, problem, wait_s) if transient else TurnFailedError(ending, problem)
