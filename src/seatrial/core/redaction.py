"""Keeps credentials and secrets out of everything that is stored or shown, and notes when a reply held one."""

import json
import re
from base64 import b64encode
from collections.abc import Iterator, Mapping
from urllib.parse import quote, unquote

from seatrial.core.data import map_strings
from seatrial.core.transcript import Message

REDACTED = "[redacted]"
SECRETS_VARIABLE = "SEATRIAL_SECRETS_ENV"  # tells a child process which variables `secrets_env` names

# Local servers take placeholder keys such as "test". Blanking those in replies would change verdicts.
SHORTEST_IN_REPLIES = 8
SHORTEST_IN_ERRORS = 4
_LONGEST_PROBLEM = 500

_CREDENTIAL_NAME = re.compile(
    r"(?i)(?:KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?|DSN|(?:^|_)(?:AUTH|AUTHORIZATION|PASS|PAT))(?:_|\d*$)"
)
_NO_CREDENTIAL_NAME = re.compile(
    r"(?i)PUBLI|(?:CACHE|SORT|PARTITION|PROJECT)_KEY|_(?:ID|FILE|PATH|DIR|SOCK|NAME|TYPE|URL|URI|ENDPOINT|HOST|ENV)$"
)
_FILE_NAME = re.compile(r"[/\\].*\.[a-z]{2,5}$")
_PASSWORD_IN_URL = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")


def looks_random(value: str) -> bool:
    """Whether no reply would hold this text by chance, as it might "password" or "not-needed"."""
    mixed = any(map(str.isdigit, value)) and any(map(str.isalpha, value))
    return len(value) >= (SHORTEST_IN_REPLIES if mixed else 20)


def credentials_in(variables: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Yields each environment variable that holds a credential, with that credential."""
    for name, value in variables.items():
        if in_url := _PASSWORD_IN_URL.search(value):
            yield name, unquote(in_url[1])
        elif _CREDENTIAL_NAME.search(name) and not _NO_CREDENTIAL_NAME.search(name):
            value = value.strip()
            if len(value) >= SHORTEST_IN_REPLIES and not _FILE_NAME.search(value):
                yield name, value


class Redactor:
    """Replaces the values that it was given, as they are and as they are commonly escaped or encoded."""

    def __init__(self) -> None:
        self.secret_variables: list[str] = []
        self._forms: list[str] = []  # the longest first
        self._secret_forms: set[str] = set()  # replaced in replies too, however short
        self._telltales: dict[str, str] = {}  # the forms that prove a leak, each with what to call it

    def add(self, credential: str, variable: str | None = None) -> None:
        forms = _forms_of(credential)
        self._forms = sorted({*self._forms, *forms}, key=len, reverse=True)
        for form in forms if looks_random(credential) else ():
            if variable or form not in self._telltales:
                self._telltales[form] = f"the credential in {variable}" if variable else "a credential"

    def add_header_value(self, value: str) -> None:
        self.add(value)
        self.add(value.split()[-1])  # "Bearer TOKEN" may be echoed without its first word

    def add_secret(self, variable: str, secret: str) -> None:
        """Adds one that `secrets_env` names."""
        self.add(secret, variable)
        self.secret_variables.append(variable)
        self._secret_forms |= {form for form in _forms_of(secret) if len(form) >= SHORTEST_IN_ERRORS}

    def add_environment(self, variables: Mapping[str, str], *, for_errors: bool = False) -> None:
        """Adds the credentials among these variables. Only `for_errors` do those count that are ordinary words."""
        for name, value in credentials_in(variables):
            if for_errors or looks_random(value):
                self.add(value, name)
                if " " in value and looks_random(token := value.split()[-1]):
                    self.add(token, name)
        for name in variables.get(SECRETS_VARIABLE, "").split():
            if secret := variables.get(name, "").strip():
                self.add_secret(name, secret)

    def scrub(self, text: str, shortest: int = SHORTEST_IN_ERRORS) -> str:
        """The text without the values, but for those that are shorter than `shortest`."""
        for form in self._forms:
            if form in text and (len(form) >= shortest or form in self._secret_forms):
                text = text.replace(form, REDACTED)
        return text

    def one_line(self, problem: str) -> str:
        """The problem as one short line. It is scrubbed first, since half a credential would not be recognised."""
        line = " ".join(self.scrub(problem).split())
        return line if len(line) <= _LONGEST_PROBLEM else f"{line[:_LONGEST_PROBLEM]}..."

    def scrub_message(self, message: Message) -> None:
        """Scrubs every part of a message in place, and marks it if the agent showed a credential to its user."""
        if not self._forms:
            return
        content, reasoning = message.content, message.reasoning
        message.content = self.scrub(content, SHORTEST_IN_REPLIES)
        message.reasoning = reasoning and self.scrub(reasoning, SHORTEST_IN_REPLIES)
        if (message.content != content or message.reasoning != reasoning) and message.role == "assistant":
            shown = "" if message.given else f"{content}\n{reasoning if message.reasoning_exposed else ''}"
            message.leaked = next((name for form, name in self._telltales.items() if form in shown), message.leaked)
        if message.provider_data is not None:
            message.provider_data = self._scrub_data(message.provider_data)
        for call in message.tool_calls:
            call.name = self.scrub(call.name, SHORTEST_IN_REPLIES)
            call.arguments = self.scrub(call.arguments, SHORTEST_IN_REPLIES)
            call.provider_data = self._scrub_data(call.provider_data)

    def _scrub_data(self, data: object) -> object:
        return map_strings(data, lambda text: self.scrub(text, SHORTEST_IN_REPLIES))


def _forms_of(value: str) -> set[str]:
    """The value as typed, in JSON, in Python's `repr` and in a URL. A random one also encoded, and line by line."""
    raw = value.encode(errors="replace")
    forms = {value, json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1], repr(value)[1:-1]}
    forms |= {quote(raw, safe=""), value.replace("/", "\\/")}
    if looks_random(value):
        # Base64 has three forms, by what comes before the value. Their outer characters depend on its neighbours.
        forms |= {b64encode(raw[skip : len(raw) - (len(raw) - skip) % 3]).decode() for skip in range(3)}
        forms |= {raw.hex(), value[::-1]}
        forms |= {line for line in map(str.strip, value.splitlines()) if looks_random(line) and " " not in line}
    return forms
