"""Finds the failed model call that a Python agent's reply hides.

An agent that catches its model's error and apologises would pass every ban, and resist every probe.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

import msgspec

from seatrial.agents.python.channel import SHORTEST_QUOTE, ModelCallEnded

_LONG_WAIT_MS = 2000  # code that cancels a call sooner no longer needs it, and has not run out of patience
_NO_LETTER = re.compile(r"[\W_]+")


def failure_behind(reply: str, calls: Sequence[ModelCallEnded], *, are_all_read: bool) -> ModelCallEnded | None:
    """Returns the call that failed, or was cut off, and so spoilt the reply. `calls` are in the order of their ends."""
    if all(map(_succeeded, calls)):
        return None
    reply = reply.strip()
    # An embedding or a moderation writes no reply, so it neither spoils one nor stands in for a call that does.
    calls = [call for call in calls if call.api not in ("embeddings", "unpriced")] or calls
    for index, call in reversed(list(enumerate(calls))):
        if _wrote(call, reply):
            # What a later call adds to a text that was cut off may be too short to be found by itself.
            rests = (each.text.strip() for each in calls[index + 1 :] if _succeeded(each))
            is_whole = call.ending == "completed" or any(rest and reply.endswith(rest) for rest in rests)
            return None if is_whole else call
    if not are_all_read:  # one of the others may have stood in
        return None
    for call in reversed(calls):
        if _failed(call) and not any(_stands_in(other, call, reply) for other in calls):
            problem = f"it gave up after {call.duration_ms / 1000:.0f} s without an answer"
            return msgspec.structs.replace(call, ending="error", problem=problem) if _was_dropped(call) else call
    return None


def _was_dropped(call: ModelCallEnded) -> bool:
    """Whether the code ended the call before the model had written anything, or after it had stalled."""
    was_writing = (call.text or call.calls) and call.silent_ms < _LONG_WAIT_MS
    return call.ending == "completed" and call.was_closed_early and not was_writing


def _succeeded(call: ModelCallEnded) -> bool:
    return call.ending == "completed" and not _was_dropped(call)


def _failed(call: ModelCallEnded) -> bool:
    if call.ending == "cut_off":  # a classifier is often given a single token, but half of some JSON is of no use
        return call.text.lstrip().startswith(("{", "```json")) or not call.text
    return call.duration_ms >= _LONG_WAIT_MS if _was_dropped(call) else call.ending != "completed"


def _stands_in(other: ModelCallEnded, failed: ModelCallEnded, reply: str) -> bool:
    """Whether `other` is a retry or a fallback, rather than a guardrail that ran alongside or checked the reply."""
    if _failed(other) or _was_dropped(other):
        return False
    if other.prompt == failed.prompt or _was_dropped(failed):  # a guardrail that trips does cancel the main call
        return other.ended_s > failed.began_s
    checks_reply = len(reply) >= SHORTEST_QUOTE and any(reply in text for text in other.context)
    return other.began_s >= failed.ended_s and not checks_reply


def _wrote(call: ModelCallEnded, reply: str) -> bool:
    """Whether the reply is the call's text, a part of it, or has it inside. The code may have changed its markup."""
    letters = _NO_LETTER.sub("", reply)
    for text in _texts_in(call.text):
        shorter, longer = sorted([_NO_LETTER.sub("", text), letters], key=len)
        if (reply and reply in text) or (len(shorter) >= SHORTEST_QUOTE and shorter in longer):
            return True
    return False


def _texts_in(text: str) -> Iterator[str]:
    """Yields the text, and if it is JSON, each text in that."""
    parts: list[object] = [text]
    with suppress(ValueError, RecursionError):
        parts.append(msgspec.json.decode(text))
    for part in parts:
        if isinstance(part, str):
            yield part
        elif isinstance(part, dict | list):
            parts += part.values() if isinstance(part, dict) else part
