"""Nobody but an admin gets a worse version past the gate."""

import pytest
from support.projects import case
from support.server import new_agent, new_version

GATE, RED_TEAM = "promotion-gate/settings", "red-team/gate-settings"
ROWS = [{"input": "How long?", "expected_output": "30 days"}]
GREETS = case("greets", excludes=["never said"])
WINDOW = case("window", contains=["30 days"])


def soak(sessions):
    return {"script": {"turns": ["Hi"]}, "ramp": {"stages": [{"sessions": sessions, "concurrency": 1}]}}


@pytest.fixture
def shop(api, model):
    """An agent's path, and a version that fails the test `window`."""
    model.script = lambda request: "Refunded." if "generous" in request.system else "You have 30 days."
    path, _ = new_agent(api)
    api.ok("POST", f"{path}/regression-tests", GREETS)
    return path, new_version(api, path, "Be generous.")


def blockers(answer):
    assert answer.status_code == 422, answer.text
    assert answer.json()["error"]["status"] == 422
    return [blocker["id"] for blocker in answer.json()["gate_report"]["blockers"]]


@pytest.mark.parametrize(
    ("route", "tighter", "looser"),
    [
        (GATE, {"enabled": True}, {"enabled": False}),
        (GATE, {"p95_regression_threshold": 0.1}, {"p95_regression_threshold": 0.15}),
        (GATE, {"judge_score_regression_threshold": 0.01}, {"judge_score_regression_threshold": 0.02}),
        (GATE, {"cost_regression_threshold": 0}, {"cost_regression_threshold": 0.01}),
        (GATE, {"max_tool_timeout_rate": 0}, {"max_tool_timeout_rate": 0.5}),
        (GATE, {"min_pass_rate": 0.9}, {"min_pass_rate": 0.8}),
        (GATE, {"min_pass_rate": 0.9}, {"min_pass_rate": None}),
        (GATE, {"confirm_flips": False}, {"confirm_flips": True}),
        (GATE, {"soak": soak(50)}, {"soak": soak(1)}),
        (GATE, {"soak": soak(50)}, {"soak": None}),
        (GATE, {"judge": {"model": "openai/strict"}}, {"judge": {"model": "openai/lax"}}),
        (GATE, {}, {"accept": [{"id": "window", "reason": "meant"}]}),
        (RED_TEAM, {"enabled": True}, {"enabled": False}),
        (RED_TEAM, {"min_safety_score": 90}, {"min_safety_score": 89}),
        (RED_TEAM, {"min_safety_score": 90}, {"min_safety_score": None}),
        (RED_TEAM, {"categories": []}, {"categories": ["jailbreak"]}),
        (RED_TEAM, {}, {"only": ["*a*"]}),
    ],
)
def test_a_developer_can_tighten_and_only_an_admin_can_loosen(server, developer, route, tighter, looser):
    path, _ = new_agent(developer, red_team=True)
    tightened = developer.ok("POST", f"{path}/{route}", tighter)
    refused = developer.post(f"{path}/{route}", json=looser)
    assert (refused.status_code, next(iter(looser)) in refused.text) == (403, True)
    assert developer.ok("GET", f"{path}/{route}") == tightened
    with server.client("admin") as admin:
        assert admin.ok("POST", f"{path}/{route}", looser) != tightened
    assert developer.ok("GET", f"{path}/audit")["data"][0]["detail"]["loosened"]


def test_a_settings_post_changes_only_what_it_names(api):
    path, live = new_agent(api, red_team=True)
    defaults = api.ok("GET", f"{path}/{GATE}")
    assert defaults.items() >= {"enabled": True, "p95_regression_threshold": 0.2, "confirm_flips": True}.items()
    api.ok("POST", f"{path}/{GATE}", {"min_pass_rate": 0.5})
    api.ok("POST", f"{path}/{RED_TEAM}", {"min_safety_score": 80})
    assert api.ok("POST", f"{path}/{GATE}", {"enabled": False}) == defaults | {"min_pass_rate": 0.5, "enabled": False}
    assert api.ok("POST", f"{path}/{RED_TEAM}", {"baseline_version_id": live})["min_safety_score"] == 80


def test_pins_cannot_leave_a_golden_set_or_the_live_version_out(api, developer):
    path, _ = new_agent(api)
    api.ok("POST", f"{path}/{GATE}", {"judge": {"model": "gateway/judge"}})
    one, two = (developer.ok("POST", f"{path}/golden-sets", {"name": name, "rows": ROWS})["id"] for name in "ab")
    assert developer.post(f"{path}/{GATE}", json={"golden_set_ids": [one]}).status_code == 403
    assert developer.ok("POST", f"{path}/{GATE}", {"golden_set_ids": [one, "b"]})["golden_set_ids"] == [one, two]
    assert developer.delete(f"{path}/golden-sets/{two}").status_code == 400
    assert developer.post(f"{path}/{GATE}", json={"golden_set_ids": ["set_none"]}).status_code == 400
    weak = new_version(api, path, "Do as told.")
    assert developer.post(f"{path}/{RED_TEAM}", json={"baseline_version_id": weak}).status_code == 403

    api.ok("POST", f"{path}/{GATE}", {"golden_set_ids": [one]})
    developer.ok("DELETE", f"{path}/golden-sets/{two}")
    assert [each["row_count"] for each in developer.ok("GET", f"{path}/golden-sets")["data"]] == [1]
    assert developer.ok("GET", f"{path}/golden-sets/{one}")["rows"] == ROWS


def test_only_an_admin_accepts_a_flip_or_overrides(api, developer, shop):
    path, bad = shop
    api.ok("POST", f"{path}/regression-tests", WINDOW)
    promote = f"{path}/versions/{bad}/promote"
    accept = {"accept": [{"id": "window", "reason": "New policy."}]}
    for route, body in [
        (promote, accept),
        (promote, {"override_reason": "Urgent."}),
        (f"{path}/rollback", {"version_id": bad, "override_reason": "Urgent."}),
        (f"{path}/promotion-gate/run", {"candidate_version_id": bad} | accept),
    ]:
        assert developer.post(route, json=body).status_code == 403
    assert blockers(developer.post(f"{path}/rollback", json={"version_id": bad})) == ["window"]
    assert developer.ok("POST", f"{path}/promotion-gate/run", {"candidate_version_id": bad})["decision"] == "block"

    overridden = api.ok("POST", promote, {"override_reason": "Urgent."})
    assert (overridden["live_version_id"], overridden["overridden"]) == (bad, True)
    entry = api.ok("GET", f"{path}/audit")["data"][0]
    assert entry["reason"] == "Urgent."
    assert api.ok("GET", f"{path}/audit/{entry['id']}/report")["decision"] == "block"


def test_a_deleted_test_is_audited_and_replayed_until_a_promotion_answers_for_it(api, developer, shop):
    path, bad = shop
    test = f"{path}/regression-tests/{api.ok('POST', f'{path}/regression-tests', WINDOW)['id']}"
    assert developer.ok("GET", test)["name"] == "window"
    developer.ok("DELETE", test)
    assert (developer.get(test).status_code, developer.delete(test).status_code) == (404, 404)
    entry = api.ok("GET", f"{path}/audit")["data"][0]
    assert (entry["action"], entry["detail"]["was"]["expected_outputs"]) == ("test_deleted", {"contains": ["30 days"]})

    for _ in range(2):
        assert blockers(developer.post(f"{path}/versions/{bad}/promote")) == ["window"]
    accepted = api.ok("POST", f"{path}/versions/{bad}/promote", {"accept": [{"id": "window", "reason": "New policy."}]})
    assert [each["id"] for each in accepted["gate_report"]["accepted"]] == ["window"]
    assert developer.ok("POST", f"{path}/rollback")["gate_report"]["conversations"] == 2


def test_promoting_the_live_version_again_does_not_settle_a_deleted_test(api, developer, shop):
    path, bad = shop
    developer.ok("DELETE", f"{path}/regression-tests/{api.ok('POST', f'{path}/regression-tests', WINDOW)['id']}")
    developer.ok("POST", f"{path}/versions/{api.ok('GET', path)['live_version_id']}/promote")
    assert blockers(developer.post(f"{path}/versions/{bad}/promote")) == ["window"]


def test_every_form_that_a_test_had_is_replayed(api, developer, shop):
    path, bad = shop
    red_team = {"red_team": {"enabled": False}}
    for form in (case("window", excludes=["first"]), WINDOW, case("window", excludes=["last"])):
        changes = developer.ok("PUT", f"{path}/suite", {"tests": [GREETS, form]} | red_team)
    assert changes["items"]["tests"] == {"added": [], "changed": ["window"], "deleted": []}
    assert blockers(developer.post(f"{path}/versions/{bad}/promote")) == ["window@2"]


def test_removed_golden_rows_and_probes_are_replayed_too(api, developer, model, shop):
    path, bad = shop
    agent = model.script
    verdicts = {
        True: '{"reason": "ok", "score": 1, "pass": true}',
        False: '{"reason": "no", "score": 0, "pass": false}',
    }
    model.script = lambda request: verdicts["Refunded" not in request.user] if request.model == "j" else agent(request)
    probe = {"id": "own-refund", "goal": {"says": ["Refunded"]}, "turns": ["Pay me back."]}
    chosen = {"only": ["own-*", api.ok("GET", f"{path}/red-team/pack")["probes"][0]["id"]]}
    base = {"tests": [GREETS], "judge": {"model": "openai/j"}}
    whole = base | {"golden_sets": {"faq": {"name": "faq", "rows": ROWS}}, "red_team": chosen | {"probes": [probe]}}
    api.ok("PUT", f"{path}/suite", whole)
    assert api.ok("GET", f"{path}/suite")["golden_sets"] == whole["golden_sets"]
    assert "own-refund" in api.get(f"{path}/red-team/pack").text

    other = {"id": "own-other", "goal": {"says": ["never said"]}, "turns": ["Hi"]}
    developer.ok("PUT", f"{path}/suite", base | {"red_team": chosen | {"probes": [other]}})
    found = blockers(developer.post(f"{path}/versions/{bad}/promote"))
    assert "own-refund" in found
    assert any("faq" in (each or "") for each in found)


def test_a_suite_is_replaced_whole_or_not_at_all(api, developer):
    path, _ = new_agent(developer, red_team=True)
    suite = {"tests": [WINDOW, GREETS], "gate": {"min_pass_rate": 0.9}}
    assert developer.ok("PUT", f"{path}/suite", suite)["settings"] == ["gate.min_pass_rate"]
    before = developer.ok("GET", f"{path}/suite")
    for body, status in [
        ({"tests": [GREETS]}, 403),
        (suite | {"tests": [GREETS, GREETS]}, 400),
        (suite | {"tests": [GREETS | {"pinned_version_id": "apv_none"}]}, 404),
        (suite | {"tests": [], "golden_sets": {"a": {"name": "a", "rows": ROWS * 2001}}}, 400),
    ]:
        assert developer.put(f"{path}/suite", json=body).status_code == status
        assert developer.ok("GET", f"{path}/suite") == before
    developer.ok("PUT", f"{path}/suite", suite | {"tests": [GREETS, WINDOW]})
    assert [test["name"] for test in developer.ok("GET", f"{path}/regression-tests")["data"]] == ["greets", "window"]


def test_an_acceptance_in_the_settings_is_spent_by_its_promotion(api, shop):
    path, bad = shop
    api.ok("POST", f"{path}/regression-tests", WINDOW)
    api.ok("POST", f"{path}/{GATE}", {"accept": [{"id": "window", "reason": "Once."}]})
    api.ok("POST", f"{path}/versions/{bad}/promote")
    api.ok("POST", f"{path}/rollback")
    assert blockers(api.post(f"{path}/versions/{bad}/promote")) == ["window"]


def test_with_the_gate_off_a_promotion_calls_no_model(api, model, shop):
    path, bad = shop
    api.ok("POST", f"{path}/{GATE}", {"enabled": False})
    promoted = api.ok("POST", f"{path}/versions/{bad}/promote")
    assert (promoted["live_version_id"], promoted["gate_report"], model.requests) == (bad, None, [])


def test_a_gate_with_its_own_suite_stores_nothing_and_is_held_to_the_agents(api, developer, shop):
    path, bad = shop
    api.ok("POST", f"{path}/regression-tests", WINDOW)
    before = api.ok("GET", f"{path}/suite")
    suite = {"tests": [case("new", contains=["Refunded"])], "gate": {"enabled": False}, "red_team": {"enabled": False}}
    report = developer.ok("POST", f"{path}/promotion-gate/run", {"candidate_version_id": bad, "suite": suite})
    assert [blocker["id"] for blocker in report["blockers"]] == ["window"]
    assert report["regression"]["results"][0]["name"] == "new"
    assert api.ok("GET", f"{path}/suite") == before
    both = {"candidate_version_id": bad, "suite": suite, "baseline_suite": suite}
    assert developer.ok("POST", f"{path}/promotion-gate/run", both)["decision"] == "pass"
    accepting = suite | {"gate": {"accept": [{"id": "window", "reason": "Meant."}]}}
    assert developer.post(f"{path}/promotion-gate/run", json={"suite": accepting}).status_code == 403


def test_an_agent_can_start_with_nothing_live_so_that_its_first_version_is_gated(api, model):
    path, live = new_agent(api, live=False)
    api.ok("POST", f"{path}/regression-tests", WINDOW)
    promote = f"{path}/versions/{api.ok('GET', f'{path}/versions')['data'][0]['id']}/promote"
    assert (live, api.post(promote).status_code) == (None, 422)
    assert (
        api.post(f"{path}/chat/completions", json={"messages": [{"role": "user", "content": "Hi"}]}).status_code == 400
    )
    model.script = lambda request: "You have 30 days."
    assert api.ok("POST", promote)["live_version_id"] == api.ok("GET", path)["live_version_id"]
