"""schemathesis sends what the OpenAPI document allows, and what it does not."""

import subprocess
import sys

import httpx
import pytest
from jsonschema import Draft202012Validator
from support.projects import case
from support.server import new_agent, new_version, running_server


def test_the_document_describes_every_body_and_answer(server):
    document = httpx.get(f"{server.address}/openapi.json", trust_env=False, timeout=60).json()
    for schema in document["components"]["schemas"].values():
        Draft202012Validator.check_schema(schema)
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            assert ("requestBody" in operation) == (
                method in ("post", "put", "patch") and not path.endswith("/cancel")
            ), path
            assert ("422" in operation["responses"]) == path.endswith(("/promote", "/rollback")), path
            assert ("security" in operation) == path.startswith("/api/v1"), path


@pytest.mark.slow
def test_no_request_gives_a_server_error(tmp_path, database_url, model):
    # With no worker, runs are planned and stored but never played, however large the fuzzer makes them.
    settings = {"judge": {"model": "openai/j"}, "server": {"limits": {"unfinished_runs": 10_000}}}
    with running_server(tmp_path, model, database_url=database_url, settings=settings, workers=0) as server:
        with server.client() as api:
            path, _ = new_agent(api)
            rows = [{"input": "a", "expected_output": "b"}]
            ids = {
                "agent_id": path.removeprefix("/agents/"),
                "version_id": new_version(api, path, "Be brief."),
                "test_id": api.ok("POST", f"{path}/regression-tests", case("a", contains=["b"]))["id"],
                "set_id": api.ok("POST", f"{path}/golden-sets", {"name": "faq", "rows": rows})["id"],
                "run_id": api.ok("POST", f"{path}/red-team/run", headers={"Prefer": "respond-async"})["run_id"],
                "conversation_id": api.ok(
                    "POST", f"{path}/chat/completions", {"messages": [{"role": "user", "content": "Hi"}]}
                )["id"],
                "key_id": api.ok("POST", "/keys", {"role": "viewer"})["id"],
            }
            ids["chat_id"] = ids["conversation_id"]
            ids["session_id"] = api.ok("POST", f"{path}/playground", {"message": "Hi"})["id"]
            api.ok("POST", f"/runs/{ids['run_id']}/cancel")
        given = "".join(f'"path.{name}" = "{value}"\n' for name, value in ids.items())
        (tmp_path / "schemathesis.toml").write_text(f"[parameters]\n{given}")
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.address}/openapi.json"]
        command += ["-H", f"X-API-Key: {api.key}", "-H", "Prefer: respond-async", "--phases", "fuzzing"]
        command += ["--checks", "not_a_server_error,status_code_conformance,response_schema_conformance"]
        command += ["--max-examples", "5", "--generation-deterministic", "--suppress-health-check", "all"]
        ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stdout[-20_000:] + ran.stderr
    statuses = server.log.read_text()
    assert ('"status": 202' in statuses, '"status": 500' in statuses) == (True, False)
