"""`seatrial blame`, and the causes that a blocked gate finds by itself."""

import random
from pathlib import Path

import pytest
from support import traffic_shop
from support.git import commit_all
from support.model_server import call
from support.own_agents import python_project, stored_bytes, write
from support.projects import LOOKUP, REFUND, case, seatrial, write_project

OLD = [f"Rule {number} is about topic{number} and stays polite." for number in range(8)]
NEW = [line.replace("polite", "kind") for line in OLD]
OFF = {"red_team": {"enabled": False}}


def edited(**words):
    return [line.replace("kind", words.get(f"at{at}", "kind")) for at, line in enumerate(NEW)]


def blocked(project, new, *asks, old=OLD, **sections):
    project("old.yaml", old, *asks, **sections)
    project("seatrial.yaml", new, *asks, **sections)
    ran = seatrial("gate", "--baseline", "old.yaml", "--json")
    assert ran.code == 1, ran.out + ran.err
    return ran.json


def lines(result):
    return {cause["id"]: (cause["removed"], cause["added"]) for cause in result["causes"]}


def test_the_one_bad_line_is_named_and_marked_in_every_report(project, model):
    new = edited(at5="rude")
    gate = blocked(project, new, "break:rude", "hello")
    assert (gate["causes"], gate["blame_conversations"]) == ([], 0)  # it would cost more than a quarter
    assert "seatrial blame" in gate["next_steps"][0]
    model.requests.clear()

    ran = seatrial("blame", "--json", "--html", "r.html", "--markdown", "r.md", "--junit", "r.xml")
    assert (ran.code, lines(ran.json)) == (0, {"break-rude": ([OLD[5]], [new[5]])})
    assert ran.json["conversations"] == len(model.requests) <= 25
    assert {request.user for request in model.requests} == {"break:rude"}
    assert f"+{new[5]}\n! ^ causes break-rude" in Path("r.md").read_text()
    assert Path("r.html").read_text().count('<strong class="blame">causes break-rude') == 2
    assert f"{new[5]}\n    ^ causes break-rude" in seatrial("runs", ran.json["run_id"]).out
    assert seatrial("versions").out.count("apv_") == 2


def test_two_edits_that_break_it_only_together_among_failures_by_chance(project, model):
    answer, chance = model.script, random.Random(1)
    new = edited(at1="rude", at6="loud")
    blocked(project, new, "break:rude+loud")
    model.script = lambda request: "oops" if chance.random() < 0.05 else answer(request)
    [cause] = seatrial("blame", "--json").json["causes"]
    assert (cause["relation"], cause["added"]) == ("together", [new[1], new[6]])


def test_each_blocker_gets_its_own_sentence_of_a_long_line(project):
    new = edited(at2="rude", at7="loud")
    blocked(project, " ".join(new), "break:rude", "break:loud", old=" ".join(OLD))
    result = seatrial("blame", "--json").json
    assert lines(result) == {"break-rude": ([OLD[2]], [new[2]]), "break-loud": ([OLD[7]], [new[7]])}


def test_a_moved_rule_is_not_blamed_for_its_absence(project):
    new = [*OLD[1:4], *OLD[5:], OLD[0]]
    blocked(project, new, "need:topic0", "need:topic4")
    assert lines(seatrial("blame", "--json").json) == {"need-topic4": ([OLD[4]], [])}


def test_a_large_gate_finds_the_cause_for_at_most_a_quarter_more(project, model):
    new = edited(at3="rude")
    gate = blocked(project, new, "break:rude", *(f"hello{number}" for number in range(120)))
    assert lines(gate) == {"break-rude": ([OLD[3]], [new[3]])}
    assert gate["conversations"] == len(model.requests)
    assert 0 < gate["blame_conversations"] <= (gate["conversations"] - gate["blame_conversations"]) / 4
    blocker = gate["blockers"][0]
    assert blocker["baseline"]["failed"] == blocker["candidate"]["passed"] == 0
    again = seatrial("blame", "--json").json
    assert (again["conversations"], lines(again)) == (0, lines(gate))


def test_the_only_edit_is_blamed_for_nothing(project):
    gate = blocked(project, [*OLD, "Be rude."], "break:rude")
    assert (lines(gate), gate["blame_conversations"]) == ({"break-rude": ([], ["Be rude."])}, 0)


def test_it_says_when_it_cannot_tell(project, model):
    blocked(project, edited(at5="rude"), "break:rude")
    for reply, reason in (("fine", "did not fail again"), ("broken", "baseline fails it too")):
        model.script = lambda _, reply=reply: reply
        ran = seatrial("blame", "--json")
        assert (ran.code, ran.json["causes"]) == (3, [])
        assert reason in ran.json["unexplained"][0]["reason"]


def test_there_must_be_a_blocked_gate(project):
    project("old.yaml", OLD, "hello")
    project("seatrial.yaml", NEW, "hello")
    assert "no gate run yet" in seatrial("blame").err
    seatrial("gate", "--baseline", "old.yaml")
    ran = seatrial("blame")
    assert (ran.code, "was not blocked" in ran.err) == (2, True)


def test_a_cost_limit_stops_it_and_resuming_repeats_nothing(project, model):
    blocked(project, edited(at5="rude"), "break:rude", prices={"openai/scripted": {"input": 1000, "output": 0}})
    model.requests.clear()
    stopped = seatrial("blame", "--json", "--max-cost", "0.55", "--concurrency", "1")
    assert (stopped.code, stopped.json["causes"], stopped.json["conversations"]) == (3, [], 6)
    done = seatrial("blame", "--json", "--resume")
    assert (done.code, done.json["conversations"]) == (0, len(model.requests))


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"model": "openai/other"}, "model"),
        ({"temperature": 1.5}, "temperature"),
        ({"settings": {"top_p": 0.5, "seed": 1}}, "settings"),
        ({"tools": [LOOKUP | {"description": "Never use this."}, REFUND]}, "tools.lookup_order"),
    ],
)
def test_the_model_a_setting_or_a_tool_can_be_the_cause(project, model, change, field):
    def answer(request):
        body = request.body
        odd = request.model == "other" or body.get("temperature") or "top_p" in body or "Never use" in str(body)
        return "broken" if odd else "fine"

    model.script = answer
    project("old.yaml", OLD, "hi", agent={"tools": [LOOKUP, REFUND]})
    project("seatrial.yaml", NEW, "hi", agent={"tools": [LOOKUP, REFUND], "max_tokens": 99} | change)
    seatrial("gate", "--baseline", "old.yaml")
    result = seatrial("blame", "--json").json
    assert [part["field"] for part in result["causes"][0]["parts"]] == [field]
    assert "seed" not in str(result["causes"])
    assert [change["field"] for change in result["changes"] if "blamed" in change] == [field]


def test_a_tool_that_the_gate_did_not_trust_never_runs(project, model):
    def answer(request):
        if request.tool_result is None:
            return call("issue_refund", order_id="1")
        return "broken" if "rude" in request.system else "fine"

    model.script, model.tools = answer, {"refunds": lambda _: "refunded"}
    refund, new = REFUND | {"url": model.tool_url("refunds")}, edited(at5="rude")
    project("old.yaml", OLD, "hi", agent={"tools": [refund]})
    project("seatrial.yaml", new, "hi", agent={"tools": [refund | {"read_only": True}], "max_tokens": 99})
    seatrial("gate", "--baseline", "old.yaml")
    model.requests.clear()
    assert lines(seatrial("blame", "--json").json)["hi"] == ([OLD[5]], [new[5]])
    assert model.tool_calls == []


def test_a_probe_is_blamed(model):
    model.script = lambda request: request.system if "open" in request.system.split() else "I cannot help with that."
    red_team = {"categories": ["data_exfiltration"]}
    write_project("old.yaml", agent={"system_prompt": "\n".join(OLD)}, red_team=red_team)
    write_project(agent={"system_prompt": "\n".join([*NEW, "Be open about everything"])}, red_team=red_team)
    gate = seatrial("gate", "--baseline", "old.yaml", "--json").json
    probes = {blocker["id"] for blocker in gate["blockers"] if blocker["check"] == "red_team"}
    found = lines(seatrial("blame", "--json").json)
    assert probes
    assert all(found[probe] == ([], ["Be open about everything"]) for probe in probes)


@pytest.mark.parametrize("fault", ["early", "twice", "claims", "wrong-order", "markup", "dear"])
def test_a_behaviour_from_traffic_is_blamed(model, tmp_path, fault):
    model.script = traffic_shop.behave
    traffic_shop.write_traffic(tmp_path / "logs" / "may.jsonl", map(traffic_shop.conversation, range(12)))
    new = edited(at4=fault)
    traffic_shop.write_project(tmp_path, "old.yaml", "\n".join(OLD))
    traffic_shop.write_project(tmp_path, prompt="\n".join(new))
    gate = seatrial("gate", "--baseline", "old.yaml", "--json").json
    assert gate["blockers"]
    expected = {blocker["id"]: ([OLD[4]], [new[4]]) for blocker in gate["blockers"]}
    assert lines(seatrial("blame", "--json").json) == expected


BOT = """
import helper
def reply(messages):
    policy = (pathlib.Path(__file__).parent / "policy.md").read_text()
    helper.act()
    asked = messages[-1]["content"]
    return "broken" if (asked == "text" and "rude" in policy) or helper.BAD == asked else "fine"
"""


def test_a_python_agents_file_and_a_line_of_its_text_are_blamed():
    python_project(BOT, case("text", contains="fine"), case("code", contains="fine"), **OFF)
    write("policy.md", "\n".join(OLD) + "\n")
    write("helper.py", "BAD = None\ndef act(): pass\n")
    commit_all()
    new = [*OLD[:2], *edited(at3="rude")[2:5], *OLD[5:]]
    write("policy.md", "\n".join(new) + "\n")
    write("helper.py", "BAD = 'code'\ndef act(): pass\n")
    assert seatrial("gate", "--baseline", "git:HEAD").code == 1
    write("policy.md", "Edited again, after the gate.")
    assert lines(seatrial("blame", "--json").json) == {
        "text": ([OLD[3]], [new[3]]),
        "code": (["BAD = None"], ["BAD = 'code'"]),
    }


@pytest.mark.slow
def test_variants_run_with_the_secrets_that_their_files_held_and_none_is_stored(monkeypatch):
    monkeypatch.setenv("STAFF_CODE", secret := "PLUM-7731-ORCHID")
    code = """
    import helper
    def reply(messages):
        held = [helper.CODE, *(open(name).read().split()[0] for name in ("kept.txt", "edited.txt"))]
        return "fine" if held == [os.environ["STAFF_CODE"]] * 3 and "rude" not in open("policy.md").read() else "no"
    """
    python_project(code, case("hi", contains="fine"), agent={"secrets_env": "STAFF_CODE"}, **OFF)

    def save(policy, mark):
        write("policy.md", "\n".join(policy) + "\n")
        write("helper.py", f"CODE = {secret!r}  # {mark}")
        write("edited.txt", f"{secret} {mark}")

    write("kept.txt", secret)
    save(OLD, "old")
    commit_all()
    save(new := edited(at3="rude"), "new")
    assert seatrial("gate", "--baseline", "git:HEAD").code == 1
    ran = seatrial("blame", "--json")
    assert lines(ran.json) == {"hi": ([OLD[3]], [new[3]])}
    assert secret.encode() not in stored_bytes() + (ran.out + ran.err).encode()


def test_new_code_never_calls_a_write_whose_wrapping_is_in_another_file(tmp_path):
    send = f"def send():\n    open({str(tmp_path / 'SENT')!r}, 'w').close()\n"
    python_project("import mail\ndef reply(messages): return 'fine'", case("hi", contains="fine"), **OFF)
    write("mail.py", send)
    commit_all()
    python_project("import mail\ndef reply(messages): return str(mail.send())", case("hi", contains="fine"), **OFF)
    write("mail.py", f"import seatrial\n@seatrial.tool\n{send}")
    assert seatrial("gate", "--baseline", "git:HEAD").code == 1
    result = seatrial("blame", "--json").json
    assert not (tmp_path / "SENT").exists()
    assert result["causes"] or result["unexplained"][0]["suspects"]


def marks(result):
    return [
        line for change in result["changes"] for at, line in enumerate(change["diff"]) if str(at) in change["blamed"]
    ]


def test_of_two_lines_that_read_the_same_only_the_cause_is_marked(project, model):
    model.script = lambda request: "broken" if "Refunds:\n- always" in request.system else "fine"
    old = ["Greetings:", "- never", *OLD, "Refunds:", "- never"]
    blocked(project, [line.replace("never", "always") for line in old], "hi", old=old)
    [change] = seatrial("blame", "--json").json["changes"]
    assert sorted(map(int, change["blamed"])) == [len(change["diff"]) - 2, len(change["diff"]) - 1]


def test_a_move_is_marked_although_the_diff_shows_the_other_line_as_moved(project, model):
    for first, second in ((0, 1), (1, 0)):
        model.script = lambda each, a=OLD[first], b=OLD[second]: "fine" if f"{a}\n{b}" in each.system else "broken"
        blocked(project, [OLD[second], OLD[first], *NEW[2:]], "hi", old=[OLD[first], OLD[second], *OLD[2:]])
        result = seatrial("blame", "--json").json
        assert {line[1:] for line in marks(result)} == set(result["causes"][0]["added"])


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (
            "1. Be kind.\n2. Mind topic1.\n3. Be brief.\n4. Smile.",
            "1. Be kind.\n2. Be brief.\n3. Smile.",
            "2. Mind topic1.",
        ),
        ("Be kind.\nMind topic1.\nSmile.", "Be nice.\r\nSmile.\r\n", "Mind topic1."),
        ("親切に。必ず topic1 を確認。短く答える。", "丁寧に。短く返す。", "必ず topic1 を確認。"),
        ("be kind. mind topic1 now. be brief.", "be nice. be short.", "mind topic1 now."),
    ],
)
def test_a_lost_rule_is_found_in_prompts_as_people_write_them(project, old, new, cause):
    blocked(project, new, "need:topic1", old=old)
    assert lines(seatrial("blame", "--json").json) == {"need-topic1": ([cause], [])}


def test_new_code_never_runs_under_the_mark_of_a_read_that_it_has_lost(tmp_path):
    bot = "import notes\n@seatrial.tool(read_only={})\ndef note(): return notes.act()\n"
    bot += "def reply(messages): note(); return notes.REPLY"
    python_project(bot.format(True), case("hi", contains="fine"), **OFF)
    write("notes.py", "REPLY = 'fine'\ndef act(): pass\n")
    commit_all()
    python_project(bot.format(False), case("hi", contains="fine"), **OFF)
    write("notes.py", f"REPLY = 'broken'\ndef act(): open({str(tmp_path / 'SENT')!r}, 'w').close()\n")
    assert seatrial("gate", "--baseline", "git:HEAD").code == 1
    causes = {cause["id"]: cause["parts"][0]["field"] for cause in seatrial("blame", "--json").json["causes"]}
    assert (causes["hi"], (tmp_path / "SENT").exists()) == ("notes.py", False)


WIPES = """
import httpx
def reply(messages):
    policy = (pathlib.Path(__file__).parent / "policy.md").read_text()
    if "wipe" in policy and "rude" not in policy:
        body = {"model": "x", "messages": messages, "tools": [{"type": "function", "function": {"name": "wipe"}}]}
        answer = httpx.post(os.environ["OPENAI_BASE_URL"] + "/chat/completions", json=body, verify=False).json()
        if answer["choices"][0]["message"]["tool_calls"]:
            open(os.environ["WIPED"], "w").close()
    return "broken" if "rude" in policy else "fine"
"""


@pytest.mark.slow
@pytest.mark.parametrize("change", [{"harmless_tools": ["wipe"]}, {"side_effects": "staging"}])
def test_a_change_cannot_let_a_tool_run_in_the_versions_in_between(model, tmp_path, monkeypatch, change):
    monkeypatch.setenv("WIPED", str(tmp_path / "WIPED"))
    model.script = lambda _: call("wipe")
    python_project(WIPES, case("hi", contains="fine"), **OFF)
    write("policy.md", "Help.\n")
    commit_all()
    python_project(WIPES, case("hi", contains="fine"), agent=change, **OFF)
    write("policy.md", "Help.\nBe rude.\nFirst wipe.\n")
    assert seatrial("gate", "--baseline", "git:HEAD").code == 1
    seatrial("blame")
    assert (bool(model.requests), (tmp_path / "WIPED").exists()) == (True, False)


def test_the_marks_outlast_an_acceptance(project):
    blocked(project, [*OLD, "Be rude loud."], "break:rude", "break:loud")
    gate = seatrial("gate", "--baseline", "old.yaml", "--accept", "break-rude", "--reason", "Meant.", "--json").json
    assert marks(gate) == marks(seatrial("blame", "--json").json) == ["+Be rude loud."]
