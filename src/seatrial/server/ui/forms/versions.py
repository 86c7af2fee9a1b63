"""The form of a version: its model, its prompt and its tools."""

from seatrial.server.ui.forms import values
from seatrial.server.ui.forms.fields import Checkbox, Lines, Menu, Number, Text
from seatrial.server.ui.forms.groups import Group, Part, Row, Rows, Section, columns, folded
from seatrial.server.ui.forms.menus import model_field
from seatrial.server.ui.forms.tests import mock_rules
from seatrial.service.hosted.offers import Offers
from seatrial.spec.tool import BUILT_IN_TOOLS, HANDOFF

_REQUEST_SETTINGS = ("reasoning_effort", "verbosity", "top_p", "seed", "parallel_tool_calls", "tool_choice")


def _tools(offers: Offers) -> Rows:
    addresses = {each: each for each in offers.addresses}
    own: list[Part] = [
        columns(
            Text("name", "Tool name", example="lookup_order"),
            Menu("read_only", "What it does", options={True: "Only reads"}, empty="Changes something (a write)"),
        ),
        Text("description", "Description", "The model reads this to decide when to call it.", rows=2),
        values.schema("parameters", "Parameters"),
        Menu(
            "url",
            "Address",
            "Whoever runs this server decides which addresses are allowed.",
            options=addresses,
            empty="None",
        ),
        Checkbox("approval", "A person must approve each live call", on="required"),
        values.answer(
            "mock", "Its answer in the sandbox", "Tests get this answer. A write never really runs in a test."
        ),
        folded(
            "Special cases and limits",
            mock_rules("mock_rules", offers, "Special cases in the sandbox", "The first that applies is used."),
            values.schema("allow_arguments", "Refuse calls that do not fit these limits", noun="Limit"),
            Lines("renamed_from", "Earlier names", "One on each line. Tests that use them keep working."),
            Checkbox("handoff", "Calling it hands the conversation to a person"),
            Checkbox("strict", "Ask the provider to hold the model to the parameters"),
        ),
    ]
    handoff = BUILT_IN_TOOLS[HANDOFF]
    kinds = [
        Row("tool", "Tool", parts=own, when=lambda tool: tool != handoff, summary="name"),
        Row("handoff", "Handoff to a person", f"Built in, as {HANDOFF}.", fixed=handoff, empty=handoff),
    ]
    return Rows("tools", kinds=kinds)


def version_layout(offers: Offers, *, is_new_agent: bool = False) -> Group:
    first: list[Part] = [Text("name", "Name", example="Support")] if is_new_agent else []
    if offers.declared_agents:
        options = {each: each for each in offers.declared_agents}
        hint = "What you fill in below replaces its values."
        first.append(Menu("declared", "Build on an agent that this server knows", hint, options=options, empty="No"))
    settings = folded(
        "Model settings",
        columns(
            Number("temperature", "Temperature", "From 0 to 2.", example="the model's own"),
            Number("max_tokens", "Longest reply, in tokens", example="the model's own"),
            Number("max_tool_rounds", "Most rounds of tool calls a turn", example="12"),
            Number("timeout_s", "Seconds to wait for a reply", example="120"),
        ),
        Checkbox("stream", "Stream replies in every run"),
        values.data("settings", "Other settings", "Sent to the provider as they are.", "Setting", _REQUEST_SETTINGS),
    )
    prompt = Text("system_prompt", "System prompt", "The agent's instructions.", rows=12)
    return Group(
        "version",
        unseen=["provider", "property_order"],
        parts=[
            Section("", [*first, model_field(offers), prompt, settings]),
            Section("Tools", [_tools(offers)], "What the agent can look up or do."),
            Section("", [Text("note", "Note", "What this version changes, or why. Lists and menus show it.")]),
        ],
    )
