"""Makes a project file from what an agent has already: a prompt, tool definitions and logs."""

import glob
import os
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from seatrial.core.errors import InputError
from seatrial.core.formatting import plural, some_of
from seatrial.importers.conversation import ToolKinds
from seatrial.importers.logs import format_of, read_recordings
from seatrial.importers.personal_data import without_personal_data
from seatrial.importers.recording import Recording
from seatrial.service.prompts import PROSE_ENDINGS
from seatrial.spec.agent import AgentVersion
from seatrial.spec.loading.files import LINES_ENDINGS, YAML_ENDINGS, read_document, read_text, shown
from seatrial.spec.loading.problems import dotted, validate
from seatrial.spec.project import PROJECT_FILE
from seatrial.spec.tool import SCHEMA_KEYS, Tool, expand_tool, from_vendor_form, listed_tools
from seatrial.spec.yaml_writing import data_as_yaml

MOST_READ = 2000  # conversations, for the prompt and the tools
TESTS_FILE = "tests/suggested.yaml"
TESTS_PATTERN = "tests/*.yaml"

_JSON_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}
_PROVIDERS = {"openai-responses": r"(?:openai/)?(gpt-\d\S*|o\d\S*)", "anthropic": r"(?:anthropic/)?(claude-[^\s@]+)"}
_MARKS: dict[str | None, dict[str, bool]] = {"read": {"read_only": True}, "handoff": {"handoff": True}}


@dataclass
class Adopted:
    files: dict[Path, str] = field(default_factory=dict)  # to be written
    notes: list[str] = field(default_factory=list)
    has_traffic: bool = False


def adopt(sources: Sequence[Path], folder: Path, name: str, model: str, why: str | None) -> Adopted:
    """The files of a project in `folder`. Without a prompt or tools among the sources, they come from the logs.

    `why` is None if the user chose `model`. Otherwise it says why that is the default, and the logs' model comes first.
    """
    prompts = [path for path in sources if path.suffix.lower() in PROSE_ENDINGS]
    if len(prompts) > 1:
        raise InputError(f"--from takes one prompt, and got {some_of([shown(path) for path in prompts], 3)}.")
    definitions = {path: _definitions_in(path) for path in sources if path not in prompts}
    logs = [path for path, tools in definitions.items() if tools is None]
    for path in logs:
        if format_of(path) == "promptfoo":
            raise InputError(f"{shown(path)}: is not a prompt, tool list or log. For tests, use `seatrial import`.")
    recordings, adopted = list(islice(read_recordings(logs), MOST_READ)), Adopted(has_traffic=bool(logs))
    model, note = _chosen_model(recordings, model, why)
    adopted.notes.append(note)
    if prompts:
        if not read_text(prompt := prompts[0]).strip():
            raise InputError(f"{shown(prompt)}: is empty")
    else:
        adopted.files[prompt := folder / "prompt.md"] = _recorded_prompt(recordings)
        adopted.notes.append("The prompt is the logs' most common system message. Check it.")
    tool_files = {path: tools for path, tools in definitions.items() if tools}
    tools = [tool for each in tool_files.values() for tool in each]
    if not tools and (tools := _recorded_tools(recordings)):
        adopted.notes.append(f"{plural(len(tools), 'tool')} came from the calls in the logs. Add the descriptions.")
    validate(AgentVersion, {"model": model, "tools": tools})
    # Only where nothing can really run: a tool with an address stays a write until its owner says otherwise.
    guessed = [tool for tool in tools if not tool.keys() & {"url", "read_only", "handoff"}]
    for tool in guessed:
        tool.update(_MARKS.get(ToolKinds().role(tool["name"]), {}))
    if reads := [tool["name"] for tool in tools if "url" not in tool and tool.get("read_only")]:
        adopted.notes.append(
            f"Marked read_only, guessed from their names or hints: {', '.join(reads)}. Check before adding a url."
        )
    entries = [entry for path, each in tool_files.items() for entry in _entries_for(_named_from(folder, path), each)]
    agent = {"model": model, "system_prompt_file": _named_from(folder, prompt), "tools": entries or tools}
    traffic = [glob.escape(_named_from(folder, path)) for path in logs]
    # A pattern takes in the tests that are frozen or imported later, but must not take in a repository's other files.
    tests = TESTS_FILE if any(folder.glob(TESTS_PATTERN)) else TESTS_PATTERN
    project = {"name": name, "agent": agent, "tests": [tests], "traffic": traffic}
    schema = "# yaml-language-server: $schema=.seatrial/project.schema.json\n"
    adopted.files[folder / PROJECT_FILE] = schema + data_as_yaml({key: each for key, each in project.items() if each})
    adopted.files[folder / TESTS_FILE] = f"# `seatrial suggest --out {TESTS_FILE}` fills this file.\n[]\n"
    return adopted


def _chosen_model(recordings: Sequence[Recording], model: str, why: str | None) -> tuple[str, str]:
    """The model to gate on, and a note on it. A verdict on another model than the agent's says little."""
    if why is None:
        return model, f"The model is {model}, as asked."
    names = Counter(name for each in recordings if isinstance(name := each.fields.get("model"), str) and name)
    if not names:
        return model, f"The model is {model}, {why}."
    [(recorded, _)] = names.most_common(1)
    for provider, pattern in _PROVIDERS.items():
        if match := re.fullmatch(pattern, recorded):
            return f"{provider}/{match[1]}", f"The model is {provider}/{match[1]}, which the logs name most often."
    return model, f"The model is {model}, {why}. The logs name {recorded}: if your agent uses that, change `model`."


def _named_from(folder: Path, path: Path) -> str:
    return Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix()


def _entries_for(file: str, tools: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Names a file of tools, with their marks. A copy would hide the file's later edits from the gate."""
    reads = [tool["name"] for tool in tools if tool.get("read_only") and "url" not in tool]
    handoffs = [{"name": tool["name"], "handoff": True} for tool in tools if tool.get("handoff")]
    return [{"file": glob.escape(file), "read_only": reads}, *handoffs]


def _definitions_in(path: Path) -> list[dict[str, Any]] | None:
    """The tools that a file defines. None if it holds something else."""
    is_data = path.suffix.lower() in (".json", *LINES_ENDINGS, *YAML_ENDINGS)
    if not is_data or (path.is_file() and path.stat().st_size > 1 << 22):
        return None
    try:
        data: Any = read_document(path).data
    except InputError:
        if path.suffix.lower() in YAML_ENDINGS:
            raise
        return None  # the reader of logs takes more than this one, and says what is wrong
    entries = [definition for definition, _ in listed_tools(data)]
    if not all(isinstance(each, dict) and "messages" not in each for each in entries):
        return None
    tools = list(map(expand_tool, entries))
    has_a_schema = any("function" in tool or ("name" in tool and tool.keys() & SCHEMA_KEYS) for tool in tools)
    if not (has_a_schema or (tools and all(tool.keys() >= {"name", "description"} for tool in tools))):
        return None
    return [_as_tool(tool, f"{shown(path)}: tool {number}") for number, tool in enumerate(tools, 1)]


def _as_tool(definition: dict[str, Any], place: str) -> dict[str, Any]:
    tool = from_vendor_form(definition)
    validate(Tool, tool, lambda location: f"{place}: {dotted(location)}")
    hints = definition.get("annotations")
    if isinstance(hints, dict) and isinstance(hints.get("readOnlyHint"), bool) and "url" not in tool:
        return {"read_only": hints["readOnlyHint"]} | tool
    return tool


def _recorded_prompt(recordings: Sequence[Recording]) -> str:
    def prompt_of(recording: Recording) -> str:
        return next((message.content for message in recording.messages if message.role == "system"), "")

    counts = Counter(filter(None, map(prompt_of, recordings)))
    if not counts:
        raise InputError("--from needs a prompt: a .md or .txt file, or logs that have a system message.")
    [(text, count)] = counts.most_common(1)
    # What most conversations share is no customer's data.
    if count > max(1, len(recordings) // 2):
        return text
    return prompt_of(without_personal_data(next(each for each in recordings if prompt_of(each) == text)))


def _recorded_tools(recordings: Sequence[Recording]) -> list[dict[str, Any]]:
    arguments: dict[str, dict[str, Any]] = {name: {} for each in recordings for name in each.offered_tools}
    for call in (call for each in recordings for message in each.messages for call in message.tool_calls):
        known = arguments.setdefault(call.name, {})
        for key, value in (call.parsed_arguments() or {}).items():
            if kind := _JSON_TYPES.get(type(value)):
                known.setdefault(key, {"type": kind} | ({"items": {}} if kind == "array" else {}))
    tools = []
    for name, properties in arguments.items():
        with suppress(ValueError):  # a model sometimes calls a name that no tool can have
            Tool.model_validate(tool := {"name": name, "parameters": {"type": "object", "properties": properties}})
            tools.append(tool)
    return tools
