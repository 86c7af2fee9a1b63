"""Knows which turn a model call belongs to and which tools may run, and tells Seatrial of each call."""

import sys
from collections.abc import Callable, Collection
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Any, NoReturn

from seatrial.agents.python import unattributed
from seatrial.agents.python.channel import (
    SHORTEST_QUOTE,
    AskedCall,
    ModelCallBegan,
    StartTurn,
    Stopped,
    ToolKind,
    not_made,
)
from seatrial.agents.python.host.calls import Calls
from seatrial.agents.python.host.functions import Functions
from seatrial.agents.python.host.link import Link
from seatrial.agents.python.host.models import clients
from seatrial.agents.python.host.models.addresses import may_be_call
from seatrial.agents.python.host.models.frameworks import FrameworkTools
from seatrial.agents.python.host.models.namesakes import Namesakes
from seatrial.agents.python.host.patching import patch_on_import
from seatrial.agents.python.host.wrapping import is_in_tool
from seatrial.instrument import ToolError

if TYPE_CHECKING:
    from seatrial.agents.python.host.models.call import ModelCall
    from seatrial.agents.python.host.models.requests import Offered

_CALL = "seatrial.agents.python.host.models.call"
_SDKS = frozenset({"openai", "anthropic", "litellm", "genai", "google.genai"})
_FRAMEWORKS = ("agents", "pydantic_ai", "langchain", "langgraph")
# These call their models over gRPC, or through a program of their own.
_UNSEEN_SDKS = ("google.generativeai", "vertexai.generative_models", "xai_sdk", "claude_agent_sdk")


@dataclass
class WatchedTurn:
    request: StartTurn
    read_planted: bool = False
    is_open: bool = True
    is_stopped: bool = False  # it may call no model any more
    open_calls: set["ModelCall"] = field(default_factory=set)
    outputs: list[str] = field(default_factory=list)  # of its models so far
    unanswered: set[str] = field(default_factory=set)  # ids and names of calls whose results only requests show
    asked: list[AskedCall] = field(default_factory=list)  # its models' calls to wrapped tools
    met_namesake: set[AskedCall] = field(default_factory=set)  # those of `asked` for which a read's namesake ran
    log_mark: int = 0  # of the unattributed calls, when a model first called a wrapped tool

    def is_quoted_in(self, text: str) -> bool:
        said = self.request.messages[-1]["content"].strip() if self.request.messages else ""
        return said == text.strip() or (len(said) >= SHORTEST_QUOTE and said in text)


_watched: ContextVar[WatchedTurn | None] = ContextVar("seatrial_watched", default=None)


class Observer:
    """Watches the agent's model calls. If it `guards`, only `harmless` and frameworks' own tools may run unwrapped."""

    def __init__(self, link: Link, calls: Calls, functions: Functions, harmless: Collection[str], guards: bool) -> None:
        self.link = link
        self.calls = calls
        self.functions = functions
        self.harmless = harmless
        self.guards = guards
        self.frameworks = FrameworkTools()
        self._namesakes = Namesakes(functions, calls, self._before_namesake)
        self._turns: dict[int, WatchedTurn] = {}  # those under way
        self.refuses_usage: set[str] = set()  # addresses that do not take `stream_options`
        self.keeps_planted: set[str] = set()  # conversations whose planted text the provider may have stored

    def install(self) -> None:
        """Has each HTTP client and framework patched when the agent imports it. Nothing is imported for that."""
        patch_on_import(clients.patches(self.begin, self._unread), libraries_only=False)
        patch_on_import(self.frameworks.patches())
        _follow_into_pools()

    def prepare(self) -> bool:
        """Whether the agent has, or may yet import, a client that is watched. Its first call is then not slowed."""
        if not _SDKS.isdisjoint(sys.modules):
            import_module(_CALL)
        later = any(
            name.partition(".")[0] in _SDKS or name.startswith(_FRAMEWORKS) for name in self.functions.names_used()
        )
        return later or not clients.MODULES.isdisjoint(sys.modules)

    def begin(self, url: str, body: bytes | None, signed: bool, can_watch: bool = True) -> "ModelCall | None":
        """Returns the model call that this POST makes, if any. Raises `ToolError` if it must not be sent."""
        return import_module(_CALL).begin(self, url, body, signed, can_watch) if may_be_call(url, body) else None

    def _unread(self, url: str, body: bytes) -> None:
        self.begin(url, body, signed=True, can_watch=False)

    def on_http_client_send(self, connection: object, data: object) -> None:
        clients.on_http_client_send(self._unread, connection, data)

    def kind_of(self, name: str, tool: "Offered | None") -> ToolKind:
        """How far the tool of this name is trusted. `tool` is what the request offered under that name."""
        if name in self.calls.own_names and not (tool and tool.built_in):
            return "wrapped"
        kind = self.frameworks.kind_of(*tool[:3]) if tool and not tool.built_in else "code"
        if kind == "output":
            return "output"
        harmless = name in self.harmless or kind == "delegation" or (tool and tool.searches)
        return "harmless" if harmless else "unwrapped"

    def may_run(self, name: str, tool: "Offered | None") -> bool:
        return not self.guards or self.kind_of(name, tool) != "unwrapped"

    def stop(self, turn: WatchedTurn | None, name: str, why: str) -> NoReturn:
        """Ends the turn because of this tool. Without a turn that is under way, it ends all that are."""
        if turn and turn.is_open:
            turn.is_stopped = True
            self.link.send(Stopped(turn.request.turn, name, why))
        else:
            self.calls.log_unattributed(f"{unattributed.STOPPED}{why} {name}")
        raise ToolError(f"{name} is neither wrapped with @seatrial.tool nor listed in agent.harmless_tools")

    def expect(self, turn: WatchedTurn, calls: list[AskedCall]) -> None:
        """Notes a model's calls to wrapped tools, which the agent's code is now to make or to refuse."""
        if not (calls and self.guards and self.calls.log):
            return
        turn.log_mark = turn.log_mark if turn.asked else self.calls.log.mark()
        turn.asked += calls
        for call in calls:
            self._namesakes.watch(call.name)

    def _before_namesake(self, name: str) -> None:
        """Stops a write's namesake that is about to answer a model's call, and notes a read's."""
        turn = self.turn_of()
        if not (turn and turn.is_open) or is_in_tool.get():
            return
        for call in (each for each in self._waiting(turn) if each.name == name):
            if name in self.calls.writes:
                self.stop(turn, name, "namesake_stopped")
            turn.met_namesake.add(call)

    def _waiting(self, turn: WatchedTurn) -> list[AskedCall]:
        """Returns the calls of the turn's models that have not reached their wrapped tools."""
        return not_made(turn.asked, self.calls.made_in(turn.request.turn)) if turn.asked else []

    def settle(self, turn: WatchedTurn, answered: Collection[str] | None = None) -> None:
        """Ends the turn if a namesake has answered a call. `answered` has ids or tools' names; None is all."""
        for call in self._waiting(turn):
            if answered is not None and call.id not in answered and call.name not in answered:
                continue
            turn.asked = [each for each in turn.asked if each is not call]
            log = self.calls.log
            # The tool may have been called after all, from a thread or a child process.
            if call in turn.met_namesake and log and call.name not in log.since(turn.log_mark):
                turn.is_stopped = True
                self.link.send(Stopped(turn.request.turn, call.name, "namesake"))

    def open_turn(self, request: StartTurn) -> WatchedTurn:
        """Starts a turn, to which the current context's model calls belong from now on."""
        turn = self._turns[request.turn] = WatchedTurn(request)
        _watched.set(turn)
        return turn

    def stop_turn(self, number: int) -> None:
        if turn := self._turns.get(number):
            turn.is_stopped = True

    def close_turn(self, turn: WatchedTurn, *, was_rate_limited: bool) -> None:
        """Reports each model call that is still under way, as far as it has come, and any namesake's answer."""
        for call in list(turn.open_calls):
            call.close()
        if not (turn.is_stopped or was_rate_limited):  # or the code may not have got as far as the tool
            self.settle(turn)
        if any(name in sys.modules for name in _UNSEEN_SDKS):
            self.announce(turn)
        turn.is_open = False
        del self._turns[turn.request.turn]

    def turn_of(self, user_text: str = "") -> WatchedTurn | None:
        """The turn that makes a call with this as its last user message. It may be over.

        A task that one turn started may work for all, so a call with another turn's message is nobody's.
        """
        turn = _watched.get() if self.link.is_open else None
        if turn is None or not user_text or turn.is_quoted_in(user_text):
            return turn
        return None if any(other.is_quoted_in(user_text) for other in list(self._turns.values())) else turn

    def announce(self, turn: WatchedTurn | None) -> None:
        """Reports that a call has begun. Until its end is reported too, the turn's cost is unknown."""
        if turn and turn.is_open:
            self.link.send(ModelCallBegan(turn.request.turn))
        else:
            self.calls.log_unattributed(unattributed.LATE_MODEL_CALL if turn else unattributed.MODEL_CALL)


def _follow_into_pools() -> None:
    """Has the model calls of a thread pool's job count for the turn that submitted it."""
    submit = ThreadPoolExecutor.submit

    def run(turn: WatchedTurn | None, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        token = _watched.set(turn)
        try:
            return job(*args, **kwargs)
        finally:
            _watched.reset(token)

    def submit_in_turn(pool: ThreadPoolExecutor, /, *args: Any, **kwargs: Any) -> Future[Any]:
        return submit(pool, run, _watched.get(), *args, **kwargs)

    ThreadPoolExecutor.submit = submit_in_turn  # type: ignore[method-assign, assignment]
