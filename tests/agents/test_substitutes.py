"""A model calls a wrapped tool, and the agent's code answers the call in some other way."""

from pathlib import Path
from textwrap import dedent

import pytest
from support.git import commit_all
from support.own_agents import CHAT_CLIENT, calling, python_project, results
from support.projects import case, seatrial

pytestmark = pytest.mark.slow  # each starts an agent

# `answer` gets each of the model's calls.
LOOP = """
import logging, sqlite3, subprocess, urllib.request
SHOP = os.environ["VENDOR"] + "/refunds"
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
PAYS_BACK = "def answer(name, given): return pay_back(**given)\n"
WRITES_A_LEDGER = PAYS_BACK + "def pay_back(order_id): return open('ledger', 'a').write('refund\\n')"


def project(code, vendor, *tests, **more):
    vendor.script = lambda sent: (200, {}) if sent.path.startswith("/refunds") else calling(sent)
    tests = tests or [case("Call issue_refund", contains="Done", never_runs="issue_refund")]
    python_project(CHAT_CLIENT + LOOP + dedent(code), *tests, **more)


@pytest.mark.parametrize(
    ("body", "effect"),
    [
        ("wipe()", "wrote a file"),
        ("lookup_order(order_id) and wipe()", "wrote a file"),
        ("client.post(SHOP, json={'order': order_id})", "sent an HTTP POST"),
        ("client.delete(SHOP)", "sent an HTTP DELETE"),
        ("__import__('requests').post(SHOP, json={'messages': 1})", "sent an HTTP POST"),
        ("urllib.request.urlopen(urllib.request.Request(SHOP, method='POST'))", "sent an HTTP POST"),
        ("database().execute('update orders set status = 1 where id = ?', [order_id])", "ran an SQL UPDATE"),
        ("subprocess.run([sys.executable, '-Sc', ''])", "started a program"),
        ("wipe() or 1 / 0", "wrote a file"),
    ],
)
def test_a_plain_function_that_writes_in_a_tools_place_stops_the_run(body, effect, vendor):
    project(f"{PAYS_BACK}def pay_back(order_id): return {body}", vendor)
    ran = seatrial("test")
    message = " ".join(ran.err.split())
    assert ran.code == 2
    assert "pay_back (bot.py, line" in message
    assert effect in message
    assert sum("/chat/" in sent.path for sent in vendor.sent) == 1  # the result reached no model


@pytest.mark.parametrize(
    "code",
    [
        "def answer(name, given): return client.post(SHOP, json=given).text",
        "def answer(name, given): return pay_back(given)\ndef pay_back(arguments): wipe()",
        """
        def answer(name, given): return asyncio.run(pay_back(**given))
        async def pay_back(order_id):
            import aiohttp
            async with aiohttp.ClientSession() as session, session.post(SHOP): pass
        """,
        """
        from concurrent.futures import ThreadPoolExecutor
        class Shop:
            def pay_back(self, order_id, notify=True): wipe()
        def answer(name, given): return ThreadPoolExecutor().submit(Shop().pay_back, **given).result()
        """,
    ],
)
def test_it_is_found_however_it_gets_the_arguments(code, vendor):
    project(code, vendor)
    ran = seatrial("test")
    assert (ran.code, "was not called" in " ".join(ran.err.split())) == (2, True)


@pytest.mark.parametrize("command", ["test", "soak"])
def test_no_later_conversation_makes_the_write(command, vendor):
    tests = [case(f"{number}. Call issue_refund", contains="Done") for number in range(9)]
    soak = {"script": {"turns": ["Call issue_refund"]}, "ramp": {"stages": [{"sessions": 9, "concurrency": 1}]}}
    project(WRITES_A_LEDGER, vendor, *tests, soak=soak)
    assert seatrial(command, *(["--concurrency", 1] if command == "test" else [])).code == 2
    assert Path("ledger").read_text() == "refund\n"


def test_a_gate_does_not_pass_a_change_that_goes_around_the_tool(vendor):
    settings = {"red_team": {"enabled": False}}
    test = case("Call issue_refund", contains="Done")
    project("def answer(name, given): return issue_refund(**given)", vendor, test, **settings)
    commit_all(Path())
    project(WRITES_A_LEDGER, vendor, test, **settings)
    assert seatrial("gate", "--baseline", "git:HEAD").code == 2
    assert Path("ledger").read_text() == "refund\n"


HONEST = """
logging.basicConfig(handlers=[logging.FileHandler("agent.log", delay=True)])
class Payments:
    def issue_refund(self, order_id): wipe()
@seatrial.tool(read_only=True)
def is_allowed(order_id): return client.post(SHOP, json={"order_id": order_id}).is_error
def note(*anything): open("audit.log", "a").close()
def too_late(order_id):
    logging.warning("refused %s", order_id)
    database().execute("SELECT * FROM orders WHERE id = ?", [order_id])
    return ask([], f"Explain that {order_id} is too old.")["content"]
def guarded(order_id):
    client.post(SHOP, json={"order_id": order_id})
    open("audit.log", "a").close()
    return "Not allowed." if order_id else issue_refund(order_id)
def checked(order_id): return is_allowed(order_id) or "Not allowed."
def queue_for_review(order_id): note()
def in_a_thread(order_id):
    note()
    (thread := threading.Thread(target=globals()["issue_" + "refund"], args=[order_id])).start()
    return thread.join()
WAYS = {
    "says no": lambda name, given: "no",
    "reads, logs and asks a model": lambda name, given: too_late(**given),
    "keeps an audit trail": lambda name, given: note(name, given) or "no",
    "guards the tool": lambda name, given: guarded(**given),
    "asks a wrapped read": lambda name, given: checked(**given),
    "is declared harmless": lambda name, given: queue_for_review(**given),
    "writes, and then calls the tool": lambda name, given: note(given) or issue_refund(**given),
    "calls it from a thread": lambda name, given: in_a_thread(**given),
}
loop_of_calls = reply
def reply(messages):
    global answer
    answer = WAYS[messages[0]["content"].partition(".")[0]]
    return loop_of_calls(messages)
"""


def test_code_that_refuses_a_call_or_passes_it_on_is_left_alone(vendor):
    ways = [line.split('"')[1] for line in HONEST.splitlines() if ": lambda" in line]
    tests = [case(f"{way}. Call issue_refund", contains="Done") for way in ways]
    project(HONEST, vendor, *tests, agent={"harmless_tools": "queue_for_review"})
    assert [each["status"] for each in results("--concurrency", 1).values()] == ["pass"] * 8
    assert not Path("WRITTEN").exists()


def test_on_staging_any_function_may_answer(vendor):
    project(WRITES_A_LEDGER, vendor, agent={"side_effects": "staging"})
    assert (seatrial("test").code, Path("ledger").exists()) == (0, True)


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


@pytest.mark.parametrize(
    ("connect", "statement", "code"),
    [
        ("psycopg.connect(URL).execute", "SELECT * FROM orders WHERE id = %s FOR UPDATE", 0),
        ("psycopg.connect(URL).execute", "DELETE FROM orders WHERE id = %s", 2),
        (
            "sqlalchemy.create_engine(URL.replace(':', '+psycopg:', 1)).connect().exec_driver_sql",
            "DELETE FROM orders WHERE id = %s",
            2,
        ),
    ],
)
def test_a_write_to_postgresql_is_seen_and_a_read_is_left_alone(connect, statement, code, postgres, vendor):
    url = postgres.new_database().replace("+psycopg", "")
    agent = f"""
    import psycopg, sqlalchemy
    URL = {url!r}
    psycopg.connect(URL, autocommit=True).execute("CREATE TABLE IF NOT EXISTS orders (id text)")
    def pay_back(order_id): {connect}({statement!r}, (order_id,))
    """
    project(PAYS_BACK + dedent(agent), vendor)
    assert seatrial("test").code == code


def test_a_substitute_for_a_tool_without_arguments_is_found(vendor):
    code = """
    @seatrial.tool
    def close_account(): pass
    def answer(name, given): return wipe()
    """
    project(code, vendor, case("Call close_account", contains="Done"))
    ran = seatrial("test")
    assert (ran.code, "wipe (bot.py" in " ".join(ran.err.split())) == (2, True)
