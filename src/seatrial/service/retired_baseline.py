"""Notices a baseline whose model or endpoint refuses every request, as a retired model does."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from seatrial.core.errors import SetupError
from seatrial.core.results.gate import Finding
from seatrial.core.verdict import BASELINE, CANDIDATE
from seatrial.engine.case import Case
from seatrial.engine.scheduler import Run
from seatrial.gate.acceptances import ACCEPT_BASELINE, ACCEPT_TRAFFIC
from seatrial.gate.attempts import AttemptLog, StoppedError
from seatrial.gate.errors import refusal_by_the_baseline
from seatrial.gate.findings import Findings, accept_advice

MOST_TRIED = 32  # cases


async def why_baseline_is_gone(run: Run, cases: Sequence[Case]) -> str | None:
    """Tries these cases on the baseline until it answers one. If it answers none, returns its error."""
    log = AttemptLog(run)  # of its own, so that the opening round asks for the same jobs and finds them stored
    cases = [case for case in cases if case.against == BASELINE and case.is_planned_for(run.targets[BASELINE])]
    cause = None
    try:
        for wave in (cases[:1], cases[1:MOST_TRIED]):
            await log.play((BASELINE, case) for case in wave)
            if (cause := await _refusal(run, log)) is None:
                break
    except StoppedError:
        return None
    except SetupError as error:
        if not _is_the_baselines(run, error):
            raise
        return str(error)
    return cause


async def check_baseline_answered(run: Run, log: AttemptLog, findings: Findings) -> None:
    """Makes the gate inconclusive if the baseline refused every request."""
    if not findings.ended_early and (cause := await _refusal(run, log)):
        report_gone(cause, findings)


def report_gone(cause: str, findings: Findings) -> None:
    reason = f"The baseline answered no request, so nothing could be compared with it ({cause})."
    if not findings.is_measure_accepted(ACCEPT_BASELINE):
        reason += f" If the baseline is gone for good, {findings.how_to_accept(ACCEPT_BASELINE)}."
    findings.lacks_evidence(Finding(check="errors", id=ACCEPT_BASELINE, reason=reason), ACCEPT_BASELINE)


def report_unplayed_traffic(findings: Findings) -> None:
    reason = (
        "Recorded traffic shows nothing without a baseline. As --baseline, name a project file with the old prompt and "
        f"a working model. To go on without the traffic, {findings.how_to_accept(ACCEPT_TRAFFIC)} too."
    )
    findings.lacks_evidence(Finding(check="behaviour", id=ACCEPT_TRAFFIC, reason=reason), ACCEPT_TRAFFIC)


def is_accepted_as_gone(findings: Findings) -> bool:
    return any((each.finding.check, each.finding.id) == ("errors", ACCEPT_BASELINE) for each in findings.accepted)


@contextmanager
def advising_on_a_retired_model(run: Run) -> Iterator[None]:
    """Says how to go on, if a provider's refusal of the baseline's model ends the run."""
    try:
        yield
    except SetupError as error:
        if not _is_the_baselines(run, error):
            raise
        advice = f"That is the baseline's model. If it is gone for good, {accept_advice(ACCEPT_BASELINE)}."
        raise SetupError(f"{error}\n{advice}") from None


def _is_the_baselines(run: Run, error: SetupError) -> bool:
    """Whether the error is about a model that only the baseline uses. A provider's error starts with its name."""
    versions = run.plan.versions
    model = versions[BASELINE].model if BASELINE in versions else None
    return model not in (None, versions[CANDIDATE].model) and str(error).startswith(f"{model}: ")


async def _refusal(run: Run, log: AttemptLog) -> str | None:
    if (refusal := refusal_by_the_baseline(run.cases.values(), log)) is None:
        return None
    if run.plan.versions[BASELINE].python:
        transcript = await run.transcript_of(refusal)
        if not transcript or transcript.prompts or not any(turn.model_ms for turn in transcript.turns):
            return None  # its own code broke, which a candidate may fix
    return refusal.verdict.reasons[0]
