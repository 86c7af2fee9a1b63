"""Agents and tools that live outside Seatrial: in the user's Python, behind HTTP, or on an MCP server."""

import re
import shlex
from typing import Annotated, Any, Literal, Self

import msgspec
from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from seatrial.core.fields import (
    CREDENTIAL_NAME,
    EnvName,
    JsonObject,
    ModelName,
    Name,
    Spec,
    StoredUrl,
    Text,
    Texts,
    merged,
)
from seatrial.core.names import nearest
from seatrial.core.patterns import FROM_STORE
from seatrial.spec.environment import HeaderName
from seatrial.spec.request_settings import holds_credential

PLACEHOLDER = re.compile(r"\{\{\s*(\w+)\s*\}\}")
WHOLE = "."  # as a path: all of the reply or event, as text
CLOSE = "close"  # as the end of a stream

_IDS = ("conversation_id", "session")
_IN_BODY = ("messages", "message", "message_id", "planted", "tools", *_IDS)
_UI_REQUEST = {"id": "{{conversation_id}}", "trigger": "submit-message"}
_UI_MESSAGE = {"id": "{{message_id}}", "role": "user", "parts": [{"type": "text", "text": "{{message}}"}]}
_DEFAULT_BODIES: dict[tuple[str | None, str], dict[str, Any]] = {  # by preset and history
    (None, "client"): {"conversation_id": "{{conversation_id}}", "messages": "{{messages}}"},
    (None, "server"): {"conversation_id": "{{conversation_id}}", "message": "{{message}}"},
    ("openai", "client"): {"messages": "{{messages}}"},
    ("openai", "server"): {"messages": [{"role": "user", "content": "{{message}}"}]},
    ("vercel-ai", "client"): _UI_REQUEST | {"messages": "{{messages}}"},
    ("vercel-ai", "server"): _UI_REQUEST | {"message": _UI_MESSAGE},
}
_STREAMED = {"stream": True, "stream_options": {"include_usage": True}}


def _placeholders(template: object) -> set[str]:
    return set(PLACEHOLDER.findall(msgspec.json.encode(template).decode()))


class HttpEvents(Spec):
    """How to read a reply that comes as server-sent events."""

    text: Name | None = Field(None, description="The path of an event's text. By default that of `reply`.")
    event: Name | None = Field(None, description="Only events of this name have text.")
    when: JsonObject = Field({}, description="Only events with these fields have text.")
    end: Name = Field("[DONE]", description="The last event's data, name or type; or `close` if there is none.")
    usage: Literal["last", "sum"] | None = Field(
        None, description="Where several events have usage or a cost: each is the total so far, or a part of it."
    )


class HttpAgent(Spec):
    url: StoredUrl = Field(description="Receives each turn as a JSON POST.")
    preset: Literal["openai", "vercel-ai"] | None = Field(
        None, description="The service speaks OpenAI's Chat Completions, or the Vercel AI SDK's UI message stream."
    )
    headers: dict[HeaderName, Name] = Field({}, description="Headers whose values are not secret.")
    headers_env: dict[HeaderName, EnvName] = Field(
        {}, description="Maps a header to the environment variable with its value."
    )
    query_env: dict[str, EnvName] = Field(
        {}, description="Maps a query parameter to the environment variable with its value."
    )
    history: Literal["client", "server"] = Field(
        "client", description="Who keeps the history: the client (Seatrial) or the server (your service)."
    )
    body: JsonObject | None = Field(
        None, description="The request, with placeholders such as {{messages}}. It adds to a preset's request."
    )
    body_env: dict[Name, EnvName] = Field(
        {}, description="A field of the request, such as auth.token, to the variable that holds it."
    )
    system_messages: bool = Field(
        False, description="The service adds system messages to its prompt, so planted text is sent in one."
    )
    reply: Name = Field("reply", description="The path of the text, such as choices.0.message.content.")
    session: Name | None = Field(None, description="The path of an id that later turns send as {{session}}.")
    tool_calls: Name | None = Field(None, description="The path of the agent's tool calls.")
    usage: Name | None = Field(None, description="The path of the tokens that the reply took.")
    priced_as: ModelName | None = Field(None, description="The PROVIDER/MODEL whose price those tokens have.")
    cost: Name | None = Field(None, description="The path of the reply's cost in dollars, in place of `priced_as`.")
    error: Name = Field("error", description="The path at which a reply with status 200 reports a failure.")
    events: HttpEvents = Field(default_factory=HttpEvents)

    def template(self, *, stream: bool = False) -> dict[str, Any]:
        default = _DEFAULT_BODIES[self.preset, self.history]
        if self.preset is None:
            return default if self.body is None else self.body
        given = self.body or {}
        return merged(default | (_STREAMED if self.preset == "openai" and given.get("stream", stream) else {}), given)

    def uses(self, placeholder: str) -> bool:
        return placeholder in _placeholders([self.url, self.headers, self.template()])

    @property
    def can_leave_calls(self) -> bool:
        """Whether its tool calls can be read, and their results sent back."""
        return bool(self.tool_calls or self.preset) and self.uses("messages")

    @field_validator("headers")
    @classmethod
    def _no_credentials(cls, headers: dict[str, str]) -> dict[str, str]:
        for name in headers:
            if CREDENTIAL_NAME.search(name) or name.lower().endswith(("authorization", "cookie")):
                raise ValueError(f"{name} would be stored with the version. Name its variable in headers_env")
        return headers

    @field_validator("body")
    @classmethod
    def _none_in_body(cls, body: dict[str, Any] | None, info: ValidationInfo) -> dict[str, Any] | None:
        for name, value in body.items() if body and info.context is not FROM_STORE else ():
            if holds_credential(name, value):
                raise ValueError(
                    f"{name} holds a credential, which would be stored with the version. Name its variable in body_env"
                )
        return body

    @model_validator(mode="after")
    def _placeholders_fit(self) -> Self:
        for place, known in (("url", _IDS), ("headers", _IDS), ("body", _IN_BODY)):
            for name in sorted(_placeholders(getattr(self, place)) - {*known}):
                meant = nearest(name, known)
                raise ValueError(f"{place} cannot have {{{{{name}}}}}; did you mean {{{{{meant}}}}}?")
        if self.history == "client" and not self.uses("messages"):
            raise ValueError("body needs {{messages}}, or else `history: server` and {{message}}")
        if self.history == "server" and (self.uses("messages") or not self.uses("message")):
            raise ValueError("with `history: server`, body needs {{message}} and not {{messages}}")
        if self.uses("session") != (self.session is not None):
            raise ValueError("{{session}} in the request and `session`, its path in the reply, need each other")
        return self

    @model_validator(mode="after")
    def _settings_apply(self) -> Self:
        own = {*self.as_data(), *(f"events.{name}" for name in self.events.as_data())}
        fixed = {"reply", "error", "events.text", "events.event", "events.when", "events.end"}
        if self.preset and (ignored := own & (fixed | {"tool_calls"} if self.preset == "vercel-ai" else fixed)):
            raise ValueError(f"{min(ignored)} cannot be set: the preset {self.preset} knows where that is")
        if self.priced_as and self.cost:
            raise ValueError("give priced_as or cost, not both")
        if self.priced_as and not (self.usage or self.preset):
            raise ValueError("priced_as needs `usage`, the path of the tokens in the reply")
        if self.system_messages and (self.history == "server" or self.uses("planted")):
            raise ValueError("system_messages needs `history: client`, and takes the place of {{planted}}")
        return self


def _words(command: Any) -> Any:
    return shlex.split(command) if isinstance(command, str) else command


class McpServer(Spec):
    url: StoredUrl | None = Field(None, description="The address of a server that speaks Streamable HTTP.")
    headers_env: dict[HeaderName, EnvName] = Field(
        {}, description="Maps a header to the environment variable with its value."
    )
    command: Annotated[tuple[Text, ...], BeforeValidator(_words, json_schema_input_type=str | list[str])] = Field(
        (), description="Starts a server that speaks on standard input and output."
    )
    pass_env: tuple[EnvName, ...] = Field((), description="Variables that the command gets, beside PATH and HOME.")
    only: Texts = Field((), description="Names or patterns of the tools to take. By default all.")
    read_only: Texts = Field(
        (), description="The tools that only read, by name or pattern (get_*). The others are writes."
    )

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if (self.url is None) != bool(self.command):
            raise ValueError("needs exactly one of url and command")
        if self.pass_env if self.url else self.headers_env:
            raise ValueError("headers_env goes with url, and pass_env with command")
        return self
