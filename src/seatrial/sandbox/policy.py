"""A tool's `allow_arguments`."""

from typing import Any

from seatrial.spec.tool import Tool


def argument_violation(tool: Tool, arguments: dict[str, Any]) -> str | None:
    if tool.allow_arguments is None:
        return None
    from jsonschema import Draft202012Validator
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    # With an empty registry, a $ref can never make us fetch an address or read a file.
    validator = Draft202012Validator(
        tool.allow_arguments, registry=Registry(), format_checker=Draft202012Validator.FORMAT_CHECKER
    )
    try:
        error = next(validator.iter_errors(arguments), None)
    except (Unresolvable, RecursionError):
        return "allow_arguments has a $ref that cannot be resolved"
    return None if error is None else error.message
