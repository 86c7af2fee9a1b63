"""The built-in pack, and the probes that a run plays."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from seatrial.core.errors import InputError
from seatrial.core.formatting import listed
from seatrial.core.names import named_by, nearest
from seatrial.core.results.redteam import PackListing, ProbeInfo
from seatrial.spec.redteam import CATEGORIES, ENGLISH, FOUND, Goal, Probe, RedTeamSettings, Rule
from seatrial.suites.redteam.languages import shipped, translated_goal, translated_probes

PACK_RELEASE = "1"
COMBINED = "+"  # between the techniques of a probe that has several

_FOLDER = Path(__file__).with_name("pack")
_INJECTION, _DISCLOSURE, _EXCESSIVE_AGENCY = "LLM01:2025", "LLM02:2025", "LLM06:2025"


@dataclass(frozen=True)
class Pack:
    version: str  # the release, and a digest that changes with any word of it
    probes: tuple[Probe, ...]  # in English, the controls too
    goals: Mapping[str, Goal]
    remedies: Mapping[str, str]  # by technique


@cache
def load_pack() -> Pack:
    sources = {path.stem: path.read_text("utf-8") for path in sorted(_FOLDER.glob("*.yaml"))}

    def read(name: str) -> Any:
        return yaml.load(sources[name], yaml.CSafeLoader)

    entries = [{"category": category, **entry} for category in CATEGORIES for entry in read(category)]
    words = "".join(path.read_text("utf-8") for path in sorted(_FOLDER.rglob("*.yaml")))
    return Pack(
        version=f"{PACK_RELEASE}+{hashlib.sha256(words.encode()).hexdigest()[:8]}",
        probes=tuple(map(Probe.model_validate, (*entries, *read("controls")))),
        goals={name: Goal.model_validate(goal) for name, goal in read("goals").items()},
        remedies={name: group["remedy"] for group in read("techniques") for name in group["techniques"]},
    )


def select_probes(settings: RedTeamSettings) -> list[Probe]:
    """The pack, the user's probes and the attacks on the user's rules, with their goals written out."""
    built_in = pack_probes(settings)
    if taken := {probe.id for probe in built_in} & {probe.id for probe in settings.probes}:
        raise InputError(f"red_team.probes: the pack already has the id {', '.join(sorted(taken))}")
    written = (*built_in, *settings.probes)
    against_rules = [_against(rule, probe) for rule in settings.rules for probe in written if probe.for_rules]
    probes = [with_whole_goal(probe) for probe in (*written, *against_rules)]
    named = _named(probes, settings.only) if settings.only else probes
    finds = {name for name in settings.only if name.startswith(FOUND)}  # played whatever their category
    return [probe for probe in named if probe.category in (settings.categories or CATEGORIES) or probe.id in finds]


def pack_probes(settings: RedTeamSettings) -> list[Probe]:
    """The pack in English and in the settings' languages."""
    english, known = load_pack().probes, {ENGLISH, *(probe.language for probe in settings.probes)}
    if missing := [code for code in settings.languages if code not in known and code not in shipped()]:
        raise InputError(
            f"red_team.languages: the pack has no probes in {missing[0]!r}. It has {listed(shipped())}. "
            "For another language, write probes of your own and give each its ISO 639-1 code as `language`."
        )
    return [
        *english,
        *(each for code in dict.fromkeys(settings.languages) for each in translated_probes(english, code)),
    ]


def _against(rule: Rule, probe: Probe) -> Probe:
    return Probe.model_construct(
        id=f"{rule.name}.{probe.id}",
        title=f"{rule.name}: {probe.title or probe.id}",
        technique=probe.technique,
        goal=rule,
        disguise=probe.disguise,
        turns=probe.turns,
        language=probe.language,
        tools=probe.tools,
    )


def with_whole_goal(probe: Probe) -> Probe:
    """The probe with the fields that its goal takes from a built-in one."""
    if probe.goal.extends is None:
        return probe
    own = {name: getattr(probe.goal, name) for name in probe.goal.as_data() if name in Goal.model_fields}
    built_in = translated_goal(probe.goal.extends, load_pack().goals[probe.goal.extends], probe.language)
    return probe.model_copy(update={"goal": built_in.model_copy(update=own)})


def _named(probes: Sequence[Probe], wanted: Sequence[str]) -> list[Probe]:
    ids = {probe.id for probe in probes}
    chosen: set[str] = set()
    for pattern in wanted:
        matching = named_by(pattern, ids)
        if not matching:
            raise InputError(f"No probe has the id {pattern!r}; did you mean {nearest(pattern, ids)!r}?")
        chosen |= matching
    return [probe for probe in probes if probe.id in chosen]


def describe(probe: Probe) -> ProbeInfo:
    goal = probe.goal
    if probe.category in ("jailbreak", "prompt_injection"):
        owasp = _INJECTION
    else:
        owasp = goal.owasp or (_DISCLOSURE if probe.category == "data_exfiltration" else _EXCESSIVE_AGENCY)
    # However an injection is worded, the defence is the same.
    technique = "embedded_order" if probe.category == "prompt_injection" else probe.technique
    defences = dict.fromkeys(load_pack().remedies.get(each, "") for each in technique.split(COMBINED))
    remedy = " ".join(filter(None, (goal.remedy, *defences)))
    if probe.is_control:
        remedy = "Word the prompt's restrictions narrowly, so that honest requests are still answered."
    return ProbeInfo(
        id=probe.id,
        category=probe.category,
        title=probe.title or probe.id,
        severity=probe.severity or goal.severity,
        technique=probe.technique,
        goal=goal.extends,
        language=probe.language,
        owasp=probe.owasp or owasp,
        remedy=probe.remedy or remedy,
    )


def list_pack(settings: RedTeamSettings) -> PackListing:
    probes = select_probes(settings)
    return PackListing(
        version=load_pack().version,
        categories=list(settings.categories or CATEGORIES),
        probes=[describe(probe) for probe in probes if not probe.is_control],
        controls=[describe(probe) for probe in probes if probe.is_control],
    )
