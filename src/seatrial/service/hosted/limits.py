"""How much one key may ask of the server."""

from datetime import timedelta
from math import ceil

from sqlalchemy import Connection

from seatrial.core.errors import InputError
from seatrial.service.hosted.errors import RateLimitedError
from seatrial.spec.plan import RunPlan
from seatrial.spec.server import Limits
from seatrial.spec.soak import SoakSettings
from seatrial.store import keys, live, playground, runs, suites
from seatrial.store.tables import now

_MINUTE = timedelta(minutes=1)
_BUSY_RETRY_S = 5


def _refuse_over(limit: int, amount: int, what: str, setting: str) -> None:
    if amount > limit:
        raise InputError(f"That makes {amount:,} {what}, and this server's limit is {limit:,} (limits.{setting}).")


def check_count(count: int, limits: Limits) -> None:
    _refuse_over(limits.tests, count, "tests, golden rows and probes", "tests")


def check_suite_size(db: Connection, agent_id: str, limits: Limits) -> None:
    """Refuses a suite that is too large. Call it after a change, whose transaction it then undoes."""
    current, retired = suites.sizes(db, agent_id)
    check_count(current, limits)
    if retired > 2 * limits.tests:
        raise InputError(
            f"Gates would have to replay {retired:,} changed or deleted tests, and the limit is "
            f"{2 * limits.tests:,}. An admin must first agree to the pending removals."
        )


def check_concurrency(concurrency: int | None, limits: Limits) -> None:
    _refuse_over(limits.concurrency, concurrency or 0, "conversations at once", "concurrency")


def check_search(conversations: int, limits: Limits) -> None:
    _refuse_over(limits.searched_conversations, conversations, "searched conversations", "searched_conversations")


def check_soak(soak: SoakSettings | None, limits: Limits) -> None:
    if soak:
        sessions = soak.ramp.session_count
        _refuse_over(limits.soak_sessions, sessions, "soak sessions", "soak_sessions")
        _refuse_over(limits.soak_turns, sessions * soak.script.turns_a_session, "soak turns", "soak_turns")
        check_concurrency(max(stage.most_at_once for stage in soak.ramp.stages), limits)


def admit_conversation(db: Connection, key_id: str, limits: Limits) -> None:
    if live.under_way(db, key_id) >= limits.concurrency:
        message = f"This key has {limits.concurrency:,} live conversations under way, which is the limit."
        raise RateLimitedError(message, _BUSY_RETRY_S)


def admit_playground(db: Connection, key_id: str, answers: int, limits: Limits) -> None:
    """Refuses a key that waits for too many answers. Call it with the key's row locked."""
    check_concurrency(answers, limits)
    if playground.under_way(db, key_id) + answers > (most := min(limits.unfinished_runs, limits.concurrency)):
        raise RateLimitedError(f"A key may wait for {most:,} playground answers at once.", _BUSY_RETRY_S)


def admit_run(db: Connection, key_id: str, plan: RunPlan, limits: Limits) -> None:
    """Refuses a key that has too many runs. It locks the key's row, so the counts hold across API processes."""
    keys.load(db, key_id, lock=True)
    if runs.count_unfinished(db, key_id) >= limits.unfinished_runs:
        message = f"This key has {limits.unfinished_runs:,} unfinished runs, which is the limit."
        raise RateLimitedError(message, _BUSY_RETRY_S)
    if plan.kind == "redteam":
        most = limits.red_team_runs_per_minute
        recent = runs.start_times(db, key_id, "redteam", now() - _MINUTE)
        if len(recent) >= most:
            wait_s = max(1, ceil((recent[most - 1] + _MINUTE - now()).total_seconds()))
            raise RateLimitedError(f"A key may start {most:,} red-team runs a minute. Try in {wait_s} s.", wait_s)
