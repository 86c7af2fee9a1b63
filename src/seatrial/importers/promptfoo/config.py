"""Reads a promptfoo config or test file, with the files that it names."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from seatrial.core.errors import InputError
from seatrial.core.fields import one_or_many
from seatrial.importers.promptfoo.tables import read_table
from seatrial.importers.promptfoo.templates import FILE, file_text, is_code, matching, printed
from seatrial.importers.recording import NOT_IMPORTED, CannotImportError, Notes
from seatrial.spec.loading.files import DATA_ENDINGS, TABLE_ENDINGS, YAML_ENDINGS, read_document, read_text, shown
from seatrial.spec.loading.problems import dotted, validate

_CONFIG_KEYS = {"prompts", "tests", "defaultTest", "scenarios"}
_SAY_NOTHING_OF_TESTS = {"description", "$schema", "assertionTemplates", "outputPath", "sharing", "tags"}
_PROMPT_ENDINGS = (".txt", ".md", ".j2", ".json", ".jsonl", ".csv", ".yaml", ".yml")
_ELSEWHERE = re.compile(r"(?!file:)(?:[a-z][a-z0-9+.-]*://|exec:|package:)\S+")


class PromptfooTest(BaseModel):
    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)

    description: str = ""
    vars: dict[str, Any] = {}
    assertions: Annotated[list[dict[str, Any]], BeforeValidator(one_or_many)] = Field([], alias="assert")
    options: dict[str, Any] = {}
    metadata: dict[str, Any] = {}

    @model_validator(mode="before")
    @classmethod
    def _filled(cls, data: Any) -> Any:
        return {key: value for key, value in data.items() if value is not None} if isinstance(data, dict) else data

    def over(self, defaults: "PromptfooTest") -> "PromptfooTest":
        merged = {key: getattr(defaults, key) | getattr(self, key) for key in ("vars", "options", "metadata")}
        inherited = [] if self.options.get("disableDefaultAsserts") == "true" else defaults.assertions
        own = {"description": self.description, "assert": inherited + self.assertions}
        return PromptfooTest.model_validate((defaults.model_extra or {}) | (self.model_extra or {}) | merged | own)


@dataclass
class Config:
    folder: Path
    prompts: list[str]
    defaults: PromptfooTest
    cases: list[tuple[str, PromptfooTest]]  # each with its place


def is_promptfoo(record: Any) -> bool:
    return isinstance(record, dict) and bool(record.keys() & {"vars", "assert", *_CONFIG_KEYS})


def read_config(path: Path, notes: Notes) -> Config:
    if path.suffix.lower() not in TABLE_ENDINGS:
        document = read_document(path)
        data = document.data
        if isinstance(data, dict) and data.keys() & _CONFIG_KEYS:
            return _Reader(path, data, notes).config(
                [document.place(("tests", i)) for i in range(len(_many(data, "tests")))]
            )
    return Config(path.parent, [], PromptfooTest(), list(_Reader(path, {}, notes).in_file(path, standalone=True)))


def _many(data: Any, key: str) -> list[Any]:
    value = one_or_many(data.get(key) or []) if isinstance(data, dict) else []
    return value if isinstance(value, list) else []


class _Reader:
    def __init__(self, path: Path, data: dict[str, Any], notes: Notes) -> None:
        self._name = shown(path)
        self._folder = path.parent
        self._data = data
        self._notes = notes

    def config(self, places: list[str]) -> Config:
        data = self._data
        for key in sorted(data.keys() - _CONFIG_KEYS - _SAY_NOTHING_OF_TESTS):
            self._notes.add(self._name, f"Left out: `{key}`. The tests run on the project's agent, with its settings")
        defaults = self._case(self._loaded(data.get("defaultTest") or {}), f"{self._name}: defaultTest")
        cases = [
            case
            for place, entry in zip(places, _many(data, "tests"), strict=True)
            for case in self._cases(entry, place)
        ]
        for number, scenario in enumerate(_many(data, "scenarios"), 1):
            place, scenario = f"{self._name}: scenario {number}", self._loaded(scenario)
            for each in scenario if isinstance(scenario, list) else [scenario]:
                settings, tests = (
                    [case for entry in _many(each, key) or [{}] for _, case in self._cases(entry, place)]
                    for key in ("config", "tests")
                )
                cases += [(place, test.over(setting)) for setting, test in product(settings, tests)]
        return Config(self._folder, list(self._prompts()), defaults, cases)

    def in_file(self, path: Path, *, standalone: bool = False) -> Iterator[tuple[str, PromptfooTest]]:
        if path.suffix.lower() in TABLE_ENDINGS:
            entries = read_table(read_text(path), shown(path), standalone=standalone)
        else:
            document = read_document(path)
            items = document.data if isinstance(document.data, list) else [document.data]
            entries = [(document.place((index,)), item) for index, item in enumerate(items)]
        return ((place, self._case(entry, place)) for place, entry in entries)

    def _cases(self, entry: Any, place: str) -> Iterator[tuple[str, PromptfooTest]]:
        if isinstance(entry, dict) and "path" not in entry:
            yield place, self._case(entry, place)
            return
        reference = str(entry["path"] if isinstance(entry, dict) else entry).removeprefix(FILE)
        paths = [path for path in matching(reference, self._folder) if path.suffix.lower() in DATA_ENDINGS]
        if not paths:
            why = "is code, which an import never runs" if is_code(reference) else "is not a data file on this machine"
            self._notes.add(place, f"{NOT_IMPORTED}: the tests in {reference}, which {why}")
        for path in paths:
            yield from self.in_file(path)

    def _case(self, entry: Any, place: str) -> PromptfooTest:
        if isinstance(entry, dict):
            entry = entry | {key: self._loaded(entry[key]) for key in ("vars", "assert") if key in entry}
            if isinstance(entry.get("assert"), list):
                listed = (item for each in entry["assert"] for item in one_or_many(self._loaded(each) or []))
                entry["assert"] = [self._referred(each) for each in listed]
            if isinstance(entry.get("vars"), list) and all(isinstance(each, str) for each in entry["vars"]):
                entry["vars"] = [self._loaded(each) for each in entry["vars"]]
            if isinstance(entry.get("vars"), list) and all(isinstance(each, dict) for each in entry["vars"]):
                entry["vars"] = {key: value for each in entry["vars"] for key, value in each.items()}
        return validate(PromptfooTest, entry, lambda at: f"{place}: {dotted(at)}".removesuffix(": "))

    def _loaded(self, value: Any) -> Any:
        """Returns the value, or what the files that it names hold."""
        if not isinstance(value, str):
            return value
        paths = matching(value, self._folder) or [self._folder / value.removeprefix(FILE)]
        found = [read_document(path).data for path in paths]
        return found[0] if len(found) == 1 else [item for each in found for item in one_or_many(each or [])]

    def _referred(self, assertion: Any) -> Any:
        if not isinstance(assertion, dict) or "$ref" not in assertion:
            return assertion
        found: Any = self._data
        for key in str(assertion["$ref"]).removeprefix("#/").split("/"):
            found = found.get(key) if isinstance(found, dict) else None
        return found or {"type": f"$ref {assertion['$ref']}"}

    def _prompts(self) -> Iterator[str]:
        given = self._data.get("prompts")
        for prompt in (
            list(given)
            if isinstance(given, dict) and not given.keys() & {"id", "raw"}
            else _many(self._data, "prompts")
        ):
            text = str(printed(prompt.get("raw") or prompt.get("id") if isinstance(prompt, dict) else prompt))
            is_path = (
                not any(map(str.isspace, text))
                and "{{" not in text
                and (text.endswith(_PROMPT_ENDINGS) or is_code(text))
            )
            if _ELSEWHERE.fullmatch(text) or text.startswith("exec:"):
                self._notes.add(self._name, f"Left out: the prompt {text[:80]}, which an import does not fetch or run")
                continue
            if not text.startswith(FILE) and not is_path:
                yield text
                continue
            for path in matching(text, self._folder) or [self._folder / text.removeprefix(FILE)]:
                try:
                    yield from _prompts_in(path)
                except (CannotImportError, InputError) as reason:
                    self._notes.add(self._name, f"Left out: a prompt. {reason}")


def _prompts_in(path: Path) -> list[str]:
    if path.suffix.lower() in YAML_ENDINGS:
        return [str(printed(read_document(path).data))]
    text = file_text(path.name, path.parent)
    if path.suffix.lower() == ".jsonl":
        return [line for line in text.split("\n") if line.strip()]
    if path.suffix.lower() == ".csv":
        return _prompts_in_table(text)
    return [each.strip() for each in text.split("\n---\n")] if path.suffix.lower() == ".txt" else [text]


def _prompts_in_table(text: str) -> list[str]:
    """Reads a table with a `prompt` column, or else one prompt a line."""
    lines = text.splitlines(keepends=True)
    if "prompt" in next(csv.reader(lines), []):
        return [row["prompt"] for row in csv.DictReader(lines) if row["prompt"]]
    return [line.strip() for line in lines if line.strip()]
