"""When an observed figure is past its threshold, for the gate and for alerts alike."""

from seatrial.core.results.soak import NOTICEABLE_MS

ROUNDING = 1e-9  # so that a figure exactly on its threshold is not past it


def is_slower(baseline_ms: float, candidate_ms: float, threshold: float) -> bool:
    return is_dearer(baseline_ms, candidate_ms, threshold) and candidate_ms - baseline_ms >= NOTICEABLE_MS


def is_dearer(baseline: float, candidate: float, threshold: float) -> bool:
    return candidate > baseline * (1 + threshold + ROUNDING)


def growth(baseline: float, candidate: float, threshold: float) -> str:
    grown = f"{candidate / baseline - 1:+.0%}, " if baseline else ""
    return f"({grown}over the threshold of {threshold * 100:g}%)"
