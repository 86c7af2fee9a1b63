"""Writes numbers, lists and untrusted text for a reader. What is unknown is a dash, never a zero."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime

UNKNOWN = "-"


def plural(count: int, noun: str) -> str:
    ending = "" if count == 1 else "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{ending}"


def millis(ms: float | None) -> str:
    if ms is None:
        return UNKNOWN
    return f"{ms:.1f} ms" if ms < 10 else f"{ms:,.0f} ms"


def dollars(amount: float | None) -> str:
    if amount is None:
        return UNKNOWN
    if amount == 0 or amount >= 1:
        return f"${amount:,.2f}"
    if amount < 0.000_001:
        return "<$0.000001"
    return f"${amount:.4f}" if amount >= 0.001 else f"${amount:.6f}"


def percent(rate: float | None) -> str:
    """Writes a rate from 0 to 1 as a percentage. Only none reads 0%, and only all reads 100%."""
    if rate is None:
        return UNKNOWN
    if 0 < rate < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < rate < 1 else f"{round(rate * 100, 1):g}%"


def decimal(value: float | None, places: int) -> str:
    return UNKNOWN if value is None else f"{value:,.{places}f}"


def duration(seconds: float) -> str:
    if seconds < 10:
        return f"{seconds:.1f} s"
    minutes, whole = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {whole} s" if minutes else f"{whole} s"


def moment(when: datetime) -> str:
    return f"{when.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def listed(parts: Sequence[str]) -> str:
    return f"{', '.join(parts[:-1])} and {parts[-1]}" if len(parts) > 1 else "".join(parts)


def some_of(names: Sequence[str], most: int = 3) -> str:
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown


def clipped(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."


def first_few(lines: Sequence[str], most: int) -> Sequence[str]:
    return lines if len(lines) <= most + 1 else [*lines[:most], f"... and {len(lines) - most:,} more"]


_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Writes out control characters, so that they cannot move a cursor or reorder a line."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)
