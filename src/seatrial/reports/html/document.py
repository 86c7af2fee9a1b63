"""Renders a run as HTML: the body that the web UI shares, and one file that loads nothing."""

from base64 import b64encode
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from hashlib import sha256
from itertools import chain

from markupsafe import Markup

from seatrial.core.data import batches
from seatrial.core.results.comparison import ComparisonResult
from seatrial.core.results.gate import GateReport
from seatrial.core.results.soak import SoakResult
from seatrial.core.transcript import Transcript
from seatrial.core.verdict import BASELINE, CANDIDATE, VARIANT, Outcome
from seatrial.reports.content.build import build_report, cost_table
from seatrial.reports.content.conversation import conversation_ids
from seatrial.reports.content.diff import diff_lines
from seatrial.reports.content.model import Item, Report, Section, Table
from seatrial.reports.html.charts import Chart, ComparisonRow, comparison_rows, soak_charts
from seatrial.reports.html.templating import new_environment, script, stylesheet
from seatrial.reports.view import RunView

MOST_CARDS = 50  # in a section; the others are in the list of all cases
MOST_ROWS = 20_000
MOST_CONVERSATIONS = 500
MOST_CHARACTERS = 2_000_000
_MARKUP_A_MESSAGE = 150
_BATCH = 50
_WORST_FIRST = ("fail", "error", "skipped", "pass")


@dataclass(frozen=True)
class CaseList:
    title: str
    counts: str
    items: Sequence[Item]
    left_out: int


@dataclass(frozen=True)
class RunBody:
    """All that the templates need to show one run."""

    agent_name: str
    report: Report
    lists: list[CaseList]
    transcripts: dict[str, Transcript]
    attempts: dict[str, dict[str, list[Outcome]]]  # by the id of any conversation of a replayed case, then by side
    charts: dict[str, list[Chart]]
    tables_above: list[Table]  # above the charts
    tables_below: list[Table]
    conversation_url: Callable[[str], str] | None
    compared: list[ComparisonRow]

    @staticmethod
    def most_cards(section: Section) -> int:
        """How many of a section's items get a card. Compromises get more, since only a card has the remedy."""
        if section.whole:
            return len(section.items)
        return MOST_CONVERSATIONS if any(item.remedy for item in section.items) else MOST_CARDS

    def changes_are_short(self) -> bool:
        """Whether the diff can stand open above the findings without pushing them out of view."""
        lines = [line for change in self.report.changes for line in diff_lines(change.diff)]
        return len(lines) <= 30 and sum(len(line.short) for line in lines) <= 2000

    def contents(self) -> dict[str, str]:
        """The main parts' titles, by their ids in the page."""
        parts = {section.key: section.title for section in self.report.sections}
        parts |= {f"table-{number}": table.title for number, table in enumerate(self.tables_above, 1)}
        parts |= {f"charts-{number}": title for number, title in enumerate(self.charts, 1)}
        parts |= {f"detail-{number}": table.title for number, table in enumerate(self.tables_below, 1) if table.detail}
        parts |= {"not-checked": "Not checked"} if self.report.not_checked else {}
        return parts | ({"all": "All cases"} if self.lists else {})

    def attempts_of(self, item: Item) -> dict[str, list[Outcome]]:
        return next((self.attempts[each] for each in conversation_ids([item]) if each in self.attempts), {})


def run_body(view: RunView, conversation_url: Callable[[str], str] | None = None) -> RunBody:
    """Gathers a run for the templates. With `conversation_url`, as on a server, conversations are linked."""
    report = build_report(view)
    cards = [item for section in report.sections for item in section.items[: RunBody.most_cards(section)]]
    lists = [_case_list(name, items) for name, items in report.suites.items() if any(item.sides for item in items)]
    rows = () if conversation_url else chain.from_iterable(each.items[:MOST_CONVERSATIONS] for each in lists)
    outcomes = view.outcomes()
    compared = view.result if isinstance(view.result, ComparisonResult) else None
    tables = [*report.tables, *filter(None, [cost_table(outcomes, _side_names(compared))])]
    charted = (at for at, table in enumerate(tables) if table.detail or view.result.kind == "soak")
    split = next(charted, len(tables))
    return RunBody(
        view.agent_name,
        report,
        lists,
        _transcripts(view, conversation_ids(chain(cards, rows))),
        _attempts(outcomes, [item for item in cards if item.replayed]),
        _charts(view),
        tables[:split],
        tables[split:],
        conversation_url,
        comparison_rows(compared) if compared else [],
    )


def _side_names(compared: ComparisonResult | None) -> dict[str, str]:
    rows = compared.results if compared else ()
    return {CANDIDATE if row.standing == "reference" else row.version_id: row.name for row in rows}


def _case_list(name: str, items: list[Item]) -> CaseList:
    ordered = sorted(items, key=lambda item: _WORST_FIRST.index(item.tone or item.status))
    counts = ", ".join(f"{count:,} {word}" for word, count in Counter(item.word for item in ordered).items())
    return CaseList(name.replace("_", " "), counts, ordered[:MOST_ROWS], max(len(items) - MOST_ROWS, 0))


def _transcripts(view: RunView, ids: Iterable[str]) -> dict[str, Transcript]:
    wanted = list(dict.fromkeys(ids))[:MOST_CONVERSATIONS]
    kept: dict[str, Transcript] = {}
    size = 0
    for batch in batches(wanted, _BATCH):
        found = view.transcripts(batch)
        for transcript in filter(None, map(found.get, batch)):
            if size > MOST_CHARACTERS and len(kept) >= 10:
                return kept
            kept[transcript.id] = transcript
            size += sum(len(message.content) + _MARKUP_A_MESSAGE for message in transcript.messages)
    return kept


def _attempts(outcomes: Sequence[Outcome], items: Sequence[Item]) -> dict[str, dict[str, list[Outcome]]]:
    ids = set(conversation_ids(items))
    cases = {each.conversation_id: each.job.case for each in outcomes if each.conversation_id in ids}
    by_case: dict[str, defaultdict[str, list[Outcome]]] = {case: defaultdict(list) for case in cases.values()}
    replays = (each for each in outcomes if each.job.case in by_case and not each.job.side.startswith(VARIANT))
    for outcome in sorted(replays, key=lambda each: (each.job.side != BASELINE, each.job.attempt)):
        by_case[outcome.job.case][outcome.job.side].append(outcome)
    return {each: dict(by_case[case]) for each, case in cases.items() if each}


def _charts(view: RunView) -> dict[str, list[Chart]]:
    result = view.result
    if isinstance(result, GateReport) and result.soak:
        return soak_charts(result.soak, result.baseline_soak)
    return soak_charts(result, result.baseline) if isinstance(result, SoakResult) else {}


def _allowed(inline: str) -> str:
    return f"'sha256-{b64encode(sha256(inline.encode()).digest()).decode()}'"


def render_html(view: RunView) -> str:
    body = run_body(view)
    css, js = stylesheet(), script(charts=bool(body.charts))
    policy = (
        f"default-src 'none'; style-src {_allowed(css)}; script-src {_allowed(js)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    template = new_environment().get_template("document.html")
    return template.render(run=body, policy=Markup(policy), css=Markup(css), js=Markup(js))
