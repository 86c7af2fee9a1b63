"""Checks stored turns as `scan` checks logs. For live chats it works from a queue, so that no reply waits for it."""

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from typing import NamedTuple

from sqlalchemy import Connection

from seatrial.checks.assertions import Expectations
from seatrial.core.errors import InputError, SetupError, StoreError
from seatrial.core.records import NOT_CHECKED, LiveConversation, TurnFinding
from seatrial.core.transcript import Message, Transcript
from seatrial.importers.conversation import ToolKinds
from seatrial.importers.recording import Recording
from seatrial.service.hosted.allowlist import check_code
from seatrial.service.hosted.settings import Settings
from seatrial.service.hosted.workspaces import policy_of
from seatrial.service.scan import own_checks, standard_of
from seatrial.spec.agent import AgentVersion
from seatrial.store import agents, chats, findings, live, versions
from seatrial.store.database import Store
from seatrial.suites.scan import Query, Scanner, Standard

_EVERY_S = 1.0
_BETWEEN_BATCHES_S = 0.05  # lets other writers in
_BATCH = 100  # turns
_CONTEXT = 20  # turns before an unchecked one whose tool calls count. Of older ones, only the words do
_NEED_TOOLS = ("false_claim", "invented_")  # a call that nobody saw may explain these

log = logging.getLogger(__name__)


@asynccontextmanager
async def standard_for(
    version: AgentVersion, rules: Mapping[str, Expectations], settings: Settings
) -> AsyncIterator[Standard]:
    """What a version's turns are held to. A rule whose own function cannot run is reported as not checked."""
    tools = {tool.name: tool for tool in version.tools}
    kinds = ToolKinds({name: tool.read_only for name, tool in tools.items()})
    standard = standard_of(version.system_prompt, tools, kinds, rules, bool(version.model and not version.mcp))
    async with AsyncExitStack() as stack:
        with suppress(InputError, SetupError):
            check_code(None, [entry for rule in rules.values() for entry in rule.check], settings)
            checks = own_checks(rules, settings.environment.root, version.python_path)
            standard = replace(standard, environment=await stack.enter_async_context(checks))
        yield standard


async def scan_turns(turns: Sequence[Transcript], standard: Standard) -> list[list[TurnFinding]]:
    """The findings in each of these turns of one chat. They are read together, as only they have the tool calls."""
    messages: list[Message] = []
    places: dict[int, tuple[int, int]] = {}  # of each answer: its turn, and its position there
    for number, turn in enumerate(turns):
        start = latest_words(turn) if number else 0
        for position, message in enumerate(turn.messages[start:], start):
            if not message.given:
                places[len(messages)] = number, position
            messages.append(message)
    unknown = []
    if any(turn.tools == "unseen" for turn in turns):
        blind = [name for name, rule in standard.rules.items() if any(rule.tools_named()) or rule.grounded]
        standard = replace(standard, rules={name: rule for name, rule in standard.rules.items() if name not in blind})
        unknown = [f"rule {name}: this agent's tool calls cannot be seen" for name in blind]
    scanner = Scanner(standard, Query(1, everything=True))
    await scanner.add(0, Recording("", messages), None)
    found: list[list[TurnFinding]] = [[] for _ in turns]
    for each in scanner.tally.worst[0].findings:
        if each.message in places:
            number, position = places[each.message]
            if turns[number].tools != "unseen" or not each.kind.startswith(_NEED_TOOLS):
                found[number].append(TurnFinding(**each._asdict() | {"message": position}))
    found[-1] += [_not_checked(turns[-1], reason) for reason in (*unknown, *scanner.tally.not_checked)]
    return found


def latest_words(turn: Transcript) -> int:
    """The position of what the customer added in this turn. All before it is history."""
    return max((at + 1 for at, each in enumerate(turn.messages) if each.given and each.role != "user"), default=0)


def _not_checked(turn: Transcript, reason: str) -> TurnFinding:
    return TurnFinding(kind=NOT_CHECKED, message=len(turn.messages) - 1, reason=reason, flagged=False)


class _Stretch(NamedTuple):
    """Turns of one chat in a row. Those before `first` are only context."""

    turns: list[LiveConversation]
    transcripts: list[Transcript]
    first: int


def _stretch(db: Connection, agent_id: str, chat_id: str, waiting: Mapping[str, str]) -> _Stretch:
    ids = chats.conversation_ids(db, chat_id)
    oldest = next((at for at, each in enumerate(ids) if each in waiting), 0)
    start = max(oldest - _CONTEXT, 0)
    loaded = live.load_all(db, agent_id, ids[start : oldest + _CONTEXT])
    # From its start, a chat is checked afresh: a later turn may have kept a rule that an earlier one had not yet.
    return _Stretch([turn for turn, _ in loaded], [each for _, each in loaded], _CONTEXT if start else 0)


async def scan_batch(store: Store, settings: Settings) -> bool:
    """Checks a batch of the turns that wait. Returns whether there were any."""
    checked: list[tuple[LiveConversation, list[TurnFinding]]] = []
    with store.read() as db:
        batch = findings.next_unchecked(db, _BATCH)
        waiting = findings.unchecked_in(db, [chat_id for _, chat_id in batch])
        stretches = [_stretch(db, agent_id, chat_id, waiting) for agent_id, chat_id in batch]
        rules = {each: policy_of(db, agents.load(db, each)).rules for each in {agent_id for agent_id, _ in batch}}
        used = {(turn.agent_id, turn.version_id) for stretch in stretches for turn in stretch.turns}
        saved = {key: versions.load(db, *key).agent for key in used}
    for key, version in saved.items():
        async with standard_for(version, rules[key[0]], settings) as standard:
            for turns, transcripts, first in stretches:
                if own := [at for at, turn in enumerate(turns) if (turn.agent_id, turn.version_id) == key]:
                    found = await _scan_or_say_why(transcripts, standard)
                    checked += [(turns[at], found[at]) for at in own if at >= first]
    with store.write() as db:
        findings.save(db, checked)
        # A rule that changed meanwhile has queued these turns already, and the queue has just lost them.
        for agent_id, earlier in rules.items():
            if policy_of(db, agents.load(db, agent_id)).rules != earlier:
                findings.ask_to_check(db, agent_id=agent_id)
    return bool(checked)


async def _scan_or_say_why(turns: Sequence[Transcript], standard: Standard) -> list[list[TurnFinding]]:
    """Scans the turns. If that fails, they count as not checked, so that one chat cannot stop the queue."""
    try:
        return await scan_turns(turns, standard)
    except Exception:
        log.exception("the conversation %s could not be checked", turns[-1].id)
        return [[_not_checked(turn, "the checks failed on this chat; the server's log says why")] for turn in turns]


def _scan_under_lock(store: Store, settings: Settings) -> bool:
    """Scans a batch, unless another API process is scanning. It has its own event loop, so the server's stays free."""
    with store.read() as db:
        if not findings.next_unchecked(db, 1):
            return False
    if (free := store.try_lock("live-scan")) is None:
        return False
    try:
        return asyncio.run(scan_batch(store, settings))
    finally:
        free()


async def scan_live_chats(store: Store, settings: Settings) -> None:
    """Checks live turns as they are stored, until it is cancelled."""
    while True:
        busy = False
        try:
            busy = await asyncio.to_thread(_scan_under_lock, store, settings)
        except StoreError as error:
            log.warning("live chats stay unchecked for now: %s", error)
        except Exception:
            log.exception("live chats stay unchecked for now")
        await asyncio.sleep(_BETWEEN_BATCHES_S if busy else _EVERY_S)
