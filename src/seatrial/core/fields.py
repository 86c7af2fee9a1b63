"""The base of everything that users write, and the field types that keep their text as typed."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from math import inf
from typing import Annotated, Any, Self, cast
from urllib.parse import parse_qsl, urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, JsonValue

from seatrial.core.ids import digest

DEEPEST_NESTING = 64
TOO_DEEP = f"is nested more than {DEEPEST_NESTING} levels deep"


class Spec(BaseModel):
    """The base of every model that users write. It is frozen, and refuses unknown keys."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        defer_build=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
    )

    @classmethod
    def part_of(cls, whole: Self) -> Self:
        """This class's fields of a subclass's instance, which is valid already."""
        return cast(Self, cls.model_construct(**{name: getattr(whole, name) for name in cls.model_fields}))

    def as_data(self) -> dict[str, Any]:
        """What was set, as JSON data. Leaving defaults out keeps digests stable as fields are added."""
        return self.model_dump(mode="json", exclude_defaults=True)

    def digest(self) -> str:
        return digest(self.as_data())


class Bare(str):
    """A number, true, false or null written without quotes.

    A text field keeps it as typed (`3.50`), and a `Json` field takes its value (3.5).
    """

    __slots__ = ()


_BARE_WORDS = {"true": True, "false": False, "null": None, "~": None}


def json_value(data: Any, levels_left: float = inf) -> Any:
    """The data with each `Bare` replaced by its value."""
    if isinstance(data, Bare):
        if (word := data.lower()) in _BARE_WORDS:
            return _BARE_WORDS[word]
        return int(data) if data.lstrip("-").isdigit() else float(data)
    if not isinstance(data, (dict, list, tuple)):
        return data
    if not levels_left:
        raise ValueError(TOO_DEEP)
    if isinstance(data, dict):
        return {str(key): json_value(value, levels_left - 1) for key, value in data.items()}
    return [json_value(item, levels_left - 1) for item in data]


def _json_field(data: Any) -> Any:
    return json_value(data, DEEPEST_NESTING)


def merged(ours: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Merges `given` into `ours`, field by field. A null removes a field of ours, and any other value replaces it."""
    result = dict(ours)
    for name, value in given.items():
        both_objects = isinstance(value, dict) and isinstance(ours.get(name), dict)
        result[name] = merged(ours[name], value) if both_objects else value
        if value is None and name in ours:
            del result[name]
    return result


def one_or_many(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float | dict) else value


def listed_with_shorthand(key: str, entries: Any) -> Any:
    """One entry or many, of which each bare text stands for `{key: text}`."""
    entries = one_or_many(entries)
    if not isinstance(entries, list | tuple):
        return entries
    return [{key: entry} if isinstance(entry, str) else entry for entry in entries]


def refuse_repeats(names: Iterable[str], what: str) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"more than one {what} is named {', '.join(map(repr, repeated))}")


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be empty")
    return text


_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f]")


def _one_line(text: str) -> str:
    if _CONTROL_CHARACTER.search(name := _not_blank(text).strip()):
        raise ValueError("must be one line, without control characters")
    return name


_Scalar = str | float | bool
Json = Annotated[JsonValue, BeforeValidator(_json_field)]
JsonObject = Annotated[dict[str, JsonValue], BeforeValidator(_json_field)]
Text = Annotated[str, AfterValidator(_not_blank)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(one_or_many, json_schema_input_type=_Scalar | list[_Scalar])]
Name = Annotated[str, Field(max_length=300), AfterValidator(_one_line)]
Proportion = Annotated[float, Field(ge=0, le=1)]
ToolName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.:/-]{1,128}$")]
EnvName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


CREDENTIAL_NAME = re.compile(r"(^|[_-]|api|access|auth)(key|token|secret|password|sig|signature|auth)$", re.I)


def _http_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("must be an http:// or https:// address")
    return url


def _without_credentials(url: str) -> str:
    parts = urlsplit(url)
    if "@" in parts.netloc or any(CREDENTIAL_NAME.search(name) for name, _ in parse_qsl(parts.query)):
        raise ValueError(
            "holds a credential, which would be stored with the version. "
            "Take it from the environment, with headers_env or query_env"
        )
    return url


HttpUrl = Annotated[str, AfterValidator(_http_url)]
StoredUrl = Annotated[HttpUrl, AfterValidator(_without_credentials)]


def _provider_and_model(name: str) -> str:
    provider, _, model = name.partition("/")
    if not provider or not model:
        raise ValueError("must be PROVIDER/MODEL, such as openai-responses/gpt-6-luna")
    return name


ModelName = Annotated[Name, AfterValidator(_provider_and_model)]


def _module_and_function(entry: str) -> str:
    module, _, function = entry.partition(":")
    if module.endswith(".py") or not all(part.isidentifier() for part in (*module.split("."), *function.split("."))):
        raise ValueError("must be module:function, such as shop.agent:reply for reply() in shop/agent.py")
    return entry


PythonEntry = Annotated[Name, AfterValidator(_module_and_function)]
