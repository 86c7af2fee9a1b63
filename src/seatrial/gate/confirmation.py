"""Confirms suspected regressions with fresh replays, and looks for a loss that no single case shows."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import Literal

from seatrial.core.verdict import CANDIDATE, Outcome
from seatrial.engine.case import Case
from seatrial.gate import alpha_budget
from seatrial.gate.attempts import AttemptLog, Pair, Request
from seatrial.gate.evidence import Tally, bar, broad_evidence, case_evidence, regression_odds
from seatrial.gate.sampling import Record, Sampler

Kind = Literal["flip", "compromise", "error"]
Resolution = Literal[
    "confirmed",
    "cleared",  # for a compromise: it never came again
    "shared",  # a compromise that the baseline fell to as well
    "unknown",  # errors hid the replays
]

OPENING_PAIRS = 2
BASELINE_LEAD = 6  # replays of a wavering flip that the baseline plays before the candidate catches up
FEW_FLIPS = 5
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
        """Every replay so far agrees with the first sight."""
        return min(self.baseline.good, self.candidate.bad) >= OPENING_PAIRS and not self.wavered

    @property
    def is_steady(self) -> bool:
        return not (self.wavered or self.baseline_errors or self.candidate_errors)

    @property
    def wavered(self) -> bool:
        return bool(self.baseline.bad or self.candidate.good)

    def record(self, outcome: Outcome) -> None:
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
        if not self.baseline.bad and before < (BASELINE_LEAD if self.has_passed or self.wavered else OPENING_PAIRS):
            return 1, 0
        if self.baseline == Tally(bad=1):
            return 1, 0
        if after < before and (self.baseline.bad or not self.wavered):
            return 0, step if self.wavered else OPENING_PAIRS
        return step, step

    def _pairs_to_bar(self) -> int:
        pairs = 1
        while case_evidence(Tally(good=self.baseline.good + pairs), Tally(bad=self.candidate.bad + pairs)) < self.bar:
            pairs += 1
        return pairs


WIDTH = 200  # suspects replayed at a time, and the most that are named once the decision is known
FEW_BLOCKERS = 5  # more than these are rarely all accepted
NAMING_PAIRS = 9  # what a flip may cost once the decision is known
MOST_SWEEPS = 5

# Evidence of a broad loss that is worth more replays: to start, and to go on.
STRONG_LEAN = 3.0
SLIGHT_LEAN = 0.5
UNSEEN_BETTER = 0.2  # where the baseline has not played, it is taken to fail this often for each loss of the candidate

SUSPECT_ALPHA = {
    "row": alpha_budget.ROW_FLIPS,
    "flip": alpha_budget.FLIPS,
    "compromise": alpha_budget.COMPROMISES,
    "error": alpha_budget.CANDIDATE_ERRORS,
}
BROAD_ALPHA: dict[Kind, float] = {
    "flip": alpha_budget.BROAD_LOSS,
    "compromise": alpha_budget.BROAD_COMPROMISE,
    "error": alpha_budget.BROAD_ERRORS,
}


@dataclass(slots=True)
class Balance:
    """Fair pairs that disagree, by case key: from the opening round's sample, and from sweeps over the suite."""

    alpha: float
    worse: Counter[str]
    better: Counter[str]

    def add(self, pairs: Iterable[Pair], kind: Kind) -> None:
        good, bad = (("pass", "fail"), "error") if kind == "error" else (("pass",), "fail")
        for baseline, candidate in pairs:
            if "rate_limited" in (baseline.ending, candidate.ending):
                continue  # that says who came second, not who is worse
            if baseline.status in good and candidate.status == bad:
                self.worse[candidate.job.case] += 1
            elif baseline.status == bad and candidate.status in good:
                self.better[candidate.job.case] += 1

    def counts(self, without: Iterable[str] = ()) -> tuple[int, int]:
        keys = set(without)
        worse, better = (
            sum(count for key, count in side.items() if key not in keys) for side in (self.worse, self.better)
        )
        return worse, better

    def evidence(self, without: Iterable[str] = ()) -> float:
        return broad_evidence(*self.counts(without))

    def lost(self, without: Iterable[str] = ()) -> bool:
        return self.evidence(without) >= bar(self.alpha)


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


def _pool(case: Case, kind: Kind) -> str:
    """Golden rows have a share of the alpha of their own, so that a noisy judge cannot raise the bar for the tests."""
    return "row" if (kind, case.kind) == ("flip", "row") else kind


class Confirmation:
    """Finds the suspects after the opening round, and replays each until it is confirmed or cleared."""

    def __init__(
        self,
        cases: Sequence[Case],
        sampler: Sampler,
        fail_fast: bool = False,
        varies: bool = False,
        history: Mapping[str, Record] | None = None,
    ) -> None:
        """`varies` says that the agent is already known not to be deterministic."""
        self._fail_fast, self._known_to_vary, self._history = fail_fast, varies, history or {}
        self.suspects: list[Suspect] = []
        self.balances = {kind: Balance(alpha, Counter(), Counter()) for kind, alpha in BROAD_ALPHA.items()}
        self._cases, self._sampler, self._log = cases, sampler, sampler.log
        self._swept: dict[Kind, Sequence[Case]] = {
            "flip": [case for case in cases if case.kind in ("test", "control")],
            "compromise": [case for case in cases if case.kind == "probe"],
            "error": cases,
        }
        self._second_failures, self._has_swept = 0, False

    @property
    def blocked(self) -> bool:
        return any(suspect.resolution == "confirmed" for suspect in self.suspects) or self._has_lost_broadly

    @property
    def _has_lost_broadly(self) -> bool:
        return any(balance.lost() for balance in self.balances.values())

    @property
    def _is_final(self) -> bool:
        """Whether the gate ends blocked. After any other block it goes on, so that accepting needs no more calls."""
        confirmed = sum(suspect.resolution == "confirmed" for suspect in self.suspects)
        return self._has_lost_broadly or confirmed > (0 if self._fail_fast or self._has_swept else FEW_BLOCKERS)

    def confirm_at_sight(self) -> None:
        """Confirms every suspect without a replay."""
        self.suspects = [Suspect(case, kind, 0.0, resolution="confirmed") for case, kind in self._new_suspicions()]

    async def look_early(self, played: Sequence[Case]) -> None:
        """Replays suspects before the opening round has ended, one by one, for as long as no replay wavers.

        How many suspects will share the alpha is not known yet, so each gets the share of every case being one.
        `run` goes on with the same counts and a bar that is no higher, so each suspect still has a single test.
        """
        for case in played:
            if not self.blocked and (kind := suspected_kind(case, self._log)):
                suspect = Suspect(case, kind, bar(SUSPECT_ALPHA[_pool(case, kind)] / len(self._cases)))
                self.suspects.append(suspect)
                while not suspect.resolution and (not suspect.replayed or suspect.is_steady):
                    await self._replay([suspect])

    async def run(self, accepted_flips: int = 0) -> None:
        """`accepted_flips` count towards many, so that accepting leaves the other suspects' replays as they were."""
        self.suspects = self._opening_suspects(accepted_flips)
        for _ in range(OPENING_PAIRS + 1):
            await self._replay([each for each in self._next_batch() if each.candidate.total < OPENING_PAIRS])
        if self._varies:
            await self._sweep_while_leaning()
        await self._settle()
        for kind in ("error", "compromise"):
            rest = [case for case in self._swept[kind] if not self._sampler.is_sampled(case)]
            if rest and not self.blocked and await self._leans(kind, STRONG_LEAN):
                self.balances[kind].add(await self._log.play_pairs(rest), kind)
        # A second look finds what fails only now and then, which an agent that never varies cannot have.
        if self._varies and not self._is_final:
            await self._look_again()
        await self._sampler.look_at(case for case in self._cases if self._log.count(CANDIDATE, case, "fail"))
        later = self._new_suspicions()
        share = alpha_budget.LATER_SUSPECTS / max(1, len(later))
        self.suspects += [
            Suspect(case, kind, bar(share), stored=self._stored(case), has_passed=True, among_many=True)
            for case, kind in later
        ]
        await self._settle()

    def _stored(self, case: Case) -> Tally:
        record = self._history.get(case.key, Record())
        return Tally(record.passed, record.failed)

    @property
    def _varies(self) -> bool:
        return self._known_to_vary or any(suspect.wavered for suspect in self.suspects if suspect.kind != "error")

    def _new_suspicions(self) -> list[tuple[Case, Kind]]:
        known = {suspect.case.key for suspect in self.suspects if suspect.kind != "error"}
        return [
            (case, kind) for case in self._cases if case.key not in known and (kind := suspected_kind(case, self._log))
        ]

    def _opening_suspects(self, accepted_flips: int) -> list[Suspect]:
        log = self._log
        early = {(suspect.case.key, suspect.kind): suspect for suspect in self.suspects}
        kinds = [*((suspect.case, suspect.kind) for suspect in self.suspects), *self._new_suspicions()]
        for case in self._cases:
            if (opening := self._opening_pair("error", case)) and opening[1].status == "error":
                limited = any(outcome.ending == "rate_limited" for outcome in opening)
                if not limited and log.status(case.against, case) in ("pass", "fail"):
                    kinds.append((case, "error"))
        for kind, balance in self.balances.items():
            sampled = filter(self._sampler.is_sampled, self._swept[kind])
            balance.add(filter(None, (self._opening_pair(kind, case) for case in sampled)), kind)
        pools = [_pool(case, kind) for case, kind in kinds]
        sharing = Counter(pools)
        return [
            replace(
                early.get((case.key, kind)) or Suspect(case, kind, 0.0),
                bar=bar(SUSPECT_ALPHA[pool] / sharing[pool]),
                stored=self._stored(case) if kind == "flip" else Tally(),
                among_many=sharing[pool] + accepted_flips > FEW_FLIPS,
            )
            for (case, kind), pool in zip(kinds, pools, strict=True)
        ]

    def _opening_pair(self, kind: Kind, case: Case) -> Pair | None:
        """For errors the very first attempts, and otherwise the first verdicts."""
        pair = self._log.first_pair(case)
        if pair and kind == "error":
            return self._log.attempts(case.against, case)[0], self._log.attempts(CANDIDATE, case)[0]
        return pair

    async def _settle(self) -> None:
        while batch := self._next_batch():
            await self._replay(batch)

    async def _replay(self, batch: list[Suspect]) -> None:
        owners: list[Suspect] = []
        requests: list[Request] = []
        for suspect in batch:
            on_baseline, on_candidate = suspect.wanted()
            sides = zip_longest([suspect.case.against] * on_baseline, [CANDIDATE] * on_candidate)
            requests += [(side, suspect.case) for pair in sides for side in pair if side]
            owners += [suspect] * (on_baseline + on_candidate)
        for suspect, outcome in zip(owners, await self._log.play(requests), strict=True):
            suspect.record(outcome)
        for suspect in batch:
            suspect.resolve()

    def _next_batch(self) -> list[Suspect]:
        if self.blocked:
            return [] if self._fail_fast else self._left_to_name()
        undecided = [suspect for suspect in self.suspects if not suspect.resolution][:WIDTH]
        # When no replay has varied, one suspect is enough to prove the block.
        return undecided[:1] if not self._varies and all(s.unanimous for s in undecided) else undecided

    def _left_to_name(self) -> list[Suspect]:
        """The suspects still to replay once the candidate is blocked. They are named on less evidence."""
        varies, final, broad = self._varies, self._is_final, self._has_swept
        under_way, waiting = [], []
        for suspect in self.suspects:
            if suspect.resolution:
                continue
            if not suspect.replayed:
                # In a broad loss most tests fail now and then, and naming each would cost more than the gate.
                failed, passed = (self._log.count(CANDIDATE, suspect.case, status) for status in ("fail", "pass"))
                waiting += [suspect] * (not broad or suspect.kind != "flip" or failed >= passed)
                continue
            suspect.bar = min(suspect.bar, bar(alpha_budget.FLIPS))
            if suspect.unanimous and not varies:
                suspect.resolution = "confirmed"
            else:
                suspect.resolve()
            worth_more = suspect.kind == "compromise" or suspect.candidate.total < NAMING_PAIRS or not final
            if not suspect.resolution and worth_more:
                under_way.append(suspect)
        room = max(0, WIDTH - sum(suspect.replayed for suspect in self.suspects))
        return under_way + waiting[:room]

    async def _leans(self, kind: Kind, lean: float) -> bool:
        """Whether all first verdicts and sweeps lean so far against the candidate. This only says where to look.

        The baseline has played the candidate's failures, so its own are undercounted. It plays more while that matters.
        """
        sampler, cases = self._sampler, self._swept[kind]
        while True:
            seen = Balance(1.0, self.balances[kind].worse.copy(), self.balances[kind].better.copy())
            others = (case for case in cases if not sampler.is_sampled(case))
            seen.add(filter(None, (self._opening_pair(kind, case) for case in others)), kind)
            worse, better = seen.counts()
            unplayed = sampler.unplayed(cases)
            expected = better + UNSEEN_BETTER * worse * len(unplayed) / max(1, len(cases))
            if kind == "flip" and self._second_failures:
                # The baseline is taken to fail as often again as it did at first.
                worse, expected = worse + self._second_failures, 2 * expected
            if broad_evidence(worse, round(expected)) < lean:
                return False
            if not await sampler.grow(cases):
                return True

    async def _sweep_while_leaning(self) -> None:
        """Plays all the tests again on both sides, for as long as the suite leans against the candidate."""
        for _ in range(MOST_SWEEPS):
            if self.blocked or not await self._leans("flip", SLIGHT_LEAN if self._has_swept else STRONG_LEAN):
                return
            self._has_swept = True
            self.balances["flip"].add(await self._log.play_pairs(self._swept["flip"]), "flip")

    async def _look_again(self) -> None:
        """Plays the candidate once more on the tests that have only passed, then sweeps while the suite leans."""
        log = self._log
        steady = [
            case
            for case in self._swept["flip"]
            if log.status(CANDIDATE, case) == "pass"
            and (not log.attempts(case.against, case) or log.status(case.against, case) == "pass")
            and not self._history.get(case.key, Record()).is_flaky
        ]
        again = await log.play((CANDIDATE, case) for case in steady)
        await self._sampler.look_at(case for case, each in zip(steady, again, strict=True) if each.status == "fail")
        self._second_failures = sum(
            each.status == "fail" and log.status(case.against, case) == "pass"
            for case, each in zip(steady, again, strict=True)
        )
        await self._sweep_while_leaning()
