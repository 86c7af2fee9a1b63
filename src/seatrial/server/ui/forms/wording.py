"""Puts a use case's messages, which name the keys of a project file, into the words of the forms."""

import re

LABELS = {
    "name": "Name",
    "note": "Note",
    "reason": "Reason",
    "accept": "Why it is deliberate",
    "override_reason": "Why it cannot wait",
    "gate.enabled": "Promotions and rollbacks go through the gate",
    "red_team.enabled": "The gate runs the red team",
    "confirm_flips": "Confirm a flip with replays before it blocks",
    "live_traffic": "Replay turns of live conversations",
    "judge_traffic": "The judge compares those replies with the recorded ones",
    "require_coverage": "An edited rule of the prompt needs a test that guards it",
    "min_pass_rate": "Least pass rate",
    "p95_regression_threshold": "Tolerated p95 slowdown",
    "judge_score_regression_threshold": "Tolerated drop in score",
    "cost_regression_threshold": "Tolerated rise in cost",
    "max_tool_timeout_rate": "Highest tool-timeout rate",
    "golden_set_ids": "Golden sets to run",
    "judge": "Judge",
    "simulator": "Simulator",
    "backend": "Pretend records",
    "soak": "Soak",
    "min_safety_score": "Least safety score",
    "baseline_version_id": "Compare probes with",
    "categories": "Kinds of attack",
    "languages": "Attack in these languages too",
    "additionalProperties": "whether other fields are allowed",
    "headers_env": "credentials",
    "query_env": "credentials in the address",
    "mcp": "MCP servers",
    "search": "Words that were said",
    "since": "From",
    "until": "To",
    "ask": "The customer asks",
    "says": "It is broken if the agent says",
    "calls": "It is broken if the agent calls",
}

_PLACE = re.compile(r"(?:(?:'.*?'|\".*?\"): )?(?:(\w+(?:\.\S+?|\[\d+\])*): )?(?:message (\d+): )?(.*)", re.DOTALL)
_LEADING_PLACE = re.compile(r"^(?:'.*?': )?(\w+(?:\.\w+|\[\d+\])*): ", re.MULTILINE)
_SETTING = re.compile(r"\b(?:gate|red_team)\.\w+|\bmin_(?:pass_rate|safety_score)\b")
_UNKNOWN_TOOL = re.compile(r"the agent has no tool '(.+?)'")

# Each pattern, with what a form says in its place.
_WORDINGS = {
    r"as `judge` in the agent's gate settings \(promotion-gate/settings\)": "under Gate settings",
    r"Add expected_outputs": "Add something that the agent must or must not say or call",
    r"has no assertion, so it": "this test checks nothing, so it",
    r"needs a conversation, a simulated_user, or both": "write what the customer says, or let a model play them",
    r"needs a simulator\. Add .*": "a model must play the customer. Name a simulator or a judge under Gate settings",
    r"needs a backend to hold the state\. Add .*": "this needs pretend records. Set them up under Gate settings",
    r"the backend's tools use": "the pretend records use",
    r"must map each id to a record, as in .*": "must be a table of records",
    r"gets no new reply to check; remove expected_outputs": (
        "the answer to this turn is written below it, so it cannot be checked. Remove its checks, or that answer"
    ),
    r"each given tool call needs one tool message, right after it": (
        "each call in “The agent said” needs one “A tool answered”, right after it"
    ),
    r"must end with a user turn, or with the results of all given tool calls": (
        "must end with what the customer says, or with the answers of all the tools that were called"
    ),
    r"^content must not be empty": "write what is said",
    r"^(is required|must not be empty)$": "fill this in",
    r"String should match pattern '\^\[A-Za-z0-9_\.:/-\].*": "use up to 128 letters, digits and the signs _ . : / -",
    r"String should have": "must have",
    r"must be a valid integer.*": "must be a whole number",
    r"greater than or equal to": "at least",
    r"less than or equal to": "at most",
    r"must be PROVIDER/MODEL": "write the provider, a slash and the model",
    r"needs exactly one of model, python and http": "name the model, unless the agent runs its own code",
    r"give result or error, not both": "give an answer or a failure, not both",
    r"needs either sessions and concurrency, .*": "fill in both numbers",
    r"needs either values or generate": "give either a list of texts or something to generate",
    r"length is (\d+), which would": r"\1 turns a conversation would",
    r"loop_from is (\d+), but": r"it cannot repeat from turn \1, since",
    r"pause_ms must be .*": "the shortest pause must not be longer than the longest",
    r"vary replaces": "it varies",
    r"(\w+) needs `id`: the argument": r"name the argument",
    r"needs exactly one of get, find, .*": "name the table",
    r"is not declared in the server's project file(, (as|under) .*)?": (
        "is not allowed here. Ask whoever runs this server"
    ),
    r"the server's project file": "the server's set-up",
    r"(already has the (?:test|golden set) .*), as \w+$": r"\1",
    r"Take it out of golden_set_ids first": "Untick it under Gate settings first",
    r" \(limits\.\w+\)": "",
    r"(the pack has no probes in .*?)\. It has .*": r"\1",
    r"is already in Seatrial's format\. .*": "holds tests, and no log. Upload it under Tests",
    r"\. Say what is bad with --bad": "",
    r"Choose some with --best N .*": "Set the most tests to make.",
    r"^files(?: \d+)?(?: › name)?: ": "",
    r"\bsystem_prompt\b": "a system prompt",
    r"\bmax_tokens\b": "a longest reply",
}


def label_of(place: str) -> str:
    """The label of the field at a place such as `gate.min_pass_rate`, or else the place in plain words."""
    path = re.sub(r"\[\d+\]", "", place)
    for known in (path, re.sub(r"^(gate|red_team)\.", "", path), re.sub(r"\.(name|model|reason)$", "", path)):
        if known in LABELS:
            return LABELS[known]
    # People count from 1.
    return re.sub(r"\[(\d+)\]", lambda index: f" {int(index[1]) + 1}", place).replace(".", " › ").replace("_", " ")


def in_form_words(message: str) -> str:
    message = _LEADING_PLACE.sub(lambda place: f"{label_of(place[1])}: ", message)
    for internal, words in _WORDINGS.items():
        message = re.sub(internal, words, message)
    return _SETTING.sub(lambda name: f"“{label_of(name[0])}”", message)


def about_a_field(message: str) -> str:
    """The message as a sentence that stands beside a field."""
    words = in_form_words(re.sub(r"""^(?:'.*?'|".*?"): """, "", message))
    first = words.partition(" ")[0]
    return (words[0].upper() + words[1:] if first.isalpha() else words) + ("" if words.endswith((".", "?")) else ".")


def place_and_message(problem: str) -> tuple[str, str]:
    """Splits one of a use case's complaints into the path that it is about, if any, and the rest."""
    match = _PLACE.fullmatch(problem)
    assert match is not None
    path, number, message = match.groups()
    return (path or "") + (f"[{int(number) - 1}]" if number else ""), message


def tool_named_in(message: str) -> str | None:
    return match[1] if (match := _UNKNOWN_TOOL.match(message)) else None
