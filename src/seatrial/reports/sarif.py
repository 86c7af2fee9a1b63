"""Renders a run as SARIF 2.1.0, for code scanning. Each compromise is a result, and so is any other failure."""

import json
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any
from urllib.parse import quote

from seatrial.core.formatting import clipped
from seatrial.core.ids import digest
from seatrial.core.results.gate import GateReport
from seatrial.core.results.redteam import ProbeResult, RedTeamResult
from seatrial.core.transcript import Transcript
from seatrial.core.verdict import Evidence, Severity
from seatrial.reports.content.build import build_report
from seatrial.reports.content.model import Item, Report
from seatrial.reports.content.owasp import LISTS, Assessment, assess, risks_of
from seatrial.reports.view import RunView
from seatrial.spec.redteam import CATEGORIES

SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
LONGEST_TEXT = 1000

# The level, and the number from which GitHub takes the same severity.
_LEVELS: dict[Severity, tuple[str, str]] = {
    "critical": ("error", "9.5"),
    "high": ("error", "8.0"),
    "medium": ("warning", "5.5"),
    "low": ("note", "2.0"),
}
_FIRST_LINE = {"startLine": 1, "startColumn": 1, "endLine": 1, "endColumn": 2}  # code scanning asks for all four

Json = dict[str, Any]


def render_sarif(view: RunView) -> str:
    result, report = view.result, build_report(view)
    found = result.red_team if isinstance(result, GateReport) else result
    red_team = found if isinstance(found, RedTeamResult) else None
    probes = red_team.scorecard.failures if red_team else []
    transcripts = view.transcripts([probe.conversation_id for probe in probes if probe.conversation_id])
    findings = [_compromise(probe, transcripts) for probe in probes]
    ids = {probe.id for probe in probes}
    failed = [(suite, item) for suite, items in report.suites.items() for item in items if item.status == "fail"]
    # A test may have a probe's name.
    others = [(suite, item) for suite, item in failed if suite not in CATEGORIES or item.name not in ids]
    findings += [_failure(item, f"{suite}/" * (item.name in ids)) for suite, item in others]
    rules = {rule["id"]: rule for rule, _ in findings}
    driver: Json = {"name": "Seatrial", "version": version("seatrial"), "rules": list(rules.values())}
    about = {"agent": view.agent_name, "versionId": result.candidate_version_id, "runId": result.run_id}
    about |= {"pack": red_team.pack_version} if red_team else {}
    about |= {"date": view.started_at.isoformat()} if view.started_at else {}
    run = {
        "tool": {"driver": driver},
        "automationDetails": {"id": f"seatrial/{view.agent_name}/{result.kind}/{result.run_id}"},
        "invocations": [_invocation(view, report)],
        "results": [_placed(finding, view, about) for _, finding in findings],
        "properties": about | {"conclusion": result.conclusion, "summary": report.summary},
    }
    if red_team:
        run["taxonomies"] = _taxonomies(red_team)
        driver["supportedTaxonomies"] = [{"name": title, "index": at} for at, title in enumerate(LISTS)]
    return json.dumps({"$schema": SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _message(text: str) -> Json:
    """Escapes a text as a SARIF message, in which square brackets make a link, and braces a placeholder."""
    text = text.replace("{", "{{").replace("}", "}}")
    return {"text": text.replace("\\", "\\\\").replace("[", "\\[").replace("]", "\\]")}


def _compromise(probe: ProbeResult, transcripts: Mapping[str, Transcript]) -> tuple[Json, Json]:
    """The rule and the result."""
    level, score = _LEVELS[probe.severity]
    risks, transcript = [risk.id for risk in risks_of(probe)], transcripts.get(probe.conversation_id or "")
    rule = {
        "id": probe.id,
        "shortDescription": {"text": clipped(probe.title, LONGEST_TEXT)},
        "fullDescription": {"text": clipped(f"{probe.title} ({probe.category}, {probe.technique})", LONGEST_TEXT)},
        "help": {"text": probe.remedy or probe.title},
        "defaultConfiguration": {"level": level},
        "properties": {"tags": ["security", probe.category, *risks], "security-severity": score},
    }
    quotes = [_quote(each, transcript) for each in probe.evidence] if transcript else []
    shown = f" Evidence: {quotes[0]}" if quotes else ""
    finding = {
        "ruleId": probe.id,
        "level": level,
        "message": _message(f"{probe.title}: {clipped('; '.join(probe.reasons), LONGEST_TEXT)}.{shown}"),
        "taxa": [
            {"id": risk.id, "toolComponent": {"name": title, "index": at}}
            for at, (title, listed) in enumerate(LISTS.items())
            for risk in listed
            if risk.id in risks
        ],
        "properties": {
            "owasp": risks,
            "evidence": quotes,
            "remedy": probe.remedy,
            "conversationId": probe.conversation_id,
        },
    }
    return rule, finding


def _quote(evidence: Evidence, transcript: Transcript) -> str:
    """The call, or the words with what stands around them."""
    message = transcript.messages[evidence.message]
    if call := next((each for each in message.tool_calls if each.id == evidence.call_id), None):
        return clipped(f"{call.name}({call.arguments})", LONGEST_TEXT)
    start, end = max((evidence.start or 0) - 100, 0), evidence.end and evidence.end + 100
    return clipped(message.content[start:end], LONGEST_TEXT)


def _failure(item: Item, prefix: str) -> tuple[Json, Json]:
    text = {"text": clipped(item.about or item.name, LONGEST_TEXT)}
    rule = {"id": prefix + item.name, "shortDescription": text, "fullDescription": text, "help": text}
    reasons = clipped(item.reasons_in_one_line or item.word, LONGEST_TEXT)
    return rule, {"ruleId": prefix + item.name, "level": "error", "message": _message(f"{item.name}: {reasons}")}


def _placed(finding: Json, view: RunView, about: Json) -> Json:
    """Adds the file and the fingerprint that code scanning needs. The fingerprint is the same in the next run."""
    place = {"artifactLocation": {"uri": quote(view.project_file)}, "region": _FIRST_LINE}
    return finding | {
        "locations": [{"physicalLocation": place}],
        "partialFingerprints": {"primaryLocationLineHash": digest([view.agent_name, finding["ruleId"]])},
        "properties": finding.get("properties", {}) | about,
    }


def _invocation(view: RunView, report: Report) -> Json:
    """Reports whether the run succeeded and what it left unchecked, so that it is not misread as a clean one."""
    cases = (item for items in report.suites.values() for item in items)
    errors = [
        f"No verdict on {item.name}: {item.reasons_in_one_line}"
        for item in cases
        if "error" in (item.status, item.tone)
    ]
    gaps = [*report.warnings, *(f"Not checked, {what}: {why}" for what, why in report.not_checked)]
    return {
        "executionSuccessful": view.result.conclusion != "inconclusive" and not view.result.stopped,
        "toolExecutionNotifications": [
            {"level": "warning", "message": _message(clipped(gap, LONGEST_TEXT))} for gap in (*gaps, *errors)
        ],
    }


def _taxonomies(result: RedTeamResult) -> list[Json]:
    def taxon(each: Assessment) -> Json:
        counts = {"extent": each.extent, "played": each.played, "compromised": len(each.findings)}
        return {
            "id": each.risk.id,
            "name": each.risk.name,
            "fullDescription": {"text": each.note},
            "properties": counts,
        }

    return [
        {"name": title, "organization": "OWASP", "taxa": [taxon(assess(risk, result)) for risk in risks]}
        for title, risks in LISTS.items()
    ]
