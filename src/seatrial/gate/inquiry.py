"""Follows up the opening round: replays what looked worse, and looks for a loss that no single case shows."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from seatrial.core.verdict import CANDIDATE, Outcome
from seatrial.gate import budget
from seatrial.gate.evidence import bar, broad_evidence
from seatrial.gate.ledger import Case, Ledger, Pair, Request
from seatrial.gate.suspects import Charge, Suspect

WIDTH = 200  # suspects replayed at a time, and the most that are named once the decision is known
NAMING_PAIRS = 9  # what a flip may cost once the decision is known
MOST_SWEEPS = 4

# Evidence of a broad loss that is worth more replays: at once, after a second look, and to go on.
STRONG_LEAN = 2.6
PAIRING_LEAN = 2.0
SLIGHT_LEAN = 0.5

SUSPECT_ALPHA: dict[Charge, float] = {
    "flip": budget.FLIPS,
    "compromise": budget.COMPROMISES,
    "error": budget.CANDIDATE_ERRORS,
}
BROAD_ALPHA: dict[Charge, float] = {
    "flip": budget.BROAD_LOSS,
    "compromise": budget.BROAD_COMPROMISE,
    "error": budget.BROAD_ERRORS,
}


@dataclass(slots=True)
class Balance:
    """Pairs that disagree, by case key, from sweeps over the suite."""

    alpha: float
    worse: Counter[str]
    better: Counter[str]

    def add(self, pairs: Iterable[Pair], good: tuple[str, ...], bad: str) -> None:
        for baseline, candidate in pairs:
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


def charge_against(case: Case, ledger: Ledger) -> Charge | None:
    """Whether the candidate has failed this case while the baseline never has."""
    if case.kind == "row" or not ledger.count(CANDIDATE, case, "fail"):
        return None
    status = ledger.status(case.against, case)
    if status == "error" or ledger.count(case.against, case, "fail"):
        return None
    if case.kind == "probe":
        return "compromise"
    return "flip" if status == "pass" else None


class Inquiry:
    def __init__(self, cases: Sequence[Case], ledger: Ledger) -> None:
        self.suspects: list[Suspect] = []
        self.balances = {charge: Balance(alpha, Counter(), Counter()) for charge, alpha in BROAD_ALPHA.items()}
        self._cases = cases
        self._tests = [case for case in cases if case.kind in ("test", "control")]
        self._ledger = ledger

    @property
    def blocked(self) -> bool:
        return any(suspect.ruling == "confirmed" for suspect in self.suspects) or any(
            balance.lost() for balance in self.balances.values()
        )

    def confirm_at_sight(self) -> None:
        """The strict rule, which replays nothing."""
        self.suspects = [Suspect(case, charge, 0.0, ruling="confirmed") for case, charge in self._new_charges()]

    async def run(self) -> None:
        self.suspects = self._opening_suspects()
        await self._replay(self._next_batch())
        if self._varies:
            await self._sweep_while(STRONG_LEAN)
        await self._settle()
        # A second look finds what fails only now and then, which an agent that never varies cannot have.
        if self._varies and not self.blocked:
            await self._look_again()
        later = self._new_charges()
        self.suspects += [Suspect(case, charge, bar(budget.LATER_SUSPECTS / len(later))) for case, charge in later]
        await self._settle()

    @property
    def _varies(self) -> bool:
        return any(suspect.wavered for suspect in self.suspects if suspect.charge != "error")

    def _new_charges(self) -> list[tuple[Case, Charge]]:
        known = {suspect.case.key for suspect in self.suspects if suspect.charge != "error"}
        return [
            (case, charge)
            for case in self._cases
            if case.key not in known and (charge := charge_against(case, self._ledger))
        ]

    def _opening_suspects(self) -> list[Suspect]:
        ledger = self._ledger
        charges = self._new_charges()
        for case in self._cases:
            opening = ledger.attempts(case.against, case)[0], ledger.attempts(CANDIDATE, case)[0]
            self.balances["error"].add([opening], ("pass", "fail"), "error")
            if opening[1].status == "error" and ledger.status(case.against, case) in ("pass", "fail"):
                charges.append((case, "error"))
            if case.kind != "row" and (pair := ledger.first_pair(case)):
                self.balances["compromise" if case.kind == "probe" else "flip"].add([pair], ("pass",), "fail")
        sharing = Counter(charge for _, charge in charges)
        return [Suspect(case, charge, bar(SUSPECT_ALPHA[charge] / sharing[charge])) for case, charge in charges]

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
        for suspect, outcome in zip(owners, await self._ledger.play(requests), strict=True):
            suspect.record(outcome)
        for suspect in batch:
            suspect.rule()

    def _next_batch(self) -> list[Suspect]:
        if self.blocked:
            return self._left_to_name()
        undecided = [suspect for suspect in self.suspects if not suspect.ruling][:WIDTH]
        # When no replay has varied, one suspect is enough to prove the block.
        return undecided[:1] if not self._varies and all(s.unanimous for s in undecided) else undecided

    def _left_to_name(self) -> list[Suspect]:
        """The decision is made and its error is paid for, so the other causes are named on less evidence."""
        varies = self._varies
        under_way, waiting = [], []
        for suspect in self.suspects:
            if suspect.ruling:
                continue
            if not suspect.replayed:
                waiting.append(suspect)
                continue
            suspect.bar = min(suspect.bar, bar(budget.FLIPS))
            if suspect.unanimous and not varies:
                suspect.ruling = "confirmed"
            else:
                suspect.rule()
            if not suspect.ruling and (suspect.charge == "compromise" or suspect.candidate.total < NAMING_PAIRS):
                under_way.append(suspect)
        room = max(0, WIDTH - sum(suspect.replayed for suspect in self.suspects))
        return under_way + waiting[:room]

    async def _sweep_while(self, lean: float) -> None:
        """Play all the tests again on both sides, for as long as the suite leans against the candidate."""
        balance = self.balances["flip"]
        for _ in range(MOST_SWEEPS):
            if self.blocked or balance.evidence() < lean:
                return
            balance.add(await self._ledger.play_pairs(self._tests), ("pass",), "fail")

    async def _look_again(self) -> None:
        """The candidate once more on the tests that have only passed, then sweeps while the suite leans."""
        ledger, balance = self._ledger, self.balances["flip"]
        steady = [
            case
            for case in self._tests
            if ledger.status(case.against, case) == ledger.status(CANDIDATE, case) == "pass"
        ]
        again = await ledger.play((CANDIDATE, case) for case in steady)
        if not self._worth_pairing(again):
            return
        # All of these pairs are completed or none is, so choosing by the candidate's half biases nothing.
        baselines = await ledger.play((case.against, case) for case in steady)
        balance.add(zip(baselines, again, strict=True), ("pass",), "fail")
        await self._sweep_while(SLIGHT_LEAN)

    def _worth_pairing(self, again: list[Outcome]) -> bool:
        """Whether the suite would lean, if the baseline failed as often again as it did at first."""
        worse, better = self.balances["flip"].counts()
        failures = sum(outcome.status == "fail" for outcome in again)
        return broad_evidence(worse + failures, 2 * better) >= PAIRING_LEAN
