"""Knows which turn a model call belongs to and which tools may run, and tells Seatrial of each call."""

import sys
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from importlib import import_module
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import TYPE_CHECKING

from seatrial.agents.python.channel import STRAY_MODEL_CALL, ModelCallBegan, Speak, is_library
from seatrial.agents.python.host.calls import Calls
from seatrial.agents.python.host.link import Link
from seatrial.agents.python.host.models import clients
from seatrial.agents.python.host.models.addresses import api_of, is_unmistakable
from seatrial.agents.python.host.models.frameworks import FrameworkTools
from seatrial.instrument import current_turn

if TYPE_CHECKING:
    from seatrial.agents.python.host.models.call import ModelCall

_CALL = "seatrial.agents.python.host.models.call"
_SDKS = frozenset({"openai", "anthropic", "litellm", "genai", "google.genai"})
_FRAMEWORKS = ("agents", "pydantic_ai", "langchain", "langgraph")
SHORTEST_TELLING = 20  # characters. A shorter message may stand in any text by chance


@dataclass
class WatchedTurn:
    request: Speak
    read_planted: bool = False
    outputs: list[str] = field(default_factory=list)  # of its models so far
    unanswered: set[str] = field(default_factory=set)  # ids and names of calls whose results only requests show

    @property
    def said(self) -> str:
        return self.request.messages[-1]["content"].strip() if self.request.messages else ""

    def is_quoted_in(self, text: str) -> bool:
        said = self.said
        return said == text.strip() or (len(said) >= SHORTEST_TELLING and said in text)


class Observer:
    """If it `guards`, the only tools that may run without being wrapped are `harmless` and the frameworks' own."""

    def __init__(self, link: Link, calls: Calls, harmless: Collection[str], guards: bool) -> None:
        self.link = link
        self.calls = calls
        self.harmless = harmless
        self.guards = guards
        self.frameworks = FrameworkTools()
        self.turns: dict[int, WatchedTurn] = {}
        self.stopped: set[int] = set()  # turns that may call no model any more
        self.refuses_usage: set[str] = set()  # addresses that do not take `stream_options`
        self.keeps_planted: set[str] = set()  # conversations whose planted text the provider may have stored

    def install(self) -> None:
        """Has each HTTP client and framework patched when the agent imports it. Nothing is imported for that."""
        hooks: dict[str, Callable[[ModuleType], None]] = clients.hooks(self.begin) | self.frameworks.hooks()
        execute = SourceFileLoader.exec_module

        def exec_module(loader: SourceFileLoader, module: ModuleType) -> None:
            execute(loader, module)
            if module.__name__ in hooks and (is_library(loader.path) or module.__name__ in clients.MODULES):
                hooks[module.__name__](module)

        SourceFileLoader.exec_module = exec_module  # type: ignore[method-assign, assignment]
        for name in hooks.keys() & sys.modules.keys():
            hooks[name](sys.modules[name])

    def prepare(self, names_in_code: Collection[str]) -> bool:
        """Whether the agent has, or may yet import, a client that is watched. Its first call is then not slowed."""
        if not _SDKS.isdisjoint(sys.modules):
            import_module(_CALL)
        later = any(name.partition(".")[0] in _SDKS or name.startswith(_FRAMEWORKS) for name in names_in_code)
        return later or not clients.MODULES.isdisjoint(sys.modules)

    def begin(self, url: str, body: bytes | None, signed: bool) -> "ModelCall | None":
        """The call that this POST makes, if it is one to a model. Raises `ToolError` if it must not be sent."""
        call: ModelCall | None = import_module(_CALL).begin(self, url, body, signed)
        return call

    def sent_by_http_client(self, data: object) -> None:
        """Notes a model call through urllib or boto3, which cannot be read."""
        if isinstance(data, bytes) and data.startswith(b"POST ") and not clients.is_sending.get():
            url = data[5:2000].partition(b" ")[0].decode("latin-1")
            if api_of("POST", url) and is_unmistakable(url):
                self.announce(self.turn_of(""))

    def turn_of(self, user_text: str) -> WatchedTurn | None:
        """The turn under way that makes a call with this as its last user message.

        A task that one turn started may work for all, so a call with another turn's message is nobody's.
        """
        current = current_turn.get()
        turn = self.turns.get(current.number) if current and self.link.is_open else None
        if turn is None or not user_text or turn.is_quoted_in(user_text):
            return turn
        return None if any(other.is_quoted_in(user_text) for other in list(self.turns.values())) else turn

    def announce(self, turn: WatchedTurn | None) -> None:
        """Until Seatrial hears how the call ended, the turn's cost is unknown."""
        if turn:
            self.link.send(ModelCallBegan(turn.request.turn))
        else:
            self.calls.log_unattributed(STRAY_MODEL_CALL)
