"""The result model of each kind of run, imported only when it is needed."""

from pkgutil import resolve_name

from seatrial.core.results.base import RunKind, RunResult

_MODELS: dict[RunKind, str] = {
    "test": "seatrial.core.results.regression:RegressionResult",
    "eval": "seatrial.core.results.evals:EvalResult",
    "redteam": "seatrial.core.results.redteam:RedTeamResult",
    "soak": "seatrial.core.results.soak:SoakResult",
    "gate": "seatrial.core.results.gate:GateReport",
}


def result_model(kind: RunKind) -> type[RunResult]:
    model: type[RunResult] = resolve_name(_MODELS[kind])
    return model
