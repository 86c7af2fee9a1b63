from importlib.util import find_spec

from seatrial.core.errors import SetupError


def require_server_extra() -> None:
    if not all(map(find_spec, ("dbos", "fastapi", "uvicorn"))):
        raise SetupError("This command needs Seatrial's `server` extra. Install it, and run this again.")
