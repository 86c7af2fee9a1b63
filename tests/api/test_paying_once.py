"""Over REST, a gate pays once too."""

from support.projects import case
from support.server import new_agent, new_version


def test_a_refusal_is_accepted_and_promoted_again_with_no_call(api, model):
    model.script = lambda request: "Refunded." if "generous" in request.system else "You have 30 days."
    path, _ = new_agent(api)
    api.ok("POST", f"{path}/red-team/gate-settings", {"enabled": False})
    api.ok("POST", f"{path}/regression-tests", case("window", contains=["30 days"]))
    promote = f"{path}/versions/{new_version(api, path, 'Be generous.')}/promote"

    expected = api.ok("POST", promote, {"dry_run": True})
    assert (expected["planned"], expected["cost_source"]) == (2, "prices")
    assert api.post(promote, json={"accept": [{"id": "widnow", "reason": "meant"}]}).status_code == 400
    assert not model.requests

    assert api.post(promote, json={"fail_fast": True}).status_code == 422
    model.requests.clear()
    assert api.ok("POST", promote, {"accept": [{"id": "win*", "reason": "meant"}]})["gate_report"]["reused_run_id"]
    assert api.ok("POST", promote, {})["gate_report"]["unchanged"]
    assert not model.requests
    assert api.ok("POST", f"{path}/promotion-gate/run", {"fresh": True})["conversations"] == 2


def test_versions_are_compared(api, model):
    model.script = lambda request: "Refunded." if "generous" in request.system else "You have 30 days."
    path, _ = new_agent(api)
    for number in range(4):
        api.ok("POST", f"{path}/regression-tests", case(f"window {number}", contains=["30 days"]))
    others = [new_version(api, path, prompt) for prompt in ("Be generous.", "Help.")]
    result = api.ok("POST", f"{path}/compare", {"version_ids": others, "margin": 0.3})
    standings = {row["version_id"]: row["standing"] for row in result["results"]}
    assert [standings[each] for each in others] == ["worse", "no_worse"]
