"""Programs that some tests need. Without one they skip and say so; in CI they fail."""

import os

import pytest


def missing(what):
    if os.environ.get("CI"):
        pytest.fail(f"CI must not skip this test: {what}")
    pytest.skip(what)
