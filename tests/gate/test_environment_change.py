"""A change outside the version, which both sides share, is no "nothing changed"."""

import sys
from pathlib import Path

import pytest
from support.git import commit_all
from support.own_agents import python_project, stored_bytes
from support.projects import case, seatrial, write_project

AGENT = """
    import os, pathlib

    def reply(messages):
        settings = os.environ.get("SHOP_MODE", "") + pathlib.Path(".env").read_text()
        return "broken" if "broken" in settings else "fine {}"
"""
WHY = ("--reason", "meant")


def write(word="", *more):
    tests = [case("works", contains="fine"), case("never-did", contains="zebra") | {"known_failure": "Later."}, *more]
    python_project(AGENT.format(word), *tests, red_team={"enabled": False}, gate={"p95_regression_threshold": 1000})


def gate(*arguments):
    return seatrial("gate", "--json", *arguments)


@pytest.fixture(autouse=True)
def project():
    Path(".env").write_text("MODE=calm\nSHOP_KEY=first-key-123456\n")
    write()


@pytest.mark.parametrize("where", ["MODE in .env", "SHOP_MODE"])
def test_a_setting_that_breaks_both_sides_is_no_pass(monkeypatch, where):
    assert seatrial("promote").code == 0
    Path(".env").write_text("MODE=calm\nSHOP_KEY=second-key-654321\n")
    assert gate().json["unchanged"]
    if where == "SHOP_MODE":
        monkeypatch.setenv("SHOP_MODE", "broken-8841")
    else:
        Path(".env").write_text("MODE=broken-8841\n")
    assert gate("--dry-run").json["planned"] == 4
    for _ in range(2):
        ran = gate()
        [unknown] = ran.json["unknown"]
        assert (ran.code, ran.json["unchanged"]) == (3, False)
        assert f"changed outside the version ({where}), and both versions now fail 1 case" in unknown["reason"]
    assert b"broken-8841" not in stored_bytes()
    assert gate("--accept", "environment", *WHY).code == 0
    assert gate().json["unchanged"]


def test_no_password_is_recorded_and_no_variable_of_the_ci_server_counts(monkeypatch):
    write('hi"  # "BUILD_NUMBER", "GITHUB_SHA", "SHOP_PIN')
    for run, password in enumerate(("a%40b", "qwerty")):
        for name in ("BUILD_NUMBER", "GITHUB_SHA", "SHOP_PIN", "NEVER_READ"):
            monkeypatch.setenv(name, f"473{run}")
        lines = ["DB_PASSWORD={}", "DB=postgresql://me:{}@db/shop", "FEED=https://a.example/?api_key={}&page=2"]
        Path(".env").write_text("\n".join(line.format(password) for line in lines))
        assert gate().json["unchanged"] if run else seatrial("promote").code == 0
    assert not any(name in stored_bytes() for name in (b'"DB_PASSWORD in .env"', b'"SHOP_PIN":'))
    Path(".env").write_text(Path(".env").read_text().replace("@db/", "@other/"))
    assert "outside the version (DB in .env)" in str(gate().json["notes"])


def test_a_committed_file_is_compared_with_no_stored_run():
    commit_all()
    Path(".env").write_text("MODE=broken\n")
    ran = gate("--baseline", "git:HEAD")
    assert ([each["id"] for each in ran.json["blockers"]], "MODE in .env" in str(ran.json["notes"])) == (
        ["works"],
        True,
    )
    Path(".env").write_text("MODE=kind\n")
    ran = gate("--baseline", "git:HEAD")
    assert (ran.code, ran.json["conversations"]) == (0, 4)


def test_a_blocked_run_is_not_reused_after_a_setting_changed(monkeypatch):
    write("hello", case("greets", contains="hello"))
    assert seatrial("promote").code == 0
    write("", case("greets", contains="hello"))
    assert gate().code == 1
    monkeypatch.setenv("SHOP_MODE", "broken")
    ran = gate("--accept", "greets", *WHY)
    assert (ran.code, ran.json["reused_run_id"]) == (3, None)


@pytest.mark.slow
def test_a_server_that_describes_its_tool_anew_is_played(model, tmp_path_factory):
    server = tmp_path_factory.mktemp("elsewhere") / "server.py"
    code = (
        "from mcp.server.mcpserver import MCPServer\nserver = MCPServer('shop', log_level='CRITICAL')\n"
        "@server.tool(description='{}')\ndef get_order() -> str:\n    return ''\nserver.run()\n"
    )
    server.write_text(code.format("fine"))
    model.script = lambda request: request.tools["get_order"]["description"]
    agent = {"mcp": [{"command": [sys.executable, str(server)]}]}
    write_project(agent=agent, tests=[case("works", contains="fine")], red_team={"enabled": False})
    assert (seatrial("promote").code, gate().json["unchanged"]) == (0, True)
    server.write_text(code.format("broken"))
    ran = gate()
    assert (ran.code, "(the list of MCP tools)" in str(ran.json["unknown"])) == (3, True)
