"""Uploaded test files, logs and golden sets."""

import gzip
import json
from base64 import b64encode

import pytest
from support.server import new_agent

pytestmark = pytest.mark.slow  # each upload starts a process

TABLE = "name;user;contains\r\nwindow;How long?;30 days\r\nzip;Which code?;0042\r\n"
TESTS, LOGS, SETS = "regression-tests/upload", "regression-tests/import", "golden-sets/upload"


@pytest.fixture
def path(api):
    return new_agent(api, tools=[{"name": "lookup_order", "read_only": True}])[0]


def files(contents):
    return [{"name": name, "text": text} for name, text in contents.items()]


def saved(api, path):
    return {test["name"]: test for test in api.ok("GET", f"{path}/regression-tests")["data"]}


def chat(said, tool):
    call = {"id": "1", "type": "function", "function": {"name": tool, "arguments": '{"order_id": "A417"}'}}
    messages = [
        {"role": "user", "content": said},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": '{"status": "shipped"}'},
        {"role": "assistant", "content": "Order A417 has shipped."},
    ]
    return json.dumps({"messages": messages}) + "\n"


def test_test_files_are_added_skipped_or_replaced(api, developer, path):
    yaml = "- name: hello\n  conversation: [Hi]\n  expected_outputs: {never_calls: [lookup_order]}\n"
    first = api.ok("POST", f"{path}/{TESTS}", {"files": files({"[a].csv": "\ufeff" + TABLE, "b.yaml": yaml})})
    assert first["added"] == ["window", "zip", "hello"]
    assert saved(api, path)["zip"]["expected_outputs"]["contains"] == ["0042"]

    edited = {"files": files({"a.csv": TABLE.replace("30 days", "14 days")})}
    again = developer.ok("POST", f"{path}/{TESTS}", edited)
    assert (again["added"], again["changed"], [each["name"] for each in again["skipped"]]) == (
        [],
        [],
        ["window", "zip"],
    )
    assert developer.ok("POST", f"{path}/{TESTS}", edited | {"replace": True})["changed"] == ["window"]
    assert [each["name"] for each in api.ok("GET", f"{path}/pending-removals")["data"]] == ["window"]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("b.yaml", "- {name: b, conversation: [Hi], expected_outputs: {contians: [a]}}", "b.yaml:1"),
        (
            "b.yaml",
            "- {name: b, conversation: [Hi], expected_outputs: {calls: [lookup_ordr]}}",
            "no tool 'lookup_ordr'",
        ),
        ("b.yaml", "- {name: b, conversation: [Hi], expected_outputs: {check: 'own:check'}}", "not declared"),
        ("b.csv", TABLE, "already taken"),
        ("b.csv", "", "b.csv"),
        ("b.xlsx", "", "CSV UTF-8"),
        ("json.py", "raise SystemExit", "cannot be read"),
        ("../b.csv", TABLE, "without a folder"),
    ],
)
def test_one_mistake_refuses_all(api, path, name, text, cause):
    answer = api.post(f"{path}/{TESTS}", json={"files": files({"a.csv": TABLE, name: text})})
    assert (answer.status_code, cause in answer.json()["error"]["message"]) == (400, True), answer.text
    assert saved(api, path) == {}


def test_logs_become_tests_without_personal_data(api, path):
    log = chat("I am kim.lee@mailbox.org. Where is A417?", "lookup_order") + chat("Cancel A417.", "cancel_order")
    body = {"files": [{"name": "chats.jsonl.gz", "base64": b64encode(gzip.compress(log.encode())).decode()}]}
    result = api.ok("POST", f"{path}/{LOGS}", body)
    assert (len(result["added"]), result["personal_data"]) == (1, {"email": 1})
    assert "no tool 'cancel_order'" in result["skipped"][0]["reason"]
    assert "kim.lee" not in json.dumps([result, saved(api, path), api.ok("GET", f"{path}/audit")])
    assert api.ok("POST", f"{path}/{LOGS}", body)["added"] == []


def test_a_promptfoo_file_reads_only_what_was_uploaded(api, path, tmp_path):
    (tmp_path / "private.txt").write_text("private words")
    (tmp_path / "private.yaml").write_text("- {vars: {q: private words}, assert: [{type: contains, value: a}]}")
    check = [{"type": "contains", "value": "a"}]
    outside = [tmp_path, "../" * 20 + str(tmp_path)]
    tests = [
        {"vars": {"q": f"file://{each}"}, "assert": check}
        for each in ("q.txt", *(f"{at}/private.txt" for at in outside))
    ]
    tests += [f"file://{at}/{name}" for at in outside for name in ("private.yaml", "*.yaml")]
    config = {"prompts": ["{{q}}", f"file://{tmp_path}/private.txt"], "tests": tests}
    body = {"files": files({"promptfoo.json": json.dumps(config)}), "attachments": files({"q.txt": "Uploaded words"})}
    result = api.ok("POST", f"{path}/{LOGS}", body)
    assert [test["conversation_json"][0]["content"] for test in saved(api, path).values()] == ["Uploaded words"]
    assert "private words" not in json.dumps(result)
    assert "not among the files that were uploaded" in json.dumps(result["notes"])


def test_a_small_file_that_expands_past_the_limit_is_refused(api, path):
    config = {
        "prompts": ["{{ q * 5000000 }}"],
        "tests": [{"vars": {"q": "a"}, "assert": [{"type": "contains", "value": "a"}]}],
    }
    for times in ("5000000", "5000000000"):
        text = json.dumps(config).replace("5000000", times)
        assert api.post(f"{path}/{LOGS}", json={"files": files({"promptfoo.json": text})}).status_code == 413


def test_a_golden_set_is_made_added_to_and_replaced(api, path):
    def upload(*inputs, **options):
        table = "id,input,expected_output\n" + "".join(f"1,{each},Yes.\n" for each in inputs)
        return api.post(f"{path}/{SETS}", json={"name": "faq", "files": files({"faq.csv": table}), **options}).json()

    assert "needs a judge" in upload("a")["error"]["message"]
    api.ok("POST", f"{path}/promotion-gate/settings", {"judge": {"model": "gateway/judge"}})
    assert "faq.csv" in upload()["error"]["message"]
    assert upload("a")["added"] == ["a"]
    second = upload("a", "b")
    assert (second["added"], second["skipped"][0]["name"]) == (["b"], "a")
    assert upload("b", replace=True)["removed"] == ["a"]
    assert [row["input"] for row in api.ok("GET", f"{path}/golden-sets/{second['golden_set_id']}")["rows"]] == ["b"]
