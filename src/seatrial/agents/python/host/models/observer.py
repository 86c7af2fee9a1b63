"""Knows which turn a model call belongs to and which tools may run, and tells Seatrial of each call."""

import sys
from collections import Counter
from collections.abc import Callable, Collection
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass, field
from importlib import import_module
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import TYPE_CHECKING, Any, NoReturn

from seatrial.agents.python.channel import (
    LATE_MODEL_CALL,
    STRAY_MODEL_CALL,
    STRAY_STOP,
    ModelCallBegan,
    Speak,
    Standing,
    Stopped,
    is_library,
)
from seatrial.agents.python.host.calls import Calls
from seatrial.agents.python.host.functions import Functions
from seatrial.agents.python.host.link import Link
from seatrial.agents.python.host.models import clients
from seatrial.agents.python.host.models.addresses import may_be_call
from seatrial.agents.python.host.models.frameworks import FrameworkTools
from seatrial.agents.python.host.models.namesakes import Namesakes
from seatrial.instrument import ToolError

if TYPE_CHECKING:
    from seatrial.agents.python.host.models.call import ModelCall
    from seatrial.agents.python.host.models.requests import Offered

_CALL = "seatrial.agents.python.host.models.call"
_SDKS = frozenset({"openai", "anthropic", "litellm", "genai", "google.genai"})
_FRAMEWORKS = ("agents", "pydantic_ai", "langchain", "langgraph")
# These call their models over gRPC, or through a program of their own.
_UNSEEN_SDKS = ("google.generativeai", "vertexai.generative_models", "xai_sdk", "claude_agent_sdk")
SHORTEST_TELLING = 20  # characters. A shorter message may stand in any text by chance


@dataclass
class WatchedTurn:
    request: Speak
    read_planted: bool = False
    is_open: bool = True
    is_stopped: bool = False  # it may call no model any more
    open_calls: set["ModelCall"] = field(default_factory=set)
    outputs: list[str] = field(default_factory=list)  # of its models so far
    unanswered: set[str] = field(default_factory=set)  # ids and names of calls whose results only requests show
    asked: Counter[str] = field(default_factory=Counter)  # how often its models have called each tool

    def is_quoted_in(self, text: str) -> bool:
        said = self.request.messages[-1]["content"].strip() if self.request.messages else ""
        return said == text.strip() or (len(said) >= SHORTEST_TELLING and said in text)


_watched: ContextVar[WatchedTurn | None] = ContextVar("seatrial_watched", default=None)


class Observer:
    """If it `guards`, the only tools that may run without being wrapped are `harmless` and the frameworks' own."""

    def __init__(self, link: Link, calls: Calls, functions: Functions, harmless: Collection[str], guards: bool) -> None:
        self.link = link
        self.calls = calls
        self.functions = functions
        self.harmless = harmless
        self.guards = guards
        self.frameworks = FrameworkTools()
        self.namesakes = Namesakes(functions, calls, self._before_namesake)
        self._turns: dict[int, WatchedTurn] = {}  # those under way
        self.refuses_usage: set[str] = set()  # addresses that do not take `stream_options`
        self.keeps_planted: set[str] = set()  # conversations whose planted text the provider may have stored

    def install(self) -> None:
        """Has each HTTP client and framework patched when the agent imports it. Nothing is imported for that."""
        hooks = clients.hooks(self.begin, self._unread) | self.frameworks.hooks()
        execute = SourceFileLoader.exec_module

        def exec_module(loader: SourceFileLoader, module: ModuleType) -> None:
            execute(loader, module)
            if module.__name__ in hooks and (is_library(loader.path) or module.__name__ in clients.MODULES):
                hooks[module.__name__](module)

        SourceFileLoader.exec_module = exec_module  # type: ignore[method-assign, assignment]
        for name in hooks.keys() & sys.modules.keys():
            hooks[name](sys.modules[name])
        _follow_into_pools()

    def prepare(self) -> bool:
        """Whether the agent has, or may yet import, a client that is watched. Its first call is then not slowed."""
        if not _SDKS.isdisjoint(sys.modules):
            import_module(_CALL)
        later = any(
            name.partition(".")[0] in _SDKS or name.startswith(_FRAMEWORKS) for name in self.functions.names_used()
        )
        return later or not clients.MODULES.isdisjoint(sys.modules)

    def begin(self, url: str, body: bytes | None, signed: bool) -> "ModelCall | None":
        """The call that this POST makes, if it is one to a model. Raises `ToolError` if it must not be sent."""
        call: ModelCall | None = None
        if may_be_call(url, body):
            call = import_module(_CALL).begin(self, url, body, signed)
        return call

    def _unread(self, url: str, body: bytes) -> None:
        if may_be_call(url, body):
            import_module(_CALL).begin(self, url, body, signed=True, can_watch=False)

    def sent_by_http_client(self, connection: object, data: object) -> None:
        clients.on_http_client_send(self._unread, connection, data)

    def standing(self, name: str, tool: "Offered | None") -> Standing:
        """How far the tool of this name is trusted. `tool` is what the request offered under that name."""
        if name in self.calls.own_names and not (tool and tool.built_in):
            return "wrapped"
        kind = self.frameworks.kind_of(*tool[:3]) if tool and not tool.built_in else "code"
        if kind == "output":
            return "output"
        harmless = name in self.harmless or kind == "delegation" or (tool and tool.searches)
        return "harmless" if harmless else "unwrapped"

    def may_run(self, name: str, tool: "Offered | None") -> bool:
        return not self.guards or self.standing(name, tool) != "unwrapped"

    def stop(self, turn: WatchedTurn | None, name: str, why: str) -> NoReturn:
        """Ends the turn because of this tool. Without a turn that is under way, it ends all that are."""
        if turn and turn.is_open:
            turn.is_stopped = True
            self.link.send(Stopped(turn.request.turn, name, why))
        else:
            self.calls.log_unattributed(f"{STRAY_STOP}{why} {name}")
        raise ToolError(f"{name} is neither wrapped with @seatrial.tool nor listed in agent.harmless_tools")

    def _before_namesake(self, name: str) -> None:
        """Stops a plain function that is about to answer a model's call to the wrapped tool of its name."""
        turn = self.turn_of()
        if turn and turn.is_open and turn.asked[name] > self.calls.times_called(turn.request.turn, name):
            self.stop(turn, name, "namesake_stopped")

    def open_turn(self, request: Speak) -> WatchedTurn:
        """Model calls from the current context belong to this turn from now on."""
        turn = self._turns[request.turn] = WatchedTurn(request)
        _watched.set(turn)
        return turn

    def stop_turn(self, number: int) -> None:
        if turn := self._turns.get(number):
            turn.is_stopped = True

    def close_turn(self, turn: WatchedTurn) -> None:
        """Reports each call that is still under way, as far as it has come."""
        for call in list(turn.open_calls):
            call.close()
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
        """Until Seatrial hears how the call ended, the turn's cost is unknown."""
        if turn and turn.is_open:
            self.link.send(ModelCallBegan(turn.request.turn))
        else:
            self.calls.log_unattributed(LATE_MODEL_CALL if turn else STRAY_MODEL_CALL)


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
