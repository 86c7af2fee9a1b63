"""The `language` assertion: the agent replies in the language that is expected."""

from typing import Annotated

from msgspec import Struct
from pydantic import AfterValidator, Field

from seatrial.checks.base import Grading
from seatrial.checks.language import NAMES, OTHER, language_name, language_of
from seatrial.core.fields import Spec
from seatrial.core.verdict import Evidence


class RepliesIn(Struct):
    language: str

    async def evaluate(self, grading: Grading) -> None:
        for index, reply in grading.replies():
            if (found := language_of(reply)) and found != self.language:
                grading.fail(Evidence(f"replied in {language_name(found)}, not {NAMES[self.language]}", index))


def _known(language: str | None) -> str | None:
    if language is not None and (language not in NAMES or language == OTHER):
        raise ValueError(f"must be one of {', '.join(sorted(NAMES.keys() - {OTHER}))}")
    return language


class LanguageAssertions(Spec):
    language: Annotated[str | None, AfterValidator(_known), RepliesIn] = Field(
        None, description="No reply is in another language than this one, such as `en`. Very short replies pass."
    )
