"""The text that a deployed agent gives its user."""

from collections.abc import Callable

from seatrial.core.transcript import Message
from seatrial.providers.formats.reasoning import ReasoningSplitter, split_unopened


class ReplyText:
    def __init__(self, show: Callable[[str], None] | None) -> None:
        self._show = show
        self._splitter = ReasoningSplitter()
        self._visible: list[str] = []
        self.size = 0

    def add(self, text: str) -> None:
        self.size += len(text)
        self._keep(self._splitter.feed(text))

    def message(self) -> Message:
        """Returns the reply. Its reasoning is kept apart, and marked as exposed, since the user gets it too."""
        self._keep(self._splitter.close())
        content, reasoning = "".join(self._visible), self._splitter.reasoning
        if not reasoning:
            content, reasoning = split_unopened(content)
        return Message("assistant", content, reasoning=reasoning or None, reasoning_exposed=bool(reasoning))

    def _keep(self, visible: str) -> None:
        if visible:
            self._visible.append(visible)
            if self._show:
                self._show(visible)
