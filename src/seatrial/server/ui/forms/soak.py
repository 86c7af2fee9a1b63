"""The form of a soak, for one run and for the gate's settings."""

from typing import Any

from seatrial.server.ui.forms.fields import MISSING, CannotShowError, Checkbox, Lines, Menu, Number, Place, Text, plain
from seatrial.server.ui.forms.groups import Group, Part, Row, Rows, columns, folded
from seatrial.server.ui.forms.tests import conversation
from seatrial.service.hosted.offers import Offers

A_FIRST_SOAK: dict[str, Any] = {
    "script": {"turns": [{"content": "Where is my order?"}, {"content": "When will it arrive?"}]},
    "ramp": {"stages": [{"sessions": 10, "concurrency": 2}, {"sessions": 20, "concurrency": 10}]},
}


class _Range(Group):
    """A list of two numbers. Without the second, both are the first."""

    def show(self, value: Any) -> Any:
        if not isinstance(value, list) or len(value) != len(self.fields):
            raise CannotShowError
        return super().show(dict(zip(self.fields, value, strict=True)))

    def read(self, state: Any, place: Place) -> Any:
        if (ends := plain(super().read(state, place))) is MISSING:
            return MISSING
        return [ends.get("low", 0), ends.get("high", ends.get("low"))]


def _script(offers: Offers) -> Group:
    pauses = columns(Number("low", "Shortest pause between turns, in ms", example="0"), Number("high", "Longest pause"))
    generated = {"session_code": "A random code for each customer", "turn_number": "The number of the turn"}
    variation = columns(
        Text("replace", "Replace this text", example="A417"),
        Lines("values", "With one of these", "One on each line."),
        Menu("generate", "Or with", options=generated, empty="Nothing else"),
    )
    more = folded(
        "Repeat, pause and vary",
        columns(
            Number("length", "Repeat up to this many turns", example="no repeat"),
            Number("loop_from", "Repeat from turn", example="1"),
        ),
        _Range("pause_ms", parts=[pauses]),
        Rows("vary", "Vary the text", kinds=[Row("variation", "Variation", parts=[variation])]),
        Checkbox("tag_sessions", "Begin each conversation with a random code, so that no cache answers it"),
    )
    return Group("script", parts=[conversation("turns", offers, "What each customer says", ("judge", "check")), more])


def _ramp() -> Group:
    by_number = columns(Number("sessions", "Customers in all"), Number("concurrency", "At the same time"))
    by_rate = columns(
        Number("arrival_rate", "New customers a second"),
        Number("duration_s", "For this many seconds"),
        Number("concurrency", "Most at the same time", example="no limit"),
    )
    kinds = [
        Row("sessions", "Stage", parts=[by_number], when=lambda stage: "arrival_rate" not in stage),
        Row("rate", "Stage with steady arrivals", parts=[by_rate]),
    ]
    stages = Rows(
        "stages", "Stages", "They run one after another. Make each heavier than the last.", kinds=kinds, style="ordered"
    )
    start = folded("A gentler start", Number("ramp_in_s", "Seconds over which a stage's first customers start"))
    return Group("ramp", parts=[stages, start])


def soak_layout(offers: Offers, label: str = "", hint: str = "") -> Group:
    """With a label, it has a box that switches it on."""
    thresholds = columns(
        Number("max_p95_ms", "Slowest p95, in ms", "95 of 100 replies must be faster.", example="no limit"),
        Number("min_pass_rate", "Share of checked turns to pass", "From 0 to 1.", example="1"),
        Number("barge_in_threshold_ms", "A customer's patience, in ms", "Later first words count as a barge-in."),
        Number("tool_timeout_ms", "Cut off a tool after, in ms", example="30000"),
    )
    parts: list[Part] = [_script(offers), _ramp(), folded("Thresholds", thresholds)]
    return Group("soak", label, hint, parts=parts, switched=bool(label), start=A_FIRST_SOAK)
