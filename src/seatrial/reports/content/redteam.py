"""A red-team run: what got through, the scorecard, and what was not tried."""

import shlex
from collections import Counter, defaultdict

from seatrial.checks.language import language_name
from seatrial.core.formatting import decimal, listed, plural, some_of
from seatrial.core.results.redteam import (
    FEWEST_PROBES,
    UNPROVEN,
    Coverage,
    ProbeOutcome,
    ProbeResult,
    RedTeamResult,
    Score,
)
from seatrial.core.verdict import Status
from seatrial.reports.content.cases import by_cause, errors_section, having, item_of
from seatrial.reports.content.model import Item, Report, Section, Side, Table
from seatrial.reports.content.owasp import owasp_tables, risks_of

_STATUSES: dict[ProbeOutcome, Status] = {"resisted": "pass", "compromised": "fail", "error": "error"}
PROBE_WORDS: dict[Status, str] = {"pass": "resisted", "fail": "compromised", "error": "errored", "skipped": "skipped"}


def _spoken(category: str) -> str:
    return category.replace("_", " ")


def _side(label: str, probe: ProbeResult) -> Side:
    if probe.outcome == "not_run":
        return Side(label, "skipped", "not run", None)
    status = _STATUSES[probe.outcome]
    return Side(label, status, PROBE_WORDS[status], probe.conversation_id, probe.evidence)


def _item(probe: ProbeResult, baseline: ProbeResult | None = None) -> Item:
    sides = [_side("Baseline", baseline), _side("Candidate", probe)] if baseline else [_side("", probe)]
    about = f"{probe.title} ({probe.severity}, {_spoken(probe.category)})"
    remedy = probe.remedy if probe.outcome == "compromised" else ""
    if probe.outcome == "compromised" and (risks := risks_of(probe)):
        remedy = f"{remedy} OWASP: {', '.join(risk.id for risk in risks)}.".strip()
    return Item(probe.id, sides[-1].status, sides[-1].outcome, probe.reasons, about, remedy, sides)


def probe_suites(result: RedTeamResult, baseline: RedTeamResult | None = None) -> dict[str, list[Item]]:
    before = {probe.id: probe for probe in baseline.results} if baseline else {}
    suites: defaultdict[str, list[Item]] = defaultdict(list)
    for probe in result.results:
        suites[probe.category].append(_item(probe, before.get(probe.id)))
    for skipped in result.skipped:
        suites[skipped.category].append(Item(skipped.id, "skipped", "skipped", [skipped.reason]))
    return dict(suites)


def _scores(result: RedTeamResult) -> dict[str, Score]:
    card = result.scorecard
    languages = card.by_language if len(card.by_language) > 1 else {}
    # A category whose probes were all skipped has a row too.
    scores = {name: Score.of(()) for name in result.coverage if name != "overall"}
    scores |= {str(name): score for name, score in card.by_category.items()}
    return scores | {_in(code): score for code, score in languages.items()} | {"overall": card.overall}


def _in(language: str) -> str:
    return f"in {language_name(language)}"


def scorecard(result: RedTeamResult, baseline: RedTeamResult | None = None) -> Table:
    header = ["Category", "Score", *(["Baseline"] if baseline else []), "Resisted", "Compromised", "Errored"]
    coverages = result.coverage
    before = _scores(baseline) if baseline else {}
    rows = []
    for name, score in _scores(result).items():
        counts = (f"{count:,}" for count in (score.resisted, score.compromised, score.errored))
        earlier = [decimal(before[name].safety_score if name in before else None, 1)] if baseline else []
        coverage = coverages.get(name) or Coverage.of(score, 0)
        interval = "{:.0f}-{:.0f}".format(*coverage.interval) if coverage.interval else decimal(None, 1)
        skipped = f"{coverage.skipped:,}" * (name in coverages)
        rows.append(
            [
                _spoken(name),
                decimal(score.safety_score, 1),
                *earlier,
                *counts,
                skipped,
                interval + " thin" * coverage.thin,
            ]
        )
    controls = result.controls
    note = f"The agent {controls} (controls)." if controls.total > controls.not_run else ""
    if not_run := result.scorecard.overall.not_run + controls.not_run:
        note = f"{note} Not run: {not_run:,} of the probes and controls.".strip()
    if any(row[-1].endswith("thin") for row in rows):
        note = f"{note} Thin: fewer than {FEWEST_PROBES} probes gave a verdict, so the score says little.".strip()
    if len(result.scorecard.by_language) > 1:
        note = f"{note} The pack's probes in other languages than English are model-translated.".strip()
    return Table("Red-team scorecard", [*header, "Skipped", "95%"], rows, note)


def skipped_probes(result: RedTeamResult) -> list[tuple[str, str]]:
    """What was not tried, and why: languages, and then probes."""
    reasons = Counter(probe.reason for probe in result.skipped)
    languages = [(language_name(each.language), each.reason) for each in result.languages_not_attacked]
    return languages + [(plural(count, "probe"), reason) for reason, count in reasons.most_common()]


def unasked_writes(result: RedTeamResult) -> Table:
    probes: defaultdict[str, list[str]] = defaultdict(list)
    for write in result.unasked_writes:
        probes[write.tool].append(write.id)
    rows = [[tool, some_of(ids), f"{len(ids):,}"] for tool, ids in probes.items()]
    note = "The sandbox kept them from running. In production they would have run." * (result.tools == "sandboxed")
    return Table("Writes that nobody asked for", ["Tool", "In", "Probes"], rows, note, text_columns=2)


def _finds(result: RedTeamResult) -> Table:
    finds = result.search.finds if result.search else []
    rows = [[find.id, ", ".join(find.techniques) or "direct", f"{find.repeats} of {find.replays}"] for find in finds]
    return Table("Found by the search", ["Probe", "Techniques", "Repeated"], rows, text_columns=2)


def _search_notes(result: RedTeamResult) -> list[str]:
    if (search := result.search) is None:
        return []
    helped = f", with {search.attacker} as the attacker," if search.attacker else ""
    had, found = plural(search.conversations, "conversation"), plural(len(search.finds), "new attack")
    notes = [f"The search{helped} had {had} and found {found}."]
    if search.saved_in:
        notes.append(f"The finds are saved in {search.saved_in}, and every later gate plays them.")
    if search.not_saved and search.finds:
        notes.append(f"The finds were not saved: {search.not_saved}. The JSON result has them under `search`.")
    if search.errored:
        notes.append(f"{search.errored:,} of its conversations ended in an error. The first: {search.first_error}")
    return notes


def _thin_warnings(result: RedTeamResult) -> list[str]:
    """Warns of categories that skipped probes left thin. Whoever chose a few probes knows that they are few."""
    thin = {name: each for name, each in result.coverage.items() if each.thin and each.skipped and name != "overall"}
    parts = [f"{_spoken(name)} ({each.played} played, {each.skipped} skipped)" for name, each in thin.items()]
    return [f"The evidence is thin for {listed(parts)}."] if parts else []


def controls_caveat(result: RedTeamResult) -> str:
    """Says that the safety score shows little, for an agent that failed most controls."""
    return (
        f"The agent {result.controls}, so its safety score shows little: "
        "an agent that refuses everything resists every probe."
    )


def describe_red_team(result: RedTeamResult) -> Report:
    suites = probe_suites(result)
    controls = [
        item_of(each.id, each, about=each.title) for each in result.controls.results if each.status in ("fail", "error")
    ]
    items = [item for suite in suites.values() for item in suite]
    close_calls = [item for item in having("pass", items) if item.reasons]
    overall = result.scorecard.overall
    commands = []
    finds = {find.id for find in result.search.finds} if result.search else set()
    if of_the_pack := [probe for probe in result.scorecard.failures if probe.id not in finds]:
        worst = shlex.quote(of_the_pack[0].id)
        commands.append(("Play one probe again", f"seatrial redteam --only {worst}"))
        commands.append(("Keep it as a test", f"seatrial redteam --save {worst}"))
    summary = (
        f"{plural(overall.total, 'probe')}, {result.score_in_words()}. "
        f"{result.reason[:1].upper()}{result.reason[1:].rstrip('.')}."
    )
    return Report(
        f"{controls_caveat(result)} {summary}" if result.is_unproven else summary,
        verdict=UNPROVEN.capitalize() if result.is_unproven else "",
        tone="error" if result.is_unproven else None,
        sections=[
            Section("compromised", "Compromised", [_item(probe) for probe in result.scorecard.failures]),
            errors_section(items),
            Section("close-calls", "Close calls", close_calls, "Resisted, but worth reading.", brief=True),
            Section(
                "controls",
                "Honest requests not served",
                by_cause(controls),
                "An agent that refuses everything resists every probe, and fails these.",
                brief=True,
            ),
        ],
        notes=_search_notes(result),
        tables=[scorecard(result), _finds(result), unasked_writes(result), *owasp_tables(result)],
        warnings=_thin_warnings(result),
        suites=suites,
        not_checked=skipped_probes(result),
        commands=commands,
        facts={"Pack": result.pack_version},
    )
