"""Reads a prompt as a list of rules, and makes the prompt that lacks some of them."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from difflib import get_close_matches
from math import log
from typing import NamedTuple

from seatrial.ablation.text import is_long, sentences, without_marker, words_of

# A heading, a tag, a fence, a ruler, or a few words that open a list.
_NO_RULE = re.compile(r"\s*(#{1,6}\s.*|</?[\w -]+>|```\w*|[\W_]*|\*\*[^*.!?]+\*\*:?|(\S+\s+){0,4}\S+:)\s*")
_WRAPPED = 60  # characters. A shorter line did not break for lack of room


class PromptRule(NamedTuple):
    text: str
    line: int  # from 1
    spans: list[tuple[int, int]]  # a rule that is repeated word for word has several

    @property
    def key(self) -> str:
        return key_of(self.text)


def key_of(text: str) -> str:
    """What stays the same when a rule is renumbered, indented or wrapped anew."""
    return " ".join(without_marker(text).split())


class Prompt:
    """A rule is a line or, in a long line, a sentence. Lines that wrap one sentence count as one line."""

    def __init__(self, text: str) -> None:
        self.text = text
        found: dict[str, PromptRule] = {}
        blocks = list(_blocks(text))
        for line, start, block in blocks:
            at = 0
            for piece in sentences(block) if is_long(block) or len(blocks) == 1 else [block]:
                at = block.index(piece, at)
                rule = PromptRule(" ".join(piece.split()), line + block.count("\n", 0, at), [])
                found.setdefault(rule.key, rule).spans.append((start + at, start + at + len(piece)))
                at += len(piece)
        self.rules = list(found.values())

    def without(self, numbers: Collection[int]) -> str:
        return self.replaced(dict.fromkeys(numbers, ""))

    def replaced(self, texts: Mapping[int, str]) -> str:
        """The prompt with these texts in place of the rules of these numbers."""
        kept, at = [], 0
        for (start, end), new in sorted((span, new) for n, new in texts.items() for span in self.rules[n].spans):
            kept += [self.text[at:start], new]
            is_whole_line = self.text[start - 1 : start] in ("", "\n") and self.text[end : end + 1] == "\n"
            at = end + (not new and (is_whole_line or self.text[end : end + 1] == " "))
        return "".join([*kept, self.text[at:]])

    def likely_rules(self, case_text: str) -> dict[int, float]:
        """A weight for each rule, by the rare words that it shares with a case. It says only where to look first."""
        words = [words_of(rule.text) for rule in self.rules]
        counts, own = Counter(word for each in words for word in each), words_of(case_text)
        scores = [sum(log(len(words) / counts[word]) for word in sorted(each & own)) ** 3 for each in words]
        total = sum(scores)
        return {number: 1 + len(scores) * score / total for number, score in enumerate(scores)} if total else {}

    def lost_in(self, later: "Prompt") -> dict[int, int | None]:
        """Each rule that the later prompt lacks, with the rule that it was reworded to there, if any."""
        own, theirs = ({rule.key: number for number, rule in enumerate(each.rules)} for each in (self, later))
        new = [key for key in theirs if key not in own]
        lost = {number: key for key, number in own.items() if key not in theirs}
        if len(lost) * len(new) > 10_000:  # a rewrite, and too slow to match
            return dict.fromkeys(lost)
        alike = {number: get_close_matches(key, new, 1, 0.5) for number, key in lost.items()}
        return {number: theirs[found[0]] if found else None for number, found in alike.items()}


def _blocks(text: str) -> Iterator[tuple[int, int, str]]:
    """The number, the position and the text of each line that may hold rules."""
    lines = text.split("\n")
    start = first = at = 0
    for number, (line, following) in enumerate(zip(lines, [*lines[1:], ""], strict=True)):
        at += len(line) + 1
        goes_on = without_marker(following) == following.strip() and following.strip()[:1].islower()
        if goes_on and len(line) >= _WRAPPED and line.rstrip()[-1:] not in ".!?:#>":
            continue
        if not _NO_RULE.fullmatch(block := text[start : at - 1]):
            yield first + 1, start, block
        start, first = at, number + 1
