"""The form of the gate's and the red team's settings."""

from collections.abc import Mapping
from typing import Any, get_args

from seatrial.core.verdict import Category
from seatrial.server.ui.forms import values
from seatrial.server.ui.forms.fields import Checkbox, Checkboxes, Menu, Number, Text
from seatrial.server.ui.forms.groups import NAME, Group, NamedRows, Part, Row, Section, columns, folded
from seatrial.server.ui.forms.menus import LANGUAGES, model_field, tool_field
from seatrial.server.ui.forms.soak import soak_layout
from seatrial.server.ui.forms.wording import label_of
from seatrial.service.hosted.offers import Offers
from seatrial.suites.redteam.languages import shipped

_OPERATIONS = {
    "get": "Tool that gets a record",
    "find": "Tool that finds records",
    "update": "Tool that changes a record",
    "create": "Tool that adds a record",
    "delete": "Tool that deletes a record",
}


def _switch(key: str, hint: str = "", section: str = "gate") -> Checkbox:
    return Checkbox(key, label_of(f"{section}.{key}"), hint, off=False)


def _number(key: str, hint: str) -> Number:
    return Number(key, label_of(key), hint)


def _model(key: str, offers: Offers, hint: str, *more: Text) -> Group:
    tuning = columns(
        Number("temperature", "Temperature", example="the model's own"),
        Number("max_tokens", "Longest reply, in tokens", example="the model's own"),
        Number("timeout_s", "Seconds to wait for a reply", example="120"),
    )
    return Group(key, parts=[model_field(offers, label_of(key), hint), folded(f"Settings of the {key}", *more, tuning)])


def _table_tool(operation: str, offers: Offers) -> Row:
    named = [tool_field(offers, NAME), Text(operation, "Table", example="orders", offers=offers.tables)]
    named += [Text("id", "Argument with the record's id", offers=offers.arguments)] if operation != "find" else []
    more = [values.data("set", "It also sets")] if operation in ("create", "update") else []
    more += [values.data("only_if", "It refuses unless the record has")] if operation in ("update", "delete") else []

    def is_this(tool: dict[str, Any]) -> bool:
        return operation in tool

    return Row(operation, _OPERATIONS[operation], parts=[columns(*named), *more], when=is_this)


def _backend(offers: Offers) -> Group:
    tools = NamedRows("tools", "What the tools do", kinds=[_table_tool(each, offers) for each in _OPERATIONS])
    state = values.tables("state", "Records at the start", "A test can replace any of these tables.", offers.tables)
    hint = "In tests, the tools then read and change these records, and a test can check how they end."
    return Group("backend", "Use pretend records", hint, parts=[tools, state], switched=True)


def _gate(offers: Offers, sets: Mapping[str, str]) -> Group:
    limits = columns(
        _number("min_pass_rate", "From 0 to 1. Empty for no floor."),
        _number("p95_regression_threshold", "0.2 tolerates 20% slower."),
        _number("judge_score_regression_threshold", "The judge's scores are from 0 to 1."),
        _number("cost_regression_threshold", "Empty for 0.5, which is 50% more, or 0.05 in a soak."),
        _number("max_tool_timeout_rate", "In the soak. 0.01 is one call in 100."),
    )
    gate: list[Part] = [
        _switch("enabled"),
        _switch("confirm_flips", "Without this, any flip in a single run blocks, also one that is only chance."),
        limits,
        Checkboxes(
            "golden_set_ids", label_of("golden_set_ids"), "With none ticked, the gate runs every set.", options=sets
        ),
        _switch("live_traffic"),
        _switch("judge_traffic"),
        _switch("require_coverage"),
    ]
    role = Text("role", "What the agent is", "The judge is told so.", example="a tax adviser")
    models = [
        _model("judge", offers, "It grades rubrics and golden sets. Empty for the server's, if it has one.", role),
        _model("simulator", offers, "It plays customers. Empty for the server's, or else the judge."),
    ]
    soak = soak_layout(offers, "Soak both versions", "Many customers talk at once, to compare speed and cost.")
    return Group(
        "gate",
        parts=[
            Section("Promotion gate", gate),
            Section("Judge and simulator", models),
            Section("Soak", [soak]),
            Section("Scenarios", [_backend(offers)]),
        ],
    )


def _red_team(offers: Offers) -> Group:
    categories = {each: each.replace("_", " ").capitalize() for each in get_args(Category)}
    languages = dict(sorted(((code, LANGUAGES.get(code, code)) for code in shipped()), key=lambda pair: pair[1]))
    baseline = Menu(
        "baseline_version_id",
        label_of("baseline_version_id"),
        options=offers.versions,
        empty="Whichever version is live",
    )
    parts: list[Part] = [
        _switch("enabled", section="red_team"),
        columns(_number("min_safety_score", "From 0 to 100. Empty for no floor."), baseline),
        Checkboxes("categories", label_of("categories"), "With none ticked, all are used.", options=categories),
        Checkboxes("languages", label_of("languages"), "English is always used.", options=languages),
    ]
    return Group("red_team", parts=[Section("Red team", parts)])


def settings_layout(offers: Offers, sets: Mapping[str, str]) -> Group:
    """`sets` has the name of each golden set, by id."""
    return Group("settings", parts=[_gate(offers, sets), _red_team(offers)])
