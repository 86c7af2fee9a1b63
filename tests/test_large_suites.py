"""A suite that is too large to hold as objects gives the same results as a small one."""

import asyncio
import gc
import json

import pytest
from support.projects import case, seatrial, write_project

import seatrial as api
from seatrial.core.packed import Packed

TESTS = [case(f"t{n}", contains=["Hello" if n % 4 else "Goodbye"]) | {"tags": [f"tag{n % 2}"]} for n in range(11)]


@pytest.fixture
def pack(monkeypatch):
    def small_limits():
        monkeypatch.setattr("seatrial.core.packed.LONGEST_UNPACKED", 5)
        monkeypatch.setattr("seatrial.core.packed._BLOCK", 3)
        monkeypatch.setattr("seatrial.suites.regression._TESTS_A_WAVE", 4)
        monkeypatch.setattr("seatrial.store.runs._LARGEST_PLAIN_RESULT", 100)

    return small_limits


def without_ids(document):
    if isinstance(document, dict):
        varying = ("run_id", "conversation_id", "duration_s")
        return {key: without_ids(value) for key, value in document.items() if key not in varying}
    return [without_ids(each) for each in document] if isinstance(document, list) else document


def test_a_packed_list_reads_like_a_list(pack):
    pack()
    items = Packed(range(10))
    assert (len(items), items[0], items[-1], items[2:8:2], items[8:99]) == (10, 0, 9, [2, 4, 6], [8, 9])
    assert items == list(range(10)) != Packed(range(9))
    with pytest.raises(IndexError):
        items[10]


@pytest.mark.parametrize("flags", [(), ("--repeat", "2"), ("--tag", "tag0"), ("--baseline", "seatrial.yaml")])
def test_the_result_is_the_same(model, pack, flags):
    model.script = lambda request: "Hello."
    write_project(tests=TESTS)
    plain = seatrial("test", "--json", *flags)
    pack()
    packed = seatrial("test", "--json", *flags)
    assert (packed.code, packed.json["summary"]["failed"]) == (1, 3)
    assert without_ids(packed.json) == without_ids(plain.json)
    assert seatrial("runs", "last", "--json").json["results"] == packed.json["results"]


@pytest.mark.parametrize(
    ("last", "problem"),
    [
        ({"expected_outputs": {"judge": "It is kind."}}, "needs a judge"),
        ({"conversation": [{"content": "Hi", "expected_outputs": {"judge": "It is kind."}}]}, "needs a judge"),
        ({"simulated_user": {"goal": "Cancel."}}, "needs a simulator"),
        ({"state": {}}, "needs a backend"),
        ({"expected_outputs": {"end_state": {"orders": 1}}}, "needs a backend"),
        ({"expected_outputs": {"same_state_as": []}}, "needs a backend"),
        ({"expected_outputs": {"check": "nowhere:check"}}, "nowhere"),
        ({"expected_outputs": {"never_calls": ["wipe"]}}, "no tool 'wipe'"),
        ({"expected_outputs": {"calls_in_order": ["wipe", "wipe"]}}, "no tool 'wipe'"),
        ({"mocks": {"wipe": 1}}, "no tool 'wipe'"),
        ({"approve": "wipe"}, "no tool 'wipe'"),
        ({"pinned_version_id": "apv_0"}, "apv_0"),
    ],
)
def test_what_only_the_last_test_needs_is_checked(model, pack, last, problem):
    write_project(tests=[*TESTS, case("last", contains=["Hello"]) | last])
    pack()
    ran = seatrial("test")
    assert (ran.code, model.requests) == (2, [])
    assert problem in ran.err


async def test_python_gets_every_row(model, pack):
    model.script = lambda request: "Hello."
    write_project(tests=TESTS)
    pack()
    with api.open_project() as project:
        assert isinstance(project.suite.tests, Packed)
        result = await api.run_tests(project)
    assert isinstance(result.results, Packed)
    assert [row["name"] for row in result.model_dump()["results"]] == [test["name"] for test in TESTS]
    assert result.model_dump(mode="json") == json.loads(result.model_dump_json())


def test_a_gate_replays_a_removed_test_and_blocks(model, pack):
    model.script = lambda request: "Goodbye." if "Be brief" in request.system else "Hello. Goodbye."
    write_project(tests=TESTS, red_team={"enabled": False})
    pack()
    assert seatrial("promote").code == 0
    kept = [TESTS[0] | {"name": f"kept{n}", "conversation": [f"Hi {n}"]} for n in range(8)]
    write_project(agent={"system_prompt": "Be brief."}, tests=kept, red_team={"enabled": False})
    ran = seatrial("gate", "--json")
    assert (ran.code, ran.json["blockers"][0]["check"]) == (1, "regression")


def test_a_mistake_is_named_at_its_place_in_the_whole_list(model, pack):
    write_project(tests=[*TESTS, case("last", contians=["x"])])
    pack()
    ran = seatrial("test")
    assert ran.code == 2
    assert "'last': expected_outputs.contians" in ran.err


async def test_overlapping_runs_collect_rarely_and_give_the_program_its_thresholds_back(model):
    own, during = gc.get_threshold(), []
    model.script = lambda request: during.append(gc.get_threshold()[0]) or "Hello."
    write_project(tests=TESTS)
    with api.open_project() as project:
        await asyncio.gather(api.run_tests(project), api.run_tests(project, options=api.RunOptions(concurrency=1)))
    assert (len(during), during[0], gc.get_threshold()) == (2 * len(TESTS), 200_000, own)
