"""Tests as a file that a person can read and edit, and that loads back as the same tests."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from seatrial.core.errors import InputError
from seatrial.spec.loading.files import LINES_ENDINGS, YAML_ENDINGS, shown
from seatrial.spec.regression import RegressionTest
from seatrial.spec.yaml_writing import data_as_yaml
from seatrial.system import written_whole


def as_written(test: RegressionTest) -> dict[str, Any]:
    """The test in the short forms that people use, with what it checks ahead of its bulky mocks."""
    data = test.as_data()
    written: dict[str, Any] = {key: data.pop(key) for key in ("name", "description") if key in data}
    if turns := data.pop("conversation_json", []):
        written["conversation"] = [turn["content"] if turn.keys() == {"content"} else turn for turn in turns]
    written |= {key: data.pop(key) for key in ("simulated_user",) if key in data}
    for expected in (each["expected_outputs"] for each in (data, *turns) if "expected_outputs" in each):
        for key in expected.keys() & {"calls", "never_calls", "never_runs", "only_calls"}:
            expected[key] = [call["name"] if call.keys() == {"name"} else call for call in expected[key]]
    return written | data


def as_yaml(tests: Sequence[RegressionTest]) -> str:
    return "\n".join(data_as_yaml([as_written(test)]) for test in tests)


def write_tests(out: Path, tests: Sequence[RegressionTest]) -> None:
    """Writes the tests in the format that the file's name gives. A full disk leaves an earlier file as it was."""
    if out.suffix.lower() in YAML_ENDINGS:
        content = as_yaml(tests).encode()
    elif out.suffix.lower() in LINES_ENDINGS:
        content = msgspec.json.Encoder().encode_lines(map(as_written, tests))
    else:
        content = msgspec.json.format(msgspec.json.encode(list(map(as_written, tests)))) + b"\n"
    try:
        with written_whole(out) as draft:
            draft.write_bytes(content)
    except OSError as error:
        raise InputError(f"{shown(out)} cannot be written: {error.strerror}.") from None
