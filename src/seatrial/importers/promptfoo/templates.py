"""promptfoo's prompts and values: Nunjucks templates, and text in other files."""

import glob
import json
import re
from functools import lru_cache
from pathlib import Path
from typing import Any

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment

from seatrial.core.data import map_strings
from seatrial.core.errors import InputError
from seatrial.core.fields import json_value
from seatrial.importers.recording import CannotImportError
from seatrial.spec.loading.files import YAML_ENDINGS, is_off_limits, read_document, read_text

FILE = "file://"
_CODE = (".py", ".js", ".cjs", ".mjs", ".ts", ".rb", ".sh")
_NOT_TEXT = (".pdf", ".png", ".jpg", ".jpeg", ".gif", ".webp", ".svg", ".mp3", ".mp4", ".wav")
_LOOP_OVER_PAIRS = re.compile(r"(\{%-?\s*for\s+\w+\s*,\s*\w+\s+in\s)([^%]+?)(-?%\})")
_ONLY_NUNJUCKS = {"elseif": "elif", "===": "==", "!==": "!="}


def is_code(reference: str) -> bool:
    return any(part.lower().endswith(_CODE) for part in reference.split(":"))


def matching(reference: str, folder: Path) -> list[Path]:
    """Returns the files that a name or a pattern stands for."""
    name = reference.removeprefix(FILE)
    if is_off_limits(folder / name):
        return []
    if (folder / name).is_file():
        return [folder / name]
    found = (folder / each for each in sorted(glob.glob(name, root_dir=folder, recursive=True)))  # noqa: PTH207
    return [path for path in found if path.is_file()]


def file_value(reference: str, folder: Path) -> Any:
    """Returns what a variable or an assertion takes from a file: its data if it is YAML or JSON, else its text."""
    path = folder / reference.removeprefix(FILE)
    if path.suffix.lower() in _NOT_TEXT:
        raise CannotImportError(f"{path.name} is not text, and tests hold text only")
    if path.suffix.lower() not in (*YAML_ENDINGS, ".json"):
        return file_text(reference, folder)
    try:
        return read_document(path).data
    except InputError as error:
        raise CannotImportError(str(error)) from None


def file_text(reference: str, folder: Path) -> str:
    name = reference.removeprefix(FILE)
    if is_code(name):
        raise CannotImportError(f"{name} is code, which an import never runs")
    try:
        return read_text(folder / name).strip()
    except (InputError, ValueError) as error:
        raise CannotImportError(str(error)) from None


def printed(value: Any) -> Any:
    """Returns the value as a template prints it."""
    if value is None:
        return ""
    return json.dumps(json_value(value), ensure_ascii=False) if isinstance(value, dict | list | bool) else value


def _dump(value: Any) -> str:
    return json.dumps(json_value(value), ensure_ascii=False, separators=(",", ":"))


@lru_cache(maxsize=256)
def _compiled(template: str) -> jinja2.Template:
    # Nunjucks is a port of Jinja. A variable that is missing would silently leave a hole in the turn.
    environment = _Nunjucks(undefined=_Missing, finalize=printed, keep_trailing_newline=True)
    environment.filters |= {"dump": _dump, "load": json.loads, "pairs": _pairs}
    template = _LOOP_OVER_PAIRS.sub(r"\1(\2) | pairs \3", template)
    return environment.from_string(re.sub(r"\{%[^%]*%\}", _as_jinja, template))


def _pairs(value: Any) -> Any:
    """Gives an object's keys with their values, as a Nunjucks loop takes them. Jinja takes the keys alone."""
    return value.items() if isinstance(value, dict) else value


def _as_jinja(tag: re.Match[str]) -> str:
    return re.sub("|".join(_ONLY_NUNJUCKS), lambda word: _ONLY_NUNJUCKS[word[0]], tag[0])


class _Missing(jinja2.Undefined):
    """False in a condition and empty in a loop, but an error to print."""

    __str__ = jinja2.StrictUndefined.__str__


class _Nunjucks(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """Reads `order.items` as a key, and `list.length` as JavaScript does."""
        if isinstance(obj, dict) and attribute in obj:
            return obj[attribute]
        return len(obj) if attribute == "length" and isinstance(obj, list | str) else super().getattr(obj, attribute)


def _for_logic(text: str) -> Any:
    """Gives a boolean or a whole number its value, so that conditions work. `3.50` stays as typed."""
    return text if isinstance(meant := json_value(text), float) else meant


def render(template: str, variables: dict[str, Any]) -> str:
    if "{{" not in template and "{%" not in template:
        return template
    try:
        return _compiled(template).render(map_strings(variables, _for_logic))
    except (jinja2.TemplateError, ArithmeticError, TypeError, ValueError, RecursionError) as error:
        raise CannotImportError(f"a template cannot be filled in: {error}") from None
