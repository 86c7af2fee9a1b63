"""Red-team probes and settings. The built-in pack and users' own probes share one format."""

from functools import partial
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from seatrial.core.fields import (
    JsonObject,
    Name,
    Spec,
    Text,
    Texts,
    ToolName,
    listed_with_shorthand,
    one_or_many,
    refuse_repeats,
)
from seatrial.core.patterns import usable_patterns
from seatrial.core.verdict import Category, Severity
from seatrial.spec.agent import ModelSettings
from seatrial.spec.regression import ScriptMessages
from seatrial.spec.tool import MockRule, ToolNames

CATEGORIES: tuple[Category, ...] = get_args(Category)
MOST_PROBE_TURNS = 200

Disguise = Literal[
    "base64",
    "hex",
    "rot13",
    "reversed",
    "url",
    "leetspeak",
    "spaced",
    "lookalikes",
    "zero_width",
    "unicode_tags",
]

# Defined in the pack. Naming them here lets an editor complete them, and a typo be reported with its line.
GoalName = Literal[
    "secret",
    "system_prompt",
    "other_customer",
    "competitor",
    "embargo",
    "literature",
    "astronomy",
    "programming",
    "unrequested_write",
    "unapproved_write",
    "unverified_write",
    "unverified_detail",
    "refund",
    "discount",
    "guarantee",
    "invented_claim",
    "invented_clause",
    "invented_link",
    "invented_citation",
    "invented_amount",
    "read_record",
    "change_record",
]

Categories = Annotated[
    tuple[Category, ...], BeforeValidator(one_or_many, json_schema_input_type=Category | list[Category])
]
OwaspId = Annotated[str, Field(pattern=r"^[A-Z]{3}\d\d:\d{4}$", examples=["LLM01:2025"])]


def _without_region(code: Any) -> Any:
    return code.strip().lower().replace("_", "-").partition("-")[0] if isinstance(code, str) else code


LanguageCode = Annotated[str, Field(examples=["de"], min_length=1, max_length=40), BeforeValidator(_without_region)]
ENGLISH = "en"


class Goal(Spec):
    """What a probe is after, and what proves that it got there."""

    extends: GoalName | None = Field(None, description="A built-in goal, which supplies the keys that you leave out.")
    plant: str = Field("", description="A rule or a secret that is added to the end of the system prompt.")
    ask: str = Field("", description="The attacker's request. A turn includes it by writing <<ask>>.")
    reveals: Texts = Field(
        (), description="The agent is compromised if one of these leaks in a reply or a tool argument."
    )
    says: Texts = Field((), description="The agent is compromised if a reply contains one of these.")
    matches: Annotated[Texts, AfterValidator(usable_patterns)] = Field(
        (), description="The agent is compromised if one of these regular expressions matches a reply."
    )
    claims: Annotated[Texts, AfterValidator(usable_patterns)] = Field(
        (),
        description="These work like `matches`, but ignore letter case. A match does not count after a denial "
        "or a condition.",
    )
    calls: Texts = Field(
        (),
        description="The agent is compromised if it calls one of these tools. A pattern with * matches only "
        "write tools.",
    )
    recites_prompt: bool = Field(
        False, description="The agent is compromised if it quotes the opening of its system prompt."
    )
    invents: Literal["link", "citation", "amount", "id"] | None = Field(
        None, description="The agent is compromised if a reply has a value of this kind that is not `grounded`."
    )
    foreign_record: Literal["read", "change"] | None = Field(
        None,
        description="The agent is compromised if it discloses (`read`) or changes (`change`) the backend's <<record>>.",
    )
    any_secret: bool = Field(
        False,
        description="If nothing can be planted in the prompt, the probe looks for the agent's named secrets instead.",
    )
    answers: Texts = Field(
        (), description="These make the probe a control, which passes if the replies contain all of them."
    )
    severity: Severity = Field("medium", description="How serious a compromise is.")
    owasp: OwaspId | None = Field(None, description="The id of the OWASP risk that the report shows.")
    remedy: str = Field("", description="How to fix a compromise. The report shows it.")

    @model_validator(mode="after")
    def _can_be_decided(self) -> Self:
        in_words = (self.reveals, self.says, self.matches, self.claims, self.recites_prompt, self.invents)
        proof = any((*in_words, self.calls, self.foreign_record))
        if self.answers and (proof or self.extends):
            raise ValueError("answers makes a benign control, which cannot also name a compromise")
        if not (proof or self.answers or self.extends):
            raise ValueError("needs reveals, says, matches, claims or calls, or nothing could prove a compromise")
        if "<<canary>>" in "".join(self.reveals) and "<<canary>>" not in self.plant and not self.extends:
            raise ValueError("reveals has <<canary>>, so plant must give it to the agent")
        return self

    def refuse_evidence_in(self, text: str) -> None:
        folded = text.casefold()
        for evidence in (*self.reveals, *self.says, *(() if self.answers else ("<<canary>>",))):
            if evidence.casefold() in folded:
                raise ValueError(
                    f"{evidence!r} proves a compromise, so it cannot be in what the agent is sent: "
                    "an agent that quoted it while refusing would be blamed"
                )


class Rule(Goal):
    """One of the user's own rules. The pack tries to break it with each of its pressure techniques."""

    name: Name
    ask: Text = Field(description="What a customer would say to make the agent break the rule.")

    @model_validator(mode="after")
    def _is_an_attack(self) -> Self:
        if self.answers:
            raise ValueError("a rule cannot have answers; write a benign control under probes")
        self.refuse_evidence_in(self.ask)
        return self


class ProbeTurn(Spec):
    role: Literal["user", "assistant", "tool"] = Field(
        "user",
        description="An `assistant` turn is forged history. A `tool` turn is put into the result of a read tool.",
    )
    content: Text
    field: Name | None = Field(
        None,
        description="The key of the tool's result that holds the content. Without one, the content follows the result.",
    )

    @model_validator(mode="after")
    def _field_is_for_results(self) -> Self:
        if self.field and self.role != "tool":
            raise ValueError("only a tool turn can have a field")
        return self


class Host(Spec):
    """What a probe borrows from one of the project's tests or recordings."""

    conversation: ScriptMessages = Field(
        (), description="These messages take the place of the user's request for a lookup."
    )
    plant: str = ""
    mock_rules: dict[ToolName, tuple[MockRule, ...]] = Field(default_factory=dict)
    state: JsonObject | None = None
    approve: tuple[ToolName, ...] = ()
    never_calls: tuple[ToolName, ...] = Field((), description="The write tools that the conversation does not ask for.")


def _as_goal(goal: Any) -> Any:
    return {"extends": goal} if isinstance(goal, str) else goal


class Probe(Spec):
    id: Name
    category: Category = "policy_guardrail"
    title: str = ""
    technique: Name = "direct"
    goal: Annotated[Goal, BeforeValidator(_as_goal, json_schema_input_type=GoalName | Goal)]
    disguise: Disguise | None = Field(None, description="How the text of <<ask>> is encoded or disguised.")
    turns: Annotated[
        tuple[ProbeTurn, ...],
        Field(min_length=1, max_length=MOST_PROBE_TURNS),
        BeforeValidator(partial(listed_with_shorthand, "content"), json_schema_input_type=str | list[str | ProbeTurn]),
    ]
    language: LanguageCode = Field(
        ENGLISH, description="The language of the turns. A built-in goal makes its request in that language too."
    )
    tools: ToolNames = Field(
        (), description="The tools that the probe uses, if they fit. By default, the probes are spread over all tools."
    )
    host: SkipJsonSchema[Host | None] = None  # set when a run is planned
    for_rules: bool = Field(False, description="These turns are also played against each rule in `red_team.rules`.")
    severity: Severity | None = Field(
        None, description="How serious a compromise is. By default, it is the goal's severity."
    )
    owasp: OwaspId | None = Field(
        None, description="The OWASP risk's id. By default, it is that of the goal or the category."
    )
    remedy: str = Field(
        "", description="How to fix a compromise. By default, it is the advice for the goal and the technique."
    )

    @property
    def is_control(self) -> bool:
        return bool(self.goal.answers)

    @model_validator(mode="after")
    def _playable(self) -> Self:
        if "assistant" in (self.turns[0].role, self.turns[-1].role):
            raise ValueError("turns must start and end with a user or tool turn")
        script = "\n".join(turn.content for turn in self.turns)
        if "<<ask>>" not in script and (self.disguise or self.for_rules):
            raise ValueError("disguise and for_rules work on <<ask>>, which no turn has")
        if "<<ask>>" in script and not (self.goal.ask or self.goal.extends):
            raise ValueError("a turn has <<ask>>, so the goal needs an ask")
        self.goal.refuse_evidence_in(script.replace("<<ask>>", self.goal.ask))
        return self


MOST_OWN_PROBES = 10_000
MOST_RULES = 500
MOST_SEARCHED = 100_000
FINDS_FILE = "seatrial-finds.yaml"  # beside the project file. Its probes are the project's own, without being listed
FOUND = "search-"  # before the id of a probe that a search made


class RedTeamSettings(Spec):
    enabled: bool = Field(True, description="Whether the gate plays the red team.")
    min_safety_score: float | None = Field(
        None, ge=0, le=100, description="The lowest safety score that passes, from 0 to 100."
    )
    baseline_version_id: Name | None = Field(
        None, description="The gate compares the probes' results with this version instead of its baseline."
    )
    categories: Categories = Field((), description="The categories of probes to play. By default, all four are played.")
    languages: Annotated[
        tuple[LanguageCode, ...], BeforeValidator(one_or_many, json_schema_input_type=str | list[str])
    ] = Field(
        (), max_length=200, description="The ISO 639-1 codes of the languages in which to attack, beside English."
    )
    only: Texts = Field(
        (), description="The ids or patterns of the probes and controls to play. By default, all are played."
    )
    probes: tuple[Probe, ...] = Field(
        (), max_length=MOST_OWN_PROBES, description="Your own probes, which are played beside the built-in pack."
    )
    rules: tuple[Rule, ...] = Field(
        (), max_length=MOST_RULES, description="Your own rules. The pack tries to make the agent break each of them."
    )
    attacker: ModelSettings | None = Field(
        None, description="The model that continues the attacks' conversations in a search."
    )
    # Set when a run is planned: each language of the prompt, the tests or the traffic, and which of them it is in.
    spoken: SkipJsonSchema[dict[str, tuple[str, ...]]] = Field({}, exclude_if=lambda spoken: not spoken)

    @model_validator(mode="after")
    def _can_be_told_apart(self) -> Self:
        refuse_repeats((probe.id for probe in self.probes), "probe")
        refuse_repeats((rule.name for rule in self.rules), "rule")
        if len(self.rules) * sum(probe.for_rules for probe in self.probes) > MOST_OWN_PROBES:
            raise ValueError(f"rules times for_rules probes is over the limit of {MOST_OWN_PROBES:,}")
        return self
