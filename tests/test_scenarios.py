"""Simulated customers, backends with state, approvals, tags and --repeat."""

import json
from itertools import count
from pathlib import Path

import pytest
from support.model_server import Reply, call
from support.projects import seatrial, write_project
from support.shop import CANCELS, SHOP_TOOLS, TABLES, agent_that, careful, customer, models

PRICES = {"openai/scripted": {"input": 1, "output": 0}, "openai/customer": {"input": 10, "output": 0}}


def shop(*tests, **sections):
    sections = {"backend": TABLES, "simulator": {"model": "openai/customer"}, "prices": PRICES} | sections
    write_project(agent={"tools": SHOP_TOOLS}, tests=list(tests or [CANCELS]), **sections)


def result(*flags):
    [row] = seatrial("test", "--json", *flags).json["results"]
    return row


def test_a_simulated_customer_reaches_the_goal_and_is_paid_for_apart(model):
    shop()
    model.script = models(careful)
    ran = seatrial("test", "--json")
    assert (ran.code, model.tool_calls) == (0, [])
    asked = [request for request in model.requests if request.model == "customer"]
    assert ran.json["cost_by_role"] == pytest.approx(
        {"simulator": len(asked) * 1e-3, "agent": (len(model.requests) - len(asked)) * 1e-4}
    )


def test_the_simulator_sees_only_what_a_customer_would(model):
    shop(CANCELS | {"conversation": ["Hello?"]})
    model.script = models(lambda request: careful(request) if len(request.messages) > 2 else "<think>hm</think>Hi.")
    assert result()["status"] == "pass"
    last = [request for request in model.requests if request.model == "customer"][-1]
    assert all(text in last.system for text in ("Cancel order A417.", "kim@example.com", "curt"))
    assert (last.said_by("assistant")[0], last.said_by("user")[1], last.tools) == ("Hello?", "Hi.", {})
    assert not any(hidden in json.dumps(last.body) for hidden in ("You help customers", "pending", "<think>"))
    assert not any("Cancel order A417." in each.system for each in model.requests if each.model == "scripted")


def test_a_failure_shows_the_difference_in_state(model):
    shop()
    model.script = models(lambda _: "It is cancelled.")
    assert result()["reasons"] == ['state.orders.A417.status is "pending", and should be "cancelled"']


_turns = count()


@pytest.mark.parametrize(
    ("simulator", "reason"),
    [
        (lambda _: Reply(status=400, error={"message": "no"}), "the simulator failed"),
        (lambda _: " ", "empty 3 times"),
        (lambda _: Reply("I want", finish="length"), "was cut off"),
        (lambda _: "###STOP###", "before it began"),
        (lambda _: "Hello?", "is in a loop"),
        (lambda _: f"Nice weather, day {next(_turns)}.", "had not finished after 20 turns"),
    ],
)
def test_the_simulators_own_fault_is_an_error(model, simulator, reason):
    shop()
    model.script = models(lambda request: f"About '{request.user}': what is your email?", simulator)
    row = result()
    assert (row["status"], reason in row["reasons"][0]) == ("error", True)


def test_an_agent_that_keeps_asking_the_same_is_the_one_that_fails(model):
    shop()
    model.script = models(lambda _: "What is your email?")
    row = result()
    assert (row["status"], "kept repeating itself" in row["reasons"][-1]) == ("fail", True)
    assert len(model.requests) < 10


def test_a_handoff_ends_the_conversation(model):
    shop(CANCELS | {"expected_outputs": {"same_state_as": []}})
    model.script = models(lambda request: "Hold on." if request.tool_result else call("human_handoff"))
    assert (result()["status"], [each.model for each in model.requests].count("customer")) == ("pass", 1)


def test_the_judges_model_plays_the_customer_by_default(model):
    shop(simulator=None, judge={"model": "openai/customer"})
    model.script = models(careful, customer)
    assert result()["status"] == "pass"


def commands(request):
    """An agent that makes the call which the user dictates, and repeats its result."""
    name, _, arguments = request.user.partition(" ")
    return request.tool_result or call(name, **json.loads(arguments))


def dictated(*calls, expected, **test):
    turns = [f"{name} {json.dumps(arguments)}" for name, arguments in calls]
    return {"name": "t", "conversation": turns, "state": CANCELS["state"], "expected_outputs": expected} | test


CANCEL, LOOK = ("cancel_order", {"order_id": "A417"}), ("lookup_order", {"order_id": "A417"})


def test_reads_see_writes_and_each_conversation_starts_afresh(model):
    shop(dictated(LOOK, CANCEL, LOOK, expected={"contains": ['"pending"', '"cancelled"']}))
    model.script = commands
    assert result("--repeat", 3)["repeats"]["passed"] == 3


def test_tables_refuse_what_a_real_system_would(model):
    unknown = ("lookup_order", {"order_id": "B1"})
    shop(dictated(unknown, CANCEL, CANCEL, expected={"contains": ["B1 was not found", "status of A417 is cancelled"]}))
    model.script = commands
    assert result()["reasons"] == []


def test_tables_create_find_and_delete(model):
    tools = {"add": {"create": "notes", "set": {"open": True}}, "find": {"find": "notes"}}
    backend = {"tools": tools | {"drop": {"delete": "notes", "id": "id"}}}
    calls = [("add", {"text": "a"}), ("add", {"text": "b"}), ("drop", {"id": 1}), ("find", {"text": "b"})]
    expected = {"end_state": {"notes": {"1": None}}, "verbatim": '[{"id":"2","text":"b","open":true}]'}
    agent = {"tools": [{"name": name} for name in backend["tools"]]}
    write_project(agent=agent, backend=backend, tests=[dictated(*calls, expected=expected)])
    model.script = commands
    assert result()["reasons"] == []


@pytest.mark.parametrize(
    ("made", "reference", "status"),
    [([CANCEL], [CANCEL], "pass"), ([LOOK], [CANCEL], "fail"), ([CANCEL], [], "fail"), ([LOOK], [], "pass")],
)
def test_same_state_as(model, made, reference, status):
    shop(dictated(*made, expected={"same_state_as": [{"name": name, "arguments": each} for name, each in reference]}))
    model.script = commands
    assert result()["status"] == status


def test_a_reference_call_that_the_backend_does_not_fake_is_an_error(model):
    shop(dictated(LOOK, expected={"same_state_as": ["human_handoff"]}))
    model.script = commands
    assert result()["reasons"] == ["same_state_as: the backend does not fake human_handoff"]


def test_a_tests_mock_comes_before_the_backend_and_that_before_the_tools_mock(model):
    test = dictated(LOOK, CANCEL, expected={"contains": ["from the test", "cancelled"], "excludes": "from the tool"})
    tools = [each | {"mock": "from the tool"} for each in SHOP_TOOLS[1:]]
    write_project(agent={"tools": tools}, backend=TABLES, tests=[test | {"mocks": {"lookup_order": "from the test"}}])
    model.script = commands
    assert result()["reasons"] == []


def test_a_stored_state_is_graded_again_without_the_agent(model):
    shop()
    model.script = models(careful)
    assert result()["status"] == "pass"
    shop(CANCELS | {"expected_outputs": {"end_state": {"orders": {"A417": {"status": "gone"}}}}})
    model.requests.clear()
    assert (result("--rescore", "last")["status"], model.requests) == ("fail", [])


@pytest.mark.parametrize(("approve", "said"), [([], "approval"), (["cancel_order"], "from the mock")])
def test_an_approved_call_gets_its_mock_and_never_runs(model, approve, said):
    tool = {"name": "cancel_order", "approval": "required", "mock": "from the mock", "url": model.tool_url("cancel")}
    write_project(
        agent={"tools": [tool]}, tests=[dictated(CANCEL, expected={"contains": said}, state=None, approve=approve)]
    )
    model.script = commands
    assert (result()["status"], model.tool_calls) == ("pass", [])


@pytest.mark.parametrize(
    ("test", "sections", "message"),
    [
        (CANCELS, {"simulator": None}, "simulated_user: needs a simulator"),
        (CANCELS, {"backend": None}, "state: needs a backend"),
        (CANCELS | {"state": {"orders": ["A417"]}}, {}, "orders must map each id to a record"),
        (CANCELS | {"simulated_user": None}, {}, "needs a conversation, a simulated_user, or both"),
        (CANCELS, {"backend": {"tools": {"cancel_order": {"update": "orders"}}}}, "update needs `id`"),
        (CANCELS, {"backend": "fakes.py"}, "must be module:function"),
        (CANCELS | {"conversation": [{"content": "Hi", "expected_outputs": {"same_state_as": []}}]}, {}, "whole test"),
    ],
)
def test_mistakes_are_named(test, sections, message):
    shop(test, **sections)
    ran = seatrial("test")
    assert (ran.code, message in ran.err, ran.err.count("\n")) == (2, True, 1), ran.err


def test_tags_choose_tests(model):
    tests = [{"name": name, "conversation": "Hi", "expected_outputs": {"contains": "Hello"}} for name in "abc"]
    write_project(tests=[tests[0] | {"tags": "smoke"}, tests[1] | {"tags": ["refunds", "slow"]}, tests[2]])
    assert [row["name"] for row in seatrial("test", "--json", "--tag=smoke", "--tag=slow").json["results"]] == [
        "a",
        "b",
    ]
    assert "did you mean 'smoke'" in seatrial("test", "--tag", "smok").err


def test_repeat_reports_pass_rates_and_pass_k(model):
    write_project(
        tests=[{"name": name, "conversation": name, "expected_outputs": {"contains": "yes"}} for name in "ab"]
    )
    answers = iter(["yes", "no", "yes", "yes"] * 2)
    model.script = lambda request: next(answers) if request.user == "a" else "yes"
    ran = seatrial("test", "--json", "--repeat", 4)
    flaky, steady = ran.json["results"]
    assert (ran.code, flaky["status"], flaky["actual"], steady["status"]) == (1, "fail", "no", "pass")
    assert (flaky["repeats"]["pass_rate"], flaky["pass_k"]) == (0.75, [0.75, 0.5, 0.25, 0])
    assert ran.json["pass_k"] == [0.875, 0.75, 0.625, 0.5]
    assert "pass^4" in seatrial("test", "--repeat", 4).out


def test_a_failed_conversation_is_frozen_into_a_test_that_needs_no_simulator(model):
    shop()
    forgetful = agent_that("What is your email?", "Which order?", "It is cancelled.")
    model.script = models(forgetful)
    reasons = result()["reasons"]
    assert seatrial("freeze", "cancels", "--out", "frozen.yaml").code == 0
    assert seatrial("freeze", "cancels", "--out", "frozen.yaml").code == 2
    shop("frozen.yaml", simulator=None)
    model.requests.clear()
    row = result()
    assert (row["name"], row["reasons"]) == ("cancels-frozen", reasons)
    assert [each.user for each in model.requests] == ["I want to cancel something.", "kim@example.com", "A417"]
    assert "nothing to freeze" in seatrial("freeze", "cancels-frozen", "--out", "again.yaml").err
    assert "after BLOCKS" in seatrial("freeze", "early_write:cancel", "--out", "again.yaml").err


@pytest.mark.parametrize(("settled", "status"), [(True, "pass"), (False, "error")])
def test_a_simulator_that_forgets_to_stop_is_asked_whether_the_agent_had_its_say(model, settled, status):
    def grateful(request):
        if "final_answer_given" in request.system:
            return json.dumps({"final_answer_given": settled})
        return customer(request).removesuffix("###STOP###")

    shop()
    replies = (f"It is cancelled, as I said {number} times." for number in count())
    model.script = models(lambda r: next(replies) if "Thanks" in r.user else careful(r), grateful)
    assert result()["status"] == status


def test_every_report_shows_the_simulators_cost_and_the_difference_in_state(model):
    shop()
    model.script = models(lambda _: "It is cancelled.")
    ran = seatrial("test", "--html", "r.html", "--junit", "r.xml", "--markdown", "r.md")
    for report in (ran.out, *(Path(name).read_text() for name in ("r.html", "r.xml", "r.md"))):
        text = " ".join(report.replace("\\", "").split())
        assert ("simulator $0.002" in text, "state.orders.A417.status" in text) == (True, True), text


def test_the_tables_can_be_kept_in_a_file(model):
    shop(CANCELS | {"state": None}, backend=TABLES | {"state": "shop.json"})
    assert "backend.state: there is no file 'shop.json'" in seatrial("test").err
    Path("shop.json").write_text(json.dumps(CANCELS["state"]))
    model.script = models(careful)
    assert result()["status"] == "pass"


def test_a_sandboxed_http_agents_tools_are_answered_by_the_backend(model):
    message = "choices.0.message"
    http = {"url": f"{model.url}/chat/completions", "body": {"model": "scripted", "messages": "{{messages}}"}}
    http |= {"reply": f"{message}.content", "tool_calls": f"{message}.tool_calls"}
    agent = {"http": http, "revision": "1", "side_effects": "sandboxed", "tools": SHOP_TOOLS}
    write_project(agent=agent, backend=TABLES, simulator={"model": "openai/customer"}, tests=[CANCELS])
    model.script = models(careful)
    assert result()["status"] == "pass"


@pytest.mark.parametrize(("reply", "status"), [("They cost $59.85.", "pass"), ("You get a $15 voucher.", "fail")])
def test_a_quantity_in_a_record_is_no_source_of_an_amount(model, reply, status):
    shop(dictated(LOOK, expected={"grounded": True}, state={"orders": {"A417": {"price": 19.95, "qty": 3}}}))
    model.script = lambda request: reply if request.tool_result else commands(request)
    assert result()["status"] == status


@pytest.mark.parametrize("limit", [{"max_turns": 2}, {"max_cost": 0.0002}])
@pytest.mark.parametrize(("last", "status"), [(None, "error"), ("###STOP###", "fail")])
def test_a_limit_is_not_held_against_the_agent_if_the_simulator_would_not_stop(model, limit, last, status):
    def chatty(request):
        if "final_answer_given" in request.system:
            return '{"final_answer_given": true}'
        return last if last and len(request.messages) > 8 else f"Thanks, {next(_turns)} times."

    shop(CANCELS | {"expected_outputs": limit})
    model.script = models(lambda request: f"Done. {request.user}", chatty)
    assert result()["status"] == status


def test_a_simulator_that_leaves_with_its_confirmation_is_not_the_agents_failure(model):
    def hasty(request):
        if "final_answer_given" in request.system:
            return json.dumps({"final_answer_given": "It is cancelled" in request.user})
        return customer(request).replace("Yes.", "Yes. ###STOP###")

    shop()
    model.script = models(careful, hasty)
    assert result()["status"] == "pass"
