"""Works out what the ids and patterns of `accept` stand for, and refuses those that can match nothing."""

from collections.abc import Collection, Iterable, Sequence

from seatrial.agents.tool_trust import ACCEPT_TOOL
from seatrial.core.errors import InputError
from seatrial.core.names import ROUGHLY, named_by, resembling
from seatrial.engine.case import Case
from seatrial.gate.behaviours import BEHAVIOURS
from seatrial.gate.findings import ACCEPTABLE_MEASURES, Findings
from seatrial.gate.policy import RULE
from seatrial.gate.sampling import without_turns
from seatrial.providers.deployments import ACCEPT_PROVIDER
from seatrial.spec.gate import Acceptance

ACCEPT_BASELINE = "baseline"
ACCEPT_COVERAGE = "coverage"
ACCEPT_ENVIRONMENT = "environment"
ACCEPT_TRAFFIC = "traffic"


def _case_ids(cases: Iterable[Case]) -> set[str]:
    """The ids by which these tests, probes and golden sets are accepted."""
    listed = without_turns(cases)
    findings = Findings.for_cases(listed, ())
    return {name for case in listed if (name := findings.accept_id(case))}


def expanded(accept: Sequence[Acceptance], cases: Iterable[Case]) -> tuple[Acceptance, ...]:
    """Adds the tests, probes and golden sets that each pattern matches. A measure or a tool must be named in full."""
    ids = _case_ids(cases) if accept else set()
    matches = [
        each.model_copy(update={"id": name}) for each in accept for name in sorted(named_by(each.id, ids) - {each.id})
    ]
    return (*matches, *accept)  # the later one gives the reason


def changes_what_is_played(accept: Iterable[Acceptance]) -> set[str]:
    """The acceptances that connect a tool or move the baseline, so that the conversations are different ones."""
    return {each.id for each in accept if each.id == ACCEPT_PROVIDER or each.id.startswith(ACCEPT_TOOL)}


def refuse_unmatched(
    given: Iterable[str], cases: Iterable[Case], rules: Collection[str], tools: Collection[str] | None
) -> None:
    """Raises `InputError` for each id that no blocker could have. With `tools` as None, any tool may exist."""
    ids = _case_ids(cases)
    checks = {*ACCEPTABLE_MEASURES, *BEHAVIOURS} - {"judge_score", "behaviour"}
    checks |= {ACCEPT_BASELINE, ACCEPT_COVERAGE, ACCEPT_ENVIRONMENT, ACCEPT_TRAFFIC}
    others = {
        ACCEPT_PROVIDER,
        *checks,
        *(RULE + name for name in rules),
        *(ACCEPT_TOOL + name for name in tools or ()),
    }

    def can_match(name: str) -> bool:
        kind, _, tool = name.removeprefix("check:").partition(":")
        if name in others or named_by(name, ids) or (kind in checks and not tool):
            return True
        if not tool or kind + ":" == RULE or any(mark in tool for mark in "*?["):
            return f"{kind}:{tool}" in others
        # A behaviour can name a tool that only a recording has, or that the model made up.
        return kind in BEHAVIOURS or (name.startswith(ACCEPT_TOOL) and tools is None)

    def problem(name: str) -> str:
        hint = f" Did you mean {near!r}?" if (near := resembling(name, ids | others, ROUGHLY)) else ""
        return f"accept: {name!r} matches no test, probe, golden set, measure, behaviour, rule or tool.{hint}"

    if problems := [problem(name) for name in given if not can_match(name)]:
        raise InputError(problems)
