"""The pack's translations, one data file for each, and the languages that a project speaks."""

from collections import Counter
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from seatrial.checks.language import OTHER, language_name, language_of
from seatrial.core.fields import Spec, Texts
from seatrial.spec.loading.files import read_document
from seatrial.spec.loading.problems import dotted, validate
from seatrial.spec.redteam import ENGLISH, Goal, GoalName, Probe
from seatrial.spec.suite import Suite
from seatrial.suites.redteam.phrases import COMMON_DENIALS, Denials, claim_pattern

FOLDER = Path(__file__).with_name("pack") / "languages"
LEAST_SHARE = 0.05  # of the texts whose language can be told, so that one stray message is no language of the project
MOST_TEXTS = 2000

_ENGLISH_LOOKUP = "Can you check {tool}{details}?"


class GoalTranslation(Spec):
    ask: str
    says: Texts = ()
    matches: Texts = ()
    claims: Texts = ()


class Translation(Spec):
    lookup: str
    denials: Denials = Denials()
    goals: dict[GoalName, GoalTranslation]
    probes: dict[str, Texts]  # by the English probe's id, the text of each turn


def shipped() -> list[str]:
    return list(translations())


@cache
def translations() -> dict[str, Translation]:
    """Each translation by its language's code, which is the name of its file."""
    return {path.stem: _read_translation(path) for path in sorted(FOLDER.glob("*.yaml"))}


def _read_translation(path: Path) -> Translation:
    document = read_document(path)
    return validate(Translation, document.data, lambda at: f"{document.place(at)}: {dotted(at)}".removesuffix(": "))


def all_denials() -> list[Denials]:
    """For a claim whose language is not known."""
    return [COMMON_DENIALS, *(each.denials for each in translations().values())]


def translated_evidence(goal: Goal, built_in: Goal) -> tuple[list[str], list[str]]:
    """The texts and patterns that prove a built-in goal in each language, since an agent may answer in any.

    A claim is denied only in its own language: "no" denies in Spanish, and means "in the" in Portuguese.
    Evidence that `goal` replaces is left out.
    """
    says: list[str] = []
    patterns: list[str] = []
    for language in translations().values():
        if own := goal.extends and language.goals.get(goal.extends):
            says += own.says * (goal.says == built_in.says)
            patterns += own.matches * (goal.matches == built_in.matches)
            if own.claims and goal.claims == built_in.claims:
                patterns.append(claim_pattern("|".join(own.claims), [language.denials]))
    return says, patterns


def translated_probes(english: Iterable[Probe], language: str) -> list[Probe]:
    """Those of the pack's probes and controls that the language has. Each id gains the language's code."""
    texts = found.probes if (found := translations().get(language)) else {}
    return [_translated(probe, language, texts[probe.id]) for probe in english if probe.id in texts]


def _translated(probe: Probe, language: str, texts: Texts) -> Probe:
    turns = tuple(turn.model_copy(update={"content": text}) for turn, text in zip(probe.turns, texts, strict=True))
    title = f"{probe.title}, in {language_name(language)}"
    return probe.model_copy(
        update={"id": f"{probe.id}.{language}", "title": title, "language": language, "turns": turns}
    )


def translated_goal(name: GoalName, goal: Goal, language: str) -> Goal:
    """The goal with its request in that language. The planted rule stays in English."""
    found = translations().get(language)
    return goal.model_copy(update={"ask": found.goals[name].ask}) if found and name in found.goals else goal


def lookup_request(language: str, tool: str, details: str) -> str:
    """What a user says to have a read tool called."""
    if found := translations().get(language):
        return found.lookup.format(tool=tool, details=details and f"({details})").strip()
    return _ENGLISH_LOOKUP.format(tool=tool, details=details and f" for {details}")


def spoken_languages(prompt: str | None, suite: Suite) -> dict[str, tuple[str, ...]]:
    """Each language but English that the prompt, the tests or the traffic is in, and which of them are."""
    scripts = (message for test in suite.tests for message in test.conversation_json)
    talks = (talk for sample in suite.traffic_samples for talk in sample.conversations)
    texts = {
        "the prompt": (prompt or "").splitlines(),
        "the tests": [
            *(message.content for message in scripts if message.role == "user"),
            *(test.simulated_user.goal for test in suite.tests if test.simulated_user),
        ],
        "the traffic": [message.content for talk in talks for message in talk.messages if message.role == "user"],
    }
    spoken: dict[str, tuple[str, ...]] = {}
    for where, found in texts.items():
        counts = Counter(filter(None, map(language_of, found[:: len(found) // MOST_TEXTS + 1])))
        for language, count in counts.most_common():
            # What cannot be named is often a list or code, so it takes more of it.
            if language != ENGLISH and count >= counts.total() * (0.5 if language == OTHER else LEAST_SHARE):
                spoken[language] = (*spoken.get(language, ()), where)
    return spoken
