"""The assertion that a judge decides."""

from typing import Annotated

from msgspec import Struct
from pydantic import Field

from seatrial.checks.base import Grading, NoVerdictError, doubts
from seatrial.core.fields import Spec, Text
from seatrial.core.transcript import Turn
from seatrial.core.verdict import Evidence


class MeetsRubric(Struct):
    rubric: str

    async def evaluate(self, grading: Grading) -> None:
        transcript, findings = grading.transcript, grading.findings
        if transcript.concealed or doubts(transcript):
            return  # `EndedWell` has decided it, so a judgement is not worth its price
        if grading.judge is None:
            grading.cannot_tell("no judge is configured")
            return
        findings.judge_bill = findings.judge_bill or Turn(start=0)
        try:
            judgement = await grading.judge.assess(self.rubric, transcript, grading.turn, findings.judge_bill)
        except NoVerdictError as error:
            findings.scores.append(None)
            grading.cannot_tell(str(error))
            return
        findings.scores.append(judgement.score)
        reason = f"judge: {judgement.reason or 'no reason given'}"
        if judgement.passed:
            findings.remarks.append(reason)
        else:
            grading.fail(Evidence(reason, (grading.turn or transcript.turns[-1]).end - 1))


class RubricAssertions(Spec):
    judge: Annotated[Text | None, MeetsRubric] = Field(
        None, description="The judge passes the conversation against this rubric."
    )
