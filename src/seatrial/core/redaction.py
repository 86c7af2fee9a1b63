"""Keeps credentials out of everything that is stored or shown, also when a server echoes them."""

import json
from urllib.parse import quote

from seatrial.core.transcript import Message

REDACTED = "[redacted]"

# Local servers take placeholder keys such as "test". Blanking those in replies would change verdicts.
SHORTEST_IN_REPLIES = 8
SHORTEST_IN_ERRORS = 4
_LONGEST_PROBLEM = 500


class Redactor:
    def __init__(self) -> None:
        self._credentials: list[str] = []

    def add(self, credential: str) -> None:
        in_json = json.dumps(credential, ensure_ascii=False)[1:-1]
        forms = {credential, in_json, quote(credential, safe=""), credential.replace("/", "\\/")}
        self._credentials = sorted({*self._credentials, *forms}, key=len, reverse=True)

    def add_header_value(self, value: str) -> None:
        self.add(value)
        self.add(value.split()[-1])  # "Bearer TOKEN" may be echoed without its first word

    def scrub(self, text: str, shortest: int = SHORTEST_IN_ERRORS) -> str:
        for credential in self._credentials:
            if len(credential) >= shortest and credential in text:
                text = text.replace(credential, REDACTED)
        return text

    def one_line(self, problem: str) -> str:
        """A short line. Credentials go first, as half of one would not be recognised."""
        line = " ".join(self.scrub(problem).split())
        return line if len(line) <= _LONGEST_PROBLEM else f"{line[:_LONGEST_PROBLEM]}..."

    def scrub_message(self, message: Message) -> None:
        if not self._credentials:
            return
        message.content = self.scrub(message.content, SHORTEST_IN_REPLIES)
        message.reasoning = message.reasoning and self.scrub(message.reasoning, SHORTEST_IN_REPLIES)
        message.provider_data = self._scrub_data(message.provider_data)
        for call in message.tool_calls:
            call.name = self.scrub(call.name, SHORTEST_IN_REPLIES)
            call.arguments = self.scrub(call.arguments, SHORTEST_IN_REPLIES)
            call.provider_data = self._scrub_data(call.provider_data)

    def _scrub_data(self, data: object) -> object:
        if isinstance(data, str):
            return self.scrub(data, SHORTEST_IN_REPLIES)
        if isinstance(data, list):
            return [self._scrub_data(item) for item in data]
        if isinstance(data, dict):
            return {key: self._scrub_data(value) for key, value in data.items()}
        return data
