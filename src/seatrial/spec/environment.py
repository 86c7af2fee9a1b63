"""Where models are and what they cost. It may hold credentials, so it is never stored."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from seatrial.core.fields import EnvName, HttpUrl, Spec

Api = Literal["openai", "openai-responses", "anthropic"]
HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]+$")]


class ProviderSettings(Spec):
    api: Api = Field("openai", description="The format of requests and replies.")
    base_url: HttpUrl = Field(description="The API's address, up to its version, such as /v1. A query string is kept.")
    api_key_env: EnvName | None = Field(None, description="The environment variable that holds the API key.")
    auth: Literal["aws", "google"] | None = Field(
        None, description="Uses that cloud's own credentials in place of a key, for Bedrock and Vertex."
    )
    api_key_header: HeaderName | None = Field(
        None, description="A header that carries the key, in place of a bearer token. For Azure it is api-key."
    )
    headers_env: dict[HeaderName, EnvName] = Field(
        {}, description="Maps a header to the environment variable with its value."
    )
    query_env: dict[str, EnvName] = Field(
        {}, description="Maps a query parameter to the environment variable with its value."
    )
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] | None = Field(
        None, description="By default max_completion_tokens for OpenAI and Azure, and max_tokens for others."
    )
    stream_usage: bool = Field(True, description="Turn off for a server that refuses stream_options.")
    starts_in_reasoning: bool = Field(
        False, description="The chat template opens <think> itself, so a reply is hidden up to </think>."
    )
    dialect: Literal["gemini", "deepseek", "mistral"] | None = Field(
        None, description="Whose request rules apply, where the model's name does not say."
    )
    prompt_cache: bool | None = Field(
        None,
        description="Whether requests mark what to cache. By default, where the vendor needs it.",
    )

    @model_validator(mode="after")
    def _one_credential(self) -> Self:
        if self.auth and self.api_key_env:
            raise ValueError("give auth or api_key_env, not both")
        return self


class Price(Spec):
    """Dollars per million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cache_read: float | None = Field(None, ge=0, description="By default the input price.")
    cache_write: float | None = Field(None, ge=0, description="By default the input price.")


@dataclass(frozen=True)
class Environment:
    root: Path = field(default_factory=Path.cwd)  # paths and Python modules are relative to it
    providers: dict[str, ProviderSettings] = field(default_factory=dict)
    prices: dict[str, Price] = field(default_factory=dict)
    declared_only: bool = False  # on a server: no address is called that its operator does not configure
