"""Runs llama.cpp's server inside this process, on loopback, for as long as anybody uses it."""

import asyncio
import concurrent.futures
import os
import secrets
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from yarl import URL

from seatrial.core.errors import SetupError, missing_extra
from seatrial.core.redaction import Redactor
from seatrial.http.client import HttpClient
from seatrial.providers.endpoints import Endpoint
from seatrial.providers.local.weights import find_weights
from seatrial.spec.environment import ProviderSettings
from seatrial.system import usable_cores

SLOTS = 4  # conversations served at once; more wait their turn
CONTEXT_VARIABLE = "SEATRIAL_LOCAL_CONTEXT"
_CONTEXT_TOKENS = 8192  # of each slot. A policy and 16 tools take about 4,200
_SILENT = -1
_TIME_TO_TIDY_S = 5.0


def require_local_extra() -> None:
    if not all(map(find_spec, ("xllamacpp", "gguf", "huggingface_hub", "numpy"))):
        raise missing_extra(
            "A local model",
            "local",
            "Install Seatrial as seatrial[local], or add its parts: pip install xllamacpp gguf huggingface-hub numpy",
        )


class _Server:
    """One loaded model with its llama.cpp server. It stops when the last reference to it goes."""

    def __init__(self, weights: Path, context_tokens: int) -> None:
        # OpenMP's threads spin while they wait for each other, which takes seconds a token on a busy machine.
        os.environ.setdefault("GOMP_SPINCOUNT", "300")
        import xllamacpp

        self.key = secrets.token_hex(16)  # keeps other users and web pages off the port
        params = xllamacpp.CommonParams()
        params.model.path = str(weights)
        params.hostnames, params.port, params.api_keys = ["127.0.0.1"], 0, [self.key]
        params.ui = params.endpoint_slots = False
        params.verbosity = _SILENT
        params.n_parallel, params.n_ctx = SLOTS, SLOTS * context_tokens
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = _threads()
        params.cache_ram_mib = 512
        # Two versions' prompts begin alike. Each should keep its own slot, and so its processed prompt.
        params.slot_prompt_similarity = 0.7
        try:
            self._running: Any = xllamacpp.Server(params)
        except RuntimeError:
            raise SetupError(
                f"llama.cpp cannot load {weights}: it is damaged, of an unknown kind or too large for memory."
            ) from None
        self.address: str = self._running.listening_address


# Memory belongs to the process, so runs that know nothing of each other share what is loaded.
_loaded: WeakValueDictionary[tuple[Path, int], _Server] = WeakValueDictionary()
_loading = threading.Lock()


@asynccontextmanager
async def serving(name: str, root: Path, redactor: Redactor) -> AsyncIterator[tuple[Endpoint, HttpClient]]:
    require_local_extra()
    held: list[_Server] = []
    try:
        await _off_the_loop(lambda stop_if_cancelled: held.append(_load(name, root, stop_if_cancelled)))
        key, base_url = held[0].key, f"{held[0].address}/v1"
        redactor.add(key)
        headers = {"content-type": "application/json", "authorization": f"Bearer {key}", "connection": "close"}
        settings = ProviderSettings(base_url=base_url)
        # The server never stops while a client waits for it, so its connections are ours to close first.
        async with HttpClient() as http:
            yield (
                Endpoint(settings, URL(f"{base_url}/chat/completions"), headers, None, "", f"with {CONTEXT_VARIABLE}"),
                http,
            )
    finally:
        held.clear()


def _load(name: str, root: Path, stop_if_cancelled: Callable[[], None]) -> _Server:
    context_tokens = _context_tokens()
    with _loading:
        stop_if_cancelled()
        try:
            weights = find_weights(name, root, stop_if_cancelled)
        except (OSError, RuntimeError) as error:
            raise SetupError(f"local/{name} cannot be prepared: {error}") from None
        stop_if_cancelled()
        if (server := _loaded.get((weights, context_tokens))) is None:
            server = _loaded[weights, context_tokens] = _Server(weights, context_tokens)
        return server


async def _off_the_loop(work: Callable[[Callable[[], None]], None]) -> None:
    """Like `asyncio.to_thread`, but Ctrl-C does not have to wait for a download to finish."""
    cancelled = threading.Event()
    outcome: concurrent.futures.Future[None] = concurrent.futures.Future()
    outcome.set_running_or_notify_cancel()

    def stop_if_cancelled() -> None:
        if cancelled.is_set():
            raise SetupError("The model is no longer wanted.")

    def run() -> None:
        try:
            work(stop_if_cancelled)
            outcome.set_result(None)
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="seatrial-local-model", daemon=True).start()
    try:
        await asyncio.wrap_future(outcome)
    except asyncio.CancelledError:
        cancelled.set()
        await asyncio.to_thread(concurrent.futures.wait, [outcome], _TIME_TO_TIDY_S)
        raise


def _context_tokens() -> int:
    text = os.environ.get(CONTEXT_VARIABLE, "").strip() or str(_CONTEXT_TOKENS)
    if not (text.isdecimal() and 256 <= int(text) <= 1 << 20):
        raise SetupError(f"{CONTEXT_VARIABLE} must be a number of tokens from 256 to {1 << 20}.")
    return int(text)


def _threads() -> int:
    usable = usable_cores()
    # Beyond a few, half are hyperthreads or efficiency cores, which only slow the rest down.
    return usable if usable <= 4 else min(max(4, usable // 2), 16)
