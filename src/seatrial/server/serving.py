"""An API process: its socket, and the web server on it."""

import signal
import socket
import sys

import uvicorn
from fastapi import FastAPI

from seatrial.core.errors import SetupError

SHUTDOWN_WAIT_S = 5
_BACKLOG = 2048
_SWITCH_INTERVAL_S = 0.0005


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise SetupError(f"Cannot listen on {host}, port {port}: {cause}.") from None


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def run(app: FastAPI, listener: socket.socket) -> None:
    """Serves until Ctrl-C or SIGTERM. Runs go on without their requests."""
    # A quick request needs the interpreter many times over, and by default waits 5 ms each time for a busy thread.
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    # uvicorn raises the signal again once it has stopped, which would skip the caller's clean-up.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        server_header=False,
        ws="none",
        proxy_headers=False,  # they would let a client choose its address; see ForwardedSchemeMiddleware
        backlog=_BACKLOG,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=SHUTDOWN_WAIT_S,
    )
    uvicorn.Server(config).run([listener])
