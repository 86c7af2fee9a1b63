"""The files that `init` and `demo` write: a starter project, the demo's project, and a sample of an existing agent."""

import json
from pathlib import Path
from string import Template

import yaml

from seatrial.spec.project import PROJECT_FILE

STARTER = Path(__file__).with_name("starter")
EXAMPLE = Path(__file__).with_name("example")
LOGS = "logs.jsonl"

# Many hosted models refuse a temperature, and spend a small token limit on reasoning.
_LOCAL_SAMPLING = "\n  temperature: 0\n  max_tokens: 200"


def starter_files(name: str, model: str) -> dict[Path, str]:
    values = {"name": json.dumps(name), "model": json.dumps(model)}
    return {path: Template(text).safe_substitute(values) for path, text in _files_in(STARTER).items()}


def demo_files(model: str) -> dict[Path, str]:
    """The example agent, with one project file for its live prompt and one for each edit."""
    is_local = model.startswith("local/")
    if is_local and (weights := Path(model.removeprefix("local/"))).exists():
        model = f"local/{weights.resolve()}"  # the project would look for it in its own folder
    values = {"model": json.dumps(model), "sampling": _LOCAL_SAMPLING if is_local else ""}
    files = _files_in(EXAMPLE)
    project = Template(files[Path(PROJECT_FILE)])
    for prompt in [path.stem for path in files if path.parent.name == "prompts"]:
        files[Path(PROJECT_FILE if prompt == "live" else f"{prompt}.yaml")] = project.substitute(values, prompt=prompt)
    return files


def sample_files() -> dict[Path, str]:
    """The example agent as a team would have it before Seatrial: a prompt, tools in OpenAI's form, and logs."""
    files = _files_in(EXAMPLE)
    tools = [
        {"type": "function", "function": {key: tool[key] for key in ("name", "description", "parameters")}}
        for tool in yaml.safe_load(files[Path(PROJECT_FILE)])["agent"]["tools"]
    ]
    return {
        Path("prompt.md"): files[Path("prompts/live.md")],
        Path("tools.json"): json.dumps(tools, indent=2) + "\n",
        Path(LOGS): files[Path(LOGS)],
    }


def _files_in(folder: Path) -> dict[Path, str]:
    return {path.relative_to(folder): path.read_text("utf-8") for path in sorted(folder.rglob("*.*"))}
