"""Bodies that are much work: which are refused, which leave the API's process, and what is never done twice."""

import json
from types import SimpleNamespace
from unittest.mock import AsyncMock

import anyio
import pytest
from support.projects import case

from seatrial.core import patterns
from seatrial.core.errors import InputError
from seatrial.server.bodies import Body, Parsed, run_action
from seatrial.service.hosted.errors import TooLargeError
from seatrial.service.hosted.settings import Settings
from seatrial.service.hosted.starting import GateRequest
from seatrial.service.hosted.validation import check_size, validate
from seatrial.spec.agent import AgentVersion
from seatrial.spec.regression import RegressionTest
from seatrial.spec.suite import Suite
from seatrial.store.database import Store


def body(data):
    return Body(json.dumps(data).encode())


def test_a_large_body_is_checked_up_to_the_first_mistake_of_each_list():
    def mistakes(count):
        with pytest.raises(InputError) as raised:
            validate(GateRequest, {"suite": {"tests": [case("a", contains=["fine"] + [""] * count)]}})
        return raised.value.problems

    assert len(mistakes(3)) == 3
    assert mistakes(20_000) == ["suite.tests[0].expected_outputs.contains[1]: must not be empty"]


def test_a_large_good_body_gives_the_same_model():
    data = {"tests": [case(f"t{n}", contains="a", calls="x") | {"mocks": {"x": {"type": "list"}}} for n in range(2000)]}
    assert validate(Suite, data) == Suite.model_validate(data)


@pytest.mark.parametrize(
    ("data", "limit"),
    [
        ({f"k{n}": 1 for n in range(20_001)}, "20,000 keys"),
        ({"matches": [f"a{{19000}}{n}" for n in range(110)]}, "regular expressions"),
        ([[None] * 1001] * 1000, "1,000,000 values"),
        (["x" * 2000] * 1000, "1 MB"),
    ],
)
def test_data_past_a_limit_is_refused(data, limit):
    with pytest.raises(TooLargeError, match=limit):
        check_size(data, 1)


def test_only_heavy_work_leaves_the_process(tmp_path, monkeypatch):
    monkeypatch.setattr("anyio.to_process.run_sync", AsyncMock(return_value="apart"))
    store = Store(f"sqlite:///{tmp_path}/store.db")
    caller = SimpleNamespace(store=store, settings=Settings(), key=None, request=None)
    light = [body({"matches": "a+", "content": "a" * 50_000}), Parsed({"a": 1})]
    heavy = [
        body({"tests": [{"never_matches": "a{19000}"}]}),
        body([0] * 10_001),
        Parsed({"contains": ["a"] * 10_001}),
    ]

    async def places():
        return [
            await anyio.to_thread.run_sync(run_action, lambda *_: "here", caller, (), sent) for sent in light + heavy
        ]

    assert anyio.run(places) == ["here"] * len(light) + ["apart"] * len(heavy)
    store.close()


def test_what_comes_from_the_store_is_not_compiled_again(monkeypatch):
    tool = {"name": "a", "allow_arguments": {"pattern": "b+"}}
    stored = [
        RegressionTest.model_validate(case("a", matches="a+")),
        AgentVersion.model_validate({"model": "openai/x", "tools": [tool]}),
    ]
    monkeypatch.setattr(patterns, "compiled", pytest.fail)
    for each in stored:
        assert type(each).model_validate_json(json.dumps(each.as_data()), context=patterns.FROM_STORE) == each
