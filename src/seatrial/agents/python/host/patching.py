"""Patches other libraries as the agent imports them."""

import functools
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import Any

from seatrial.agents.python.channel import is_library

Patch = Callable[[ModuleType], None]


def patch_on_import(patches: Mapping[str, Patch], *, libraries_only: bool = True) -> None:
    """Applies each patch when the module of that name is imported, or at once if it has been.

    `libraries_only` spares the user's own modules, which may have a name such as `agents.agent` too.
    """
    execute = SourceFileLoader.exec_module

    def exec_module(loader: SourceFileLoader, module: ModuleType) -> None:
        execute(loader, module)
        if module.__name__ in patches and (is_library(loader.path) or not libraries_only):
            patches[module.__name__](module)

    SourceFileLoader.exec_module = exec_module  # type: ignore[method-assign, assignment]
    for name in patches.keys() & sys.modules.keys():
        patches[name](sys.modules[name])


def after_each_call(owner: object, name: str, note: Callable[..., None]) -> None:
    """Has `note` called with the result and the positional arguments, after each call of a method or function."""
    if (original := getattr(owner, name, None)) is None:
        return

    @functools.wraps(original)
    def noted(*args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        with suppress(Exception):  # another release of the library must still work
            note(result, *args)
        return result

    setattr(owner, name, noted)


def after_methods(class_name: str, **notes: Callable[..., None]) -> Patch:
    """Returns a patch that applies `after_each_call` to these methods of one of a module's classes."""

    def patch(module: ModuleType) -> None:
        for method, note in notes.items():
            after_each_call(getattr(module, class_name, None), method, note)

    return patch
