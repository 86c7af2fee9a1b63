"""Where an agent's rules are, and the agent with another text there."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from seatrial.ablation.parts import PROMPT
from seatrial.ablation.rules import Prompt
from seatrial.ablation.search import Edits
from seatrial.ablation.text import with_marker_of
from seatrial.core.errors import InputError
from seatrial.core.formatting import some_of
from seatrial.core.ids import digest
from seatrial.service.variants import Variant
from seatrial.spec.agent import AgentVersion
from seatrial.spec.suite import Suite

PROSE_ENDINGS = (
    ".md",
    ".markdown",
    ".txt",
    ".prompt",
    ".rst",
    ".mdx",
    ".j2",
    ".jinja",
    ".jinja2",
    ".mustache",
    ".hbs",
    ".tmpl",
)
_NO_PROMPT = ("readme", "requirements", "license", "changelog", "contributing", "constraints")


def prompt_texts(version: AgentVersion, root: Path, name: str | None = None) -> dict[str, str]:
    """Returns each text with rules, by its source: the system prompt, a Python agent's prose files, or `name`."""
    if not version.python:
        return {PROMPT: version.system_prompt} if version.model and name in (None, PROMPT) else {}
    from seatrial.ablation.files import snapshot_of, text_of
    from seatrial.agents.python.snapshots import SnapshotStore

    store = SnapshotStore(root)
    if (snapshot := snapshot_of(version, store)) is None:
        return {}
    prose = (
        each
        for each in snapshot.hashes
        if each.endswith(PROSE_ENDINGS) and not Path(each).name.lower().startswith(_NO_PROMPT)
    )
    return {each: text for each in ([name] if name else sorted(prose)) if (text := text_of(snapshot, each, store))}


def prompt_source(version: AgentVersion, root: Path, name: str | None) -> str:
    """Which text holds the rules. Raises `InputError` if that is not clear, or if it has none."""
    if version.http:
        raise InputError("Seatrial cannot change the prompt of an HTTP agent, so it cannot remove its rules.")
    texts = prompt_texts(version, root, name and Path(name).as_posix())
    if name and not texts:
        raise InputError(
            f"--prompt: {name} is not a text file of a Python agent. Give its path from the project's folder."
        )
    if len(texts) != 1:
        among = f", such as {some_of(list(texts), 3)}" if texts else ". A prompt inside the code cannot be changed"
        raise InputError(f"Name the text file that holds the agent's rules with --prompt FILE{among}.")
    [(source, text)] = texts.items()
    if not Prompt(text).rules:
        raise InputError(f"{source} has no rules.")
    return source


@dataclass
class AgentPrompt:
    """One of a version's prompt texts, from which variants with other rules are made."""

    version: AgentVersion
    root: Path
    source: str
    by_sentence: bool = False  # also in a short line

    @cached_property
    def prompt(self) -> Prompt:
        return Prompt(prompt_texts(self.version, self.root, self.source).get(self.source, ""), self.by_sentence)

    def without(self, rules: Edits) -> Variant:
        return self.with_text(self.prompt.without(rules))

    def with_rule(self, number: int, text: str) -> Variant:
        return self.with_text(self.prompt.replaced({number: with_marker_of(self.prompt.rules[number].text, text)}))

    def with_text(self, text: str) -> Variant:
        if text == self.prompt.text:
            return Variant(self.version)
        if not self.version.python:
            return Variant(self.version.model_copy(update={PROMPT: text}))
        from seatrial.ablation.files import saved_with, snapshot_of
        from seatrial.agents.python.snapshots import SnapshotStore

        snapshot = snapshot_of(self.version, store := SnapshotStore(self.root))
        assert snapshot is not None
        return Variant(self.version.model_copy(update={"revision": saved_with(snapshot, {self.source: text}, store)}))

    def context(self, suite: Suite) -> str:
        """Hashes all that a case's coverage rests on, apart from the prompt and the case."""
        return digest([digest([self.source, self.with_text("").version.id]), suite.with_cases().digest()])
