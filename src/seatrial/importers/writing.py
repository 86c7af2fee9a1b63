"""Tests as a file that a person can read and edit, and that loads back as the same tests."""

from collections.abc import Sequence
from typing import Any

from seatrial.spec.regression import RegressionTest
from seatrial.spec.yaml_writing import data_as_yaml


def as_written(test: RegressionTest) -> dict[str, Any]:
    """The test in the short forms that people use, with what it checks ahead of its bulky mocks."""
    data = test.as_data()
    written: dict[str, Any] = {key: data.pop(key) for key in ("name", "description") if key in data}
    turns = data.pop("conversation_json")
    written["conversation"] = [turn["content"] if turn.keys() == {"content"} else turn for turn in turns]
    for expected in (each["expected_outputs"] for each in (data, *turns) if "expected_outputs" in each):
        for key in expected.keys() & {"calls", "never_calls", "never_runs"}:
            expected[key] = [call["name"] if call.keys() == {"name"} else call for call in expected[key]]
    return written | data


def as_yaml(tests: Sequence[RegressionTest]) -> str:
    return "\n".join(data_as_yaml([as_written(test)]) for test in tests)
