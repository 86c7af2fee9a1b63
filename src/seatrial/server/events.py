"""What follows a finished run."""

from seatrial.server.settings import Settings
from seatrial.store.database import Store


def run_finished(store: Store, settings: Settings, run_id: str) -> None:
    """Safe to call more than once for a run."""
