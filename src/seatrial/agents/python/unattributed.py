"""The log of calls that belong to no conversation. The agent's process and all of its children append to it."""

from contextlib import suppress
from pathlib import Path

# Lines that are no tool's name.
MODEL_CALL = "(model call)"
LATE_MODEL_CALL = "(late model call)"  # made for a turn that was over
STOPPED = "(stopped) "  # before `Stopped.why` and the tool


class UnattributedCalls:
    """Writes and reads the log. A `mark` is its length at some moment."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._read = 0
        self._latest: dict[str, int] = {}  # each line, and how long the log was when it was last seen

    def add(self, line: str) -> None:
        # The folder is gone if this process has outlived its run.
        with suppress(FileNotFoundError), self.path.open("a", encoding="utf-8") as log:
            log.write(f"{line}\n")

    def mark(self) -> int:
        if self.path.stat().st_size > self._read:
            with self.path.open("rb") as log:
                log.seek(self._read)
                lines, self._read = log.read(), log.tell()
            self._latest |= dict.fromkeys(lines.decode(errors="replace").splitlines(), self._read)
        return self._read

    def since(self, mark: int) -> list[str]:
        self.mark()
        return [line for line, latest in list(self._latest.items()) if latest > mark]

    def tools_since(self, mark: int) -> list[str]:
        return [line for line in self.since(mark) if not line.startswith((STOPPED, MODEL_CALL, LATE_MODEL_CALL))]
