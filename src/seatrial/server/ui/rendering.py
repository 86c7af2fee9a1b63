"""Templates, and the headers that every page has."""

import json
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from itertools import zip_longest
from typing import Any

from jinja2 import Environment, PackageLoader

from seatrial.core.ids import digest
from seatrial.core.transcript import Transcript
from seatrial.reports.html import templating
from seatrial.reports.html.templating import new_environment
from seatrial.server.ui.forms.fields import parts_of, text_of
from seatrial.server.ui.forms.wording import label_of
from seatrial.server.ui.reports import in_page_words
from seatrial.spec.yaml_writing import data_as_yaml

ROOT = "/ui"
_STYLES = ("ui.css", "forms.css")
_SCRIPTS = ("ui.js", "approvals.js", "forms.js")

# Transcripts hold hostile text by design. Should any of it ever become markup, it could load and run nothing.
PAGE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src data:; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "same-origin",
}


@cache
def static_files() -> dict[str, str]:
    """The stylesheet and the script, by name. A name changes with the content, so browsers may keep each for good."""
    own = files("seatrial.server.ui") / "static"
    style = "\n".join([templating.stylesheet(), *((own / name).read_text("utf-8") for name in _STYLES)])
    script = "\n".join([templating.script(), *((own / name).read_text("utf-8") for name in _SCRIPTS)])
    return {f"{digest(style)}.css": style, f"{digest(script)}.js": script}


def _as_yaml(data: Any) -> str:
    return data_as_yaml(data) if data else ""


def _short_id(version_id: str) -> str:
    return version_id[:12]


def _actor_name(actor: str) -> str:
    """The name of a key in the audit trail, without its id."""
    return actor.rpartition(" (key_")[0] or actor


def _without(fields: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name not in names}


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _differences(before: Any, after: Any, place: str) -> Iterator[tuple[str, Any, Any]]:
    """Each value that differs, with its place, however deep it lies."""
    if None in (before, after) and isinstance(whole := before or after, dict | list) and whole:
        before, after = before or type(whole)(), after or type(whole)()
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            yield from _differences(before.get(key), after.get(key), f"{place} › {key.replace('_', ' ')}")
    elif isinstance(before, list) and isinstance(after, list):
        for number, pair in enumerate(zip_longest(before, after), 1):
            yield from _differences(pair[0], pair[1], f"{place} {number}")
    elif before != after:
        yield place, before, after


def _as_setting(value: Any) -> str:
    return "none" if value is None else ("on" if value else "off") if isinstance(value, bool) else _as_text(value)


@cache
def templates() -> Environment:
    environment = new_environment(PackageLoader("seatrial.server.ui"))
    environment.filters |= {"yaml": _as_yaml, "short": _short_id, "as_text": _as_text, "without": _without}
    environment.filters |= {"as_setting": _as_setting, "label": label_of, "parts_of": parts_of, "text_of": text_of}
    environment.filters |= {"in_page_words": in_page_words, "actor_name": _actor_name}
    environment.globals |= {"differences": _differences, "Transcript": Transcript}
    stylesheet, script = (f"{ROOT}/static/{name}" for name in static_files())
    environment.globals |= {"root": ROOT, "stylesheet": stylesheet, "script": script}
    return environment
