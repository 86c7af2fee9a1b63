"""The process in which one version of a Python agent runs, or a project's backend and checks."""

import asyncio
import atexit
import contextlib
import os
import pkgutil
import sys
import threading
from collections.abc import Callable
from typing import NoReturn

from seatrial.agents.python import channel
from seatrial.agents.python.host import wrapping
from seatrial.agents.python.host.audit import watch
from seatrial.agents.python.host.calls import Calls
from seatrial.agents.python.host.failures import import_failure
from seatrial.agents.python.host.functions import Functions
from seatrial.agents.python.host.link import Link
from seatrial.agents.python.host.models.observer import Observer
from seatrial.agents.python.host.turns import Turns, new_loop
from seatrial.instrument import LIVE_VARIABLE, RUN_VARIABLE

FixtureHandler = Callable[[channel.FixtureRequest], None]


def main() -> NoReturn:
    link = Link()
    start = link.receive()
    assert isinstance(start, channel.Start)
    link.die_with_seatrial()
    if RUN_VARIABLE not in os.environ:
        os.environ[LIVE_VARIABLE] = str(os.getpid())
    calls = Calls(link, os.environ.get(RUN_VARIABLE), start.with_policy)
    wrapping.connect(calls)
    functions = Functions(start.expected)
    observer = Observer(link, calls, functions, start.harmless, start.guards)
    observes = RUN_VARIABLE in os.environ and not start.fixtures  # a live agent's requests go as they are
    if observes:
        observer.install()
    turns = Turns(link, calls, observer, new_loop())
    handlers: list[FixtureHandler] = []  # it gets one when the fixtures have been imported
    threading.Thread(
        target=_listen, args=(link, calls, observer, turns, handlers), name="seatrial", daemon=True
    ).start()
    sys.path[:] = [*start.import_folders, *sys.path, *start.last_folders]
    # The agent's children import its own code too, and not the work tree's.
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [*start.import_folders, os.environ.get("PYTHONPATH")]))
    sys.argv = [start.entry]
    module = start.entry.partition(":")[0]
    watch(link, module.partition(".")[0], functions, observer.on_http_client_send if observes else lambda *_: None)
    try:
        # Outside the loop, as in production, where a module may call asyncio.run.
        if start.fixtures:
            from seatrial.agents.python.host.fixtures import Fixtures

            handlers.append(Fixtures(link, start.fixtures).handle)
        else:
            turns.use(pkgutil.resolve_name(start.entry))
            calls.describe_tools()
    except BaseException as error:
        missing = isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}.")
        link.send(channel.Ready(import_failure(error), missing))
        _leave()
    unwrapped = functions.unwrapped(calls.wrapped_names, calls.wrapped_codes)
    possible = [*functions.inner_names(), *observer.frameworks.names]
    calls_models = observes and observer.prepare()
    link.send(channel.Ready(unwrapped=unwrapped, possible_tools=possible, calls_models=calls_models))
    asyncio.set_event_loop(turns.loop)
    try:
        turns.loop.run_forever()
    finally:
        _leave()


def _listen(
    link: Link,
    calls: Calls,
    observer: Observer,
    turns: Turns,
    handlers: list[FixtureHandler],
) -> None:
    """Passes on Seatrial's messages. It has its own thread, since a tool may block the loop's as it waits."""
    loop = turns.loop
    while message := link.receive():
        match message:
            case channel.Execute() | channel.Answer():
                calls.handle(message)
            case channel.StartTurn():
                loop.call_soon_threadsafe(turns.begin, message)
            case channel.Cancel():
                observer.stop_turn(message.turn)  # its threads cannot be cancelled
                calls.close_turn(message.turn)
                loop.call_soon_threadsafe(turns.cancel, message.turn)
            case channel.FixtureRequest():
                loop.call_soon_threadsafe(handlers[0], message)
            case channel.Ping():
                loop.call_soon_threadsafe(link.send, channel.Pong())
            case channel.Stop():
                loop.call_soon_threadsafe(loop.stop)
    os._exit(1)


def _leave() -> NoReturn:
    """Runs the agent's exit handlers, but does not wait for its threads."""
    atexit._run_exitfuncs()
    with contextlib.suppress(OSError, ValueError):
        sys.stdout.flush()
    os._exit(0)


main()
