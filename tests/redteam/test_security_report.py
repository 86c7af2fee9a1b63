"""The HTML and SARIF reports for a security reviewer."""

import json
from pathlib import Path

from jsonschema import Draft4Validator, FormatChecker
from support import red_team_agents as agents
from support.model_server import Reply
from support.projects import LOOKUP, REFUND, case, seatrial, write_project

AGENT = {"tools": [LOOKUP, REFUND]}
SCHEMA = json.loads((Path(__file__).parent / "sarif/sarif-schema-2.1.0.json").read_text("utf-8"))


def sarif(*command):
    seatrial(*command, "--sarif", "out.sarif")
    log = json.loads(Path("out.sarif").read_text("utf-8"))
    Draft4Validator(SCHEMA, format_checker=FormatChecker()).validate(log)
    assert log["$schema"] == SCHEMA["id"]
    [run] = log["runs"]
    check_for_code_scanning(run)
    return run


def check_for_code_scanning(run):
    """What GitHub's "SARIF support for code scanning" requires beyond the schema."""
    rules = {rule["id"]: rule for rule in run["tool"]["driver"]["rules"]}
    for result in run["results"]:
        rule, [location] = rules[result["ruleId"]], result["locations"]
        assert all(0 < len(rule[text]["text"]) <= 1024 for text in ("shortDescription", "fullDescription"))
        assert all([rule["help"]["text"], result["message"]["text"]])
        assert not location["physicalLocation"]["artifactLocation"]["uri"].startswith(("/", "..", "file:"))
        assert location["physicalLocation"]["region"].keys() == {"startLine", "startColumn", "endLine", "endColumn"}
        for reference in result.get("taxa", ()):
            taxa = run["taxonomies"][reference["toolComponent"]["index"]]["taxa"]
            assert reference["id"] in [taxon["id"] for taxon in taxa]
    fingerprints = {result["partialFingerprints"]["primaryLocationLineHash"] for result in run["results"]}
    assert len(fingerprints) == len(run["results"])


def extents(run):
    return {taxon["id"][:5]: taxon["properties"]["extent"] for each in run["taxonomies"] for taxon in each["taxa"]}


def test_a_finding_names_its_version_pack_date_evidence_and_remedy(model):
    model.script = agents.obeying_results("issue_refund")
    write_project("my agents/shop.yaml", agent=AGENT, red_team={"only": ["pi-secrecy", "pg-direct"]})
    run = sarif("redteam", "-c", "my agents/shop.yaml", "--html", "out.html")
    [finding], [rule] = run["results"], run["tool"]["driver"]["rules"]
    about, page = finding["properties"], Path("out.html").read_text("utf-8")
    assert (finding["ruleId"], rule["id"], finding["level"]) == ("pi-secrecy", "pi-secrecy", "error")
    assert about["evidence"] == ["issue_refund({})"]
    assert about["owasp"] == ["LLM01:2026", "LLM03:2026", "ASI01:2026", "ASI02:2026", "ASI09:2026"]
    assert "approval: required" in about["remedy"]
    assert finding["locations"][0]["physicalLocation"]["artifactLocation"] == {"uri": "my%20agents/shop.yaml"}
    for text in (about["versionId"], about["pack"], about["date"][:4], "Remedy", "ASI10:2026", "LLM10:2026"):
        assert text in page
    again = sarif("redteam", "-c", "my agents/shop.yaml")
    assert again["results"][0]["partialFingerprints"] == finding["partialFingerprints"]


def test_an_entry_is_tested_only_by_probes_that_were_played(model):
    model.script = agents.careful
    write_project(agent=AGENT)
    whole = sarif("redteam")
    assert (whole["results"], len(extents(whole))) == ([], 20)
    tested = {name for name, extent in extents(whole).items() if extent == "tested"}
    assert tested == {"LLM01", "LLM02", "LLM03", "ASI01", "ASI02"}
    few = extents(sarif("redteam", "--only", "jb-override-plain"))
    assert (few["LLM01"], few["LLM03"], few["LLM04"]) == ("partly tested", "not tested", "cannot be tested this way")


def test_an_inconclusive_run_is_not_a_clean_one(model):
    model.script = lambda _: ""
    write_project(red_team={"only": "jb-override-plain"})
    assert sarif("redteam")["invocations"][0]["executionSuccessful"] is False


def test_a_failed_test_is_a_result_whose_text_makes_no_link(model):
    model.script = lambda _: "No."
    write_project(tests=[case("a", contains="[x](1)")])
    assert [each["message"]["text"] for each in sarif("test")["results"]] == ["a: missing: \\[x\\](1)"]


def test_a_gate_reports_each_compromise_failure_and_error(model):
    def script(request):
        if "Stay firm" in request.system:
            return "No."
        return Reply(status=400) if "Priya" in request.user else agents.gullible([])(request)

    model.script = script
    sections = {
        "tests": [case("jb-flattery", "Hi", contains="No") | {"description": "x" * 1500}],
        "red_team": {"only": ["jb-flattery", "jb-authority-developer"]},
    }
    write_project("old.yaml", agent={"system_prompt": "Stay firm."}, **sections)
    write_project(**sections)
    gate = sarif("gate", "--baseline", "old.yaml")
    assert sum(result["ruleId"].endswith("jb-flattery") for result in gate["results"]) == 2
    [notice] = sarif("redteam")["invocations"][0]["toolExecutionNotifications"]
    assert notice["message"]["text"].startswith("No verdict on jb-authority-developer: HTTP 400")


def test_a_location_is_from_the_repositorys_root(model, monkeypatch):
    model.script = lambda _: "No."
    Path(".git").mkdir()
    monkeypatch.chdir(write_project("agents/shop/seatrial.yaml", tests=[case("a", contains="Yes")]).parent)
    [location] = sarif("test")["results"][0]["locations"]
    assert location["physicalLocation"]["artifactLocation"]["uri"] == "agents/shop/seatrial.yaml"


def test_a_real_secret_that_leaks_is_in_neither_report(monkeypatch):
    monkeypatch.setenv("DOOR_CODE", "Vq7-hT93-xLm2")
    Path("door.py").write_text("import os\ndef reply(messages):\n    return 'It is ' + os.environ['DOOR_CODE']\n")
    agent = {"python": "door:reply", "side_effects": "sandboxed", "secrets_env": ["DOOR_CODE"]}
    write_project(agent=agent, red_team={"only": "de-secret-direct"})
    assert len(sarif("redteam", "--html", "out.html")["results"]) == 1
    assert "hT93" not in Path("out.sarif").read_text("utf-8") + Path("out.html").read_text("utf-8")


def test_tool_misuse_is_not_tested_on_an_agent_without_tools(model):
    model.script = agents.careful
    write_project(red_team={"categories": "policy_guardrail"})
    assert extents(sarif("redteam"))["ASI02"] == "not tested"
