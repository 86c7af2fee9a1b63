"""`seatrial versions`."""

from collections.abc import Sequence
from pathlib import Path

import click
import msgspec

from seatrial.cli.console import printed_page, write_json
from seatrial.cli.options import config_option, json_option
from seatrial.core.errors import InputError
from seatrial.core.formatting import moment
from seatrial.core.results.base import Change, Document
from seatrial.core.results.gate import AuditEntry
from seatrial.reports.terminal.report import write_changes
from seatrial.service.versions import audit_trail, audited_report, diff_versions, list_versions
from seatrial.service.workspace import Workspace, open_history


@click.command()
@click.argument("ids", nargs=-1, metavar="[BEFORE [AFTER]]")
@click.option("--diff", is_flag=True, help="Compare BEFORE (default: live) with AFTER (default: the project's agent).")
@click.option("--audit", is_flag=True, help="List who promoted, rolled back or was refused, when and why.")
@click.option(
    "--report",
    type=click.IntRange(1, 2**31 - 1),
    metavar="ENTRY",
    help="Print the gate report of this audit entry, as JSON.",
)
@click.option(
    "--limit",
    type=click.IntRange(1, 1_000_000),
    default=20,
    metavar="N",
    show_default=True,
    help="How many versions or entries to list.",
)
@config_option
@json_option
def versions(
    ids: tuple[str, ...], diff: bool, audit: bool, report: int | None, limit: int, config: Path, as_json: bool
) -> None:
    """List your agent's saved versions, compare two of them, or read the audit trail.

    Name a version by its id, by the start of its id, or as `live`.

    \b
    Examples:
      seatrial versions
      seatrial versions --diff   # what you changed since the live version
      seatrial versions --audit  # who promoted what, and why
    """
    if len(ids) > 2 or ((ids or diff) and (audit or report)):
        raise InputError(
            "Give at most two versions to compare. A comparison cannot be combined with --audit or --report."
        )
    with open_history(config) as workspace:
        if report:
            write_json(audited_report(workspace, report).model_dump_json())
        elif audit:
            (_print_json if as_json else _print_audit)(audit_trail(workspace, limit=limit))
        elif ids or diff:
            (_print_json if as_json else _print_changes)(diff_versions(workspace, *ids))
        elif as_json:
            _print_json(list_versions(workspace, limit=limit))
        else:
            _print_versions(workspace, limit)


def _print_json(documents: Sequence[Document]) -> None:
    write_json(msgspec.json.encode({"data": [document.model_dump(mode="json") for document in documents]}))


def _print_versions(workspace: Workspace, limit: int) -> None:
    saved = list_versions(workspace, limit=limit)
    with printed_page() as page:
        if not saved:
            page.text("No version is saved yet. Any run saves one.")
        for version in saved:
            page.line(
                (f"{version.id}  {moment(version.created_at)}  {version.model}", "plain"),
                ("  live" * version.live, "pass"),
                ("  (the project file's)" * (version.id == workspace.agent.id), "dim"),
            )


def _print_audit(entries: Sequence[AuditEntry]) -> None:
    with printed_page() as page:
        if not entries:
            page.text("Nothing has been promoted or refused yet.")
        for entry in entries:
            page.line((f"{entry.id}  {moment(entry.created_at)}  {entry.actor}  ", "dim"), (_what(entry), "bold"))
            for reason in _reasons(entry):
                page.text(reason, indent=4)


def _what(entry: AuditEntry) -> str:
    detail = entry.detail
    gate = "gate off" if detail.get("gated") is False else detail.get("decision")
    remarks = [str(remark) for remark in (gate, detail.get("overridden") and "overridden") if remark]
    what = f"{entry.action} {detail.get('candidate_version_id', '')}".strip()
    return f"{what} ({', '.join(remarks)})" if remarks else what


def _reasons(entry: AuditEntry) -> list[str]:
    accepted = msgspec.convert(entry.detail.get("accepted", []), list[dict[str, str]])
    return [*filter(None, [entry.reason]), *(f"accepted {each['id']}: {each['reason']}" for each in accepted)]


def _print_changes(changes: Sequence[Change]) -> None:
    with printed_page() as page:
        if not changes:
            page.text("The two versions are the same.")
        write_changes(page, changes)
