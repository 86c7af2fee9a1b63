"""Notices when the agent's process writes: to a file, to a database, or by starting a program.

HTTP requests are seen in `models/clients.py`.
"""

import os
import re
import sys
from collections.abc import Callable
from typing import Any

from seatrial.agents.python.host.patching import after_each_call, after_methods, patch_on_import

_EFFECT_OF_EVENT = {
    "os.rename": "wrote a file",
    "os.remove": "deleted a file",
    "smtplib.send": "sent an email",
    **dict.fromkeys(("subprocess.Popen", "os.posix_spawn", "os.system"), "started a program"),
}
_WRITING_SQL = re.compile(
    r"""(?:^|[();]|\(['"])\s*(INSERT|UPDATE|DELETE|REPLACE|MERGE|TRUNCATE|ALTER|DROP)\s+[\w"`\[]""", re.I | re.M
)


def watch_writes(note: Callable[[str], None]) -> None:
    """Has `note` called with each write in words, such as "wrote a file", while its caller is on the stack."""

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _EFFECT_OF_EVENT:
            note(_EFFECT_OF_EVENT[event])
        elif event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR) and arguments[0] != os.devnull:
            note("wrote a file")

    def sql(statement: object) -> None:
        if found := _WRITING_SQL.search(str(statement)):
            note(f"ran an SQL {found[1].upper()}")

    def on_cursor(_result: object, _cursor: object, statement: object, *_: object) -> None:
        sql(statement)

    def on_dialect(_result: object, _dialect: object, _cursor: object, statement: object, *_: object) -> None:
        sql(statement)

    sys.addaudithook(audit)
    patch_on_import(
        {
            "sqlite3": lambda module: after_each_call(module, "connect", lambda db, *_: db.set_trace_callback(sql)),
            "psycopg.cursor": after_methods("Cursor", execute=on_cursor, executemany=on_cursor),
            "psycopg.cursor_async": after_methods("AsyncCursor", execute=on_cursor, executemany=on_cursor),
            "sqlalchemy.engine.default": after_methods("DefaultDialect", do_execute=on_dialect),
        }
    )
