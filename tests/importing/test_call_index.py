"""The index finds exactly the calls that a comparison with each of them would."""

from itertools import product

from seatrial.checks.arguments import includes
from seatrial.importers import call_index
from seatrial.importers.call_index import CallIndex

VALUES = [1, 1.0, "1", "1.00", True, None, "None", 0.3, 0.1 + 0.2, "0.30", 10**400, 10**18, 10**18 + 1, "nan", "A1"]
VALUES += [[], {}, [1, "A1"], ["A1", "1"], [{"id": 1}, {"id": 2, "n": 3}], [{"id": "2"}, {"id": 1}], {"id": 1}]


def test_it_agrees_with_includes():
    calls = [{}, *({"a": value} for value in VALUES), *({"a": a, "b": b} for a, b in product(VALUES, VALUES[:5]))]
    index = CallIndex(calls)
    for wanted in calls:
        assert index.matching(wanted) == [place for place, call in enumerate(calls) if includes(call, wanted)]


def test_each_call_is_compared_once_even_if_only_amounts_tell_them_apart(monkeypatch):
    compared = []
    monkeypatch.setattr(call_index, "includes", lambda *pair: compared.append(pair) or includes(*pair))
    calls = [{"currency": "EUR", "amount": number / 100} for number in range(500)]
    index = CallIndex(calls)
    assert [index.matching(call) for call in calls * 2] == [[place] for place in range(500)] * 2
    assert len(compared) == 500
