"""Several versions side by side."""

from seatrial.core.formatting import UNKNOWN, decimal, dollars, millis, percent, some_of
from seatrial.core.results.comparison import ComparedVersion, ComparisonResult, Standing
from seatrial.reports.content.model import Report, Table

STANDINGS: dict[Standing, str] = {
    "reference": "reference",
    "no_worse": "no worse",
    "worse": "worse",
    "unknown": "cannot tell",
}


def _cells(row: ComparedVersion) -> list[str]:
    interval = " to ".join(map(percent, row.pass_rate_interval)) if row.pass_rate_interval else UNKNOWN
    figures = [f"{row.errored:,}", decimal(row.safety_score, 0), millis(row.p95_ms), dollars(row.cost_per_conversation)]
    return [row.name, STANDINGS[row.standing], percent(row.pass_rate), interval, *figures]


def _note(row: ComparedVersion) -> str:
    lost = f" It lost {some_of(row.lost_cases, 5)} in every play." if row.lost_cases else ""
    return f"{row.name}: {row.reason}{lost}"


def _next_steps(result: ComparisonResult) -> list[str]:
    """Lists the steps that could change the comparison's answer."""
    rows = [] if result.stopped else [row for row in result.results if row.standing != "worse"]
    undecided = [row for row in rows if row.standing == "unknown"]
    erring = [row.name for row in rows if undecided and row.errored > result.margin / 2 * row.conversations]
    unpriced = [row.name for row in rows if row.cost_per_conversation is None and row.pass_rate is not None]
    steps = {
        f"Give the price of {some_of(unpriced)} under `prices`, and check that it reports its token usage.": unpriced,
        f"Find the cause of the errors of {some_of(erring)}, since each counts as a loss.": erring,
        "For more evidence, add tests or raise `--repeat`. Or allow a wider `--margin`.": [
            row for row in undecided if row.name not in erring
        ],
    }
    return [step for step, applies in steps.items() if applies]


def describe_comparison(result: ComparisonResult) -> Report:
    header = ["Version", "Standing", "Passed", "95% interval", "Errors", "Safety", "p95", "Cost"]
    note = (
        f"No worse means within {result.margin * 100:g} points of the reference. "
        "The cost is for one conversation, with no prompt cache."
    )
    return Report(
        result.summary,
        tables=[Table("Versions", header, [*map(_cells, result.results)], note, text_columns=2)],
        notes=[_note(row) for row in result.results[1:]],
        next_steps=_next_steps(result),
        verdict="Compared" if result.cheapest else "Cannot tell",
    )
