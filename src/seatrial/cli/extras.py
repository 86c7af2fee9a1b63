from importlib.util import find_spec

from seatrial.core.errors import missing_extra


def require_server_extra() -> None:
    if not all(map(find_spec, ("dbos", "fastapi", "uvicorn"))):
        raise missing_extra("This command", "server")
