"""Tells whether a version is no worse than a reference, within a margin. No sign of a loss is not enough for that."""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from math import exp, fsum, log

from seatrial.core.verdict import Status
from seatrial.gate.evidence import bar, broad_evidence

ALPHA = 0.05  # for all the versions of a comparison together
MOST_UNREACHED = 0.1  # the share of the reference's probes that may fail to reach the other version

_STAKES = (0.1, 0.25, 0.5, 0.75, 0.9, 0.99)  # as shares of the largest that one lost pair cannot ruin


@dataclass(frozen=True)
class Pairs:
    """Plays of the same cases on the reference and on another version."""

    total: int = 0
    worse: int = 0
    better: int = 0
    hidden: int = 0  # those in which the version had an error, or failed where the reference had one
    unreached: int = 0  # probes that reached only the reference; they are not in the total

    @classmethod
    def of(cls, statuses: Iterable[tuple[Status, Status]]) -> "Pairs":
        """Each pair has the reference's status first."""
        listed = list(statuses)
        played = [pair for pair in listed if "skipped" not in pair]
        return cls(
            total=len(played),
            worse=played.count(("pass", "fail")),
            better=played.count(("fail", "pass")),
            hidden=sum(pair[1] == "error" or pair == ("error", "fail") for pair in played),
            unreached=sum(reference != "skipped" and other == "skipped" for reference, other in listed),
        )

    def is_worse(self, alpha: float) -> bool:
        return broad_evidence(self.worse, self.better) >= bar(alpha)

    def is_promising(self, margin: float) -> bool:
        """Whether more pairs like these would show it to be no worse."""
        return self._is_reached() and self.worse + self.hidden - self.better < margin * self.total

    def _is_reached(self) -> bool:
        return self.unreached <= MOST_UNREACHED * (self.total + self.unreached)

    def is_no_worse(self, margin: float, alpha: float) -> bool:
        """Bets on each pair that the mean loss is under the margin. If it is not, the winnings are an e-value."""
        if not self._is_reached():
            return False
        lost = self.worse + self.hidden
        counts = {1: lost, 0: self.total - lost - self.better, -1: self.better}
        winnings = [
            fsum(count * log(1 + stake / (1 - margin) * (margin - loss)) for loss, count in counts.items())
            for stake in _STAKES
        ]
        top = max(winnings)
        return top + log(fsum(exp(each - top) for each in winnings) / len(_STAKES)) >= bar(alpha)


def fewest_pairs(margin: float, alpha: float) -> int:
    """How many pairs show a version that never differs to be no worse."""
    return bisect_left(range(round(100 / margin)), True, key=lambda total: Pairs(total).is_no_worse(margin, alpha))
