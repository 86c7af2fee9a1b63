"""Puts the cases that are most likely to fail first. The order changes when a blocker shows, and no verdict."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set

from seatrial.engine.case import Case
from seatrial.gate.sampling import sample_size
from seatrial.spec.agent import AgentVersion
from seatrial.spec.regression import RegressionTest

FIRST_WAVE = 4  # cases
NEAR = 0.25

_WORD = re.compile(r"\w{3,}")
_WORD_OF_A_NAME = re.compile(r"[A-Za-z][a-z]{3,}")


def likeliest_first(
    cases: Sequence[Case], failures: Mapping[str, float], added: Set[str], near: Mapping[str, float]
) -> list[Case]:
    """Orders by the candidate's recent `failures`, then by edits to the tests, then by words shared with the change."""

    def rank(case: Case) -> tuple[float, bool, float]:
        return failures.get(case.key, 0.0), case.retired or case.key in added, near.get(case.key, 0.0)

    return sorted(cases, key=rank, reverse=True)


def nearness(cases: Sequence[Case], versions: Iterable[AgentVersion]) -> dict[str, float]:
    """By test and row, the words that it shares with the change. A word that one case alone has counts 1."""
    changed = _changed_words(versions)
    shared = {
        case.key: _words(case.source.as_data()) & changed
        for case in cases
        if changed and case.source and case.kind in ("test", "row")
    }
    return _by_rarity(shared)


def _by_rarity(shared: Mapping[str, Set[str]]) -> dict[str, float]:
    spread = Counter(word for words in shared.values() for word in words)
    return {key: sum(1 / spread[word] for word in sorted(words)) for key, words in shared.items()}


def naming_tools(cases: Sequence[Case], tools: Set[str], most: int) -> list[Case]:
    """The tests that mock one of these tools, and at most so many tests and rows that use a word of its name."""
    wanted = {word.casefold() for name in tools for word in _WORD_OF_A_NAME.findall(name)}
    mocking, shared = [], {}
    for case in cases:
        if isinstance(test := case.source, RegressionTest) and tools & {*test.mocks, *test.mock_rules}:
            mocking.append(case)
        elif wanted and case.source and case.kind in ("test", "row"):
            text = " ".join(_words({**case.source.as_data(), "expected_outputs": None}))
            shared[case.key] = {word for word in wanted if word in text}
    score = _by_rarity(shared)
    return mocking + sorted((case for case in cases if score.get(case.key)), key=lambda case: -score[case.key])[:most]


def nearest_cases(near: Mapping[str, float]) -> set[str]:
    """The keys of the few cases that share a rare word with the change."""
    keys = sorted((key for key in near if near[key] >= NEAR), key=lambda key: -near[key])
    return set(keys[: sample_size(len(near))])


def waves(cases: Sequence[Case]) -> Iterator[Sequence[Case]]:
    """Splits the cases into rounds that double in size, so that a large suite still has few rounds."""
    start, size = 0, FIRST_WAVE
    while start < len(cases):
        yield cases[start : start + size]
        start, size = start + size, size * 2


def _changed_words(versions: Iterable[AgentVersion]) -> set[str]:
    """The words of the prompt lines and the tools that not every version has."""
    parts = [
        {*(version.system_prompt or "").splitlines(), *(str(tool.as_data()) for tool in version.tools)}
        for version in versions
    ]
    return _words(set.union(*parts) - set.intersection(*parts))


def _words(data: object) -> set[str]:
    if isinstance(data, Mapping):
        data = list(data.values())
    if isinstance(data, list | tuple | set):
        return {word for each in data for word in _words(each)}
    return set(_WORD.findall(data.casefold())) if isinstance(data, str) else set()
