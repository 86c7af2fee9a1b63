"""JUnit XML. Totals are counted from the rows, and the rows agree with the exit code."""

from collections import Counter
from collections.abc import Mapping, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from seatrial.core.formatting import clipped, printable
from seatrial.core.transcript import Transcript
from seatrial.reports.content.build import build_report
from seatrial.reports.content.conversation import conversation_ids, exchange
from seatrial.reports.content.model import Item
from seatrial.reports.view import RunView

_MOST_QUOTED = 500  # failures and errors that carry their replies; CI servers refuse very large files
_TAGS = {"fail": "failure", "error": "error", "skipped": "skipped"}


def render_junit(view: RunView) -> str:
    report, result = build_report(view), view.result
    everything = [item for items in report.suites.values() for item in items]
    problems = [item for item in everything if item.status in ("fail", "error")]
    transcripts = view.transcripts(conversation_ids(problems[:_MOST_QUOTED]))
    seconds = {outcome.conversation_id: sum(outcome.latencies_ms) / 1000 for outcome in view.outcomes()}
    properties = {"verdict": report.verdict, "summary": " ".join([report.summary, *report.warnings])}
    properties |= {name.lower(): value for name, value in report.facts.items()}

    root = Element(
        "testsuites",
        name=f"seatrial {report.title.lower() if view.report else result.kind}",
        time=f"{result.duration_s:.3f}",
    )
    root.attrib |= _totals(everything)
    for name, items in report.suites.items():
        if not items:
            continue
        suite_name = f"{view.agent_name}.{name}"
        times = [seconds.get(item.sides[-1].conversation_id, 0.0) if item.sides else 0.0 for item in items]
        suite = _add(root, "testsuite", name=suite_name, time=f"{sum(times):.3f}", **_totals(items))
        suite.set("skipped", str(sum(item.status == "skipped" for item in items)))
        listed = SubElement(suite, "properties")
        for key, value in properties.items():
            _add(listed, "property", name=key, value=value)
        seen: Counter[str] = Counter()
        for item, time in zip(items, times, strict=True):
            seen[item.name] += 1  # some readers keep only one row for each name
            unique = item.name if seen[item.name] == 1 else f"{item.name} ({seen[item.name]})"
            case = _add(suite, "testcase", name=unique, classname=suite_name, time=f"{time:.3f}")
            _add_verdict(case, item, transcripts)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n'


def _totals(items: Sequence[Item]) -> dict[str, str]:
    counts = Counter(item.status for item in items)
    return {"tests": str(len(items)), "failures": str(counts["fail"]), "errors": str(counts["error"])}


def _add(parent: Element, tag: str, **attributes: str) -> Element:
    return SubElement(parent, tag, {name: printable(value) for name, value in attributes.items()})


def _add_verdict(case: Element, item: Item, transcripts: Mapping[str, Transcript]) -> None:
    message = clipped(item.reasons_in_one_line, 1000) or item.word
    if item.status == "skipped":
        _add(case, "skipped", message=message if item.word in ("skipped", message) else f"{item.word}: {message}")
    elif item.status != "pass":
        _add(case, _TAGS[item.status], message=message, type=item.word).text = printable(_details(item, transcripts))


def _details(item: Item, transcripts: Mapping[str, Transcript]) -> str:
    lines = [item.about, *(clipped(reason, 2000) for reason in item.reasons)]
    shown = exchange(item, transcripts)
    if shown.asked:
        lines.append(f"User: {shown.asked.excerpt(1000)}")
    for side, answer in zip(item.sides, shown.answers, strict=True):
        if side.conversation_id:
            where = "" if side.conversation_id == item.name else f"; seatrial runs {side.conversation_id}"
            lines.append(f"{side.label or 'Agent'} ({side.outcome}{where})")
            lines += [f"  {entry.excerpt(1000)}" for entry in answer]
    if item.remedy:
        lines.append(f"Remedy: {item.remedy}")
    return "\n".join(filter(None, lines))
