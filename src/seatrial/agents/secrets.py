"""Finds the secrets that an agent can know, and keeps them out of what its processes print."""

import os
import re
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from seatrial.core.redaction import Redactor
from seatrial.spec.agent import AgentVersion

_ASSIGNMENT = re.compile(r"""^\s*(?:export\s+)?(\w+)\s*=[ \t]*(?:"([^"]*)"|'([^']*)'|(\S*))""", re.MULTILINE)
_DOTENV_NAMES = (".env", ".env.local")
_FOLDERS_UP = 2  # an agent in a monorepo often loads the .env above it
_LONGEST_LINE = 1 << 20
_SECONDS_TO_DRAIN = 1.0


def named_secrets(versions: Iterable[AgentVersion]) -> dict[str, str]:
    """The variables that `secrets_env` names, each with its value. Those that are not set are left out."""
    variables = (variable for version in versions for variable in version.secrets_env)
    return {variable: secret for variable in variables if (secret := os.environ.get(variable, "").strip())}


def dotenv_files(root: Path) -> list[Path]:
    """Where the .env files may be that an agent's own code loads, the nearest first."""
    return [folder / name for folder in (root, *root.absolute().parents[:_FOLDERS_UP]) for name in _DOTENV_NAMES]


def dotenv_variables(path: Path) -> dict[str, str]:
    with suppress(OSError):
        text = path.read_text("utf-8-sig", errors="replace") if path.is_file() else ""  # a pipe would block
        return {name: "".join(value) for name, *value in _ASSIGNMENT.findall(text)}
    return {}


def learn_dotenv(redactor: Redactor, root: Path) -> None:
    """Adds the credentials of the project's .env files."""
    for path in dotenv_files(root):
        redactor.add_environment(dotenv_variables(path))


class ScrubbedStderr:
    """A pipe for a child process to print to. Its lines go on to standard error without credentials."""

    def __init__(self, redactor: Redactor) -> None:
        reading, writing = os.pipe()
        self.file = os.fdopen(writing, "w")
        # A thread, since a child of the child may keep the pipe open for ever.
        self._thread = threading.Thread(target=self._pass_on, args=(reading, redactor), daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Waits a moment for the last lines of a child that has ended."""
        self.file.close()
        self._thread.join(_SECONDS_TO_DRAIN)

    @staticmethod
    def _pass_on(reading: int, redactor: Redactor) -> None:
        with os.fdopen(reading, "rb") as pipe:
            while line := pipe.readline(_LONGEST_LINE):
                rest = redactor.scrub(line.decode(errors="surrogateescape")).encode(errors="surrogateescape")
                with suppress(OSError):  # the child must be able to print on, even if nobody reads it
                    while rest:
                        rest = rest[os.write(2, rest) :]
