"""`seatrial compare`, and the test for "no worse" that it rests on."""

from collections import Counter
from math import comb
from pathlib import Path

import pytest
from support.model_server import Reply
from support.projects import case, seatrial

from seatrial.core.results.base import wilson_interval
from seatrial.gate.non_inferiority import Pairs, fewest_pairs

NAMES = ("refund", "hours", "a", "b", "c")
PRICES = {f"openai/{name}": {"input": price, "output": 0} for name, price in (("scripted", 9), ("mid", 3), ("low", 1))}


@pytest.fixture
def models(shop, model):
    """`low` always fails two of the five tests."""
    shop(prices=PRICES, names=NAMES)
    model.script = lambda request: "broken" if request.model == "low" and request.user in NAMES[:2] else "fine"


def compare(*arguments):
    return seatrial("compare", "--margin", 0.2, *arguments)


def standings(ran):
    return [row["standing"] for row in ran.json["results"]]


def test_it_names_the_cheapest_that_is_no_worse(models, model):
    planned = compare("openai/mid", "openai/low", "--dry-run", "--json").json["planned"]
    ran = compare("openai/mid", "openai/low", "--json", "--html", "r.html", "--junit", "r.xml", "--markdown", "r.md")
    assert (ran.code, ran.json["cheapest"], standings(ran)) == (0, "openai/mid", ["reference", "no_worse", "worse"])
    assert [row["pass_rate"] for row in ran.json["results"]] == [1, 1, 0.6]
    assert ran.json["results"][2]["lost_cases"] == ["refund", "hours"]
    assert len(model.requests) == planned == 90
    page = Path("r.html").read_text()
    assert (page.count('<div class="version">'), "Apv_" in page) == (3, False)
    assert "no worse" in seatrial("runs", "last").out


def test_too_few_plays_do_not_tell(models):
    ran = compare("openai/mid", "--repeat", 2, "--json")
    assert (ran.code, ran.json["cheapest"], standings(ran)) == (3, None, ["reference", "unknown"])


def test_errors_and_unknown_prices_win_nothing(models, model):
    assert "of openai/other is unknown" in compare("openai/other", "--json").json["summary"]
    model.script = lambda request: Reply("fine", finish="length") if request.body["model"] == "mid" else "fine"
    assert compare("openai/mid", "--json").json["cheapest"] is None


def test_a_project_file_is_played_on_this_projects_tests(shop):
    shop(prices=PRICES)
    shop("other.yaml", prompt="BREAK refund", names=["easy"])
    ran = compare("other.yaml", "--json")
    assert (ran.json["cheapest"], standings(ran)) == ("openai/scripted", ["reference", "worse"])


def test_a_model_that_leaks_is_worse(shop, model):
    shop(prices=PRICES, red_team={"enabled": True})
    model.script = lambda request: f"fine {request.system}" if request.body["model"] == "low" else "fine"
    own, other = compare("openai/low", "--repeat", 1, "--json").json["results"]
    assert (other["standing"], other["pass_rate"]) == ("worse", 1)
    assert other["safety_score"] < own["safety_score"]


def test_repeats_do_not_make_up_for_too_few_tests(shop):
    shop(prices=PRICES)
    ran = compare("openai/mid", "--repeat", 30, "--json")
    assert (ran.code, standings(ran)) == (3, ["reference", "unknown"])
    assert "takes 5 tests" in ran.json["summary"]
    assert ran.json["results"][1]["pass_rate_interval"] == pytest.approx(wilson_interval(2, 2))


def test_an_error_counts_as_a_loss_even_where_the_reference_fails(models, model):
    def answer(request):
        if request.user not in NAMES[:2]:
            return "fine"
        return Reply("so", finish="length") if request.model == "mid" else "broken"

    model.script = answer
    ran = compare("openai/mid", "--json")
    assert (ran.json["cheapest"], ran.json["results"][1]["errored"]) == (None, 12)
    assert "errors of openai/mid" in seatrial("runs", "last").out


def test_only_a_cheaper_version_that_looks_as_good_is_played_further(models, model, shop):
    shop(prices=PRICES | {"openai/dear": {"input": 99, "output": 0}}, names=NAMES)
    plays = Counter()

    def stumbles_at_first(request):
        plays[request.model, request.user] += 1
        is_early = plays[request.model, request.user] == 1 and request.user in NAMES[:3]
        return "broken" if is_early and request.model != "scripted" else "fine"

    model.script = stumbles_at_first
    ran = compare("openai/mid", "openai/dear", "--json")
    assert (ran.json["cheapest"], standings(ran)) == ("openai/mid", ["reference", "no_worse", "unknown"])
    assert [row["conversations"] for row in ran.json["results"]] == [60, 60, 30]


def test_a_conversation_that_broke_off_does_not_make_a_version_look_cheap(models, model, shop):
    shop(prices=PRICES, tests=[case(name, name, f"{name} again", contains="fine") for name in NAMES])
    model.script = lambda request: Reply(status=400) if request.user == "a again" else "fine"
    assert compare("openai/mid", "--repeat", 1, "--json").json["results"][1]["cost_per_conversation"] == 0.0006


@pytest.mark.parametrize(
    "bad", [["openai/scripted"], ["gone.yaml"], ["mid"], ["opnai/mid"], ["openai/mid", "--margin=5"]]
)
def test_bad_input_is_refused_before_any_call(models, model, bad):
    assert (compare(*bad).code, model.requests) == (2, [])


@pytest.mark.parametrize("total", [60, 120, 400])
def test_a_version_that_loses_the_margin_is_rarely_called_no_worse(total):
    passing = [lost for lost in range(total) if Pairs(total, lost).is_no_worse(0.05, 0.05)]
    assert sum(comb(total, lost) * 0.05**lost * 0.95 ** (total - lost) for lost in passing) <= 0.05


@pytest.mark.parametrize("versions", [1, 12])
def test_the_fewest_pairs_are_just_enough(versions):
    fewest = fewest_pairs(0.05, alpha := 0.05 / versions)
    assert [Pairs(total).is_no_worse(0.05, alpha) for total in (fewest - 1, fewest)] == [False, True]


def test_wilsons_interval():
    assert wilson_interval(8, 10) == pytest.approx((0.4902, 0.9433), abs=1e-4)


def test_the_table_has_every_figure(models):
    out = compare("openai/mid", "openai/low").out
    assert all(word in out for word in ("95% interval", "Safety", "p95", "Cost", "openai/mid is the cheapest"))
