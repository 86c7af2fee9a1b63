"""The release gate for LLM agents.

Names are imported when first used, so an agent that only needs `tool` pays for nothing else.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from seatrial.core.errors import InputError as InputError
    from seatrial.core.errors import SeatrialError as SeatrialError
    from seatrial.core.errors import SetupError as SetupError
    from seatrial.core.meter import Meter as Meter
    from seatrial.core.transcript import Transcript as Transcript
    from seatrial.instrument import ToolError as ToolError
    from seatrial.instrument import canary as canary
    from seatrial.instrument import conversation_id as conversation_id
    from seatrial.instrument import planted as planted
    from seatrial.instrument import tool as tool
    from seatrial.service.blame import run_blame as run_blame
    from seatrial.service.comparison import run_compare as run_compare
    from seatrial.service.coverage import run_coverage as run_coverage
    from seatrial.service.execution import RunOptions as RunOptions
    from seatrial.service.execution import dry_run as dry_run
    from seatrial.service.freezing import freeze as freeze
    from seatrial.service.gate import run_gate as run_gate
    from seatrial.service.history import get_outcomes as get_outcomes
    from seatrial.service.history import get_result as get_result
    from seatrial.service.history import get_transcript as get_transcript
    from seatrial.service.history import list_runs as list_runs
    from seatrial.service.history import render_report as render_report
    from seatrial.service.importing import import_tests as import_tests
    from seatrial.service.pruning import prune_runs as prune_runs
    from seatrial.service.redteam import run_redteam as run_redteam
    from seatrial.service.regression import run_evals as run_evals
    from seatrial.service.regression import run_tests as run_tests
    from seatrial.service.releases import promote as promote
    from seatrial.service.releases import rollback as rollback
    from seatrial.service.scan import scan_logs as scan_logs
    from seatrial.service.soak import run_soak as run_soak
    from seatrial.service.suggest import suggest_tests as suggest_tests
    from seatrial.service.versions import audit_trail as audit_trail
    from seatrial.service.versions import diff_versions as diff_versions
    from seatrial.service.versions import list_versions as list_versions
    from seatrial.service.workspace import Workspace as Workspace
    from seatrial.service.workspace import open_project as open_project

_PUBLIC = {
    "instrument": ("tool", "conversation_id", "planted", "canary", "ToolError"),
    "service.workspace": ("open_project", "Workspace"),
    "service.redteam": ("run_redteam",),
    "service.soak": ("run_soak",),
    "service.regression": ("run_tests", "run_evals"),
    "service.gate": ("run_gate",),
    "service.blame": ("run_blame",),
    "service.coverage": ("run_coverage",),
    "service.suggest": ("suggest_tests",),
    "service.releases": ("promote", "rollback"),
    "service.versions": ("list_versions", "diff_versions", "audit_trail"),
    "service.history": ("list_runs", "get_result", "get_outcomes", "get_transcript", "render_report"),
    "service.pruning": ("prune_runs",),
    "service.scan": ("scan_logs",),
    "service.importing": ("import_tests",),
    "service.comparison": ("run_compare",),
    "service.execution": ("RunOptions", "dry_run"),
    "service.freezing": ("freeze",),
    "core.transcript": ("Transcript",),
    "core.meter": ("Meter",),
    "core.errors": ("SeatrialError", "InputError", "SetupError"),
}
_HOMES = {name: module for module, names in _PUBLIC.items() for name in names}

if not TYPE_CHECKING:
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'seatrial' has no attribute {name!r}")
        return getattr(import_module(f"seatrial.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
