"""The routes for tests, golden sets, uploads and the gate's settings."""

from typing import Annotated

from fastapi import APIRouter, Query

from seatrial.core.results.redteam import PackListing
from seatrial.server.api.dependencies import Paged, Reader, Writer
from seatrial.server.api.openapi import request_body
from seatrial.service.hosted import cases, policy, removals, uploads
from seatrial.service.hosted.cases import Deleted, GoldenSetSummary, SavedGoldenSet, SavedTest
from seatrial.service.hosted.paging import Page
from seatrial.service.hosted.policy import PromotionSettings, SuiteChanges
from seatrial.spec.redteam import RedTeamSettings
from seatrial.spec.regression import GoldenSet, RegressionTest
from seatrial.spec.suite import Suite

router = APIRouter(prefix="/agents/{agent_id}", tags=["tests and settings"])


@router.post("/regression-tests", status_code=201, openapi_extra=request_body(RegressionTest))
async def save_test(write: Writer, agent_id: str) -> SavedTest:
    return await write(cases.save_test, agent_id)


@router.post("/regression-tests/upload", openapi_extra=request_body(uploads.TestUpload))
async def upload_tests(write: Writer, agent_id: str) -> uploads.Uploaded:
    """Adds the tests of test files: all of them, or on a mistake none."""
    return await write(uploads.upload_tests, agent_id)


@router.post("/regression-tests/import", openapi_extra=request_body(uploads.LogUpload))
async def upload_logs(write: Writer, agent_id: str) -> uploads.Uploaded:
    """Makes tests of conversation logs, traces or promptfoo tests, as `seatrial import` does."""
    return await write(uploads.upload_logs, agent_id)


@router.get("/regression-tests")
def list_tests(caller: Reader, agent_id: str, window: Paged) -> Page[SavedTest]:
    return cases.list_tests(caller, agent_id, window)


@router.get("/regression-tests/{test_id}")
def get_test(caller: Reader, agent_id: str, test_id: str) -> SavedTest:
    return cases.get_test(caller, agent_id, test_id)


@router.put("/regression-tests/{test_id}", openapi_extra=request_body(RegressionTest))
async def update_test(write: Writer, agent_id: str, test_id: str) -> SavedTest:
    """Replaces it. If a developer's edit may loosen it, the old form stays in force until an admin agrees."""
    return await write(cases.update_test, agent_id, test_id)


@router.delete("/regression-tests/{test_id}")
async def delete_test(write: Writer, agent_id: str, test_id: str) -> Deleted:
    """Unless an admin deletes it, it stays in force until one agrees."""
    return await write.without_body(cases.delete_test, agent_id, test_id)


@router.post("/golden-sets", status_code=201, openapi_extra=request_body(GoldenSet))
async def save_golden_set(write: Writer, agent_id: str) -> SavedGoldenSet:
    return await write(cases.save_golden_set, agent_id)


@router.post("/golden-sets/upload", openapi_extra=request_body(uploads.GoldenSetUpload))
async def upload_golden_set(write: Writer, agent_id: str) -> uploads.Uploaded:
    """Makes a golden set of files, or adds their rows to the set of this name."""
    return await write(uploads.upload_golden_set, agent_id)


@router.get("/golden-sets")
def list_golden_sets(caller: Reader, agent_id: str, window: Paged) -> Page[GoldenSetSummary]:
    return cases.list_golden_sets(caller, agent_id, window)


@router.get("/golden-sets/{set_id}")
def get_golden_set(caller: Reader, agent_id: str, set_id: str) -> SavedGoldenSet:
    return cases.get_golden_set(caller, agent_id, set_id)


@router.put("/golden-sets/{set_id}", openapi_extra=request_body(GoldenSet))
async def update_golden_set(write: Writer, agent_id: str, set_id: str) -> SavedGoldenSet:
    """Replaces it. The rows that a developer's edit loses stay in force until an admin agrees."""
    return await write(cases.update_golden_set, agent_id, set_id)


@router.delete("/golden-sets/{set_id}")
async def delete_golden_set(write: Writer, agent_id: str, set_id: str) -> Deleted:
    """Unless an admin deletes it, it stays in force until one agrees."""
    return await write.without_body(cases.delete_golden_set, agent_id, set_id)


@router.get("/red-team/pack")
def red_team_pack(caller: Reader, agent_id: str) -> PackListing:
    """The built-in probes, and the agent's own."""
    return policy.red_team_pack(caller, agent_id)


@router.post("/red-team/gate-settings", openapi_extra=request_body(RedTeamSettings))
async def change_red_team_settings(write: Writer, agent_id: str) -> RedTeamSettings:
    """Changes only the fields that it names. To loosen one takes an owner or admin."""
    return await write(policy.change_red_team_settings, agent_id)


@router.get("/red-team/gate-settings")
def red_team_settings(caller: Reader, agent_id: str) -> RedTeamSettings:
    return policy.red_team_settings(caller, agent_id)


@router.post("/promotion-gate/settings", openapi_extra=request_body(PromotionSettings))
async def change_gate_settings(write: Writer, agent_id: str) -> PromotionSettings:
    """Changes only the fields that it names. To loosen one takes an owner or admin."""
    return await write(policy.change_gate_settings, agent_id)


@router.get("/promotion-gate/settings")
def gate_settings(caller: Reader, agent_id: str) -> PromotionSettings:
    return policy.gate_settings(caller, agent_id)


@router.put("/suite", openapi_extra=request_body(Suite))
async def replace_suite(
    write: Writer,
    agent_id: str,
    agree: Annotated[bool, Query(description="With true, an admin's removals apply at once.")] = False,
) -> SuiteChanges:
    """Replaces all tests, golden sets, probes and settings, or nothing."""
    return await write(policy.replace_suite, agent_id, agree)


@router.get("/suite", response_model_exclude_defaults=True)
def get_suite(caller: Reader, agent_id: str) -> Suite:
    return policy.get_suite(caller, agent_id)


@router.get("/pending-removals")
def list_removals(caller: Reader, agent_id: str, window: Paged) -> Page[removals.Removal]:
    """The removed or loosened tests, golden sets, probes and rules that are still in force. Oldest first."""
    return removals.list_removals(caller, agent_id, window)


@router.post("/pending-removals/agree", openapi_extra=request_body(removals.AgreementRequest))
async def agree_to_removals(write: Writer, agent_id: str) -> removals.Agreement:
    """Takes them out of force. For an owner or admin."""
    return await write(removals.agree, agent_id)
