"""A project file as a pytest collector, and each of its regression tests as an item."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from seatrial.core.errors import SeatrialError
from seatrial.pytest_plugin.shared_run import Ruling, rulings_of
from seatrial.service.workspace import read_project


class ProjectFile(pytest.File):
    _rulings: dict[str, Ruling] | None = None

    def collect(self) -> Iterator[pytest.Item]:
        try:
            tests = read_project(self.path).suite.tests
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

    def ruling(self, name: str) -> Ruling:
        """The first call plays all the selected tests."""
        if self._rulings is None:
            selected = [
                item.name
                for item in self.session.items
                if item.path == self.path and not item.get_closest_marker("skip")
            ]
            self._rulings = rulings_of(self.path, selected, self.config)
        return self._rulings[name]


def _nothing() -> None:
    pass


class RegressionItem(pytest.Function):
    """A function, so that autouse fixtures, which may start the agent's services, apply to it."""

    def setup(self) -> None:
        super().setup()
        if self.config.getoption("setuponly"):
            return
        assert isinstance(self.parent, ProjectFile)
        self._ruling = self.parent.ruling(self.name)
        # pytest calls what goes wrong in set-up an error, and what goes wrong in the test a failure.
        if self._ruling.status == "error":
            pytest.fail(self._ruling.explanation, pytrace=False)

    def runtest(self) -> None:
        if self._ruling.status == "fail":
            pytest.fail(self._ruling.explanation, pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name
