"""`agent.settings`: further fields of a model's requests, and those that it cannot have."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import AfterValidator, ValidationInfo

from seatrial.core.fields import JsonObject
from seatrial.core.patterns import FROM_STORE
from seatrial.core.redaction import credentials_in, looks_random

TOKEN_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")

_FROM_THE_PROVIDER = "Use the provider's api_key_env, headers_env or query_env"
_RESERVED = {
    name: reason
    for names, reason in {
        "model": "use agent.model",
        "system instructions prompt": "use agent.system_prompt",
        "stream": "use agent.stream",
        "tools functions mcp_servers": "use agent.tools or agent.mcp, whose calls go through the sandbox",
        "messages input conversation previous_response_id": "Seatrial sends the conversation itself",
        "n background": "Seatrial reads one reply to each call, and waits for it",
        "api_key": f"it would be stored with the version. {_FROM_THE_PROVIDER}",
        # An SDK's own arguments. A server may ignore them in silence, and the change would seem to have been tested.
        "extra_headers extra_query": f"it is not a field of a request's body. {_FROM_THE_PROVIDER}",
    }.items()
    for name in names.split()
}


def _problems(settings: dict[str, Any]) -> Iterator[str]:
    for name, value in settings.items():
        if reason := _RESERVED.get(name.lower()):  # some servers read names in any letter case
            yield f"cannot set {name}: {reason}"
        elif name == "extra_body" and not (isinstance(value, dict) and value.keys() <= {"google"}):  # Gemini has one
            yield "cannot set extra_body, which only an SDK unpacks: put its fields directly under settings"
        elif holds_credential(name, value):
            yield f"{name} holds a credential, which would be stored with the version. {_FROM_THE_PROVIDER}"


def holds_credential(name: str, value: Any) -> bool:
    """Whether this field of a request has one, at any depth. A text with a {{placeholder}} is none."""
    found = (credential for text in _texts(name, value) for _, credential in credentials_in(text))
    return any(looks_random(credential) and "{{" not in credential for credential in found)


def _texts(name: str, value: Any) -> Iterator[dict[str, str]]:
    """Each text at any depth, under the name of its field."""
    if isinstance(value, str):
        yield {name.replace("-", "_"): value}
    for key, item in value.items() if isinstance(value, dict) else ():
        yield from _texts(key, item)
    for item in value if isinstance(value, list) else ():
        yield from _texts(name, item)


def _allowed(settings: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
    if info.context is not FROM_STORE and (problems := list(_problems(settings))):
        raise ValueError("; ".join(problems))
    return settings


RequestSettings = Annotated[JsonObject, AfterValidator(_allowed)]


def property_orders(value: Any) -> Iterator[str]:
    """The properties of each JSON Schema in the value, in their order, where that is not the alphabet's."""
    if isinstance(value, dict):
        if isinstance(properties := value.get("properties"), dict) and [*properties] != sorted(properties):
            yield ", ".join(properties)
        value = [value[name] for name in sorted(value)]
    for item in value if isinstance(value, list) else ():
        yield from property_orders(item)
