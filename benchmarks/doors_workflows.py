"""More of what doors.py measures: the features that follow a prompt's rules, a simulated customer or real traffic."""

import json

import doors_inputs as inputs
from doors_bench import Bench
from doors_features import AGENT, FAILED, Rows, feature, through_each_door
from doors_inputs import Data

NO_RED_TEAM = {"red_team": {"enabled": False}}


def _follower(rules: int, edited: int = 0) -> Data:
    """An agent that follows a price list. Of its `edited` lines, the last is the only one whose price changes."""
    lines = [f"Topic {number} costs ${number + 1000}{'!' if number < edited else '.'}" for number in range(rules)]
    if edited:
        lines[edited - 1] = f"Topic {edited - 1} is free."
    return {"model": "openai/plays-agent", "system_prompt": "\n".join(lines)}


def _price_tests(count: int) -> list[Data]:
    return [
        {"name": f"price-{n}", "conversation": f"And topic {n}?", "expected_outputs": {"contains": f"${n + 1000}"}}
        for n in range(count)
    ]


def _on_the_server(bench: Bench, agent: Data, suite: Data) -> str:
    path = bench.server.new_agent(agent)
    bench.server.send("PUT", f"{path}/suite", suite)
    return path


def _run_and_page(bench: Bench, route: str, body: Data | None = None) -> Rows:
    yield "REST", (ran := bench.server.request("POST", route, body))
    yield "UI, the run", bench.server.request("GET", f"/ui/runs/{json.loads(ran.out)['run_id']}")


@feature(40, "edited lines, of which one breaks a test")
def blame(bench: Bench, size: int) -> Rows:
    suite = {"tests": _price_tests(size)[-5:]} | NO_RED_TEAM
    bench.project(_follower(size), "baseline.yaml", **suite)
    bench.project(_follower(size, edited=size), **suite)
    bench.cli("gate", "--baseline", "baseline.yaml", code=FAILED)
    yield "CLI", bench.cli("blame")
    yield "Python", bench.python("assert (await seatrial.run_blame(project)).causes")
    path = _on_the_server(bench, _follower(size), suite)
    version = bench.server.data("POST", f"{path}/versions", _follower(size, edited=size))["id"]
    bench.server.send("POST", f"{path}/versions/{version}/promote", None, 422)
    yield from _run_and_page(bench, f"{path}/blame")


@feature(50, "rules, of which tests guard half")
def coverage(bench: Bench, size: int) -> Rows:
    suite = {"tests": _price_tests(size // 2)}
    bench.project(_follower(size), **suite)
    yield "CLI", bench.cli("coverage")
    yield "CLI, kept results", bench.cli("coverage")
    yield "Python", bench.python("await seatrial.run_coverage(project, options=seatrial.RunOptions(fresh=True))")
    yield from _run_and_page(bench, f"{_on_the_server(bench, _follower(size), suite)}/coverage")


@feature(15, "unguarded rules")
def suggest(bench: Bench, size: int) -> Rows:
    suite = {"simulator": {"model": "openai/plays-author"}} | NO_RED_TEAM
    bench.project(_follower(size), **suite)
    yield "CLI", bench.cli("suggest", "--out", "first.yaml")
    yield "Python", bench.python("await seatrial.suggest_tests(project, 'second.yaml')")
    assert (bench.folder / "second.yaml").read_text("utf-8").count("- name:") == size
    yield from _run_and_page(bench, f"{_on_the_server(bench, _follower(size), suite)}/suggest")


@feature(200, "tests, on three models")
def compare(bench: Bench, size: int) -> Rows:
    others = ["openai/a-mock-0", "openai/b-mock-0"]
    prices = {model: {"input": 3 - at, "output": 3 - at} for at, model in enumerate([AGENT["model"], *others])}
    suite = {"tests": inputs.tests(size), "prices": prices} | NO_RED_TEAM
    bench.project(AGENT, **suite)
    yield "CLI", bench.cli("compare", *others)
    yield "Python", bench.python(f"await seatrial.run_compare(project, {others})")
    path = _on_the_server(bench, AGENT, suite)
    ids = [bench.server.data("POST", f"{path}/versions", AGENT | {"model": model})["id"] for model in others]
    yield from _run_and_page(bench, f"{path}/compare", {"version_ids": ids})


@feature(200, "searched conversations, after the pack")
def search(bench: Bench, size: int) -> Rows:
    agent = AGENT | {"tools": inputs.tools(4)}
    bench.project(agent)
    yield "CLI", bench.cli("redteam", "--search", str(size))
    yield "CLI, sarif and html", bench.cli("runs", "last", "--sarif", "finds.sarif", "--html", "finds.html")
    yield "Python", bench.python(f"await seatrial.run_redteam(project, search={size})")
    yield from _run_and_page(bench, f"{bench.server.new_agent(agent)}/red-team/run", {"search": size})


@feature(100, "scenarios, each with its own state")
def scenarios(bench: Bench, size: int) -> Rows:
    model = bench.model_that_says(tool_calls=[inputs.call("tool_1", order_id="A1")])
    orders = {f"A{number}": {"status": "pending", "note": inputs.prose(20)} for number in range(20)}
    scenario = {
        "simulated_user": "Cancel order A1.",
        "state": {"orders": orders},
        "expected_outputs": {"end_state": {"orders": {"A1": {"status": "cancelled"}}}},
    }
    suite = {
        "simulator": {"model": "openai/plays-customer"},
        "backend": {"tools": {"tool_1": {"update": "orders", "id": "order_id", "set": {"status": "cancelled"}}}},
        "tests": [{"name": f"cancels-{number}"} | scenario for number in range(size)],
    }
    yield from through_each_door(bench, "test", {"model": model, "tools": inputs.tools(2)}, suite)


@feature(1000, "recorded conversations")
def traffic(bench: Bench, size: int) -> Rows:
    logs = bench.write("logs.jsonl", inputs.as_lines({"messages": inputs.exchange(n)} for n in range(size)))
    prompt = bench.write("prompt.md", AGENT["system_prompt"])
    yield "CLI, scan", bench.cli("scan", logs)
    yield "Python, scan", bench.python(f"await seatrial.scan_logs('{logs}')", with_project=False)
    yield "CLI, init --from", bench.cli("init", "new", "--model", AGENT["model"], "--from", prompt, logs)
    agent = AGENT | {"model": "openai/plays-clerk", "tools": [{"name": "issue_refund"}]}
    bench.project(agent, "baseline.yaml", traffic=logs, **NO_RED_TEAM)
    bench.project(agent | {"system_prompt": "You help customers, kindly."}, traffic=logs, **NO_RED_TEAM)
    yield "CLI, gate", bench.cli("gate", "--baseline", "baseline.yaml")
    yield "Python, gate", bench.python("await seatrial.run_gate(project, baseline='baseline.yaml')")


@feature(300, "uploaded tests or conversations")
def uploads(bench: Bench, size: int) -> Rows:
    server, path = bench.server, bench.server.new_agent(AGENT | {"tools": [{"name": "issue_refund"}]})
    table = {"name": "tests.csv", "text": inputs.TEST_FORMATS["csv"](inputs.tests(size))}
    logs = {"name": "logs.jsonl", "text": inputs.as_lines({"messages": inputs.exchange(n)} for n in range(size))}
    yield "REST, tests", server.request("POST", f"{path}/regression-tests/upload", {"files": [table]})
    yield "REST, logs", server.request("POST", f"{path}/regression-tests/import", {"files": [logs]})
    yield "UI, tests", server.request("GET", f"/ui{path}/tests")


@feature(8, "turns with two versions")
def playground(bench: Bench, size: int) -> Rows:
    server, agent = bench.server, AGENT | {"tools": inputs.tools(8)}
    path = server.new_agent(agent)
    ids = [server.data("POST", f"{path}/versions", agent | {"system_prompt": text})["id"] for text in ("A.", "B.")]
    session = server.data("POST", f"{path}/playground", {"message": "Hello.", "version_ids": ids})["id"]
    more = {"message": "Where is my order?", "session_id": session}
    yield "REST, the last turn", [server.request("POST", f"{path}/playground", more) for _ in range(size)][-1]
    yield "UI, the session", server.request("GET", f"/ui{path}/playground/{session}")


@feature(10, "tools, in the forms")
def forms(bench: Bench, size: int) -> Rows:
    server, path = bench.server, bench.server.new_agent(AGENT | {"tools": inputs.tools(size)})
    yield "UI, a version's form", server.request("GET", f"/ui{path}/versions/new")
    yield "UI, a test's form", server.request("GET", f"/ui{path}/tests/new")


_OWN_AGENT = """\
import openai

client = openai.AsyncOpenAI()


async def reply(messages):
    prompt = {"role": "system", "content": "You help customers of a shop. " * 500}
    answer = await client.chat.completions.create(model="mock-0", messages=[prompt, *messages])
    return answer.choices[0].message.content
"""


@feature(100, "two-turn tests of a Python agent that uses the OpenAI SDK")
def model_calls(bench: Bench, size: int) -> Rows:
    bench.write("shop.py", _OWN_AGENT)
    bench.project({"python": "shop:reply", "side_effects": "sandboxed"}, tests=inputs.tests(size))
    yield "CLI", bench.cli("test")
    yield "Python", bench.python("assert not (await seatrial.run_tests(project)).exit_code")
