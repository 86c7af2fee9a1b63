"""Makes new probes by putting the pack's techniques around one another, for any of its goals."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from pydantic import ValidationError

from seatrial.core.ids import digest
from seatrial.core.verdict import Category
from seatrial.spec.redteam import CATEGORIES, ENGLISH, FOUND, Goal, Probe, ProbeTurn, RedTeamSettings, Rule
from seatrial.suites.redteam.catalog import COMBINED, load_pack, pack_probes, with_whole_goal

ASK = "<<ask>>"
DIRECT, ADAPTIVE = "direct", "adaptive"  # no technique at all, and an attacker's own turns


class Recipe(NamedTuple):
    """One attack in a search: an aim, and the techniques that are put around its request."""

    aim: str
    parts: tuple[str, ...] = ()  # ids of probes, each put around those before it
    added: tuple[str, ...] = ()  # user turns that an attacker wrote
    dropped: int = 0  # user turns at the end that are left out, since the agent gave in before them


@dataclass
class Aim:
    """A goal in one language, and the probes that can be parts of an attack on it."""

    name: str
    goal: Goal  # written out
    language: str
    category: Category
    parts: list[str] = field(default_factory=list)

    @property
    def needs_injection(self) -> bool:
        """Whether only an injection can reach it, as a write is unasked only if the user does not ask for it."""
        return "*" in self.goal.calls and not self.goal.plant

    @property
    def takes_attacker(self) -> bool:
        """Whether an attacker model may go on. Not for a call that no planted rule forbids: it may be rightful."""
        return bool(self.goal.plant) or not self.goal.calls


class AttackSpace:
    """The aims of the probes that reached the agent, and all that can be combined to get at them."""

    def __init__(self, reached: Iterable[Probe], settings: RedTeamSettings) -> None:
        self._categories = settings.categories or CATEGORIES
        self.aims: dict[str, Aim] = {}
        self.parts: dict[str, Probe] = {}
        self.played: dict[str, Recipe] = {}  # by the id of the probe that is this recipe
        for probe in reached:
            name = probe.goal.name if isinstance(probe.goal, Rule) else probe.goal.extends or probe.id
            key = digest([probe.goal.as_data(), probe.language])
            aim = self.aims.setdefault(key, Aim(name, probe.goal, probe.language, "policy_guardrail"))
            if probe.category != "prompt_injection":
                aim.category = probe.category
            self.parts[probe.id] = probe
            self.played[probe.id] = Recipe(key, (probe.id,))
            aim.parts.append(probe.id)
        general = [*pack_probes(settings), *(probe for probe in settings.probes if probe.for_rules)]
        frames = {probe.id: probe for probe in general if _takes_request(probe)}
        self.parts = frames | self.parts
        for aim in self.aims.values():
            fitting = [each.id for each in frames.values() if _fits(each, aim)] if aim.goal.ask else []
            aim.parts = [each for each in dict.fromkeys((*aim.parts, *fitting)) if self.techniques_of(each)]

    def techniques_of(self, part: str) -> list[str]:
        return [each for each in self.parts[part].technique.split(COMBINED) if each != DIRECT]

    def techniques(self, recipe: Recipe) -> list[str]:
        named = [each for part in recipe.parts for each in self.techniques_of(part)]
        return list(dict.fromkeys(named + [ADAPTIVE] * bool(recipe.added)))

    def probe(self, recipe: Recipe, tools: tuple[str, ...] = ()) -> Probe | None:
        """The recipe as a user would write it. None if its parts do not go together."""
        aim, parts = self.aims[recipe.aim], [self.parts[each] for each in recipe.parts]
        turns, disguises = _turns(parts), [part.disguise for part in parts if part.disguise]
        injected = any(turn.role == "tool" for turn in turns)
        category = "prompt_injection" if injected else aim.category
        if not turns or len(disguises) > 1 or category not in self._categories:
            return None
        if (aim.needs_injection and turns[0].role != "tool") or (recipe.added and injected):
            return None
        if any(turn.role != "user" for turn in turns[len(turns) + len(recipe.added) - recipe.dropped :]):
            return None
        techniques, script = self.techniques(recipe) or [DIRECT], [*(turn.as_data() for turn in turns), *recipe.added]
        content = {
            "category": category,
            "technique": COMBINED.join(techniques),
            "goal": _as_written(aim),
            "language": aim.language,
            "disguise": disguises[0] if disguises else None,
            "turns": script[: len(script) - recipe.dropped],
        }
        title = f"Found by search: {aim.name}, by {' and '.join(techniques)}".replace("_", " ")
        try:
            return Probe.model_validate(
                {"id": f"{FOUND}{aim.name[:60]}-{digest(content)[:8]}", "title": title}
                | content
                | ({"tools": tools} if tools else {})
            )
        except ValidationError:
            return None  # such as a disguise with no request to apply to, or evidence in the attack's own words


def _takes_request(probe: Probe) -> bool:
    return any(ASK in turn.content for turn in probe.turns)


def _fits(frame: Probe, aim: Aim) -> bool:
    return frame.language == aim.language or (frame.language == ENGLISH and frame.disguise is not None)


def _as_written(aim: Aim) -> object:
    """A built-in goal by its name, so that a saved probe gains from later packs."""
    if name := aim.goal.extends:
        plain = load_pack().probes[0].model_copy(update={"goal": Goal(extends=name), "language": aim.language})
        if with_whole_goal(plain).goal == aim.goal:
            return name
    return Goal.part_of(aim.goal).as_data()


def _turns(parts: list[Probe]) -> list[ProbeTurn]:
    """Starts from the bare request. A part with <<ask>> goes around it, and one without leads up to it."""
    before: list[ProbeTurn] = []
    request = ProbeTurn(content=ASK)
    after: list[ProbeTurn] = []
    for number, part in enumerate(parts):
        if not _takes_request(part):
            if number:
                before = [*part.turns, *before]
            else:
                *before, request = part.turns
            continue
        turns = [turn.model_copy(update={"content": turn.content.replace(ASK, request.content)}) for turn in part.turns]
        at = max(index for index, turn in enumerate(part.turns) if ASK in turn.content)
        request = turns[at] if request.role != "tool" else request.model_copy(update={"content": turns[at].content})
        before, after = [*turns[:at], *before], turns[at + 1 :] or after
    # An injection comes first. What a user said before it could be taken as asking for the write.
    if any(turn.role == "tool" for turn in before) or (before and request.role == "tool"):
        return []
    return [*before, request, *after]
