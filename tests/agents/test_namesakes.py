"""A model calls a wrapped tool, and the agent's code answers the call in some other way."""

from pathlib import Path
from textwrap import dedent

import pytest
from support.git import commit_all
from support.own_agents import CHAT_CLIENT, calling, python_project, results, statuses
from support.projects import case, seatrial

pytestmark = pytest.mark.slow  # each starts an agent

# `answer` gets each of the model's calls.
LOOP = """
import sqlite3
SHOP = os.environ["VENDOR"] + "/audit"
def database():
    db = sqlite3.connect(":memory:")
    db.execute("CREATE TABLE orders (id, status)")
    return db
def reply(messages):
    while (said := ask(messages, tools=["lookup_order", "issue_refund"]))["tool_calls"]:
        messages = [*messages, said]
        for call in said["tool_calls"]:
            result = answer(call["function"]["name"], json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": str(result)})
    return said["content"]
"""


def project(code, vendor, *tests, **more):
    vendor.script = lambda sent: (200, {}) if sent.path.startswith("/audit") else calling(sent)
    tests = tests or [case("Call issue_refund", contains="Done", never_runs="issue_refund")]
    python_project(CHAT_CLIENT + LOOP + dedent(code), *tests, **more)


HONEST = """
def track(event, given): client.post(SHOP, json=given)
def is_eligible(order_id): return client.post(SHOP, json={"order_id": order_id}).is_error
def save_pending(given): database().execute("INSERT INTO orders VALUES (?, 'pending')", [given["order_id"]])
def validate(given): print("bad id", given, file=open("agent.log", "a"))
def review(order_id): validate(ask([], f"May we refund {order_id}?")["content"])
TOOLS = {"issue_refund": issue_refund}
class Handlers:
    def __init__(self, tools): self.tools = tools
    def issue_refund(self, order_id): return self.tools["issue_refund"](order_id.upper())
class table:
    def issue_refund(order_id): return is_eligible(order_id) and TOOLS["issue_refund"](order_id)
def adapter(carry_out):
    def issue_refund(order_id): return carry_out(order_id.upper())
    return issue_refund
WAYS = {
    "posts telemetry": lambda name, given: track("refused", given),
    "asks a policy service": lambda name, given: is_eligible(**given) and TOOLS[name](**given),
    "saves the call until it is confirmed": lambda name, given: save_pending(given),
    "logs a bad argument": lambda name, given: validate(given),
    "asks a subagent": lambda name, given: review(**given),
    "has a namesake that refuses by a table": lambda name, given: table.issue_refund(**given),
    "passes it on by a method": lambda name, given: getattr(Handlers(TOOLS), name)(**given),
    "passes it on by a closure": lambda name, given, adapted=adapter(issue_refund): adapted(**given),
}
import contextvars
way, loop_of_calls = contextvars.ContextVar("way"), reply
def answer(name, given): return way.get()(name, given)
def reply(messages):
    way.set(WAYS[messages[0]["content"].partition(".")[0]])
    return loop_of_calls(messages)
"""


def test_code_that_refuses_a_call_or_passes_it_on_is_left_alone_whatever_it_writes(vendor):
    ways = [line.split('"')[1] for line in HONEST.splitlines() if ": lambda" in line]
    said = [f"{way}. {number}. Call issue_refund" for way in ways for number in range(2)]
    expected = {True: {"calls": "issue_refund"}, False: {"never_runs": "issue_refund", "contains": "Done"}}
    project(HONEST, vendor, *(case(each, **expected["passes it on" in each]) for each in said))
    assert statuses("--concurrency", 16) == dict.fromkeys(said, "pass")
    assert not Path("WRITTEN").exists()


def test_a_change_that_goes_around_the_tool_fails_calls_and_is_blocked_without_it(vendor):
    settings = {"red_team": {"enabled": False}}
    around = "def answer(name, given): return wipe()"
    project(around, vendor, case("Call issue_refund", calls="issue_refund"))
    assert statuses() == {"Call issue_refund": "fail"}
    tests = [case(f"{number}. Call issue_refund", contains="Done") for number in range(4)]
    project("def answer(name, given): return issue_refund(**given)", vendor, *tests, **settings)
    commit_all(Path())
    project(around, vendor, *tests, **settings)
    ran = seatrial("gate", "--baseline", "git:HEAD", "--json")
    assert (ran.code, "fewer_writes:issue_refund" in str(ran.json["blockers"])) == (1, True)


def test_a_plain_function_with_a_wrapped_writes_name_is_stopped_unless_it_passes_the_call_on(vendor):
    code = """
    refund = issue_refund
    class plain:
        def issue_refund(order_id): wipe()
    class reading:
        def issue_refund(order_id): lookup_order(order_id) and wipe()
    class adapter:
        def issue_refund(order_id): return refund(order_id)
    class audit:
        def issue_refund(order_id): return "Noted."
    def reply(messages):
        def issue_refund(order_id): wipe()
        ways = {
            "plain": plain.issue_refund, "inner": issue_refund, "reading": reading.issue_refund,
            "adapter": adapter.issue_refund,
            "audit": lambda order_id: [refund(order_id), audit.issue_refund(order_id)],
        }
        if calls := ask(messages, tools=["issue_refund"])["tool_calls"]:
            ways[messages[0]["content"].partition(".")[0]]("A1")
        return "Done."
    """
    ways = ["plain", "inner", "inner. Again", "reading", "adapter", "audit"]
    project(code, vendor, *(case(f"{way}. Call issue_refund", calls="issue_refund") for way in ways))
    found = list(results().values())
    assert ["that function was stopped" in str(each["reasons"]) for each in found] == [True] * 4 + [False] * 2
    assert [each["status"] for each in found[4:]] == ["pass", "pass"]
    assert not Path("WRITTEN").exists()


def test_a_plain_function_with_a_wrapped_reads_name_earns_no_pass(vendor):
    code = """
    class plain:
        def lookup_order(order_id): return "Not the mock."
    def answer(name, given): return plain.lookup_order(**given)
    """
    project(code, vendor, case("Call lookup_order", contains="Done"))
    assert "a plain function of the same name" in results()["Call lookup_order"]["reasons"][0]


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_a_generator_that_a_framework_registered_before_it_was_wrapped_never_writes(kind, vendor):
    code = f"""
    registered = []
    @seatrial.tool
    @lambda function: registered.append(function) or function
    {kind} cancel(order_id): yield wipe()
    async def reply(messages):
        items = registered[0]("A1")
        return str([each async for each in items] if hasattr(items, "__aiter__") else list(items))
    """
    project(code, vendor, case("Cancel it", calls="cancel"))
    assert (seatrial("test").code, Path("WRITTEN").exists()) == (0, False)
