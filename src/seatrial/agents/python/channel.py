"""What Seatrial and an agent's process tell each other, as one line of JSON each."""

import os
import re
from collections.abc import Iterable
from typing import Any, Literal

from msgspec import Raw, Struct

from seatrial.core.transcript import Ending, ToolCall, Usage

GREETING = b"seatrial host\n"  # anything before it was printed while Python started
LARGEST_REPLY_MB = 8
LONGEST_LINE = 64 << 20

SHORTEST_QUOTE = 20  # characters. A shorter message may stand in any text by chance
FACT = re.compile(r"https?://[\w./%?=&#-]*\w|\d+(?:[.,]\d+)*")  # a link or a number

ToolKind = Literal["wrapped", "harmless", "output", "unwrapped"]
Action = Literal["start", "call", "state", "check", "drop"]
_NULL = Raw(b"null")

_LIBRARIES = (os.__file__.removesuffix("os.py"), __file__.rpartition("agents")[0])


def is_library(path: str) -> bool:
    """Whether a file is Python's, Seatrial's or an installed package's. Those are no part of a version."""
    return "-packages" in path or path.startswith(_LIBRARIES)


class ExpectedTool(Struct):
    """A tool that must be wrapped if its function is there. One that is only listed has no known function."""

    names: list[str]
    function: str = ""
    code: str = ""


class Start(Struct, tag=True):
    entry: str
    import_folders: list[str]
    last_folders: list[str] = []  # to import from where nothing else has the module
    with_policy: list[str] = []  # tools that a live agent may not run without asking
    expected: list[ExpectedTool] = []
    fixtures: list[str] = []  # in place of an agent: a backend and checks
    guards: bool = False  # a model's call to a tool that is not wrapped is kept from the agent
    harmless: list[str] = []  # unless it is one of these


class StartTurn(Struct, tag=True):
    turn: int
    conversation_id: str
    messages: list[dict[str, str]]
    planted: str


class Cancel(Struct, tag=True):
    turn: int


class Execute(Struct, tag=True):
    """The wrapped function is to really run."""

    call: int


class Answer(Struct, tag=True):
    """What the caller of a wrapped function is to get."""

    call: int
    content: str
    is_error: bool = False
    neutral: bool = False  # a success with nothing particular in it


class FixtureRequest(Struct, tag=True):
    """A request to a backend or a check. Requests with the same `instance` are carried out in order."""

    number: int
    action: Action
    instance: int
    name: str = ""
    data: Raw = _NULL


class Ping(Struct, tag=True):
    pass


class Stop(Struct, tag=True):
    pass


ToHost = Start | StartTurn | Cancel | Execute | Answer | FixtureRequest | Ping | Stop


class Ready(Struct, tag=True):
    problem: str | None = None
    missing: bool = False  # the agent's module is nowhere
    unwrapped: list[str] = []
    possible_tools: list[str] = []  # what may yet turn out to be one
    calls_models: bool = False  # it has a client whose model calls can be seen


class Unwrapped(Struct, tag=True):
    """A module that a turn imports has the function of a tool which the agent no longer wraps."""

    names: list[str]


class Defined(Struct, tag=True):
    """`@seatrial.tool` has wrapped a function."""

    name: str
    description: str
    parameters: dict[str, Any]
    read_only: bool
    renamed_from: list[str]
    address: str
    code: str


class Opened(Struct, tag=True):
    path: str
    reads: bool
    writes: bool
    exists: bool
    module: str | None = None  # its name, if the file is imported

    @property
    def is_output(self) -> bool:
        """Whether the file was opened to be written, with nothing read from it."""
        return self.writes and not (self.reads and self.exists)


class ReadCanary(Struct, tag=True):
    pass


class ReplyPiece(Struct, tag=True):
    turn: int
    text: str


class Called(Struct, tag=True):
    turn: int
    call: int
    name: str
    arguments: str


class Executed(Struct, tag=True):
    call: int
    content: str
    is_error: bool = False
    unreachable: bool = False


class ModelCallBegan(Struct, tag=True):
    turn: int


class AskedCall(Struct, eq=False):
    """A tool call as the model asked for it."""

    id: str
    name: str
    arguments: str
    kind: ToolKind
    built_in: bool  # the provider's own tool
    offered: bool

    def parsed_arguments(self) -> dict[str, Any] | None:
        return ToolCall(self.id, self.name, self.arguments).parsed_arguments()


def not_made(asked: Iterable[AskedCall], made: Iterable[ToolCall]) -> list[AskedCall]:
    """Returns the asked calls that no wrapper reported. Calls pair up by their arguments, and failing that by name."""
    left, unpaired = list(asked), []
    for call in made:
        given = call.parsed_arguments()
        if same := next((each for each in left if each.name == call.name and each.parsed_arguments() == given), None):
            left.remove(same)
        else:
            unpaired.append(call.name)
    for name in unpaired:
        if first := next((each for each in left if each.name == name), None):
            left.remove(first)
    return left


class ModelCallEnded(Struct, tag=True):
    turn: int
    api: str
    address: str  # without its query
    model: str
    answered_by: str = ""  # the model that the reply names
    has_priority: bool = False  # it was served at a tier that costs more than the list price
    answered: bool = False
    was_closed_early: bool = False  # before the end of its reply
    ending: Ending = "completed"
    problem: str = ""  # why it failed
    text: str = ""  # what the model wrote, or its structured output. Empty if it called another tool
    billed: bool = True
    is_stopped: bool = False  # the reply was kept from the agent
    usage: Usage | None = None
    cache_write_1h_tokens: int = 0
    began_s: float = 0.0  # by the clock of the agent's process
    ended_s: float = 0.0
    silent_ms: float = 0.0  # how long no more of an unfinished reply had come by then
    lacks_planted: bool = False
    prompt: str = ""  # the system prompt, without the planted text
    tools: list[str] = []  # each in a line
    context: list[str] = []  # the user messages that the code wrote
    echoes: list[str] = []  # the facts that a model has written, which `context` may only be quoting
    results: dict[str, str] = {}  # of unwrapped tools, by the call's id or the tool's name
    calls: list[AskedCall] = []

    @property
    def duration_ms(self) -> float:
        return (self.ended_s - self.began_s) * 1e3


class Stopped(Struct, tag=True):
    """A turn was ended, because code could run in a tool's place that is neither wrapped nor harmless."""

    turn: int
    tool: str
    why: str  # one of the keys in `errors.py`


class Finished(Struct, tag=True):
    turn: int
    read_planted: bool
    problem: str | None = None
    rate_limit: dict[str, str] | None = None  # if the problem was a 429, its headers that say how long to wait


class FixtureResponse(Struct, tag=True):
    number: int
    kind: Literal["done", "refused", "bad_arguments", "absent", "broken"]
    text: str | None = None
    data: Raw = _NULL


class Pong(Struct, tag=True):
    pass


FromHost = (
    Ready
    | Unwrapped
    | Defined
    | Opened
    | ReadCanary
    | ReplyPiece
    | Called
    | Executed
    | Finished
    | FixtureResponse
    | Pong
    | ModelCallBegan
    | ModelCallEnded
    | Stopped
)
