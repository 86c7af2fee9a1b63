"""A soak: the script of a session, and the ramp of stages."""

from math import ceil
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from seatrial.core.fields import Proportion, Spec, Text
from seatrial.spec.regression import ScriptMessages, awaits_reply

MOST_TURNS = 1000
MOST_STAGES = 50
MOST_SESSIONS = 1_000_000
MOST_AT_ONCE = 10_000
MOST_PROCESSES = 64
RAMP_IN_S_A_SESSION = 0.0005

Pause = Annotated[float, Field(ge=0, le=3_600_000)]


def _as_range(pause: Any) -> Any:
    return pause if isinstance(pause, list | tuple) else (pause, pause)


class Variation(Spec):
    """Text of the script that is replaced. Nothing else is, so braces stay as they were typed."""

    replace: Text = Field(description="The exact text to replace, in the turns and in their assertions.")
    values: tuple[Text, ...] = Field((), description="Each session takes the next of these.")
    generate: Literal["session_code", "turn_number"] | None = Field(
        None, description="A random code for each session, or the number of the turn."
    )

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if bool(self.values) == (self.generate is not None):
            raise ValueError("needs either values or generate")
        return self


class SoakScript(Spec):
    turns: ScriptMessages
    length: int | None = Field(None, ge=1, le=MOST_TURNS, description="Loops the turns up to this many.")
    loop_from: int = Field(1, ge=1, description="The turn that the loop goes back to. Earlier ones are said once.")
    pause_ms: Annotated[tuple[Pause, Pause], BeforeValidator(_as_range, json_schema_input_type=float | list[float])] = (
        Field((0, 0), description="The wait between turns: a number, or [shortest, longest].")
    )
    vary: tuple[Variation, ...] = Field((), max_length=100)
    tag_sessions: bool = Field(False, description="Starts each session's first user message with a random code.")

    @property
    def written_turns(self) -> int:
        return sum(awaits_reply(self.turns, index) for index in range(len(self.turns)))

    @property
    def turns_a_session(self) -> int:
        return self.length or self.written_turns

    @field_validator("turns")
    @classmethod
    def _no_judge(cls, turns: ScriptMessages) -> ScriptMessages:
        for number, message in enumerate(turns, 1):
            if message.expected_outputs and message.expected_outputs.check:
                raise ValueError(f"message {number}: a soak's turn cannot have `check`. Put it under `rules`")
            if message.expected_outputs and message.expected_outputs.judge:
                raise ValueError(
                    f"message {number}: a soak cannot use `judge`, because the judge's calls would add load"
                )
        return turns

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        written = self.written_turns
        if written > MOST_TURNS:
            raise ValueError(f"has {written:,} turns, and the limit is {MOST_TURNS:,}")
        if self.length is not None and self.length < written:
            raise ValueError(f"length is {self.length}, which would leave out some of the {written} turns")
        if self.loop_from > written:
            raise ValueError(f"loop_from is {self.loop_from}, but the last turn is {written}")
        if self.pause_ms[0] > self.pause_ms[1]:
            raise ValueError("pause_ms must be [shortest, longest]")
        replaced = [variation.replace for variation in self.vary]
        for text in replaced:
            if replaced.count(text) > 1:
                raise ValueError(f"vary replaces {text!r} more than once")
            if not any(text in message.content for message in self.turns):
                raise ValueError(f"vary replaces {text!r}, which is in no turn")
        return self


class Stage(Spec):
    """Either `sessions` at a `concurrency`, or an `arrival_rate` for `duration_s`."""

    sessions: int | None = Field(None, ge=1, le=MOST_SESSIONS)
    concurrency: int | None = Field(
        None, ge=1, le=MOST_AT_ONCE, description="Sessions at once. With `arrival_rate`, further sessions wait."
    )
    arrival_rate: float | None = Field(None, ge=0.001, le=MOST_SESSIONS, description="New sessions a second.")
    duration_s: float | None = Field(None, gt=0, le=7 * 86_400, description="For how long sessions arrive.")

    @property
    def session_count(self) -> int:
        if self.arrival_rate and self.duration_s:
            return max(1, ceil(round(self.arrival_rate * self.duration_s, 6)))
        return self.sessions or 0

    @property
    def most_at_once(self) -> int:
        return min(self.concurrency or MOST_AT_ONCE, self.session_count)

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        closed = self.sessions and self.concurrency and not self.arrival_rate and not self.duration_s
        if not closed and not (self.arrival_rate and self.duration_s and not self.sessions):
            raise ValueError("needs either sessions and concurrency, or arrival_rate and duration_s")
        return self


class Ramp(Spec):
    stages: tuple[Stage, ...] = Field(min_length=1, max_length=MOST_STAGES)
    ramp_in_s: float | None = Field(
        None, ge=0, le=3600, description="A stage's first sessions start over this time. By default 0.5 ms apart."
    )

    @property
    def session_count(self) -> int:
        return sum(stage.session_count for stage in self.stages)

    def ramp_in_of(self, stage: Stage) -> float:
        if stage.arrival_rate or stage.most_at_once == 1:
            return 0.0
        return stage.most_at_once * RAMP_IN_S_A_SESSION if self.ramp_in_s is None else self.ramp_in_s

    @model_validator(mode="after")
    def _within_limit(self) -> Self:
        if self.session_count > MOST_SESSIONS:
            raise ValueError(f"has {self.session_count:,} sessions in all, and the limit is {MOST_SESSIONS:,}")
        return self


class SoakSettings(Spec):
    script: SoakScript
    ramp: Ramp
    tool_timeout_ms: float = Field(30_000, gt=0, le=3_600_000, description="A tool call is cut off after this.")
    barge_in_threshold_ms: float | None = Field(
        None, gt=0, description="A later first output counts in `barge_in_rate`."
    )
    max_p95_ms: float | None = Field(None, gt=0, description="A stage with a slower p95 fails.")
    min_pass_rate: Proportion = Field(1.0, description="The share of turns with assertions that must pass in a stage.")
    processes: int = Field(1, ge=1, le=MOST_PROCESSES, description="Cores that generate the load, outside a server.")
