"""Where models are and what they cost. It may hold credentials, so it is never stored."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import Field

from seatrial.spec.base import EnvName, Spec
from seatrial.spec.urls import HttpUrl


class ProviderSettings(Spec):
    api: Literal["openai", "openai-responses", "anthropic"] = "openai"
    base_url: HttpUrl
    api_key_env: EnvName | None = None


class Price(Spec):
    """Dollars per million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)


@dataclass(frozen=True)
class Environment:
    root: Path = field(default_factory=Path.cwd)  # paths and Python modules are relative to it
    providers: dict[str, ProviderSettings] = field(default_factory=dict)
    prices: dict[str, Price] = field(default_factory=dict)
