"""Puts a report's advice, which names the command line's options, into the words of the pages."""

import re
from collections.abc import Iterable

from seatrial.reports.content.model import Report

_ACCEPTING = r"""(?:gate with )?`--accept (tool:\S+|baseline|environment|provider) --reason "why"`"""
_TO_LET_IT_RUN = re.compile(rf" To let it( run)?, {_ACCEPTING}\.?")
_WORDINGS = {
    _ACCEPTING: r"have an owner or admin accept `\1`",
    r"`?--fresh`? plays": "“Play everything”, on the Runs page, plays",
    r"See `seatrial coverage` and `seatrial suggest`": "Start Coverage on the Runs page, which can suggest tests",
    r"See `seatrial coverage`": "Start Coverage on the Runs page to see why",
    r"use more --processes": "use more workers",
}


def in_page_words(text: str) -> str:
    for option, words in _WORDINGS.items():
        text = re.sub(option, words, text)
    return text


def reword(report: Report, *, has_passed: bool) -> None:
    """Changes the report in place. The page of a gate that has passed offers nothing to accept."""
    report.summary = in_page_words(report.summary)
    report.notes = [in_page_words(_TO_LET_IT_RUN.sub("", each) if has_passed else each) for each in report.notes]
    report.warnings = [*map(in_page_words, report.warnings)]
    for table in report.tables:
        table.note = in_page_words(table.note)
    for section in report.sections:
        section.note = in_page_words(section.note)
        for item in section.items if section.key == "unknown" else ():
            item.reasons = [*map(in_page_words, item.reasons)]


def advised_acceptances(texts: Iterable[str]) -> dict[str, str]:
    """The changed tools and surroundings that these messages advise to accept, each with its message."""
    return {name: in_page_words(text) for text in texts for name in re.findall(_ACCEPTING, text)}
