"""Tells Seatrial which files the agent uses, and keeps its child processes in the run."""

import os
import sys
from collections.abc import Callable, MutableMapping
from functools import cache
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType
from typing import Any

from seatrial.agents.python.channel import Opened, ReadCanary, Unwrapped, is_library
from seatrial.agents.python.host.functions import Functions
from seatrial.agents.python.host.link import Link, sendable
from seatrial.instrument import MAY_RUN_VARIABLE, RUN_VARIABLE, WRAPPER_VARIABLE, canary_watchers

_PLACE_OF_VARIABLES = {"subprocess.Popen": 3, "os.posix_spawn": 2, "os.exec": 2, "os.system": None}
_MOST_REMEMBERED = 100_000


def watch(link: Link, entry_package: str, functions: Functions, on_http: Callable[..., None]) -> None:
    """Installs the audit hook, which also gives `on_http` what `http.client` sends.

    The package of the agent's function is the user's own code, even if it is installed.
    """
    seen = set[tuple[str, bool, bool]]()
    run = {name: os.environ[name] for name in (RUN_VARIABLE, MAY_RUN_VARIABLE, WRAPPER_VARIABLE) if name in os.environ}
    cached_code = SourceFileLoader.get_code

    def note(file: Any, *, reads: bool, writes: bool, module: str | None = None) -> None:
        path = os.path.abspath(os.fsdecode(file))  # noqa: PTH100
        if module or not ((path, reads, writes) in seen or is_library(path)):
            if len(seen) > _MOST_REMEMBERED:
                seen.clear()
            seen.add((path, reads, writes))
            link.send(Opened(sendable(path), reads, writes, Path(path).is_file(), module))

    def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        path = loader.get_filename(name)
        if is_library(path) and name.partition(".")[0] != entry_package:
            return cached_code(loader, name)
        note(path, reads=True, writes=False, module=name)
        # Bytecode is trusted by size and whole seconds, so it can be older than a quick edit.
        code = loader.source_to_code(source := Path(path).read_bytes(), path)
        if unwrapped := functions.add_module(code, source):
            link.send(Unwrapped(unwrapped))
            raise ImportError(f"{name} is not imported, since {unwrapped[0]} would really run")
        return code

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            if isinstance(arguments[0], str | bytes | os.PathLike):
                flags = arguments[2]
                reads = not flags & (os.O_WRONLY | os.O_TRUNC)
                note(arguments[0], reads=reads, writes=bool(flags & (os.O_WRONLY | os.O_RDWR)))
        elif event == "sqlite3.connect":
            file, _, options = os.fsdecode(arguments[0]).removeprefix("file:").partition("?")
            if file not in ("", ":memory:") and "mode=memory" not in options:
                note(file, reads=True, writes="mode=ro" not in options)
        elif event == "http.client.send":
            on_http(*arguments)
        elif event == "os.rename":  # how a file is written whole
            note(arguments[1], reads=False, writes=True)
        elif RUN_VARIABLE in run and event in _PLACE_OF_VARIABLES:
            os.environ.update(run)
            place = _PLACE_OF_VARIABLES[event]
            if place and isinstance(variables := arguments[place], MutableMapping):
                variables.update(run)

    SourceFileLoader.get_code = get_code  # type: ignore[method-assign, assignment]
    sys.addaudithook(audit)
    canary_watchers.append(cache(lambda: link.send(ReadCanary())))
