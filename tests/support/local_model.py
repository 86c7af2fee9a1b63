"""The real local model, for the few tests that need one."""

from pathlib import Path

from seatrial.cli.init import LOCAL_MODEL
from seatrial.providers.local.weights import DownloadError, find_weights
from support.needs import missing


def local_model_weights():
    """Downloads the model if need be. The test is skipped only if that cannot be done."""
    try:
        return find_weights(LOCAL_MODEL.removeprefix("local/"), Path(), lambda: None)
    except DownloadError as error:
        missing(f"no model can be downloaded: {error}")
