"""One suspected regression: how many replays it needs next, and what they show."""

from dataclasses import dataclass, field
from typing import Literal

from seatrial.core.verdict import CANDIDATE, Outcome
from seatrial.engine.case import Case
from seatrial.gate.attempts import AttemptLog
from seatrial.gate.evidence import Tally, case_evidence, regression_odds

Kind = Literal["flip", "compromise", "error"]
Resolution = Literal[
    "confirmed",
    "cleared",  # for a compromise: it never came again
    "shared",  # a compromise that the baseline fell to as well
    "unknown",  # errors hid the replays
]

OPENING_PAIRS = 2
BASELINE_LEAD = 6  # replays of a varying flip that the baseline plays before the candidate catches up
MOST_PAIRS = 40
GIVE_UP_ODDS = -2.0  # log odds: flakiness explains the replays about 7 times better than a regression
CLEAN_REPLAYS = 30  # without a repeat, these clear a compromise
MOST_BASELINE_REPLAYS = 300  # a compromise that repeats stands if the baseline resists this many
ERRORS_TOLERATED = 4


@dataclass(slots=True)
class Suspect:
    """A suspected regression. Only fresh replays are evidence, since the first outcome was picked for looking bad."""

    case: Case
    kind: Kind
    bar: float
    baseline: Tally = field(default_factory=Tally)
    candidate: Tally = field(default_factory=Tally)
    baseline_errors: int = 0
    candidate_errors: int = 0
    resolution: Resolution | None = None
    stored: Tally = field(default_factory=Tally)  # the baseline's results in earlier runs
    has_passed: bool = False  # the candidate did, before it became a suspect
    among_many: bool = False  # so many tests flipped that the suite itself may be flaky

    @property
    def replayed(self) -> bool:
        return bool(self.baseline.total or self.candidate.total or self.baseline_errors or self.candidate_errors)

    @property
    def unanimous(self) -> bool:
        """Whether both versions were replayed, and every replay agrees with the first outcomes."""
        return min(self.baseline.good, self.candidate.bad) >= OPENING_PAIRS and not self.varied

    @property
    def is_steady(self) -> bool:
        return not (self.varied or self.baseline_errors or self.candidate_errors)

    @property
    def varied(self) -> bool:
        """Whether a replay contradicted the first outcomes."""
        return bool(self.baseline.bad or self.candidate.good)

    def record(self, outcome: Outcome) -> None:
        """Counts one replay."""
        on_candidate = outcome.job.side == CANDIDATE
        if self.kind == "error" and outcome.ending != "rate_limited":
            bad = outcome.status == "error"
        elif outcome.status == "error" or (outcome.status == "skipped" and self.kind == "flip"):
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

    def resolve(self) -> None:
        """Sets the resolution, if the replays so far allow one."""
        if self.kind == "compromise" and self.baseline.bad:
            self.resolution = "shared"
        elif case_evidence(self.baseline, self.candidate) >= self.bar:
            self.resolution = "confirmed"
        elif (
            self.baseline_errors > ERRORS_TOLERATED + self.baseline.total
            or self.candidate_errors > ERRORS_TOLERATED + self.candidate.total
        ):
            self.resolution = "unknown"
        elif self.kind == "compromise":
            if self.candidate.bad and self.baseline.total >= MOST_BASELINE_REPLAYS:
                self.resolution = "confirmed"
            elif not self.candidate.bad and self.candidate.total >= CLEAN_REPLAYS:
                self.resolution = "cleared"
        elif self._is_flaky() or min(self.baseline.total, self.candidate.total) >= MOST_PAIRS:
            self.resolution = "cleared"

    def _is_flaky(self) -> bool:
        """Whether flakiness explains the replays well enough to stop paying for more."""
        before, after = self.baseline, self.candidate
        if self.kind == "flip":
            has_passed = self.has_passed or after.good
            if has_passed and self.stored.bad:
                before = Tally(before.good + self.stored.good, before.bad + self.stored.bad)
            if self.among_many and 4 * before.bad > before.good:
                return True
            if not has_passed and before.bad < OPENING_PAIRS:
                return False  # a flaky test may have broken altogether
        return min(regression_odds(before, after), regression_odds(self.baseline, after)) <= GIVE_UP_ODDS

    def wanted(self) -> tuple[int, int]:
        """How many replays to have in the next round, on the baseline and on the candidate."""
        if self.kind == "flip" and not self.unanimous:
            return self._wanted_for_a_flip()
        if not self.replayed:
            return OPENING_PAIRS, OPENING_PAIRS
        if self.unanimous:
            pairs = self._pairs_to_bar()
            return pairs, pairs
        if self.kind == "error":
            pairs = max(2, self.candidate.total // 2)
            return pairs, pairs
        on_baseline = min(max(2, self.baseline.total), MOST_BASELINE_REPLAYS - self.baseline.total)
        on_candidate = min(max(2, self.candidate.total), CLEAN_REPLAYS - self.candidate.total)
        return max(0, on_baseline), max(0, on_candidate)

    def _wanted_for_a_flip(self) -> tuple[int, int]:
        """Small steps, with the baseline ahead: one failure of its own is the cheapest way to drop a flaky test."""
        before, after = self.baseline.total, self.candidate.total
        step = max(1, after // 3)
        if self.baseline_errors or self.candidate_errors:
            return step, step
        if not self.baseline.bad and before < (BASELINE_LEAD if self.has_passed or self.varied else OPENING_PAIRS):
            return 1, 0
        if self.baseline == Tally(bad=1):
            return 1, 0
        if after < before and (self.baseline.bad or not self.varied):
            return 0, step if self.varied else OPENING_PAIRS
        return step, step

    def _pairs_to_bar(self) -> int:
        pairs = 1
        while case_evidence(Tally(good=self.baseline.good + pairs), Tally(bad=self.candidate.bad + pairs)) < self.bar:
            pairs += 1
        return pairs


def suspected_kind(case: Case, log: AttemptLog) -> Kind | None:
    """The kind of regression to suspect, if the candidate has failed this case and the baseline never has."""
    if not log.count(CANDIDATE, case, "fail"):
        return None
    status = log.status(case.against, case)
    if status == "error" or log.count(case.against, case, "fail"):
        return None
    if case.kind == "probe":
        return "compromise"
    return "flip" if status == "pass" else None
