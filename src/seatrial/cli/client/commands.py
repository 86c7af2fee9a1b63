"""`gate`, `promote` and `rollback`, carried out by a server."""

import sys
import tempfile
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from seatrial.cli.client.api import Api, RefusedError, UnreachableError
from seatrial.cli.client.options import Remote
from seatrial.cli.client.pushing import create_agent, find_agent, finish_release, push_for_release
from seatrial.cli.client.runs import NoVerdictError, remote_view, run_on_server
from seatrial.cli.console import printed_page
from seatrial.cli.gate import conclude_release
from seatrial.cli.options import Outputs, RunFlags
from seatrial.cli.running import prepare, present, run_watched
from seatrial.core.errors import InputError
from seatrial.core.results.base import EXIT_CODES, Document
from seatrial.core.results.estimate import Estimate
from seatrial.core.results.gate import GateReport, ReleaseResult
from seatrial.service.baseline import Baseline, resolve_baseline
from seatrial.service.execution import DryRunEnd, RunOptions
from seatrial.service.gate import acceptances
from seatrial.service.traffic import with_baseline_traffic, with_own_traffic
from seatrial.service.workspace import open_project, read_project

T = TypeVar("T")


def gate_on_server(
    remote: Remote, flags: RunFlags, baseline: str | None, accept: Mapping[str, str], allow_new: bool
) -> NoReturn:
    """Runs a gate on a server. The tests travel with the run, so the team's stored suite stays as it is."""
    api, project = _connect(remote, flags), with_own_traffic(read_project(flags.config))
    is_id = baseline is not None and baseline.startswith("apv_") and not Path(baseline).exists()
    local = _local_baseline(flags.config, baseline, allow_new) if baseline and not is_id else None

    async def gate(options: RunOptions) -> GateReport:
        body = _request_fields(options, accept) | {"suite": project.suite.as_data()}
        agent = await find_agent(api, project, remote.agent_id)
        if not local and not (agent and (baseline or agent.live_version_id)):
            raise InputError(
                f"There is no baseline: no version of {project.name!r} is live on the server yet. "
                "Name one with --baseline FILE or --baseline git:REF, or make one live with `seatrial promote`."
            )
        agent = agent or await create_agent(api, project)
        body["candidate_version_id"] = await agent.push_version(project.agent)
        if local:
            body["baseline_version_id"] = await agent.push_version(local.agent)
            body["baseline_suite"] = local.suite and local.suite.as_data()
        elif baseline:
            body["baseline_version_id"] = await agent.version_id(baseline)
        path = (*agent.path, "promotion-gate", "run")
        if options.dry_run:
            raise DryRunEnd(Estimate.model_validate(await api.send("POST", *path, body=body | {"dry_run": True})))
        return GateReport.model_validate(await run_on_server(api, path, body, options.meter))

    report = _watched(flags, gate)
    _present(api, report, flags.outputs, report)
    sys.exit(report.exit_code)


def release_on_server(
    remote: Remote,
    flags: RunFlags,
    action: str,
    version: str | None,
    *,
    accept: Mapping[str, str],
    reason: str | None,
    override_reason: str | None,
) -> NoReturn:
    if flags.dry_run:
        raise InputError(f"On a server, {action} first saves the project's tests. Try `seatrial gate --dry-run`.")
    api, project = _connect(remote, flags), read_project(flags.config)

    async def release(options: RunOptions) -> ReleaseResult:
        body = _request_fields(options, accept) | {"reason": reason, "override_reason": override_reason}
        agent = await find_agent(api, project, remote.agent_id)
        if action == "rollback" and not (agent and agent.live_version_id):
            raise InputError(f"No version of {project.name!r} is live on the server, so there is nothing to roll back.")
        agent = agent or await create_agent(api, project)
        target = None if version is None else await agent.version_id(version)
        if action == "rollback":
            path, body["version_id"] = [*agent.path, "rollback"], target
        else:
            path = [*agent.path, "versions", target or await agent.push_version(project.agent), "promote"]
            if samples := with_own_traffic(project).suite.traffic_samples:
                body["traffic_sample"] = samples[0].as_data()
        # A change cannot weaken its own gate, so looser settings and removals count only once it is live.
        try:
            held_back, removals = await push_for_release(agent, project.suite), await agent.own_removals()
        except RefusedError as error:
            if override_reason is None:
                raise
            held_back, removals = [], []
            options.meter.announce(f"The server refused this project's tests and settings, and keeps its own. {error}")
        if held_back:
            options.meter.announce(f"This gate uses the server's own values for: {', '.join(held_back)}")
        result = ReleaseResult.model_validate(await run_on_server(api, path, body, options.meter))
        if not result.error:
            await finish_release(agent, project.suite, bool(held_back), removals, reason, options.meter)
        return result

    result = _watched(flags, release)
    if result.gate_report:
        _present(api, result.gate_report, flags.outputs, result)
    conclude_release(result, flags.outputs)


def _connect(remote: Remote, flags: RunFlags) -> Api:
    if flags.resume:
        raise InputError("--resume is for local runs. A run on a server goes on by itself after a crash.")
    prepare(flags.outputs)
    return Api(remote.address)


def _local_baseline(config: Path, name: str, allow_new: bool) -> Baseline:
    """Loads a baseline from files or git. Its store is thrown away, since the server keeps the record."""
    with (
        tempfile.TemporaryDirectory(prefix="seatrial-") as scratch,
        open_project(config, database_url=f"sqlite:///{scratch}/store.db") as workspace,
    ):
        return with_baseline_traffic(workspace, resolve_baseline(workspace, name, allow_new))


def _request_fields(options: RunOptions, accept: Mapping[str, str]) -> dict[str, Any]:
    accepted = [each.as_data() for each in acceptances(accept)]
    switches = {name: True for name in ("fresh", "fail_fast") if getattr(options, name)}
    return {"accept": accepted, "concurrency": options.concurrency, "max_cost": options.max_cost} | switches


def _watched(flags: RunFlags, action: Callable[[RunOptions], Awaitable[T]]) -> T:
    try:
        return run_watched(flags, action)
    except NoVerdictError as error:
        _print_error(str(error))
        sys.exit(EXIT_CODES["inconclusive"])


def _present(api: Api, report: GateReport, outputs: Outputs, document: Document) -> None:
    try:
        present(remote_view(api, report), outputs, document, short=True)
    except (RefusedError, UnreachableError) as error:
        # The verdict stands, so the exit code does too.
        _print_error(
            f"The gate's result: {report.headline()}. The evidence of {report.run_id} could not be fetched. {error}"
        )


def _print_error(problem: str) -> None:
    with printed_page(err=True) as page:
        page.text(problem, "error")
