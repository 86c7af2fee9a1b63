"""Reads a prompt as a list of rules, and makes the prompt that lacks some of them."""

import re
from collections.abc import Collection, Iterator, Mapping
from difflib import get_close_matches
from typing import NamedTuple

from seatrial.ablation.text import is_long, sentences, without_marker

# What says how the lines below it are meant: a heading, an opening tag, or a few words that open a list.
_HEADING = re.compile(r"#{1,6}\s.*|<[\w -]+>|【.*】|(?=.{0,60}$)(\S+\s+){0,4}\S+[:：](\*\*)?")
_BOLD = re.compile(r"\*\*[^*.!?]+\*\*")  # a heading too, if a list follows
# A closing tag, a fence, a ruler, a comment, or a template's statement.
_MARKUP = re.compile(r"</[\w -]+>|```\w*|[\W_]*|<!--.*-->|\{%[^%]*%\}")
_WRAPPED = 60  # characters. A shorter line did not break for lack of room


class PromptRule(NamedTuple):
    text: str
    line: int  # from 1
    spans: list[tuple[int, int]]  # a rule that is repeated word for word has several
    heading: str  # the nearest above it

    @property
    def key(self) -> str:
        return key_of(self.text)


def key_of(text: str) -> str:
    """Returns a rule's text without what changes when it is renumbered, indented or wrapped anew."""
    return " ".join(without_marker(text).split())


class Prompt:
    """A prompt as a list of rules. A rule is a line or, in a long line, a sentence. Wrapped lines count as one."""

    def __init__(self, text: str, by_sentence: bool = False) -> None:
        self.text = text
        found: dict[str, PromptRule] = {}
        blocks = list(_blocks(text.replace("\ufeff", " ")))
        for line, start, block, heading in blocks:
            at = 0
            for piece in sentences(block) if by_sentence or is_long(block) or len(blocks) == 1 else [block]:
                at = block.index(piece, at)
                rule = PromptRule(" ".join(piece.split()), line + block.count("\n", 0, at), [], heading)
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

    def lost_in(self, later: "Prompt") -> dict[int, int | None]:
        """Each rule that the later prompt lacks or has under another heading, and the rule that it became, if any."""
        own, theirs = ({rule.key: number for number, rule in enumerate(each.rules)} for each in (self, later))
        new = [key for key in theirs if key not in own]
        lost: dict[int, int | None] = {}
        is_rewrite = (len(own) - len(theirs) + len(new)) * len(new) > 10_000  # and too slow to match
        for key, number in own.items():
            if key not in theirs:
                alike = [] if is_rewrite else get_close_matches(key, new, 1, 0.5)
                lost[number] = theirs[alike[0]] if alike else None
            elif (heading := _letters(self.rules[number].heading)) and heading != _letters(
                later.rules[theirs[key]].heading
            ):
                lost[number] = theirs[key]
        return lost


def _letters(text: str) -> str:
    return "".join(filter(str.isalpha, text)).casefold()


def _blocks(text: str) -> Iterator[tuple[int, int, str, str]]:
    """The number, the position, the text and the heading of each line that may hold rules."""
    lines, heading = text.split("\n"), ""
    start = first = at = 0
    for number, (line, following) in enumerate(zip(lines, [*lines[1:], ""], strict=True)):
        at += len(line) + 1
        if _goes_on(line, following):
            continue
        bare = (block := text[start : at - 1]).strip()
        below = next(filter(str.strip, lines[number + 1 : number + 3]), "")
        if _HEADING.fullmatch(bare) or (_BOLD.fullmatch(bare) and _has_marker(below)):
            heading = bare
        elif not _MARKUP.fullmatch(bare):
            yield first + 1, start, block, heading
        start, first = at, number + 1


def _goes_on(line: str, following: str) -> bool:
    """Whether the line broke for lack of room, so that its sentence goes on in the following one."""
    if len(line) < _WRAPPED or line.rstrip()[-1:] in ".!?:#>|" or _has_marker(following) or not following.strip():
        return False
    hangs = _has_marker(line) and len(following) - len(following.lstrip()) > len(line) - len(line.lstrip())
    return hangs or line.rstrip().endswith(",") or following.lstrip()[0].islower()


def _has_marker(line: str) -> bool:
    return without_marker(line) != line.strip()
