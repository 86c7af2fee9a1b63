"""Loads a project, or reports all of its mistakes at once."""

from collections.abc import Callable, Iterator
from pathlib import Path

from seatrial.checks.assertions import Expectations
from seatrial.core.errors import InputError
from seatrial.spec.agent import AgentVersion
from seatrial.spec.environment import Environment, ProviderSettings
from seatrial.spec.gate import GateSettings
from seatrial.spec.loading.assembly import Assembly, Locate
from seatrial.spec.loading.files import shown
from seatrial.spec.loading.problems import Location
from seatrial.spec.own_agent import HttpAgent, McpServer
from seatrial.spec.project import PROJECT_FILE, Project, ProjectFile
from seatrial.spec.redteam import RedTeamSettings
from seatrial.spec.regression import RegressionTest, ScriptMessage
from seatrial.spec.scenario import Tables
from seatrial.spec.server import ServerSettings
from seatrial.spec.soak import SoakSettings
from seatrial.spec.suite import Suite, misspelt_tools
from seatrial.spec.tool import MockRule, Tool

# Raises InputError for a model name that these providers do not serve.
ModelCheck = Callable[[str, Environment], None]
_Mistakes = Iterator[tuple[Location, str]]

# Innermost first. pydantic reuses the schema of a model that is built, and otherwise derives it for each outer one.
_SHARED_MODELS = (
    *(
        MockRule,
        ProviderSettings,
        Expectations,
        ScriptMessage,
        RegressionTest,
        Tool,
        HttpAgent,
        McpServer,
        AgentVersion,
    ),
    *(RedTeamSettings, SoakSettings, GateSettings, Tables, Suite, ServerSettings),
)


def find_project_file(path: Path) -> Path:
    file = path / PROJECT_FILE if path.is_dir() else path
    if not file.exists():
        raise InputError(f"There is no {shown(file)}. Write one with `seatrial init`, or name yours with -c.")
    return file


def optional_project_file(named: Path | None) -> Path | None:
    """The file that was named, or else the project file in this folder, if there is one."""
    if named is None and not Path(PROJECT_FILE).exists():
        return None
    return find_project_file(named or Path(PROJECT_FILE))


def load_project(
    path: Path, check_model: ModelCheck, locate: Locate = Path, *, with_cases: bool = True, as_baseline: bool = False
) -> Project:
    """Raises one `InputError` for all mistakes. A baseline cannot be mended, so its slips are let through."""
    for model in _SHARED_MODELS:
        model.model_rebuild()
    path = find_project_file(path)
    assembly = Assembly(path, locate, with_cases=with_cases)
    problems = assembly.problems
    problems += [f"{assembly.place(at)}: {problem}" for at, problem in repeated_names(assembly)]
    file = assembly.validated(ProjectFile)
    project = Project(
        name=file.name,
        agent=AgentVersion.part_of(file.agent),
        suite=Suite.part_of(file),
        environment=Environment(path.absolute().parent, file.providers, file.prices),
        path=path.absolute(),
    )
    for check in (
        _unknown_models(project, check_model),
        _missing_judge(project.suite),
        _unmet_needs(project.suite),
        _misspelt_tools(project),
    ):
        problems += [f"{assembly.place(at)}: {problem}" for at, problem in check]
    if with_cases and not as_baseline:
        problems += assembly.slips
    if problems:
        raise InputError(problems)
    return project


def repeated_names(assembly: Assembly) -> _Mistakes:
    first: dict[str, int] = {}
    for index, test in enumerate(assembly.data.get("tests", ())):
        name = test.get("name") if isinstance(test, dict) else None
        if isinstance(name, str) and (earlier := first.setdefault(name.strip(), index)) != index:
            where = assembly.place(("tests", earlier)).partition(": ")[0]
            yield ("tests", index), f"this name is already taken, at {where}"


def _unknown_models(project: Project, check_model: ModelCheck) -> _Mistakes:
    for section, settings in (
        ("agent", project.agent),
        ("judge", project.suite.judge),
        ("simulator", project.suite.simulator),
    ):
        try:
            if settings and settings.model:
                check_model(settings.model, project.environment)
        except InputError as error:
            yield (section, "model"), str(error)


def _missing_judge(suite: Suite) -> _Mistakes:
    if suite.judge:
        return
    remedy = "needs a judge. Add `judge: {model: PROVIDER/MODEL}` to the project file"
    if suite.golden_sets:
        yield ("golden_sets",), remedy
    for index, test in enumerate(suite.tests_if_any_sets("judge")):
        if any(expectations.judge for expectations in test.all_expectations()):
            yield ("tests", index, "expected_outputs", "judge"), remedy


def _unmet_needs(suite: Suite) -> _Mistakes:
    for index, key, problem in suite.unmet_needs():
        yield ("tests", index, key), problem


def _misspelt_tools(project: Project) -> _Mistakes:
    """Other agents' tools are known only once a run has opened them."""
    if project.agent.model and not project.agent.mcp:
        for index, at, problem in misspelt_tools(
            project.suite, {name for tool in project.agent.tools for name in tool.names}
        ):
            yield ("tests", index, *at), problem
