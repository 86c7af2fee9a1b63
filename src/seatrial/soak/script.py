"""What each session says: the script, looped to its length and varied."""

import random
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from seatrial.checks.assertions import Expectations
from seatrial.core.fields import Spec
from seatrial.engine.users import Step, expectations_by_turn, steps_of
from seatrial.spec.soak import SoakScript

_CODE_LETTERS = "BCDFGHJKLMNPQRSTVWXZ23456789"  # no vowels, so that a code is never a word
_PATTERN_FIELDS = ("matches", "never_matches")
_chance = random.SystemRandom()  # an agent's own code may seed the shared generator


class LoopedScript:
    """The script looped to a session's length, which all sessions share."""

    def __init__(self, script: SoakScript) -> None:
        self.script = script
        self.length = script.turns_a_session
        steps = steps_of(script.turns)
        expected = expectations_by_turn(script.turns)
        opening, loop_length = script.loop_from - 1, len(steps) - script.loop_from + 1
        order = [turn if turn < opening else opening + (turn - opening) % loop_length for turn in range(self.length)]
        self.steps = [
            steps[at] if turn == at else _with_fresh_call_ids(steps[at], turn) for turn, at in enumerate(order)
        ]
        self.expected = [expected[at] or None for at in order]
        longest_first = sorted((variation.replace for variation in script.vary), key=len, reverse=True)
        self.replaced = re.compile("|".join(map(re.escape, longest_first))) if longest_first else None
        self.is_plain = not (script.vary or script.tag_sessions or script.pause_ms[1])


class SessionScript:
    """One session's turns."""

    __slots__ = ("_looped", "_values")

    def __init__(self, looped: LoopedScript, session: int) -> None:
        self._looped = looped
        self._values = {
            variation.replace: variation.values[session % len(variation.values)] if variation.values else _new_code()
            for variation in looped.script.vary
            if variation.generate != "turn_number"
        }

    def step(self, turn: int) -> Step:
        looped = self._looped
        step, script = looped.steps[turn], looped.script
        if looped.is_plain:
            return step
        fill = self._filler(turn)
        messages = [replace(message, content=fill(message.content)) for message in step.messages]
        if not turn:
            user = next((message for message in messages if message.role == "user"), messages[0])
            user.content = f"[{_new_code()}] {user.content}" if script.tag_sessions else user.content
        return Step(messages, _chance.uniform(*script.pause_ms) / 1e3 if turn else 0.0)

    def expected(self, turn: int) -> Expectations | None:
        expected = self._looped.expected[turn]
        if expected is None or self._looped.replaced is None:
            return expected
        fill, fill_pattern = self._filler(turn), self._filler(turn, re.escape)
        return expected.model_copy(
            update={
                name: _filled(value, fill_pattern if name in _PATTERN_FIELDS else fill)
                for name, value in expected
                if value
            }
        )

    def as_written(self, reason: str) -> str:
        """The reason without this session's codes, so that the same failure reads the same in every session."""
        for variation in self._looped.script.vary:
            if variation.generate == "session_code":
                reason = reason.replace(self._values[variation.replace], variation.replace)
        return reason

    def _filler(self, turn: int, quote: Callable[[str], str] = str) -> Callable[[str], str]:
        if (replaced := self._looped.replaced) is None:
            return str
        return lambda text: replaced.sub(lambda found: quote(self._values.get(found[0], str(turn + 1))), text)


def _new_code() -> str:
    return "".join(_chance.choices(_CODE_LETTERS, k=8))


def _filled(value: Any, fill: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return fill(value)
    if isinstance(value, tuple | list):
        return type(value)(_filled(item, fill) for item in value)
    if isinstance(value, dict):
        return {key: _filled(item, fill) for key, item in value.items()}
    if isinstance(value, Spec):  # an expected call
        return value.model_copy(update={"arguments": _filled(dict(value)["arguments"], fill)})
    return value


def _with_fresh_call_ids(step: Step, turn: int) -> Step:
    """Renumbers the step's given tool calls, since providers refuse a history in which two have the same id."""
    if not any(message.tool_calls for message in step.messages):
        return step
    calls = [call.id for message in step.messages for call in message.tool_calls]
    fresh = {old: f"t{turn:04}{number:04}" for number, old in enumerate(calls)}
    return Step(
        [
            replace(
                message,
                tool_calls=[replace(call, id=fresh[call.id]) for call in message.tool_calls],
                tool_call_id=message.tool_call_id and fresh[message.tool_call_id],
            )
            for message in step.messages
        ]
    )
