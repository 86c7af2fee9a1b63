"""The store: its schema, and that no fault loses what was done."""

import asyncio
import json
import resource
import signal
import sqlite3
import time
import tracemalloc
from collections import deque
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import MetaData, Table, text
from support.model_server import Reply
from support.projects import case, seatrial, start_seatrial, write_project

import seatrial as api
from seatrial.core.transcript import Message, Simulation, ToolCall, Transcript, Turn, Usage
from seatrial.core.verdict import Job, Outcome, Verdict
from seatrial.store import attempts, schema, suites, tables
from seatrial.store.database import Store, engine_for


def many_tests(count):
    write_project(tests=[case(f"t{number}", contains="hello") for number in range(count)])


def start_and_wait(model, calls, *flags):
    process = start_seatrial("test", "--json", *flags)
    while len(model.requests) < calls:
        assert process.poll() is None, process.communicate()
        time.sleep(0.005)
    return process


def test_the_migrations_build_the_schema_that_a_new_store_gets(database_url):
    assert ScriptDirectory(str(schema.MIGRATIONS)).get_current_head() == schema.HEAD
    engine = engine_for(database_url)
    with engine.begin() as db:
        schema.migrate(db)
        assert compare_metadata(MigrationContext.configure(db), tables.metadata) == []
    engine.dispose()
    Store(database_url).close()


def test_a_transcript_is_stored_without_its_defaults_and_read_back_whole(model):
    write_project(tests=[case("only", contains="hello")])
    run_id = seatrial("test", "--json").json["run_id"]
    call = ToolCall("c", "refund", "{}", "mocked", "timeout", 0.0, {"a": None}, False, ("old",))
    message = Message("tool", "", [call], "c", True, True, "", True, {"b": []}, "a key")
    turn = Turn(0, 1, 1.5, 0.0, 1.0, 2.0, 3.0, 1, 0, Usage(1, 0, 1, 1, 1), 0.0, 0.0, ["again"], "error", 0.0)
    full = Transcript(
        "full", [message], [turn], "error", "", "x", "unseen", ["t"], [], True, {"s": None}, Simulation(0), {}
    )
    bare = Transcript("bare", [Message("user")], [Turn(0)])
    with api.open_project() as project, project.store.write() as db:
        outcomes = {each.id: Outcome(Job("other", each.id), Verdict("pass"), each.id) for each in (full, bare)}
        attempts.save(db, run_id, [(outcomes[each.id], each) for each in (full, bare)])
        assert attempts.transcripts(db, run_id, outcomes) == {"full": full, "bare": bare}
        stored = db.scalar(text("SELECT transcript FROM attempts WHERE conversation_id = 'bare'"))
    assert json.loads(stored) == {"id": "bare", "messages": [{"role": "user"}], "turns": [{"start": 0}]}


def test_any_text_survives_the_store(model, database_url, monkeypatch):
    text = "nul \0 quote ' \" ; DROP TABLE runs; -- \U0001f600 %s \\"
    monkeypatch.setenv("SEATRIAL_DATABASE_URL", database_url)
    model.script = lambda request: request.user
    write_project(agent={"system_prompt": text}, tests=[case("it's; 100%", text, verbatim=text)])
    result = seatrial("test", "--json").json
    with api.open_project() as project:
        assert api.get_result(project).model_dump(mode="json") == result
        assert api.get_transcript(project, result["results"][0]["conversation_id"]).last_reply() == text


def test_a_store_from_a_newer_release_is_left_alone(model):
    many_tests(1)
    seatrial("test")
    with sqlite3.connect(".seatrial/seatrial.db") as db:
        db.execute("UPDATE alembic_version SET version_num = '9999'")
    ran = seatrial("test")
    assert (ran.code, "newer Seatrial" in ran.err) == (2, True)


@pytest.mark.parametrize("url", ["nonsense", "mysql://h/d", "sqlite://", "sqlite:///no/such/folder/x.db"])
def test_a_bad_database_url_is_explained(model, monkeypatch, url):
    monkeypatch.setenv("SEATRIAL_DATABASE_URL", url)
    many_tests(1)
    assert (seatrial("test").code, model.requests) == (2, [])


def test_a_database_password_is_not_shown(model, monkeypatch, postgres):
    monkeypatch.setenv("SEATRIAL_DATABASE_URL", f"postgresql://nobody:hunter2222@127.0.0.1:{postgres.port}/none")
    many_tests(1)
    ran = seatrial("test")
    assert (ran.code, "cannot be used" in ran.err, "hunter2222" in ran.err) == (2, True, False)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_resumes_without_repeating_what_was_done(model, stop):
    model.script = lambda request: Reply("Hello.", delay=0.05)
    many_tests(120)
    process = start_and_wait(model, 40, "--concurrency", 4)
    process.send_signal(stop)
    _, err = process.communicate()
    assert "Traceback" not in err
    assert process.returncode == (-stop if stop == signal.SIGKILL else 3)
    with api.open_project() as project:
        assert 36 <= len(api.get_outcomes(project)) < 120

    resumed = seatrial("test", "--json", "--resume")
    assert (resumed.code, resumed.json["summary"]["passed"]) == (0, 120)
    assert model.repeats() <= 4
    assert "nothing to resume" in seatrial("test", "--resume").err


@pytest.mark.slow
def test_twenty_thousand_tests_survive_being_killed_halfway(model):
    Path("many.jsonl").write_text("".join(json.dumps(case(f"t{n}", contains="hello")) + "\n" for n in range(20_000)))
    write_project(tests=["many.jsonl"])
    process = start_and_wait(model, 10_000)
    process.kill()
    process.communicate()
    resumed = seatrial("test", "--json", "--resume")
    assert (resumed.code, resumed.json["summary"]["passed"]) == (0, 20_000)
    assert model.repeats() <= 32  # those under way, and those waiting to be saved


def test_finished_conversations_are_not_kept_in_memory(model):
    model.script = lambda request: "Hello." if request.user == "last" else "Hello. " * 15_000

    def peak_bytes(count):
        write_project(tests=[case(f"t{number}", "first", "last", verbatim="Hello.") for number in range(count)])
        tracemalloc.start()
        try:
            assert seatrial("test", "--concurrency", 2).code == 0
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    model.requests = deque(maxlen=0)
    peak_bytes(1)  # imports
    assert peak_bytes(200) - peak_bytes(20) < 180 * 105_000 / 4


def test_ctrl_c_does_not_wait_for_a_stalled_model(model):
    model.script = lambda request: Reply("Hello.", delay=0 if request.user == "t0" else 600)
    many_tests(3)
    process = start_and_wait(model, 2, "--concurrency", 1)
    process.send_signal(signal.SIGINT)
    out, _ = process.communicate(timeout=30)
    assert '"passed":1' in out.replace(" ", "")


def test_resuming_refuses_a_changed_project(model):
    write_project(tests=[case(name, contains="hello") for name in "abc"], prices={"openai/scripted": PRICE})
    assert seatrial("test", "--max-cost", 1e-9, "--concurrency", 1).code == 3
    write_project(agent={"system_prompt": "Changed."}, tests=[case(name, contains="hello") for name in "abc"])
    ran = seatrial("test", "--resume")
    assert (ran.code, "the agent changed" in ran.err, len(model.requests)) == (2, True, 1)


PRICE = {"input": 1, "output": 1}


def test_runs_share_one_new_store(model, database_url, monkeypatch):
    monkeypatch.setenv("SEATRIAL_DATABASE_URL", database_url)
    many_tests(150)
    processes = [start_seatrial("test", "--json") for _ in range(3)]
    assert [(process.communicate()[1], process.returncode)[1] for process in processes] == [0, 0, 0]
    with api.open_project() as project:
        assert [len(api.get_outcomes(project, run.id)) for run in api.list_runs(project)] == [150] * 3


def test_a_full_disk_stops_the_run_and_it_can_be_resumed(model):
    def no_file_past_two_megabytes():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2 << 20, 2 << 20))

    model.script = lambda request: "Hello. " * 3000
    many_tests(200)
    process = start_seatrial("test", "--concurrency", 2, preexec_fn=no_file_past_two_megabytes)
    _, err = process.communicate()
    assert (process.returncode, "cannot be used" in err, "Traceback" in err) == (2, True, False), err
    assert 2 < len(model.requests) < 200
    assert seatrial("test", "--json", "--resume").json["summary"]["passed"] == 200
    assert model.repeats() <= 2


def test_a_run_outlasts_a_restart_of_postgresql(model, postgres, monkeypatch):
    monkeypatch.setenv("SEATRIAL_DATABASE_URL", postgres.new_database())
    model.script = lambda request: Reply("Hello.", delay=0.05)
    many_tests(100)
    process = start_and_wait(model, 20, "--concurrency", 4)
    postgres.stop()
    time.sleep(0.5)
    postgres.start()
    process.communicate()
    assert (process.returncode, len(model.requests)) == (0, 100)


STORES = Path(__file__).with_name("stores")
NEWER_KINDS = {"0003": {"blame", "coverage", "compare"}}


def load_dump(dump, database_url):
    """The dumps are SQLite's. PostgreSQL gets the same rows, in the tables that the dump's migration builds."""
    engine = engine_for(database_url)
    is_sqlite = engine.dialect.name == "sqlite"
    source = engine if is_sqlite else engine_for("sqlite:///dump.db")
    with closing(sqlite3.connect(source.url.database)) as db:
        db.executescript(dump.read_text("utf-8"))
    if not is_sqlite:
        old = MetaData()
        with source.connect() as rows, engine.begin() as db:
            schema.migrate(db, dump.stem)
            db.exec_driver_sql("SET LOCAL TIME ZONE 'UTC'")
            old.reflect(rows, only=lambda name, _: name != "alembic_version")
            for table in old.sorted_tables:
                if found := [dict(row._mapping) for row in rows.execute(table.select())]:
                    db.execute(Table(table.name, MetaData(), autoload_with=db).insert(), found)
    source.dispose()
    return engine


def test_a_removal_that_no_promotion_had_settled_is_pending_after_the_upgrade(database_url):
    engine = load_dump(STORES / "0001.sql", database_url)
    with engine.begin() as db:
        agent_id = db.scalar(text("SELECT id FROM agents"))
        for name, retired_at in (("settled", "'2000-01-01'"), ("owed", "'2999-01-01'"), ("current", "NULL")):
            db.execute(
                text(
                    "INSERT INTO suite_items (agent_id, kind, id, name, position, size, created_at, retired_at, body) "
                    f"VALUES (:agent, 'test', :name, :name, 0, 1, '1999-01-01', {retired_at}, :body)"
                ),
                {"agent": agent_id, "name": name, "body": b"{}"},
            )
    engine.dispose()
    with closing(Store(database_url)) as store, store.read() as db:
        assert [(item.name, item.confirmed) for item in suites.in_force(db, agent_id)] == [
            ("owed", True),
            ("current", True),
        ]


def test_a_rollback_passes_over_the_id_that_the_live_agent_had_before_the_upgrade(model):
    def promote(prompt, *, as_released):
        write_project(agent={"system_prompt": prompt}, gate={"enabled": False})
        with api.open_project() as project:
            agent = project.agent.model_copy(update={"provider": None} if as_released else {})
            return asyncio.run(api.promote(replace(project, agent=agent))).live_version_id

    good, bad = promote("Good.", as_released=True), promote("Bad.", as_released=True)
    assert promote("Bad.", as_released=False) != bad
    assert seatrial("rollback", "--json").json["live_version_id"] == good


@pytest.mark.parametrize("dump", sorted(STORES.glob("*.sql")), ids=lambda path: path.stem)
def test_a_store_of_each_released_format_opens_whole(model, dump, database_url, monkeypatch):
    """The dumps were written by those releases, and are never edited."""
    load_dump(dump, database_url).dispose()
    monkeypatch.setenv("SEATRIAL_DATABASE_URL", database_url)
    write_project(tests=[case("greeting", contains="hello")])
    with api.open_project() as project:
        stored = api.list_runs(project)
        assert {run.kind for run in stored} == NEWER_KINDS.get(dump.stem, set()) | {
            "test",
            "eval",
            "redteam",
            "soak",
            "gate",
        }
        assert [run.number for run in stored] == list(range(len(stored), 0, -1))
        assert stored == sorted(stored, key=lambda run: run.created_at, reverse=True)
        for run in stored:
            result = api.get_result(project, run.id)
            assert (result.conclusion, run.id in api.render_report(project, result)) == (run.conclusion, True)
            conversations = [each.conversation_id for each in api.get_outcomes(project, run.id)]
            assert conversations or run.kind == "blame"  # the gate had found the cause
            assert all(api.get_transcript(project, each).turns for each in conversations if each)
        assert [entry.action for entry in api.audit_trail(project)] == ["promote_refused", "promote"]
        (live,) = [version.id for version in api.list_versions(project) if version.live]
    assert seatrial("gate", "--json").json["baseline_version_id"] == live
