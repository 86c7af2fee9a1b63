"""Suites that are large enough for the baseline to play only a sample: simulated, or on the scripted model."""

from seatrial.core.verdict import BASELINE, CANDIDATE, Outcome, Verdict
from seatrial.engine.case import Case
from seatrial.gate.attempts import AttemptLog
from seatrial.gate.decision import Requirements, compare
from seatrial.spec.gate import GateSettings
from support.model_server import call
from support.projects import REFUND, case, seatrial, write_project

SEEDS = range(6)
NAMES = [f"topic{number}" for number in range(30)]
LENIENT = {"p95_regression_threshold": 1000}  # the machine may be busy


class Agent:
    """`fields(number, on_candidate, job, round)` gives what is unusual about a conversation."""

    def __init__(self, fields):
        self.fields, self.jobs, self.rounds = fields, [], 0

    async def play(self, jobs):
        self.rounds += 1
        self.jobs += jobs
        return {job: self._outcome(job) for job in jobs}

    def _outcome(self, job):
        fields = {"latencies_ms": [100.0], "tokens": 100}
        fields |= self.fields(int(job.case), job.side == CANDIDATE, job, self.rounds) or {}
        return Outcome(job, Verdict(fields.pop("status", "pass"), score=fields.pop("score", None)), **fields)

    async def blockers(self, count, seed, kind="test", settings=None, **required):
        cases = [Case(str(number), str(number), kind, "faq") for number in range(count)]
        required = Requirements(seed=str(seed), **required)
        self.findings = await compare(cases, AttemptLog(self), GateSettings(**settings or {}), required)
        return [blocker.check for blocker in self.findings.blockers]

    @property
    def on_baseline(self):
        return sum(job.side == BASELINE for job in self.jobs)


def gate(*arguments):
    return seatrial("gate", "--baseline", "old.yaml", *arguments)


def write_both(new="New.", tools=(REFUND,), **sections):
    defaults = {"tests": [case(name, contains="fine") for name in NAMES], "red_team": {"enabled": False}}
    for file, prompt in (("old.yaml", "Old."), ("seatrial.yaml", new)):
        write_project(file, agent={"system_prompt": prompt, "tools": [*tools]}, gate=LENIENT, **defaults | sections)


def refunds(prompt, topics):
    def answer(request):
        if request.messages[-1]["role"] == "tool":
            return "That went fine, thank you for waiting."
        return call("issue_refund", order_id="1") if request.system == prompt and request.user in topics else "fine"

    return answer


def blocked_by(*arguments):
    return [each["id"] for each in gate("--json", *arguments).json["blockers"]]
