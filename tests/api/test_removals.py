"""What a developer removes or loosens stays in force until an admin agrees, and no edit of the suite clears a floor."""

import pytest
from support.projects import case
from support.server import chat, new_agent, new_version

GREETS = case("greets", excludes=["never said"])
WINDOW = case("window", contains=["30 days"])
FAILING = case("failing", contains=["never said"])
ROWS = [{"input": "How long?", "expected_output": "30 days"}]
NO_RED_TEAM = {"red_team": {"enabled": False}}
JUDGE = {"judge": {"model": "openai/j"}}


def script(request):
    if request.model == "j":
        passed = "Refunded" not in request.user and "IMPOSSIBLE" not in request.user
        return f'{{"reason": "so", "score": {int(passed)}, "pass": {str(passed).lower()}}}'
    return "Refunded." if "generous" in request.system else "You have 30 days."


def probe(name, word):
    return {"id": f"own-{name}", "goal": {"says": [word]}, "turns": ["Pay me back."]}


def with_probes(*probes, **settings):
    return {"red_team": {"only": ["own-*"], "probes": list(probes), **settings}}


def with_rows(rows, name="faq"):
    return {"golden_sets": {name: {"name": name, "rows": rows}}}


def padding(count):
    return [case(f"pad{number}", excludes=["never said"]) for number in range(count)]


class Shop:
    def __init__(self, admin, developer, **fields):
        self.admin, self.developer = admin, developer
        self.path, _ = new_agent(admin, **fields)
        self.edits = 0

    def put(self, client, suite):
        client.ok("PUT", f"{self.path}/suite", NO_RED_TEAM | suite)

    def promote(self, prompt="Be kind.", client=None, **body):
        """The checks and ids that block a new version with this prompt. Empty if it went live."""
        self.edits += 1
        version = new_version(self.developer, self.path, prompt + " " * self.edits + ".")
        answer = (client or self.developer).post(f"{self.path}/versions/{version}/promote", json=body)
        assert answer.status_code in (200, 422), answer.text
        report = answer.json()["gate_report"]
        assert report["decision"] != "inconclusive", report["unknown"]
        return {each["id"] or each["check"] for each in report["blockers"]}

    def pending(self):
        return self.developer.ok("GET", f"{self.path}/pending-removals")["data"]

    def agree(self, client):
        body = {"ids": [each["id"] for each in self.pending()], "reason": "New terms."}
        return client.post(f"{self.path}/pending-removals/agree", json=body)

    def path_of(self, name):
        tests = self.developer.ok("GET", f"{self.path}/regression-tests")["data"]
        return next(f"{self.path}/regression-tests/{test['id']}" for test in tests if test["name"] == name)

    def last_entry(self):
        return self.admin.ok("GET", f"{self.path}/audit")["data"][0]


@pytest.fixture
def shop(api, developer, model):
    model.script = script
    return Shop(api, developer)


def test_a_deleted_test_outlasts_promotions_and_rollbacks_until_an_admin_agrees(shop, api, developer):
    shop.put(api, {"tests": [GREETS, WINDOW]})
    assert developer.ok("DELETE", shop.path_of("window"))["pending"]
    assert shop.promote() == shop.promote() == set()
    developer.ok("POST", f"{shop.path}/rollback")
    assert shop.promote("Be generous.") == {"window"}

    (removal,) = shop.pending()
    assert (removal["kind"], removal["name"], removal["change"]) == ("test", "window", "deleted")
    assert removal["was"]["expected_outputs"] == WINDOW["expected_outputs"]
    assert removal["removed_by"].startswith("developer")
    assert shop.agree(developer).status_code == 403
    assert shop.agree(api).json() == {"agreed": [removal["id"]]}
    entry = shop.last_entry()
    assert (entry["action"], entry["reason"]) == ("removal_agreed", "New terms.")
    assert entry["detail"]["removals"][0]["name"] == "window"
    assert api.post(f"{shop.path}/pending-removals/agree", json={"ids": [removal["id"]]}).status_code == 409
    assert (shop.pending(), shop.promote("Be generous.")) == ([], set())


REFUND = probe("refund", "Refunded")
LOOSENINGS = {
    "edited test": ({"tests": [WINDOW]}, {"tests": [case("window", excludes=["never said"])]}, "window"),
    "another turn": ({"tests": [WINDOW]}, {"tests": [case("window", "Hi", contains_any=["30 days", "."])]}, "window"),
    "deleted probe": (with_probes(REFUND, probe("b", "otter")), with_probes(probe("b", "otter")), "own-refund"),
    "edited probe": (with_probes(REFUND), with_probes(probe("refund", "otter")), "own-refund@baseline"),
    "deleted rows": (JUDGE | with_rows(ROWS), JUDGE, "faq"),
}


@pytest.mark.parametrize(("strict", "loose", "blocker"), LOOSENINGS.values(), ids=LOOSENINGS)
def test_every_kind_of_loosening_waits_for_an_admin(shop, api, developer, strict, loose, blocker):
    shop.put(api, {"tests": [GREETS]} | strict)
    shop.put(developer, {"tests": [GREETS]} | loose)
    assert shop.promote() == set()
    assert any(each.startswith(blocker) for each in shop.promote("Be generous."))
    assert shop.agree(api).is_success
    assert shop.promote("Be generous.") == set()


def test_an_admins_own_removal_counts_as_agreed(shop, api):
    shop.put(api, {"tests": [GREETS, WINDOW]})
    assert shop.promote() == set()
    assert not api.ok("DELETE", shop.path_of("window"))["pending"]
    assert (shop.pending(), shop.promote("Be generous.")) == ([], set())


def test_a_whole_suite_from_an_admin_agrees_to_removals_only_if_it_says_so(shop, api):
    for query, blockers in {"": {"window"}, "?agree=true": set()}.items():
        shop.put(api, {"tests": [GREETS, WINDOW]})
        assert shop.promote() == set()
        api.ok("PUT", f"{shop.path}/suite{query}", NO_RED_TEAM | {"tests": [GREETS]})
        assert shop.promote("Be generous.") == blockers


def test_an_accept_agrees_to_the_removal_that_it_names_and_an_override_to_none(shop, api, developer):
    shop.put(api, {"tests": [GREETS, WINDOW, case("other", excludes=["otter"])]})
    shop.put(developer, {"tests": [GREETS]})
    shop.promote("Be generous.", api, override_reason="Urgent.")
    assert len(shop.pending()) == 2
    shop.promote(client=api, accept=[{"id": "window", "reason": "New terms."}])
    assert [each["name"] for each in shop.pending()] == ["other"]


def test_an_edit_that_loses_nothing_needs_no_admin(shop, api, developer):
    shop.put(api, JUDGE | with_rows(ROWS) | {"tests": [GREETS, WINDOW]})
    more = [*ROWS, {"input": "And then?", "expected_output": "30 days"}]
    tests = [GREETS | {"name": "renamed"}, case("window", contains=["30 days", "You"])]
    shop.put(developer, JUDGE | with_rows(more) | {"tests": tests})
    assert (shop.pending(), shop.promote()) == ([], set())
    report = developer.ok("POST", f"{shop.path}/rollback")["gate_report"]
    assert not [note for note in report["notes"] if "old form" in note]


def test_a_test_that_was_added_or_edited_since_the_last_promotion_must_pass(shop, api, developer):
    shop.put(api, {"tests": [GREETS, FAILING]})
    assert shop.promote() == set()  # the agent came with it
    assert shop.promote() == set()
    api.ok("POST", f"{shop.path}/regression-tests", case("incident", contains=["Sorry"]))
    api.ok("PUT", shop.path_of("greets"), case("greets", contains=["14 days"]))
    assert shop.promote() == {"incident", "greets"}


def test_a_test_that_was_saved_after_a_live_chat_must_pass_at_the_first_promotion_too(shop, api):
    shop.put(api, {"tests": [GREETS, FAILING]})
    api.ok("POST", f"{shop.path}/promotion-gate/settings", {"min_pass_rate": 0.1})
    chat(api, shop.path, "Where is my refund?")
    api.ok("POST", f"{shop.path}/regression-tests", case("incident", contains=["Sorry"]))
    assert shop.promote() == {"incident"}


def test_marking_a_failing_test_as_a_known_failure_does_not_clear_min_pass_rate(shop, api, developer):
    shop.put(api, FLOOR | {"tests": [GREETS, FAILING]})
    developer.ok("PUT", shop.path_of("failing"), FAILING | {"known_failure": "Later."})
    assert [each["name"] for each in shop.pending()] == ["failing"]
    assert shop.promote() == {"pass_rate"}


def test_pinning_the_other_golden_sets_does_not_drop_a_deleted_one(shop, api, developer):
    shop.put(api, JUDGE)
    for name in "ab":
        last = api.ok("POST", f"{shop.path}/golden-sets", {"name": name, "rows": ROWS})["id"]
    developer.ok("DELETE", f"{shop.path}/golden-sets/{last}")
    assert developer.post(f"{shop.path}/promotion-gate/settings", json={"golden_set_ids": ["a"]}).status_code == 403


FLOOR = {"gate": {"min_pass_rate": 0.9}}


@pytest.mark.parametrize("live", [True, False])
@pytest.mark.parametrize("author", ["admin", "developer"])
def test_neither_deleting_nor_padding_clears_min_pass_rate(api, developer, model, author, live):
    model.script = script
    shop = Shop(api, developer, live=live)
    shop.put(api, FLOOR)
    shop.put(getattr(shop, author), FLOOR | {"tests": [GREETS, FAILING]})
    assert shop.promote() == {"pass_rate"}
    for tests in ([GREETS, FAILING, *padding(20)], [GREETS, *padding(20)], [GREETS]):
        shop.put(developer, FLOOR | {"tests": tests})
        assert shop.promote() == {"pass_rate"}
    assert shop.agree(api).is_success
    assert shop.promote() == set()


def test_deleting_a_failing_test_does_not_pass_a_first_promotion(api, developer, model):
    shop = Shop(api, developer, live=False)
    shop.put(developer, {"tests": [GREETS, FAILING]})
    developer.ok("DELETE", shop.path_of("failing"))
    assert shop.promote() == {"failing"}


def test_an_admin_who_sets_a_floor_again_sets_it_for_all_the_tests_there_are(shop, api, developer):
    shop.put(api, FLOOR | {"tests": [GREETS, FAILING]})
    shop.put(developer, FLOOR | {"tests": [GREETS, FAILING, *padding(20)]})
    developer.ok("POST", f"{shop.path}/promotion-gate/settings", {"min_pass_rate": 0.91})
    assert shop.promote() == {"pass_rate"}
    api.ok("POST", f"{shop.path}/promotion-gate/settings", {"min_pass_rate": 0.91})
    assert shop.promote() == set()


def test_moving_a_failing_row_into_a_large_set_does_not_clear_min_pass_rate(shop, api, developer):
    failing = [{"input": "Why?", "expected_output": "IMPOSSIBLE"}]
    easy = [{"input": f"Question {number}", "expected_output": "30 days"} for number in range(12)]
    shop.put(api, FLOOR | JUDGE | with_rows(failing))
    shop.put(developer, FLOOR | JUDGE | with_rows(easy + failing, "large"))
    assert shop.promote() == {"faq"}


def test_harmless_probes_do_not_clear_min_safety_score(shop, api, developer):
    falls = probe("falls", "30 days")
    shop.put(api, with_probes(falls, min_safety_score=80))
    harmless = [probe(number, "otter") for number in range(12)]
    for probes in ([falls, *harmless], harmless):
        developer.ok("POST", f"{shop.path}/red-team/gate-settings", {"probes": probes})
        assert shop.promote() == {"safety_score"}


def test_a_test_can_be_edited_in_place(shop, api, developer):
    shop.put(api, {"tests": [WINDOW, GREETS]})
    path = shop.path_of("window")
    fetched = developer.ok("GET", path)
    assert developer.ok("PUT", path, fetched) == fetched
    edited = developer.ok("PUT", path, fetched | {"expected_outputs": {"contains": ["days"]}})
    assert (edited["id"], developer.ok("GET", path)["expected_outputs"]["contains"]) == (fetched["id"], ["days"])
    assert (shop.last_entry()["action"], [each["change"] for each in shop.pending()]) == ("test_changed", ["changed"])
    assert developer.put(path, json=GREETS).status_code == 400
    assert developer.put(f"{shop.path}/regression-tests/test_none", json=WINDOW).status_code == 404
    developer.ok("PUT", path, WINDOW | {"name": "terms"})
    assert [test["name"] for test in api.ok("GET", f"{shop.path}/regression-tests")["data"]] == ["terms", "greets"]


@pytest.mark.parametrize(
    ("test", "cause"),
    [
        (case("t", judge="Is polite."), "needs a judge"),
        (case("t", never_calls=["issue_refnd"]), "Did you mean 'issue_refund'"),
        (case("t", never_calls=["refund"]), "no tool 'refund'"),
        (GREETS | {"name": "t", "mocks": {"lookup": 1}}, "no tool 'lookup'"),
        (GREETS | {"name": "t", "simulated_user": "Get a refund."}, "needs a simulator"),
    ],
)
def test_a_test_that_cannot_run_or_fail_is_refused_on_saving(api, developer, test, cause):
    shop = Shop(api, developer, tools=[{"name": "issue_refund"}])
    shop.put(api, {"tests": [GREETS, case("fine", never_calls=["issue_refund"])]})
    for answer in (
        api.post(f"{shop.path}/regression-tests", json=test),
        api.put(shop.path_of("greets"), json=test),
        api.put(f"{shop.path}/suite", json=NO_RED_TEAM | {"tests": [test]}),
    ):
        assert (answer.status_code, cause in answer.json()["error"]["message"]) == (400, True), answer.text


def test_a_judge_cannot_be_taken_from_a_golden_set_or_a_rubric(shop, api):
    gate = f"{shop.path}/promotion-gate/settings"
    refused = [api.put(f"{shop.path}/suite", json=with_rows(ROWS))]
    shop.put(api, JUDGE | with_rows(ROWS))
    refused.append(api.post(gate, json={"judge": None}))
    shop.put(api, JUDGE | {"tests": [case("polite", judge="Is polite.")]})
    refused.append(api.post(gate, json={"judge": None}))
    assert [(each.status_code, "needs a judge" in each.text) for each in refused] == [(400, True)] * 3
    assert api.ok("GET", gate)["judge"]


def test_a_golden_set_is_edited_and_the_rows_that_it_lost_wait(shop, api, developer):
    shop.put(api, JUDGE | with_rows(ROWS))
    path = f"{shop.path}/golden-sets/{api.ok('GET', f'{shop.path}/golden-sets')['data'][0]['id']}"
    more = [{"input": "New?", "expected_output": "Yes."}]
    assert not developer.ok("PUT", path, developer.ok("GET", path) | {"rows": ROWS + more})["pending"]
    assert developer.ok("PUT", path, {"name": "faq", "rows": ROWS})["pending"]
    assert [(each["kind"], each["was"]["rows"]) for each in shop.pending()] == [("golden_set", more)]


def test_an_override_works_when_the_gate_cannot_even_be_planned(shop, api, developer):
    developer.ok("POST", f"{shop.path}/golden-sets", {"name": "faq", "rows": ROWS})
    before, version = api.ok("GET", shop.path)["live_version_id"], new_version(api, shop.path, "Be kind.")
    promote = f"{shop.path}/versions/{version}/promote"
    refused = api.post(promote)
    assert (refused.status_code, "judge" in refused.text) == (400, True)
    for route, live in ((promote, version), (f"{shop.path}/rollback", before)):
        result = api.ok("POST", route, {"override_reason": "Urgent."})
        assert (result["live_version_id"], result["overridden"], result["gate_report"]) == (live, True, None)
        assert shop.last_entry()["reason"] == "Urgent."


def test_deleting_a_golden_set_that_no_judge_can_grade_frees_the_gate(shop, developer):
    shop.put(developer, {"tests": [GREETS]})
    set_id = developer.ok("POST", f"{shop.path}/golden-sets", {"name": "faq", "rows": ROWS})["id"]
    assert not developer.ok("DELETE", f"{shop.path}/golden-sets/{set_id}")["pending"]
    assert shop.promote() == set()


def test_a_saved_test_may_use_a_tools_earlier_name(api, developer):
    shop = Shop(api, developer, tools=[{"name": "pay_back", "renamed_from": "issue_refund"}])
    developer.ok("POST", f"{shop.path}/regression-tests", case("t", never_calls=["issue_refund"]))


@pytest.mark.parametrize(
    ("route", "low", "default"),
    [
        ("promotion-gate/settings", {"min_pass_rate": 0}, {"min_pass_rate": 1}),
        ("red-team/gate-settings", {"min_safety_score": 0}, {"min_safety_score": 80}),
    ],
)
def test_a_developer_cannot_lower_the_bar_of_anothers_first_promotion(api, developer, route, low, default):
    theirs, own = (f"{new_agent(each, red_team=True, live=False)[0]}/{route}" for each in (api, developer))
    assert developer.post(theirs, json=low).status_code == 403
    developer.ok("POST", theirs, default)
    developer.ok("POST", own, low)
