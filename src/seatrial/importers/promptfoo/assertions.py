"""promptfoo's assertions as Seatrial's."""

import csv
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from seatrial.core.patterns import check_patterns
from seatrial.importers.promptfoo.templates import printed
from seatrial.importers.recording import CannotImportError, Note

_RUBRICS = {
    "llm-rubric": "{}",
    "g-eval": "{}",
    "model-graded-closedqa": "The reply meets this criterion: {}",
    "factuality": "The reply is factually consistent with this reference: {}",
    "model-graded-factuality": "The reply is factually consistent with this reference: {}",
}
_LISTS = {
    "contains": "contains",
    "contains-all": "contains",
    "not-contains": "excludes",
    "not-contains-any": "excludes",
    "regex": "matches",
    "not-regex": "never_matches",
    "trajectory:tool-used": "calls",
    "not-trajectory:tool-used": "never_calls",
}
_PATTERNS = {
    "starts-with": ("matches", r"\A\s*{}"),
    "not-starts-with": ("never_matches", r"\A\s*{}"),
    "not-equals": ("never_matches", r"\A\s*{}\s*\Z"),
    "equals": ("matches", r"\A\s*{}\s*\Z"),  # for a second one
}


@dataclass
class Translation:
    """Gathers one turn's assertions. `fill` turns a value into the text or the data that it stands for."""

    fill: Callable[[Any], Any]
    note: Note
    can_judge: bool
    expected: dict[str, Any] = field(default_factory=dict)

    def add(self, assertion: dict[str, Any]) -> None:
        kind = str(assertion.get("type", "without a type"))
        try:
            if assertion.get("transform"):
                raise CannotImportError("it checks the result of a `transform`, which is code")
            if str(assertion.get("weight")) in ("0", "0.0"):
                raise CannotImportError("with a weight of 0 it never fails a test")
            if kind != "assert-set":
                self._add(kind, assertion)
            elif "threshold" in assertion or not isinstance(assertion.get("assert"), list):
                raise CannotImportError("only some of its assertions need to hold")
            else:
                for inner in assertion["assert"]:
                    self.add(inner if isinstance(inner, dict) else {})
        except CannotImportError as reason:
            self.note(f"Left out: the assertion `{kind[:60]}`: {reason}")

    def _add(self, named: str, assertion: dict[str, Any]) -> None:
        kind = named.replace("icontains", "contains")
        if kind not in (*_RUBRICS, *_LISTS, *_PATTERNS, "contains-any"):
            raise CannotImportError("Seatrial has no such assertion")
        values = self._values(kind, assertion.get("value"))
        if kind in _RUBRICS:
            self._add_rubric(_RUBRICS[kind].format("\n".join(values)), has_threshold="threshold" in assertion)
        elif kind == "equals" and "verbatim" not in self.expected:
            self.expected["verbatim"] = values[0]
        elif kind in _PATTERNS:
            key, pattern = _PATTERNS[kind]
            self._extend(key, [pattern.format(_escaped(values[0].strip()))])
        elif kind != "contains-any":
            self._extend(_LISTS[kind], values)
        elif "contains_any" in self.expected:
            self._extend("matches", ["(?i)" + "|".join(map(_escaped, values))])
        else:
            self._extend("contains_any", values)
        if kind == named and "contains" in kind:
            self.note(f"Changed: `{kind}` now ignores letter case. Use `matches` where case matters")

    def _values(self, kind: str, value: Any) -> list[str]:
        value = [self.fill(each) for each in value] if isinstance(value, list) else self.fill(value)
        if isinstance(value, dict) or (isinstance(value, list) and kind in _PATTERNS):
            raise CannotImportError("its value is structured, and Seatrial compares text")
        if isinstance(value, str) and kind.endswith(("-all", "-any")):
            values = _separated(value)
        else:
            values = [str(printed(each)) for each in (value if isinstance(value, list) else [value])]
        if "trajectory" in kind and isinstance(value, list) and not all(isinstance(each, str) for each in value):
            raise CannotImportError("it matches tools by more than their names")
        if not values or not all(each.strip() for each in values):
            raise CannotImportError("its value is empty")
        return values

    def _add_rubric(self, rubric: str, *, has_threshold: bool) -> None:
        if not self.can_judge:
            raise CannotImportError("the project has no judge. Add `judge: {model: PROVIDER/MODEL}` and import again")
        if has_threshold:
            self.note("Left out: the `threshold` of a rubric. The judge passes or fails it")
        self.expected["judge"] = "\n".join(filter(None, [self.expected.get("judge"), rubric.strip()]))

    def _extend(self, key: str, values: list[str]) -> None:
        if key.endswith("matches"):
            try:
                check_patterns(tuple(values))
            except ValueError as error:
                raise CannotImportError(str(error)) from None
        self.expected[key] = list(dict.fromkeys([*self.expected.get(key, ()), *values]))


def _separated(text: str) -> list[str]:
    """Splits at commas, but not at those inside quotes."""
    cells = next(
        csv.reader([text.replace("\r", " ").replace("\n", " ").replace('\\"', '""')], skipinitialspace=True), []
    )
    return [cell.strip() for cell in cells if cell.strip()]


def _escaped(text: str) -> str:
    return re.escape(text).replace("\\ ", " ")
