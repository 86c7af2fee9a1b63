"""A project file as a pytest collector, and each of its regression tests as an item."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from seatrial.core.errors import SeatrialError
from seatrial.pytest_plugin.shared_run import ItemResult, results_of
from seatrial.service.regression import tagged
from seatrial.service.workspace import read_project


class ProjectFile(pytest.File):
    _results: dict[str, ItemResult] | None = None

    def collect(self) -> Iterator[pytest.Item]:
        try:
            tests = tagged(read_project(self.path).suite.tests, self.config.getoption("seatrial_tag"))
        except SeatrialError as error:
            raise self.CollectError(str(error)) from None
        if not tests:
            raise self.CollectError(f"{self.path.name} has no regression tests.")
        for test in tests:
            item = RegressionItem.from_parent(self, name=test.name, callobj=_nothing)
            item.add_marker("seatrial")
            if self.config.pluginmanager.hasplugin("timeout"):
                # The first item waits for all of them. The agent's own timeout_s bounds each.
                item.add_marker(pytest.mark.timeout(0))
            yield item

    def result_of(self, name: str) -> ItemResult:
        """Returns one test's result. The first call plays all the selected tests."""
        if self._results is None:
            selected = [
                item.name
                for item in self.session.items
                if item.path == self.path and not item.get_closest_marker("skip")
            ]
            self._results = results_of(self.path, selected, self.config)
        return self._results[name]


def _nothing() -> None:
    pass


class RegressionItem(pytest.Function):
    """One test. It is a `Function` so that autouse fixtures, which may start the agent's services, apply to it."""

    def setup(self) -> None:
        super().setup()
        if self.config.getoption("setuponly"):
            return
        assert isinstance(self.parent, ProjectFile)
        self._result = self.parent.result_of(self.name)
        # pytest calls what goes wrong in set-up an error, and what goes wrong in the test a failure.
        if self._result.status == "error":
            pytest.fail(self._result.explanation, pytrace=False)

    def runtest(self) -> None:
        if self._result.status == "fail":
            pytest.fail(self._result.explanation, pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name
