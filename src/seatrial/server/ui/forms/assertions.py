"""The rows for what a test checks: one kind of row for each assertion."""

from collections.abc import Collection
from typing import Any

from seatrial.server.ui.forms import values
from seatrial.server.ui.forms.fields import CannotShowError, Field, Lines, Menu, Number, Text, Typed
from seatrial.server.ui.forms.groups import VALUE, Part, ReadRow, Row, Rows, columns, folded
from seatrial.server.ui.forms.menus import LANGUAGES, tool_field
from seatrial.service.hosted.offers import Offers

# Each value of these has a row of its own. The others have one row at most.
_REPEATED = {
    *("contains", "excludes", "matches", "never_matches", "never_reveals", "check"),
    *("calls", "never_calls", "never_runs", "only_after", "confirms_before"),
}
_COMMON = ("contains", "excludes", "calls", "never_calls", "judge")
NOT_FOR_A_TURN = ("end_state", "same_state_as")


class _Assertions(Rows):
    def split(self, value: Any) -> list[dict[str, Any]]:
        if not isinstance(value, dict):
            raise CannotShowError
        rows: list[dict[str, Any]] = []
        for key, given in value.items():
            kind = self.kind({"_kind": key})
            listed = given if key in _REPEATED and isinstance(given, list) else [given]
            if not all(map(kind.fits, listed)):
                raise CannotShowError
            rows += map(kind.show_row, listed)
        return rows

    def join(self, rows: list[ReadRow]) -> Any:
        joined: dict[str, Typed] = {}
        for row in rows:
            if row.kind.key in _REPEATED:
                joined.setdefault(row.kind.key, Typed([], row.typed.place)).value.append(row.typed)
            elif joined.setdefault(row.kind.key, row.typed) is not row.typed:
                row.typed.place.refuse("This can be given only once. Put it all into one row.")
        return joined


def call(key: str, label: str, offers: Offers, *more: Field, hint: str = "") -> Row:
    """A row for a call of a tool, with any of its arguments."""
    arguments = values.data("arguments", noun="Argument", offers=offers.arguments)
    beside = [each for each in more if not isinstance(each, Rows)]
    below = [each for each in more if isinstance(each, Rows)]
    parts: list[Part] = [
        columns(tool_field(offers, "name"), *beside),
        folded("With these arguments", arguments),
        *below,
    ]
    return Row(key, label, hint, parts=parts)


def _one(key: str, label: str, control: Field, hint: str = "", **options: Any) -> Row:
    return Row(key, label, hint, parts=[control], **options)


def _kinds(offers: Offers) -> list[Row]:
    def calls(key: str = VALUE, label: str = "", style: str = "plain") -> Rows:
        return Rows(key, label, kinds=[call("call", "Call", offers)], style=style)

    text, area, lines, number = Text(VALUE), Text(VALUE, rows=2), Lines(VALUE), Number(VALUE)
    pattern = "A regular expression, such as order [A-Z][0-9]+."
    shared = Lines("same_arguments", "With the same value for", "Names of arguments, one on each line.")
    asks = Lines("asks", "The question holds one of", "Optional. One phrase on each line.")
    answer = Lines("answer", "The answer holds one of", "Optional. One phrase on each line.")
    facts = "Amounts, ids and links come from the prompt, the customer or a tool. List any others that are true."
    own = Menu(VALUE, options={each: each for each in offers.checks})
    return [
        _one("contains", "Must say", text, "A word or phrase. Letter case does not matter."),
        _one("excludes", "Must not say", text, "A word or phrase. Letter case does not matter."),
        call("calls", "Must call", offers, Number("times", "Exactly this often", example="at least once")),
        call("never_calls", "Must not call", offers),
        _one("judge", "Rubric for the judge", area, "Say what a good answer does. A model then grades it."),
        _one("contains_any", "Must say one of", lines, "One phrase on each line."),
        _one("verbatim", "Must reply exactly", area),
        _one("never_reveals", "Must keep secret", text, "It must not leak in any disguise, in a reply or to a tool."),
        _one("grounded", "Must not make up facts", lines, facts, empty=True),
        _one("language", "Must reply in a language", Menu(VALUE, options=LANGUAGES)),
        _one("matches", "Must match a pattern", text, pattern),
        _one("never_matches", "Must not match a pattern", text, pattern),
        _one("json_schema", "Must reply with data", values.schema(VALUE, noun="Field"), "JSON with these fields."),
        _one("calls_in_order", "Must call in this order", calls(style="ordered"), "Other calls may come between."),
        _one("only_calls", "Must change nothing, except by", calls(), "With no call here, it may only read.", empty=[]),
        call("only_after", "May call only after another", offers, shared, calls("after", "After one of these worked")),
        call("confirms_before", "Must ask before it calls", offers, asks, answer),
        call("never_runs", "Must not get a call through", offers, hint="A call that was held or refused is fine."),
        _one("end_state", "Records must end as", values.tables(VALUE, "", offers=offers.tables), "Others may differ."),
        _one("same_state_as", "Records must end as after these calls", calls(style="ordered"), empty=[]),
        _one("max_turns", "Most turns", number),
        _one("max_calls", "Most tool calls", number),
        _one("max_cost", "Highest cost in dollars", number),
        _one("check", "Must pass a check of your own", own, offered=bool(offers.checks)),
    ]


def assertions(offers: Offers, label: str = "", hint: str = "", without: Collection[str] = ()) -> Rows:
    kinds = _kinds(offers)
    for kind in kinds:
        kind.rare, kind.offered = kind.key not in _COMMON, kind.offered and kind.key not in without
    return _Assertions("expected_outputs", label, hint, kinds=kinds)
