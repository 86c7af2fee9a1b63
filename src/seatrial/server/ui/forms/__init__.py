"""The web UI's forms. These functions read a flat one, and `editor` handles those with rows."""

from collections.abc import Mapping
from typing import Any

from seatrial.core.errors import InputError
from seatrial.core.fields import json_value
from seatrial.spec.loading.json_text import parse_json

Form = Mapping[str, str]

NOT_OUR_FORM = "This is not a form that a page of Seatrial sent."


def ticked(form: Form, group: str) -> list[str]:
    """The names of a group's ticked boxes, which a form sends as GROUP:NAME."""
    return [name.removeprefix(f"{group}:") for name, value in form.items() if name.startswith(f"{group}:") and value]


def lines(form: Form, name: str) -> list[str]:
    return [text for line in form.get(name, "").split("\n") if (text := line.strip())]


def filled(form: Form, *names: str) -> dict[str, str]:
    return {name: form[name].strip() for name in names if form.get(name, "").strip()}


def hidden_json(form: Mapping[str, Any], name: str) -> dict[str, Any]:
    """The mapping that a page put into a hidden field."""
    text = form.get(name) or "{}"
    try:
        data = json_value(parse_json(text, "The form"), 100) if isinstance(text, str) else None
    except ValueError:
        data = None
    if not isinstance(data, dict):
        raise InputError(NOT_OUR_FORM)
    return data
