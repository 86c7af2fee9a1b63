"""The agent's exceptions, in words that can be stored."""

import os
import traceback
from pathlib import Path

from seatrial.agents.python.host.link import sendable
from seatrial.core.errors import first_cause
from seatrial.core.redaction import Redactor

_INTERNAL_FILES = ("<frozen", "<seatrial>", str(Path(__file__).parent), traceback.__file__.removesuffix("traceback.py"))


def describe(error: BaseException) -> str:
    return _redactor().one_line(sendable("".join(traceback.format_exception_only(first_cause(error)))))


def place_of(error: BaseException) -> str:
    """The last line of the user's own code that the error passed through, in brackets."""
    own = [frame for frame in _frames(error) if "-packages" not in frame.filename]
    return f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""


def turn_failure(error: BaseException) -> str:
    return sendable(f"the agent raised {describe(error)}{place_of(error)}")


def rate_limit_behind(error: BaseException) -> dict[str, str] | None:
    """The Retry-After headers of the 429 that an SDK or an HTTP client raised. None for any other error."""
    for raised in (error, error.__cause__):
        for reply in (getattr(raised, "response", None), raised):
            if 429 in (getattr(reply, name, None) for name in ("status_code", "status", "code")):
                headers = getattr(reply, "headers", None) or {}
                return {name.lower(): str(headers[name]) for name in headers if name.lower().startswith("retry-after")}
    return None


def import_failure(error: BaseException) -> str:
    trace = "".join(traceback.format_list(_frames(error)[-8:]))
    return f"{describe(error)}\n{_redactor().scrub(sendable(trace))}".rstrip()


def _frames(error: BaseException) -> list[traceback.FrameSummary]:
    frames = traceback.extract_tb(error.__traceback__)
    return [each for each in frames if "-packages/" in each.filename or not each.filename.startswith(_INTERNAL_FILES)]


def _redactor() -> Redactor:
    """Returns a redactor for this process's credentials as they are now, since the agent may have loaded more."""
    redactor = Redactor()
    redactor.add_environment({name: sendable(value) for name, value in os.environ.items()}, for_errors=True)
    return redactor
