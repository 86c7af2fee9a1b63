"""The API's totals are those of its rows."""

from support.model_server import Reply
from support.projects import case
from support.server import AGENT


def test_errors_are_counted_apart_from_passes_and_failures(api, model):
    model.script = lambda request: Reply(status=400) if request.user.startswith("error") else request.user
    path = f"/agents/{api.ok('POST', '/agents', {'name': 'totals', **AGENT})['id']}/regression-tests"
    for name in ("good", "bad", "error-1", "error-2"):
        api.ok("POST", path, case(name, contains=["good"]))
    result = api.ok("POST", f"{path}/run-all", {})
    assert result["summary"] == {"total": 4, "passed": 1, "failed": 1, "errored": 2}
    assert [row["status"] for row in result["results"]] == ["pass", "fail", "error", "error"]
