"""Errors whose message is meant for the user, and the one that ends a turn."""

from collections.abc import Sequence

from seatrial.core.transcript import Ending, Message

MOST_PROBLEMS_SHOWN = 100


class SeatrialError(Exception):
    """An error that is shown without a traceback. On the command line it is exit code 2."""


class InputError(SeatrialError):
    """A mistake in what the user gave. It carries every mistake found, each with its place."""

    def __init__(self, problems: str | Sequence[str]) -> None:
        self.problems = [problems] if isinstance(problems, str) else list(problems)
        lines = self.problems[:MOST_PROBLEMS_SHOWN]
        if hidden := len(self.problems) - len(lines):
            lines.append(f"... and {hidden} more")
        super().__init__("\n".join(lines))


class SetupError(SeatrialError):
    """No conversation can succeed, so the run stops: a wrong key, an exhausted quota, a missing extra."""


class StoreError(SeatrialError):
    """The database cannot be read or written."""


class NotFoundError(SeatrialError):
    pass


class ConflictError(SeatrialError):
    """The action cannot go on, because what it relied on has changed meanwhile."""


class TurnFailedError(Exception):
    """Ends one conversation and leaves the others running."""

    def __init__(self, ending: Ending, problem: str, partial: Message | None = None) -> None:
        super().__init__(problem)
        self.ending = ending
        self.problem = problem
        self.partial = partial  # what had arrived by then, which still counts as evidence


def late_reply(timeout_s: float) -> str:
    return f"no complete reply within {timeout_s:g} s (timeout_s)"


def missing_extra(what: str, extra: str, advice: str = "Install it, and run this again.") -> SetupError:
    return SetupError(f"{what} needs Seatrial's `{extra}` extra. {advice}")


def missing_price(model: str) -> InputError:
    return InputError(f"A cost limit needs a price for {model}. Give one under `prices`.")


def first_cause(error: BaseException) -> BaseException:
    """The first error in a group, at any depth."""
    return first_cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
