"""One call of the agent's to a model: plants text in the request, and keeps unwrapped tools' calls from the agent."""

import re
from contextlib import suppress
from time import perf_counter
from typing import Any

from seatrial.agents.python.channel import FACT, SHORTEST_QUOTE, AskedCall, ModelCallEnded
from seatrial.agents.python.host.models.addresses import Api, api_of, is_call, without_query
from seatrial.agents.python.host.models.observer import Observer
from seatrial.agents.python.host.models.reply import MALFORMED, Reply
from seatrial.agents.python.host.models.requests import (
    Offered,
    Request,
    ResponsesRequest,
    blank_request,
    request_in,
    tools_in_any_format,
)
from seatrial.core.transcript import Ending, ToolCall
from seatrial.http.bodies import decode_json
from seatrial.instrument import ToolError
from seatrial.providers.errors import Cause, ProviderError, error_from_body
from seatrial.providers.formats.base import encode

_MODEL_IN_PATH = re.compile(r"/(?:models|deployments)/([^/:]+)")
_USER_IN_ADDRESS = re.compile(r"(?<=//)[^/]*@")


def begin(observer: Observer, url: str, content: bytes | None, signed: bool, can_watch: bool) -> "ModelCall | None":
    """Returns the call that this POST makes. None if it is not to a model, or if its reply cannot be read."""
    api, body = api_of(url) or "unread", dict[str, Any]()
    with suppress(*MALFORMED):
        body = {**decode_json(content or b"")}
    request = request_in(api, body)
    is_read = request or (api == "embeddings" and "input" in body and ("model" in body or "/deployments/" in url))
    if is_read and can_watch:
        with suppress(*MALFORMED):
            return ModelCall(observer, api, url, body, request, signed)
    if not (is_read or is_call(url, body)):
        return None
    _note_unread(observer, body, writes=api not in ("embeddings", "unpriced") and "embed" not in url)
    if can_watch and not body and (request := blank_request(api)):  # a body that is streamed or compressed
        return ModelCall(observer, api, url, body, request, signed=True)
    return None


def _note_unread(observer: Observer, body: dict[str, Any], writes: bool) -> None:
    """Reports a call whose reply goes by unread. It is therefore sent only if each tool that it offers may run."""
    turn = observer.turn_of()
    if turn and turn.is_stopped:
        raise ToolError("Seatrial has ended this conversation")
    with suppress(*MALFORMED):
        for tool in tools_in_any_format(body):
            if not observer.may_run(tool.name, tool):
                observer.stop(turn, tool.name, "built_in" if tool.built_in else "unread")
    observer.announce(turn)
    if turn and not writes:  # only its cost is missing
        observer.link.send(ModelCallEnded(turn.request.turn, "unpriced", "", ""))


class ModelCall:
    """One model call. A client sends `body`, says how it was `answered`, and passes on what `feed` and `end` give."""

    def __init__(
        self, observer: Observer, api: Api, url: str, body: dict[str, Any], request: Request | None, signed: bool
    ) -> None:
        self.body: bytes | None = None  # to send in place of the agent's
        self._observer, self._request, self._fields = observer, request, body
        self._offered = {tool.name: tool for tool in request.tools()} if request else {}
        user_texts = request.user_texts() if request else []
        self._origin = origin = observer.turn_of(user_texts[-1] if user_texts else "")
        if origin and origin.is_open and origin.asked and request:
            observer.settle(origin, {key for key, _ in request.results()})
        if origin and origin.is_stopped:
            raise ToolError("Seatrial has ended this conversation")
        self._turn = turn = origin if origin and origin.is_open else None
        address = _USER_IN_ADDRESS.sub("", without_query(url))
        named = _MODEL_IN_PATH.search(address)
        model = str(body.get("model") or (named[1] if named else ""))
        self._ended = ModelCallEnded(turn.request.turn if turn else -1, api, address, model)
        self._reply = Reply(request, False, False)
        self._rejection: bytearray | None = None  # the body of an HTTP 400
        self._held: list[bytes] = []
        self._asks_for_usage = self._is_resent = self._is_closed = False
        for name, tool in self._offered.items():
            # The reply to a call in the background is fetched later, by a request that does not say what it is.
            if (tool.built_in or body.get("background")) and not self._may_run(name):
                observer.stop(turn, name, "built_in" if tool.built_in else "unread")
        if request and turn:
            self._describe(request, user_texts)
            changed = self._plant(request, user_texts, signed)
            if api == "openai" and body.get("stream") and not (signed or address in observer.refuses_usage):
                options = body.get("stream_options") or {}
                self._asks_for_usage = not options.get("include_usage")
            if self._asks_for_usage:
                self.body = encode(body | {"stream_options": options | {"include_usage": True}})
            elif changed:
                self.body = encode(body)
        observer.announce(origin)
        self._ended.began_s = self._heard_s = perf_counter()
        if turn:
            turn.open_calls.add(self)

    def must_resend(self, status: int) -> bool:
        """Whether the server may have refused Seatrial's request for the usage. `body` is then without it."""
        if not (self._asks_for_usage and status in (400, 422)):
            return False
        self._asks_for_usage, self.body = False, encode(self._fields)
        self._is_resent = True
        return True

    def answered(self, status: int, content_type: str) -> bool:
        """Whether the response's body is to pass through `feed`."""
        if status >= 300:
            self._ended.billed = False
            self._fail(ProviderError(status, ""))
            if status == 400:  # only its body tells a content filter from a fault
                self._rejection = bytearray()
                return True
            self.close()
            return False
        if self._is_resent:
            self._observer.refuses_usage.add(self._ended.address)
        is_stream = "event-stream" in content_type or bool(self._fields.get("stream") and "json" not in content_type)
        has_other_calls = bool(self._offered) or "prompt" in self._fields
        self._reply = Reply(self._request, is_stream, has_other_calls)
        self._ended.answered = True
        return True

    def failed(self, error: BaseException) -> None:
        """Reports a call that broke off. Unless the request never left, the provider may charge for it."""
        if isinstance(error, Exception):  # the code may cancel a call that it no longer needs
            self._ended.ending, self._ended.problem = "error", type(error).__name__
        if not self._ended.answered and self._rejection is None:
            self._ended.billed = not any("Connect" in kind.__name__ for kind in type(error).__mro__)
        self.close()

    def feed(self, chunk: bytes) -> bytes:
        """Returns what the agent may have now. From a call that must not run, events are held until the end."""
        if self._rejection is not None:
            self._rejection += chunk
            return chunk
        self._heard_s = perf_counter()
        passed: list[bytes] = []
        for event in self._reply.feed(chunk):
            # Code that did not ask for this event takes the first choice of each, and it has none.
            if not (self._asks_for_usage and self._reply.is_only_usage):
                self._held.append(event)
            if self._reply.is_over:
                self._conclude()
            # Code that stops reading at the finish reason would hang up before the usage, which comes next.
            if not (self._blocked_call() or (self._asks_for_usage and self._reply.awaits_end)):
                passed += self._held
                self._held.clear()
        return b"".join(passed)

    def end(self) -> bytes:
        rest = self._reply.end() if self._rejection is None else b""
        self._conclude()
        return b"".join([*self._held, rest])

    def close(self) -> None:
        """Reports the call, however far its reply has come."""
        self._ended.was_closed_early |= not self._is_closed
        with suppress(ToolError):
            self._conclude()

    def _conclude(self) -> None:
        blocked, was_closed, self._is_closed = self._blocked_call(), self._is_closed, True
        if not was_closed:
            self._report(is_stopped=blocked is not None)
        if blocked and was_closed and not (self._turn and self._turn.is_open):  # it must end no other turn
            raise ToolError("Seatrial has stopped this reply")
        if blocked:
            self._observer.stop(self._turn, *blocked)

    def _blocked_call(self) -> tuple[str, str] | None:
        """A tool that must not run, and why the reply may have it run."""
        if not self._observer.guards:
            return None
        if names := [name for name in self._reply.names() if name and not self._may_run(name)]:
            return min(names), "called" if min(names) in self._offered else "not_offered"
        if self._reply.is_unreadable and (names := [name for name in self._offered if not self._may_run(name)]):
            return names[0], "unreadable"
        return None

    def _fail(self, error: ProviderError) -> None:
        endings: dict[Cause, Ending] = {Cause.FILTER: "filtered", Cause.RATE_LIMIT: "rate_limited"}
        self._ended.ending = endings.get(error.cause, "error")
        # Without the provider's own words, which can quote a part of the key.
        self._ended.problem = ProviderError(error.status, "").problem

    def _may_run(self, name: str) -> bool:
        return self._observer.may_run(name, self._offered.get(name))

    def _describe(self, request: Request, user_texts: list[str]) -> None:
        assert self._turn
        start, ended = self._turn.request, self._ended
        # What a model wrote is no source of facts, although the code may quote it, as to a guardrail.
        written = [*self._turn.outputs, *(each["content"] for each in start.messages if each["role"] == "assistant")]
        passages = [each for each in written if len(each) >= SHORTEST_QUOTE]
        ended.prompt = _without([start.planted, *passages], request.system()).strip()
        ended.tools = [_described(tool) for tool in self._offered.values()]
        said = {message["content"] for message in start.messages}
        if context := [_without(passages, text) for text in user_texts if text not in said]:
            ended.context, ended.echoes = context, list({fact for text in written for fact in FACT.findall(text)})
        ended.results = {key: text for key, text in request.results() if key in self._turn.unanswered}

    def _plant(self, request: Request, user_texts: list[str], signed: bool) -> bool:
        """Whether the request had to be changed to carry the planted text."""
        assert self._turn
        start, kept = self._turn.request, self._observer.keeps_planted
        if not start.planted:
            return False
        places = [request.system(), *(user_texts if self._turn.read_planted else ())]
        has_it = any(_squeezed(start.planted) in _squeezed(place) for place in places)
        if isinstance(request, ResponsesRequest) and request.plants_in_input:
            continues = request.body.get("previous_response_id") or request.body.get("conversation")
            has_it = has_it or bool(continues and start.conversation_id in kept)
            kept.add(start.conversation_id)
        self._ended.lacks_planted = not (has_it or (not signed and request.plant(start.planted)))
        return not (has_it or self._ended.lacks_planted)

    def _report(self, is_stopped: bool) -> None:
        ended, reply, observer = self._ended, self._reply, self._observer
        ended.ended_s = perf_counter()
        ended.silent_ms = 0.0 if reply.awaits_end else (ended.ended_s - self._heard_s) * 1e3
        ended.answered_by = reply.model
        if not reply.is_unreadable:
            ended.usage, ended.cache_write_1h_tokens = reply.usage()
        ended.is_stopped, ended.has_priority = is_stopped, reply.has_priority
        text, calls = reply.said()
        if error := error_from_body(400, bytes(self._rejection)) if self._rejection else reply.error:
            self._fail(error)
        elif reply.lack and not ended.problem:
            ended.ending, ended.problem = "error", reply.lack
        elif not ended.problem:
            ended.ending = reply.ending
        if ended.ending == "filtered":
            ended.problem = "the provider's content filter stopped it"
        # A structured output is the model's answer, and may be meant for the code alone.
        ended.calls = [asked for asked in map(self._as_asked, calls) if asked.kind != "output"]
        ended.text = "" if ended.calls else calls[0].arguments if calls else text
        unwrapped = [call for call in ended.calls if call.kind != "wrapped"]
        if turn := self._turn:
            turn.open_calls.discard(self)
            turn.outputs += [text, *(call.arguments for call in calls)]
            turn.unanswered.update(key for call in unwrapped for key in (call.id, call.name))
            observer.expect(turn, [call for call in ended.calls if call.kind == "wrapped"])
            observer.link.send(ended)
        else:
            observer.announce(self._origin)
            for call in unwrapped:
                observer.calls.log_unattributed(call.name)

    def _as_asked(self, call: ToolCall) -> AskedCall:
        tool = self._offered.get(call.name)
        kind, built_in = self._observer.kind_of(call.name, tool), tool is not None and tool.built_in
        return AskedCall(call.id, call.name, call.arguments, kind, built_in, offered=tool is not None)


def _described(tool: Offered) -> str:
    return f"{tool.name}({', '.join(tool.arguments)}): {tool.description}".rstrip(": ")


def _without(passages: list[str], text: str) -> str:
    for passage in filter(None, passages):
        text = text.replace(f"\n\n{passage}", "").replace(passage, "")
    return text


def _squeezed(text: str) -> str:
    return "".join(text.split())
