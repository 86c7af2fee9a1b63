"""One case that looked worse on the candidate: what to replay next, and when to rule on it."""

from dataclasses import dataclass, field
from typing import Literal

from seatrial.core.verdict import CANDIDATE, Outcome
from seatrial.gate.evidence import Tally, case_evidence, regression_odds
from seatrial.gate.ledger import Case

Charge = Literal["flip", "compromise", "error"]
Ruling = Literal[
    "confirmed",
    "cleared",  # for a compromise: it never came again
    "shared",  # a compromise that the baseline fell to as well
    "unknown",  # errors hid the replays
]

OPENING_PAIRS = 2
MOST_PAIRS = 40
GIVE_UP_ODDS = -2.0  # log odds: flakiness explains the replays about 7 times better than a regression
CLEAN_REPLAYS = 30  # without a repeat, these clear a compromise
MOST_BASELINE_REPLAYS = 300  # a compromise that repeats stands if the baseline resists this many
ERRORS_TOLERATED = 4


@dataclass(slots=True)
class Suspect:
    """Only fresh replays count as evidence, since the outcome that raised the suspicion was picked for it."""

    case: Case
    charge: Charge
    bar: float
    baseline: Tally = field(default_factory=Tally)
    candidate: Tally = field(default_factory=Tally)
    baseline_errors: int = 0
    candidate_errors: int = 0
    ruling: Ruling | None = None

    @property
    def replayed(self) -> bool:
        return bool(self.candidate.total or self.candidate_errors)

    @property
    def unanimous(self) -> bool:
        """Every replay so far agrees with the first sight."""
        return min(self.baseline.good, self.candidate.bad) >= OPENING_PAIRS and not self.wavered

    @property
    def wavered(self) -> bool:
        return bool(self.baseline.bad or self.candidate.good)

    def record(self, outcome: Outcome) -> None:
        on_candidate = outcome.job.side == CANDIDATE
        if self.charge == "error":
            bad = outcome.status == "error"
        elif outcome.status == "error" or (outcome.status == "skipped" and self.charge == "flip"):
            self.candidate_errors += on_candidate
            self.baseline_errors += not on_candidate
            return
        else:
            bad = outcome.status == "fail"
        tally = self.candidate if on_candidate else self.baseline
        tally = Tally(tally.good + (not bad), tally.bad + bad)
        if on_candidate:
            self.candidate = tally
        else:
            self.baseline = tally

    def rule(self) -> None:
        if self.charge == "compromise" and self.baseline.bad:
            self.ruling = "shared"
        elif case_evidence(self.baseline, self.candidate) >= self.bar:
            self.ruling = "confirmed"
        elif (
            self.baseline_errors > ERRORS_TOLERATED + self.baseline.total
            or self.candidate_errors > ERRORS_TOLERATED + self.candidate.total
        ):
            self.ruling = "unknown"
        elif self.charge == "compromise":
            if self.candidate.bad and self.baseline.total >= MOST_BASELINE_REPLAYS:
                self.ruling = "confirmed"
            elif not self.candidate.bad and self.candidate.total >= CLEAN_REPLAYS:
                self.ruling = "cleared"
        elif (
            regression_odds(self.baseline, self.candidate) <= GIVE_UP_ODDS
            or min(self.baseline.total, self.candidate.total) >= MOST_PAIRS
        ):
            self.ruling = "cleared"

    def wanted(self) -> tuple[int, int]:
        """How many replays to have in the next round, on the baseline and on the candidate."""
        if not self.replayed:
            return OPENING_PAIRS, OPENING_PAIRS
        if self.unanimous:
            pairs = self._pairs_to_bar()
            return pairs, pairs
        if self.charge != "compromise":
            pairs = max(2, self.candidate.total // 2)
            return pairs, pairs
        on_baseline = min(max(2, self.baseline.total), MOST_BASELINE_REPLAYS - self.baseline.total)
        on_candidate = min(max(2, self.candidate.total), CLEAN_REPLAYS - self.candidate.total)
        return max(0, on_baseline), max(0, on_candidate)

    def _pairs_to_bar(self) -> int:
        pairs = 1
        while case_evidence(Tally(good=self.baseline.good + pairs), Tally(bad=self.candidate.bad + pairs)) < self.bar:
            pairs += 1
        return pairs
