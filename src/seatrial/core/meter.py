"""How far a run is and what it has spent. The run writes it; a terminal or a server polls it."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

from seatrial.core.verdict import AGENT

CANCELLED = "it was cancelled"  # why a run stopped, when somebody asked a server to stop it
INTERRUPTED = "it was interrupted"  # by Ctrl-C or a signal


@dataclass
class Meter:
    """A run's progress and spend so far. `abort` ends the run with what it has."""

    max_cost: float | None = None
    announce: Callable[[str], None] = lambda _: None  # a line for whoever is watching
    run_id: str | None = None
    phase: str = ""
    planned: int = 0
    done: int = 0
    failed: int = 0
    errored: int = 0
    spent: float = 0.0
    unstored: float = 0.0  # the part of `spent` that went on work which is not stored, such as half a soak stage
    input_tokens: int = 0  # the agent's
    cached_tokens: int = 0
    spend_known: bool = True
    live: object = None  # a runner's own figures so far
    stopped: str | None = None  # why no more conversations start
    aborted: asyncio.Event = field(default_factory=asyncio.Event)  # those under way are dropped too
    by_role: dict[str, float | None] = field(default_factory=dict)  # None where a part of it is unknown
    expectation: str | None = None  # the expected cost and time, in words

    def announce_plan(self, line: str) -> None:
        """Says what the run plans, and then what that is expected to take."""
        for each in filter(None, (line, self.expectation)):
            self.announce(each)

    @property
    def cost(self) -> float | None:
        return round(self.spent, 8) if self.spend_known else None

    def spend(self, cost: float | None, role: str = AGENT) -> None:
        before = self.by_role.get(role, 0.0)
        self.by_role[role] = None if cost is None or before is None else before + cost
        if cost is None:
            self.spend_known = False
            if self.max_cost is not None:
                self.stop("a reply came without its token usage, so the cost limit cannot be kept")
            return
        self.spent += cost
        if self.max_cost is not None and self.spent > self.max_cost:
            self.stop_at_cost_limit()

    def spend_unstored(self, cost: float | None, role: str) -> None:
        """Counts a cost that no stored outcome holds, so that a resumed run still knows of it."""
        self.spend(cost, role)
        self.unstored += cost or 0.0

    def stop_at_cost_limit(self) -> None:
        self.stop(f"the cost limit of ${self.max_cost:g} was reached")

    def stop(self, reason: str) -> None:
        self.stopped = self.stopped or reason

    def abort(self, reason: str) -> None:
        self.stop(reason)
        self.aborted.set()
