"""The benchmark's table in a quick, seeded form."""

import runpy
from pathlib import Path

import pytest

benchmark = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "gate_power.py"))


@pytest.mark.slow
@pytest.mark.parametrize("scenario", benchmark["SCENARIOS"], ids=lambda scenario: scenario.name)
async def test_the_gate_meets_its_target(scenario):
    # The mean of 100 gates varies by about a tenth of a conversation, which is too coarse for the tightest limit.
    is_tight = scenario.must_block is None and scenario.most_conversations < 3
    cell = await benchmark["measure"](scenario, gates=1000 if is_tight else 100)
    assert cell.meets_target, benchmark["table_row"](cell)
