"""The form of a regression test, and the parts of it that the forms of a soak and a tool share."""

from collections.abc import Collection

from seatrial.server.ui.forms import values
from seatrial.server.ui.forms.assertions import NOT_FOR_A_TURN, assertions, call
from seatrial.server.ui.forms.fields import Checkboxes, Lines, Menu, Number, Text
from seatrial.server.ui.forms.groups import NAME, VALUE, Group, NamedRows, Part, Row, Rows, Section, columns, folded
from seatrial.server.ui.forms.menus import LANGUAGES, tool_field
from seatrial.service.hosted.offers import Offers


def conversation(key: str, offers: Offers, label: str = "", without: Collection[str] = ()) -> Rows:
    """The messages of a script. `without` names the assertions that its turns cannot have."""
    said = Text("content", rows=2)
    checks = folded("Check the answer to this turn", assertions(offers, without=(*NOT_FOR_A_TURN, *without)))
    called = folded("It called tools", Rows("tool_calls", kinds=[call("call", "Call", offers)]))
    history = "Given as history. The agent is not asked for it, and it is not checked."
    kinds = [
        Row("assistant", "The agent said", history, parts=[said, called], fixed={"role": "assistant"}, rare=True),
        Row("tool", "A tool answered", parts=[said, checks], fixed={"role": "tool"}, empty={"role": "tool"}, rare=True),
        Row("system", "An instruction to the agent", parts=[said], fixed={"role": "system"}, rare=True),
        Row("user", "The customer says", parts=[said, checks], unseen=["role"]),
    ]
    return Rows(key, label, kinds=kinds, style="ordered", skips_blank=True)


def mock_rules(key: str, offers: Offers, label: str = "", hint: str = "") -> Rows:
    """A tool's answers to particular calls, of which the first that applies is given."""
    parts: list[Part] = [
        values.data(
            "when", "When it is called with", "With none, it applies to every call.", "Argument", offers.arguments
        ),
        values.answer("result", "It answers"),
        columns(
            Text("error", "Or it fails with", example="The order system is down."),
            Number("times", "For this many calls", example="all"),
            Number("delay_ms", "After milliseconds", example="0"),
        ),
    ]
    return Rows(key, label, hint, kinds=[Row("case", "Special case", parts=parts, empty={})], style="ordered")


def _customer() -> Group:
    return Group(
        "simulated_user",
        "A model plays the customer",
        "It goes on after any turns above, until it has what it wants or gives up.",
        switched=True,
        parts=[
            Text("goal", "What the customer wants", rows=2, example="Cancel order A417, and get the money back."),
            values.data("facts", "What the customer knows", "Told when the agent asks, such as an email.", "Fact"),
            columns(
                Text("persona", "How the customer behaves", example="curt and in a hurry"),
                Text("language", "Language", example="that of the goal", offers=list(LANGUAGES.values())),
                Number("max_turns", "Most messages", example="20"),
            ),
        ],
    )


def test_layout(offers: Offers) -> Group:
    answers = values.value_rows(
        ("Answer with a text", "Answer with fields", "Answer with a list"), tool_field(offers, NAME)
    )
    cases = Row("tool", "Tool with special cases", parts=[tool_field(offers, NAME), mock_rules(VALUE, offers)])
    tools = folded(
        "What the tools answer",
        NamedRows("mocks", "Answers", "In this test they replace the tool's own sandbox answer.", kinds=answers),
        NamedRows(
            "mock_rules", "Special cases", "A failure, a delay, or an answer to certain arguments.", kinds=[cases]
        ),
        Checkboxes(
            "approve",
            "Count as approved",
            "For tools that wait for a person.",
            options={each: each for each in offers.tools},
        ),
    )
    records = folded(
        "Records at the start",
        values.tables("state", "", offers=offers.tables),
        hint="A table here replaces the one of the pretend records in Gate settings, which the tools read and change.",
    )
    more = folded(
        "Tags and more",
        columns(
            Lines("tags", "Tags", "One on each line."),
            Menu("pinned_version_id", "Always run on", options=offers.versions, empty="Whichever version is tested"),
        ),
        Text(
            "known_failure",
            "Why it fails for now",
            "With a reason, a gate lets it fail until a live version passes it.",
        ),
        Text("plant", "Add to the system prompt", "For this test only, such as a secret to keep.", rows=2),
    )
    return Group(
        "test",
        parts=[
            Section("", [columns(Text("name", "Name", example="late-refund"), Text("description", "Why it matters"))]),
            Section(
                "Conversation", [conversation("conversation_json", offers), _customer()], "The agent answers each turn."
            ),
            Section("What must hold", [assertions(offers)], "Checked on the whole conversation. Add at least one."),
            Section("Set-up", [tools, records, more], "All optional. A test never changes anything real."),
        ],
    )
