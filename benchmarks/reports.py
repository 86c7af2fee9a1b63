"""What each report costs for a large run, and how soon Chromium shows the HTML one.

python benchmarks/reports.py [--tests 10000]
"""

import argparse
import json
import shutil
import tempfile
import time
from pathlib import Path
from statistics import median

from mock_model import REPLY, running_mock
from playwright.sync_api import sync_playwright
from processes import SEATRIAL, measure

REPEATS = 5
FORMATS = {"terminal": [], "html": ["--html"], "junit": ["--junit"], "markdown": ["--markdown"]}
_QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
_QUIET += ["--disable-component-update", "--disable-sync"]
_PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


def write_project(folder: Path, tests: int) -> None:
    """Every second test fails."""
    lines = (
        json.dumps(
            {
                "name": f"test-{number}",
                "conversation": [f"Where is order {number}?"],
                "expected_outputs": {"contains": [f"order {number} is late" if number % 2 else REPLY[:10]]},
            }
        )
        for number in range(tests)
    )
    (folder / "tests.jsonl").write_text("\n".join(lines))
    (folder / "seatrial.yaml").write_text("name: large\nagent: {model: openai/mock-0}\ntests: [tests.jsonl]\n")


def browse(report: Path) -> tuple[float, float]:
    """The median seconds to the first paint after loading, and from typing a filter to its paint."""
    opening, filtering = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_QUIET)
        for _ in range(REPEATS):
            page = browser.new_page()
            started = time.perf_counter()
            page.goto(report.as_uri())
            page.evaluate(_PAINTED)
            opening.append(time.perf_counter() - started)
            page.click(".case-list > summary")
            started = time.perf_counter()
            page.fill(".case-list input", "test-77")
            page.evaluate(_PAINTED)
            filtering.append(time.perf_counter() - started)
            page.close()
    return median(opening), median(filtering)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tests", type=int, default=10_000)
    tests = parser.parse_args().tests
    with tempfile.TemporaryDirectory() as name, running_mock() as mock:
        folder, variables = Path(name), {"OPENAI_BASE_URL": mock.url}
        write_project(folder, tests)
        ran = measure([SEATRIAL, "test", "--json"], folder, variables)
        print(json.loads(ran.out)["summary"])
        for form, flags in FORMATS.items():
            path = folder / f"report.{form}"
            command = [SEATRIAL, "runs", "last", *flags, *([str(path)] if flags else [])]
            shown = [measure(command, folder, variables) for _ in range(REPEATS)]
            size = path.stat().st_size if flags else len(shown[0].out.encode())
            print(f"{form:9} {median(each.cpu_seconds for each in shown):5.2f} CPU s {size / 1000:8,.0f} kB")
        opening, filtering = browse(folder / "report.html")
        print(f"Chromium opens the HTML report in {opening:.2f} s, and filters it in {filtering:.2f} s")


if __name__ == "__main__":
    main()
