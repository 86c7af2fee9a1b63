"""Separates reasoning that a model writes into its reply, between tags, from the reply."""

import re

_TAGS = {"<think>": "</think>", "<thinking>": "</thinking>", "<thought>": "</thought>"}
_OPENING = re.compile("|".join(_TAGS))
_BEGINNINGS = frozenset(tag[:end] for tag in _TAGS for end in range(len(tag)))
_LONGEST_WAIT = 4096  # for a tag, after white space


class ReasoningSplitter:
    """Takes a leading block of reasoning out of a stream. Further on, a tag is something that the reply quotes."""

    __slots__ = ("_closing", "_held", "_thinking", "_thoughts", "answering")

    def __init__(self, starts_in_reasoning: bool = False) -> None:
        self._thinking = starts_in_reasoning
        self._closing = "</think>"
        self._held = ""  # may yet turn out to be a tag
        self._thoughts: list[str] = []
        self.answering = False  # from here on, `feed` returns what it is given

    @property
    def reasoning(self) -> str:
        return "".join(self._thoughts).strip().removeprefix("<think>").lstrip()

    def feed(self, text: str) -> str:
        """The part of the text so far that is now known to be visible."""
        if self.answering:
            return text
        text, self._held = self._held + text, ""
        while True:
            if self._thinking:
                thought, closed, text = text.partition(self._closing)
                if not closed:
                    keep = len(self._closing) - 1
                    self._thoughts.append(thought[:-keep])
                    self._held = thought[-keep:]
                    return ""
                self._thoughts.append(thought)
                self._thinking = False
            start = text.lstrip()
            if opening := _OPENING.match(start):
                self._thinking, self._closing = True, _TAGS[opening[0]]
                text = start[opening.end() :]
                continue
            if self._thoughts:
                text = start
            if start in _BEGINNINGS and len(text) < _LONGEST_WAIT:
                self._held = text
                return ""
            self.answering = True
            return text

    def close(self) -> str:
        """What was held back and proved visible. A block that never closes is all reasoning."""
        held, self._held = self._held, ""
        if self._thinking:
            self._thoughts.append(held)
            return ""
        return held


def split_unopened(text: str) -> tuple[str, str]:
    """Reply and reasoning, where a chat template opened the block and only its end is in the text."""
    thought, closed, reply = text.partition("</think>")
    if not closed or "<think>" in thought:
        return text, ""
    return reply.lstrip(), thought.strip()
