"""promptfoo's tests as regression tests: one for each prompt and each set of variables."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from typing import Any

from seatrial.core.data import map_strings
from seatrial.core.errors import InputError
from seatrial.importers.conversation import as_value
from seatrial.importers.messages import is_message, read_messages
from seatrial.importers.promptfoo.assertions import Translation
from seatrial.importers.promptfoo.config import Config, PromptfooTest
from seatrial.importers.promptfoo.templates import FILE, file_value, matching, printed, render
from seatrial.importers.recording import NOT_IMPORTED, CannotImportError, Note, Notes
from seatrial.spec.regression import MOST_TESTS

ANY_REPLY = {"matches": [r"\S"]}
ONLY_A_REPLY = "The test has no assertion, so it checks only that the agent replies. Add an assertion"

_SIMULATED_USER = "promptfoo:simulated-user"
_HISTORY = "_conversation"
_CARRIED_OPTIONS = {"prefix", "suffix", "disableVarExpansion", "disableDefaultAsserts", "transform", "postprocess"}


@dataclass
class Draft:
    place: str
    name: str
    conversation: list[dict[str, Any]] = field(default_factory=list)
    had_assertions: bool = False
    said: list[str] = field(default_factory=list)  # the test's own variables, which tell it from the others
    simulated_user: dict[str, Any] | None = None

    def as_data(self, note: Note) -> dict[str, Any]:
        turns = self.conversation
        if not any("expected_outputs" in turn for turn in turns):
            # Kept with a weaker check, it would pass where the original fails.
            if self.had_assertions:
                raise CannotImportError("none of its assertions could be carried over")
            note(ONLY_A_REPLY)
            turns[-1]["expected_outputs"] = ANY_REPLY
        if self.simulated_user:
            return {"simulated_user": self.simulated_user, "expected_outputs": turns[-1]["expected_outputs"]}
        roles = [turn["role"] for turn in turns]
        if (
            sum(
                role == "user" and following != "assistant"
                for role, following in zip(roles, [*roles[1:], ""], strict=True)
            )
            > 1
        ):
            return {"conversation": turns}
        return {"expected_outputs": turns[-1].pop("expected_outputs"), "conversation": turns}


def drafts(config: Config, notes: Notes, *, can_judge: bool) -> list[Draft]:
    prompts: list[str | None] = [*config.prompts] or [None]
    if (
        sum(math.prod(map(len, _choices(case.over(config.defaults), config))) for _, case in config.cases)
        * len(prompts)
        > MOST_TESTS
    ):
        raise InputError(f"The prompts and lists of variables make more than the limit of {MOST_TESTS:,} tests.")
    found: dict[object, Draft] = {}
    broken = set()
    for (place, own), (number, prompt) in product(config.cases, enumerate(prompts, 1)):
        case, note = own.over(config.defaults), partial(notes.add, place)
        simulator = _simulator(case)
        if simulator is not None and number > 1:
            continue  # the prompts are the agent's, so they give no further tests
        _note_settings(case, note, simulated=simulator is not None)
        thread = case.metadata.get("conversationId")
        continues = _HISTORY in prompt if prompt else thread is not None
        for variables in _variable_sets(case, config):
            key = (number, str(thread)) if continues else object()
            name = str(thread or "") if continues else case.description
            draft = found.setdefault(key, Draft(place, f"{name} (prompt {number})" if name and prompts[1:] else name))
            try:
                filled = {each: _filled(config, variables, value) for each, value in variables.items()}
                if simulator is not None:
                    draft.simulated_user = _simulated_user(simulator, filled, note)
                    turns = [{"role": "user", "content": draft.simulated_user["goal"]}]
                else:
                    turns = _turns(prompt, filled, note) if prompt else _unprompted(filled, own, note)
                turns[-1]["content"] = "".join([_option(case, "prefix"), turns[-1]["content"], _option(case, "suffix")])
            except CannotImportError as reason:
                note(f"{NOT_IMPORTED}: {reason}")
                broken.add(key)
                continue
            if expected := _expected(config, case, filled, note, can_judge=can_judge):
                turns[-1]["expected_outputs"] = expected
            draft.conversation += turns[-1:] if draft.conversation else turns
            draft.said += [str(printed(filled[each])) for each in own.vars] or [turns[-1]["content"]]
            draft.had_assertions |= bool(case.assertions)
    return [draft for key, draft in found.items() if key not in broken]


def _option(case: PromptfooTest, name: str) -> str:
    return str(printed(case.options.get(name)))


def _simulator(case: PromptfooTest) -> dict[str, Any] | None:
    """Returns the settings of the test's simulated user, if it has one."""
    provider = (case.model_extra or {}).get("provider")
    provider = provider if isinstance(provider, dict) else {"id": provider}
    if provider.get("id") != _SIMULATED_USER:
        return None
    return settings if isinstance(settings := provider.get("config"), dict) else {}


def _simulated_user(settings: dict[str, Any], variables: dict[str, Any], note: Note) -> dict[str, Any]:
    goal = render(str(settings.get("instructions") or "{{instructions}}"), variables)
    if settings.get("initialMessages") or variables.get("initialMessages"):
        raise CannotImportError("its simulated user starts from `initialMessages`. Write those as `conversation`")
    note("Changed: promptfoo checks a simulated conversation's whole text, and Seatrial the agent's replies")
    return {"goal": goal, "max_turns": str(settings.get("maxTurns", 10))}


def _note_settings(case: PromptfooTest, note: Note, *, simulated: bool) -> None:
    for key in sorted((case.model_extra or {}).keys() - ({"provider"} if simulated else set())):
        why = " Every assertion must now hold" if key == "threshold" else ""
        note(f"Left out: a test's `{key}`.{why}".removesuffix("."))
    for key in sorted(case.options.keys() - _CARRIED_OPTIONS):
        note(f"Left out: the option `{key}`")
    if case.metadata.keys() - {"conversationId"}:
        note("Left out: `metadata`")


def _choices(case: PromptfooTest, config: Config) -> list[list[Any]]:
    """Returns the values of each variable. A list of strings, or a pattern of files, stands for one test with each."""
    expands = case.options.get("disableVarExpansion") != "true"
    choices = []
    for value in case.vars.values():
        if isinstance(value, str) and value.startswith(FILE):
            choices.append([f"{FILE}{path.absolute()}" for path in matching(value, config.folder)] or [value])
        else:
            choices.append(
                value if expands and isinstance(value, list) and value and isinstance(value[0], str) else [value]
            )
    return choices


def _variable_sets(case: PromptfooTest, config: Config) -> Iterator[dict[str, Any]]:
    return (dict(zip(case.vars, values, strict=True)) for values in product(*_choices(case, config)))


def _filled(config: Config, variables: dict[str, Any], value: Any) -> Any:
    if isinstance(value, str) and value.startswith(FILE):
        return file_value(value, config.folder)
    if isinstance(value, str) and value.startswith("package:"):
        raise CannotImportError(f"{value[:60]} is code, which an import never runs")
    return render(value, variables) if isinstance(value, str) else value


def _unprompted(variables: dict[str, Any], own: PromptfooTest, note: Note) -> list[dict[str, Any]]:
    """Without a prompt, the test's own variables are all there is of the user's turn."""
    said = {name: text for name in own.vars or variables if (text := str(printed(variables[name]))).strip()}
    if not said:
        raise CannotImportError("it has neither a prompt nor variables")
    if variables.keys() - (own.vars or variables).keys():
        note("Left out: the variables of `defaultTest`, since there is no prompt to put them in")
    note("Changed: there is no prompt, so the variables are the user's turn. Give a template with --prompt")
    content = (
        next(iter(said.values())) if len(said) == 1 else "\n".join(f"{name}: {text}" for name, text in said.items())
    )
    return [{"role": "user", "content": content}]


def _turns(prompt: str, variables: dict[str, Any], note: Note) -> list[dict[str, Any]]:
    variables = variables | {_HISTORY: []}
    # A prompt that is JSON is filled in string by string, so that a quote in a value cannot break it.
    chat = as_value(prompt)
    chat = (
        map_strings(chat, partial(render, variables=variables)) if isinstance(chat, list) else render(prompt, variables)
    )
    parsed = as_value(chat) if isinstance(chat, str) else chat
    if not isinstance(parsed, list) or not parsed or not all(map(is_message, parsed)):
        if isinstance(chat, str) and chat.lstrip().startswith("[") and '"role"' in prompt:
            raise CannotImportError("its chat prompt is not valid JSON once it is filled in")
        parsed = [{"role": "user", "content": printed(chat)}]
    messages = read_messages(parsed, note)
    if any(message.role == "system" for message in messages):
        note("Left out: system messages. A test runs with the agent's own prompt")
    if any(message.role == "tool" or message.tool_calls for message in messages):
        note("Left out: tool use in the history of a prompt")
    turns = [
        {"role": each.role, "content": each.content}
        for each in messages
        if each.role in ("user", "assistant") and each.content.strip()
    ]
    if not turns or turns[-1]["role"] != "user":
        raise CannotImportError("its prompt does not end with a user turn")
    return turns


def _expected(
    config: Config, case: PromptfooTest, variables: dict[str, Any], note: Note, *, can_judge: bool
) -> dict[str, Any]:
    if case.options.keys() & {"transform", "postprocess"}:
        note("Left out: assertions on the result of a `transform`, which is code")
        return {}
    translation = Translation(partial(_filled, config, variables), note, can_judge)
    for assertion in case.assertions:
        translation.add(assertion)
    return translation.expected
