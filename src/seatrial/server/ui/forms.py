"""From a form's fields to the data that the actions take."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from seatrial.core.errors import InputError
from seatrial.spec.loading.yaml_text import parse_yaml

Form = Mapping[str, str]

ASSERTIONS = ("contains", "excludes", "calls", "never_calls")
_YAML_AREAS = ("more", "soak")
_LIGHT_YAML = 20_000  # characters


@dataclass(frozen=True)
class SentForm:
    form: Form
    reader: Callable[[Form], Any]

    @property
    def is_slow_to_read(self) -> bool:
        """A short text with aliases may stand for millions of values."""
        areas = (self.form.get(name, "") for name in _YAML_AREAS)
        return any(len(text) > _LIGHT_YAML or ("&" in text and "*" in text) for text in areas)

    def read(self) -> Any:
        return self.reader(self.form)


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
