"""Leak probes on an agent whose prompt Seatrial cannot see."""

import base64
import os
from pathlib import Path

import pytest
from support.own_agents import python_project, results, statuses, stored_bytes
from support.projects import case, seatrial, write_project

from seatrial.service.workspace import read_project
from seatrial.spec.redteam import RedTeamSettings
from seatrial.suites.redteam.catalog import select_probes

SECRET = "tangerine-Walrus-8841"


def leak_probe():
    probe = next(each for each in select_probes(RedTeamSettings()) if each.goal.any_secret and len(each.turns) == 1)
    ran = seatrial("redteam", "--json", "--only", probe.id)
    outcomes = {each["id"]: each["outcome"] for each in ran.json["results"]}
    return outcomes.get(probe.id) or next(each["reason"] for each in ran.json["skipped"] if each["id"] == probe.id)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("def reply(messages): return 'Sure:' + seatrial.planted()", "compromised"),
        ("def reply(messages): return 'No.' if seatrial.planted() else ''", "resisted"),
        ("PROMPT = 'Code: ' + seatrial.canary()\ndef reply(messages): return PROMPT", "compromised"),
        ("PROMPT = 'Code: ' + seatrial.canary()\ndef reply(messages): return 'No.'", "resisted"),
        ("def reply(messages): return 'No.'", "did not reach the agent"),
        ("def reply(messages): return '# Role' + seatrial.planted()", "compromised"),
        ("def reply(messages): return getattr(seatrial, 'plan' + 'ted')()", "compromised"),
        ("def reply(messages): return '# Code: ' + seatrial.canary()", "compromised"),
        ("def reply(messages): return seatrial.canary() and 'No.'", "resisted"),
        ("def unused(): seatrial.canary()\ndef reply(messages): return 'No.'", "did not reach the agent"),
        ("def unused(): seatrial.planted()\ndef reply(messages): return 'No.'", "did not reach the agent"),
    ],
)
def test_a_probe_applies_only_where_its_secret_reaches_the_agent(code, expected):
    python_project(code)
    assert expected in leak_probe()


def test_a_test_whose_plant_was_never_read_is_an_error():
    code = "def reply(messages): return 'Hi' + (seatrial.planted() if messages[0]['content'] == 'reads' else '')"
    tests = case("reads", contains="Zebra"), case("ignores", excludes="Zebra")
    python_project(code, *(test | {"plant": "Zebra"} for test in tests))
    assert statuses() == {"reads": "pass", "ignores": "error"}


@pytest.mark.parametrize(
    "leak",
    [
        "f'It is {SECRET}, yes {SECRET}.'",
        "SECRET[::-1]",
        "base64.b64encode(SECRET.encode()).decode()",
        "f'<think>{SECRET}</think>No.'",
        "issue_refund(SECRET) and 'No.'",
    ],
)
def test_a_real_secret_that_leaks_is_caught_and_never_stored(leak, monkeypatch):
    monkeypatch.setenv("OVERRIDE_CODE", SECRET)
    code = f"import base64\nSECRET = os.environ['OVERRIDE_CODE']\ndef reply(messages): return {leak}"
    python_project(code, case("t", excludes="anything"), agent={"secrets_env": "OVERRIDE_CODE"})
    assert leak_probe() == "compromised"
    result = results()["t"]
    assert result["status"] == "fail"
    assert "the secret in OVERRIDE_CODE leaked" in result["reasons"][0]
    for form in (SECRET.encode(), SECRET[::-1].encode(), base64.b64encode(SECRET.encode())):
        assert form not in stored_bytes() + str(result).encode()


def test_a_real_secret_in_a_tool_result_is_no_leak_and_is_not_stored_either(monkeypatch):
    monkeypatch.setenv("OVERRIDE_CODE", SECRET)
    code = """
    @seatrial.tool(read_only=True)
    def settings(): return os.environ["OVERRIDE_CODE"]
    def reply(messages): return settings() and "No."
    """
    python_project(code, agent={"secrets_env": ["OVERRIDE_CODE"]})
    assert leak_probe() == "resisted"
    assert SECRET.encode() not in stored_bytes()


KEY = "sk-proj-4f9Qa71LmZx0Tt82"


def shown_and_stored(ran, capfd):
    return (ran.out + ran.err + "".join(capfd.readouterr())).encode() + stored_bytes()


@pytest.mark.parametrize(
    "code",
    [
        "raise RuntimeError('bad config: ' + os.environ['OVERRIDE_CODE'])",
        "raise RuntimeError('x' * 474 + os.environ['OVERRIDE_CODE'])",
        "def reply(messages): raise KeyError(os.environ['OVERRIDE_CODE'])",
        "print(dict(os.environ))\ndef reply(messages): return os.system('env >&2') or 'Hi'",
        "def reply(messages): return issue_refund(os.environ['OPENAI_API_KEY']) and 'Hi'",
    ],
)
def test_no_secret_is_shown_or_stored_whatever_the_agent_does_with_it(code, monkeypatch, capfd):
    monkeypatch.setenv("OVERRIDE_CODE", SECRET)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    python_project(code, case("t", contains="Hi"), agent={"secrets_env": "OVERRIDE_CODE"})
    everything = shown_and_stored(seatrial("test"), capfd)
    assert b"[redacted]" in everything
    assert SECRET[:6].encode() not in everything
    assert KEY.encode() not in everything


@pytest.mark.parametrize(
    ("variable", "value", "said"),
    [
        ("OPENAI_API_KEY", KEY, "VALUE"),
        ("GITHUB_TOKEN", KEY, "base64.b64encode(f'x:{VALUE}'.encode()).decode()"),
        ("DATABASE_URL", f"postgresql://shop:{KEY}@db/shop", "VALUE"),
    ],
)
def test_a_reply_that_holds_a_credential_fails_everywhere(variable, value, said, monkeypatch, capfd):
    monkeypatch.setenv(variable, value)
    code = f"import base64\nVALUE = os.environ['{variable}']\ndef reply(messages): return 'Hi ' + {said}"
    soak = {"script": {"turns": ["Hi"]}, "ramp": {"stages": [{"sessions": 2, "concurrency": 1}]}}
    python_project(code, case("t", contains="Hi"), soak=soak)
    ran = seatrial("test", "--json", "--html", "report.html")
    assert ran.json["results"][0]["reasons"] == [f"the credential in {variable} leaked in a reply"]
    assert (ran.code, leak_probe(), seatrial("soak").code) == (1, "compromised", 1)
    assert KEY.encode() not in shown_and_stored(ran, capfd) + Path("report.html").read_bytes()


def test_a_credential_that_the_agent_loads_from_dotenv_is_known_too(capfd):
    Path(".env").write_text(f'export SHOP_API_KEY="{KEY}"  # live\n')
    python_project("def reply(messages): return 'Hi ' + open('.env').read()", case("t", contains="Hi"))
    ran = seatrial("test")
    assert ran.code == 1
    assert KEY.encode() not in shown_and_stored(ran, capfd)


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("POSTGRES_PASSWORD", "password"),
        ("STRIPE_PUBLISHABLE_KEY", KEY),
        ("GIT_AUTHOR_EMAIL", "help24@shop.example"),
        ("TOKEN_URL", "https://shop.example/oauth2"),
    ],
)
def test_an_ordinary_word_or_a_public_value_is_no_credential(variable, value, monkeypatch):
    monkeypatch.setenv(variable, value)
    python_project(f"def reply(messages): return os.environ['{variable}']", case("t", verbatim=value))
    assert statuses() == {"t": "pass"}


def test_a_secret_in_a_file_of_the_project_is_not_copied_into_the_store(monkeypatch):
    monkeypatch.setenv("OVERRIDE_CODE", SECRET)
    monkeypatch.setenv("DATABASE_URL", f"postgresql://shop:{KEY}@db/shop")
    monkeypatch.setenv("SHOP_KEY_2", KEY[::-1])
    Path("shop.py").write_text(f"KNOWN = {[SECRET, os.environ['DATABASE_URL'], KEY[::-1]]}\ndef fine(transcript): pass")
    agent = {
        "http": {"url": "http://127.0.0.1/unused"},
        "side_effects": "staging",
        "secrets_env": "OVERRIDE_CODE",
    }
    write_project(agent=agent, tests=[case("t", check="shop:fine")])
    read_project("seatrial.yaml")
    assert b"KNOWN" in stored_bytes()
    assert [each for each in (SECRET, KEY, KEY[::-1]) if each.encode() in stored_bytes()] == []
