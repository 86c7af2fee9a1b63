"""Confirms suspected regressions with fresh replays: which to replay next, and when to stop."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest

from seatrial.core.verdict import CANDIDATE
from seatrial.engine.case import Case
from seatrial.gate import alpha_budget
from seatrial.gate.attempts import Request
from seatrial.gate.broad_loss import BroadLoss, opening_pair
from seatrial.gate.evidence import Tally, bar
from seatrial.gate.sampling import CaseHistory, Sampler
from seatrial.gate.suspects import OPENING_PAIRS, Kind, Suspect, suspected_kind

WIDTH = 200  # suspects replayed at a time, and the most that are named once the decision is known
FEW_FLIPS = 5  # with more, the suite itself may be flaky
FEW_BLOCKERS = 5  # more than these are rarely all accepted
NAMING_PAIRS = 9  # what a flip may cost once the decision is known
SUSPECT_ALPHA = {
    "row": alpha_budget.ROW_FLIPS,
    "flip": alpha_budget.FLIPS,
    "compromise": alpha_budget.COMPROMISES,
    "error": alpha_budget.CANDIDATE_ERRORS,
}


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
        history: Mapping[str, CaseHistory] | None = None,
    ) -> None:
        """`varies` says that the agent is already known not to be deterministic."""
        self._fail_fast, self._known_to_vary, self._history = fail_fast, varies, history or {}
        self.suspects: list[Suspect] = []
        self.broad_loss = BroadLoss(cases, sampler)
        self._cases, self._sampler, self._log = cases, sampler, sampler.log

    @property
    def blocked(self) -> bool:
        return any(suspect.resolution == "confirmed" for suspect in self.suspects) or self.broad_loss.is_confirmed

    @property
    def _is_final(self) -> bool:
        """Whether the gate ends blocked. After any other block it goes on, so that accepting needs no more calls."""
        confirmed = sum(suspect.resolution == "confirmed" for suspect in self.suspects)
        return self.broad_loss.is_confirmed or confirmed > (
            0 if self._fail_fast or self.broad_loss.has_swept else FEW_BLOCKERS
        )

    def confirm_without_replay(self) -> None:
        """Confirms every suspect without a replay."""
        self.suspects = [Suspect(case, kind, 0.0, resolution="confirmed") for case, kind in self._new_suspicions()]

    async def look_early(self, played: Sequence[Case]) -> None:
        """Replays suspects before the opening round has ended, one by one, for as long as no replay varies.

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
        """Replays all suspects, sweeps the suite, and takes a second look at the tests that passed.

        `accepted_flips` count towards many, so that accepting leaves the other suspects' replays as they were.
        """
        self.suspects = self._opening_suspects(accepted_flips)
        self.broad_loss.add_sample()
        for _ in range(OPENING_PAIRS + 1):
            await self._replay([each for each in self._next_batch() if each.candidate.total < OPENING_PAIRS])
        if self._varies and not self.blocked:
            await self.broad_loss.sweep_tests()
        await self._settle()
        for kind in ("error", "compromise"):
            if not self.blocked:
                await self.broad_loss.sweep_unsampled(kind)
        # A second look finds what fails only now and then, which an agent that never varies cannot have.
        if self._varies and not self._is_final:
            await self._look_again()
        await self._sampler.play_baseline(case for case in self._cases if self._log.count(CANDIDATE, case, "fail"))
        later = self._new_suspicions()
        share = alpha_budget.LATER_SUSPECTS / max(1, len(later))
        self.suspects += [
            Suspect(case, kind, bar(share), stored=self._stored(case), has_passed=True, among_many=True)
            for case, kind in later
        ]
        await self._settle()

    def _stored(self, case: Case) -> Tally:
        record = self._history.get(case.key, CaseHistory())
        return Tally(record.passed, record.failed)

    @property
    def _varies(self) -> bool:
        return self._known_to_vary or any(suspect.varied for suspect in self.suspects if suspect.kind != "error")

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
            if (opening := opening_pair("error", case, log)) and opening[1].status == "error":
                limited = any(outcome.ending == "rate_limited" for outcome in opening)
                if not limited and log.has_verdict(case.against, case):
                    kinds.append((case, "error"))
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
        varies, final, broad = self._varies, self._is_final, self.broad_loss.has_swept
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

    async def _look_again(self) -> None:
        """Plays the candidate once more on the tests that have only passed, and sweeps if it looks worse."""
        log = self._log
        steady = [
            case
            for case in self.broad_loss.cases["flip"]
            if log.status(CANDIDATE, case) == "pass"
            and (not log.attempts(case.against, case) or log.status(case.against, case) == "pass")
            and not self._history.get(case.key, CaseHistory()).is_flaky
        ]
        again = await log.play((CANDIDATE, case) for case in steady)
        await self._sampler.play_baseline(
            case for case, each in zip(steady, again, strict=True) if each.status == "fail"
        )
        self.broad_loss.second_failures = sum(
            each.status == "fail" and log.status(case.against, case) == "pass"
            for case, each in zip(steady, again, strict=True)
        )
        if not self.blocked:
            await self.broad_loss.sweep_tests()
