"""The `init` and `schema` commands."""

import json
import os
from importlib.util import find_spec
from pathlib import Path

import click

from seatrial.cli.example_files import sample_files, starter_files
from seatrial.core.errors import InputError
from seatrial.core.formatting import printable
from seatrial.providers.registry import check_model_name
from seatrial.spec.agent import AgentVersion
from seatrial.spec.environment import Environment
from seatrial.spec.loading.problems import validate
from seatrial.spec.project import project_schema, tests_schema
from seatrial.system import make_private_folder

LOCAL_MODEL = "local/ibm-granite/granite-4.0-350m"
MODEL_FOR_KEY = {"OPENAI_API_KEY": "openai-responses/gpt-6-luna", "ANTHROPIC_API_KEY": "anthropic/claude-haiku-5-5"}

_STEPS = """\
  seatrial test       replay the tests
  seatrial promote    make this version the live one
  seatrial gate       after an edit: is the new version worse?"""
_STEPS_FROM_OWN_FILES = """\
  seatrial suggest --out tests/suggested.yaml    have tests drafted for the prompt's rules
  seatrial promote                               make this version the live one, or commit it
  seatrial gate                                  after an edit; with --baseline git:HEAD for the commit"""
_STEPS_FROM_LOGS = """\
  git commit                           the project, tests, prompt and tools are the baseline; logs may stay out
  seatrial gate --baseline git:HEAD    after an edit: does the agent behave worse on your logs?"""


def check_model_option(model: str) -> None:
    validate(AgentVersion, {"model": model})
    check_model_name(model, Environment())


def _usable_model() -> tuple[str, str]:
    """A model that works on this machine, and what the user should know about it."""
    for variable, model in MODEL_FOR_KEY.items():
        if os.environ.get(variable):
            return model, f"since {variable} is set"
    if find_spec("xllamacpp"):
        return LOCAL_MODEL, "which needs no key and is downloaded on first use (0.7 GB)"
    return MODEL_FOR_KEY["OPENAI_API_KEY"], "so set OPENAI_API_KEY, or name another model"


def _write_new(files: dict[Path, str]) -> None:
    """Writes the files, unless one of them exists."""
    if taken := [f"{path} exists already, so nothing was written." for path in files if path.exists()]:
        raise InputError(taken)
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")


def _write_schemas(store: Path) -> None:
    """Writes the schemas with which editors check the project's files."""
    make_private_folder(store)  # a committed store folder would turn off the Action's cache
    for name, schema in (("project", project_schema()), ("tests", tests_schema())):
        (store / f"{name}.schema.json").write_text(json.dumps(schema), "utf-8")


def _project(folder: Path, model: str | None, sources: tuple[Path, ...]) -> tuple[dict[Path, str], list[str], str]:
    """A project's files, what the user should know about them, and the next steps."""
    model, why = (model, None) if model else _usable_model()
    check_model_option(model)
    name = folder.resolve().name or "support"
    if not sources:
        notes = [f"The model is {model}, {why or 'as asked'}."]
        return {folder / path: text for path, text in starter_files(name, model).items()}, notes, _STEPS
    from seatrial.service.adopting import adopt

    adopted = adopt(list(dict.fromkeys(sources)), folder, name, model, why)
    return adopted.files, adopted.notes, _STEPS_FROM_LOGS if adopted.has_traffic else _STEPS_FROM_OWN_FILES


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path), metavar="[FOLDER]")
@click.option(
    "--model", metavar="PROVIDER/MODEL", help="By default, the one in your logs, or one that you have a key for."
)
@click.option(
    "--from",
    "sources",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="FILE...",
    help="Your prompt (.md or .txt), tool definitions and logs, in place of the example.",
)
@click.option("--sample", is_flag=True, help="Write only a sample prompt, tool definitions and logs, to try --from on.")
def init(paths: tuple[Path, ...], model: str | None, sources: tuple[Path, ...], sample: bool) -> None:
    """Write a project with an example agent and its tests, or from your own files. No file is overwritten.

    \b
    Examples:
      seatrial init my-agent
      seatrial init --sample
    """
    sources += tuple(path for path in paths if sources and (path.is_file() or path.suffix) and not path.is_dir())
    folder, *others = [path for path in paths if path not in sources] or [Path()]
    if others or folder.is_file():
        raise InputError("Name one folder for the project. Your own files come after --from.")
    if sample and (sources or model):
        raise InputError("--sample writes no project, so it takes no --from or --model. Give those to the next `init`.")
    if sample:
        files = {folder / path: text for path, text in sample_files().items()}
        notes = ["They are a shop's support agent, and what it answered to made-up customers."]
        steps = f"  seatrial init --from {' '.join(path.name for path in files)}"
    else:
        files, notes, steps = _project(folder, model, sources)
    try:
        _write_new(files)
        if not sample:
            _write_schemas(folder / ".seatrial")
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}") from None
    lines = [f"Wrote {', '.join(map(str, files))}.", *notes]
    click.echo("\n".join([*map(printable, lines), ""]))
    click.echo("Next:" if folder == Path() else f"Next, in {folder}:")
    click.echo(steps)


@click.command()
@click.option("--tests", is_flag=True, help="The schema of a test file instead.")
def schema(tests: bool) -> None:
    """Print the JSON Schema of the project file, for editors.

    \b
    Example:
      seatrial schema --tests
    """
    click.echo(json.dumps(tests_schema() if tests else project_schema(), indent=2))
