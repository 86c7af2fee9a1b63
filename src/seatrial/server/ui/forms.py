"""From a form's fields to the data that the actions take."""

from collections.abc import Mapping
from typing import Any

from seatrial.core.errors import InputError
from seatrial.spec.loading.yaml_text import parse_yaml

Form = Mapping[str, str]

ASSERTIONS = ("contains", "excludes", "calls", "never_calls")


def lines(form: Form, name: str) -> list[str]:
    return [text for line in form.get(name, "").split("\n") if (text := line.strip())]


def filled(form: Form, *names: str) -> dict[str, str]:
    return {name: form[name].strip() for name in names if form.get(name, "").strip()}


def mapping(form: Form, name: str, label: str) -> dict[str, Any]:
    """A text area of YAML."""
    data = parse_yaml(form.get(name, ""), label)
    if data is not None and not isinstance(data, dict):
        raise InputError(f"{label}: must be a YAML mapping, with one `key: value` a line")
    return data or {}


def expectations(form: Form) -> dict[str, Any]:
    return {name: lines(form, name) for name in ASSERTIONS} | filled(form, "judge")


def version(form: Form) -> dict[str, Any]:
    prompt = {"system_prompt": form["system_prompt"]} if form.get("system_prompt") else {}
    return mapping(form, "more", "Tools and other fields") | filled(form, "model") | prompt
