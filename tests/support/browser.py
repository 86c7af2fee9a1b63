"""Real Chromium, watched for console errors and for requests.

Import both fixtures where they are used: `from support.browser import chromium, tab  # noqa: F401`.
Playwright's event loop runs in the test's thread, so run commands with `in_thread` while a tab is open.
"""

import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import pytest

from support.needs import missing

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
DESKTOP = {"width": 1280, "height": 900}
PHONE = {"width": 375, "height": 740}


def in_thread(function, *arguments):
    """For what starts an event loop of its own, as `seatrial(...)` does."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


@dataclass
class Tab:
    page: object
    errors: list = field(default_factory=list)  # from the console, uncaught exceptions and dialogs
    requests: list = field(default_factory=list)  # every URL, the page's own included

    def __post_init__(self):
        self.page.on("console", lambda line: line.type in ("error", "warning") and self.errors.append(line.text))
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.page.on("dialog", lambda dialog: (self.errors.append(f"dialog: {dialog.message}"), dialog.dismiss()))
        self.page.on("request", lambda request: self.requests.append(request.url))

    def serious_findings(self):
        """What axe rates serious or critical, in the page as it is now."""
        from axe_playwright_python.sync_playwright import Axe

        violations = Axe().run(self.page, options={"resultTypes": ["violations"], "preload": False})
        return [
            (violation["id"], [node["html"][:200] for node in violation["nodes"][:3]])
            for violation in violations.response["violations"]
            if violation["impact"] in ("serious", "critical")
        ]

    def scrolls_sideways(self):
        return self.page.evaluate("document.documentElement.scrollWidth > document.documentElement.clientWidth")


# By module: while Playwright is open, asynchronous tests cannot run in the same thread.
@pytest.fixture(scope="module")
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if path is None:
        missing("Chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=FLAGS)
        yield browser
        browser.close()


@pytest.fixture
def tab(chromium):
    context = chromium.new_context(viewport=DESKTOP)
    yield Tab(context.new_page())
    context.close()
