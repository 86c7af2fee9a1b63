"""Notices when the agent's process writes: to a file, to a database, or by starting a program.

HTTP requests are seen in `models/clients.py`.
"""

import os
import re
from collections.abc import Callable
from typing import Any

from seatrial.agents.python.host.patching import after_each_call, after_methods, patch_on_import

EFFECT_OF_EVENT = {
    "open": "wrote a file",
    "os.rename": "wrote a file",
    "os.remove": "deleted a file",
    "smtplib.send": "sent an email",
    **dict.fromkeys(("subprocess.Popen", "os.posix_spawn", "os.system"), "started a program"),
}
_WRITING_SQL = re.compile(
    r"""(?:^|[();]|\(['"])\s*(INSERT|UPDATE|DELETE|REPLACE|MERGE|TRUNCATE|ALTER|DROP)\s+[\w"`\[]""", re.I | re.M
)


def effect_of(event: str, arguments: tuple[Any, ...]) -> str | None:
    """Returns the write that an audit event stands for, in words."""
    if event == "open" and not (arguments[2] & (os.O_WRONLY | os.O_RDWR) and arguments[0] != os.devnull):
        return None
    return EFFECT_OF_EVENT.get(event)


def watch_sql(note: Callable[[str], None]) -> None:
    """Has `note` called with each statement that writes, in words, while its caller is on the stack."""

    def sql(statement: object) -> None:
        if found := _WRITING_SQL.search(str(statement)):
            note(f"ran an SQL {found[1].upper()}")

    def on_cursor(_result: object, _cursor: object, statement: object, *_: object) -> None:
        sql(statement)

    def on_dialect(_result: object, _dialect: object, _cursor: object, statement: object, *_: object) -> None:
        sql(statement)

    patch_on_import(
        {
            "sqlite3": lambda module: after_each_call(module, "connect", lambda db, *_: db.set_trace_callback(sql)),
            "psycopg.cursor": after_methods("Cursor", execute=on_cursor, executemany=on_cursor),
            "psycopg.cursor_async": after_methods("AsyncCursor", execute=on_cursor, executemany=on_cursor),
            "sqlalchemy.engine.default": after_methods("DefaultDialect", do_execute=on_dialect),
        }
    )
