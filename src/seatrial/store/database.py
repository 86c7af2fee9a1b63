"""The connection to the store: SQLite by default, PostgreSQL by URL."""

import asyncio
import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import URL, Connection, Engine, create_engine, event, func, make_url, select
from sqlalchemy.exc import ArgumentError, DBAPIError, IntegrityError, OperationalError

from seatrial.core.errors import InputError, StoreError, missing_extra
from seatrial.store import schema
from seatrial.system import make_private_folder

URL_VARIABLE = "SEATRIAL_DATABASE_URL"
FOLDER = ".seatrial"
SQLITE_WAIT_S = 60
OUTAGE_WAITS_S = (0.2, 0.5, 1, 1, 2, 2, 4, 4, 8, 8, 15, 15)

T = TypeVar("T")


def default_url(root: Path) -> str:
    """The store that the environment names, or else the one beside the project file."""
    if url := os.environ.get(URL_VARIABLE):
        return url
    folder = root.absolute() / FOLDER
    try:
        make_private_folder(folder)
    except OSError as error:
        raise StoreError(f"Cannot make the store at {folder}: {error.strerror}. Set {URL_VARIABLE}.") from None
    return URL.create("sqlite", database=str(folder / "seatrial.db")).render_as_string()


class Store:
    def __init__(self, url: str) -> None:
        self.engine = engine_for(url)
        self.is_sqlite = self.engine.dialect.name == "sqlite"
        with self.read() as db:
            current = schema.revision_of(db) == schema.HEAD
        if not current:
            with self.write() as db:
                schema.bring_up_to_date(db)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with self._explaining(), self.engine.connect() as db:
            yield db

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """One transaction. On SQLite it takes the write lock first, so what it reads stays true."""
        with self._explaining(), self.engine.begin() as db:
            if self.is_sqlite:
                db.exec_driver_sql("BEGIN IMMEDIATE")
            yield db

    async def aread(self, query: Callable[[Connection], T]) -> T:
        """Reads without holding up the event loop."""
        return await asyncio.to_thread(self._call, self.read, query)

    async def awrite(self, change: Callable[[Connection], T]) -> T:
        return await asyncio.to_thread(self._call, self.write, change)

    def _call(self, opened: Callable[[], AbstractContextManager[Connection]], work: Callable[[Connection], T]) -> T:
        """Waits out a database server's restart. With SQLite, a failure such as a full disk is final."""
        waits = [] if self.is_sqlite else list(OUTAGE_WAITS_S)
        while True:
            try:
                with opened() as db:
                    return work(db)
            except StoreError as error:
                if not waits or not isinstance(error.__cause__, OperationalError):
                    raise
                time.sleep(waits.pop(0))

    def try_lock(self, name: str) -> Callable[[], None] | None:
        """Takes a lock, and returns the function that frees it. None if it is held already.

        The operating system or the database server frees it when the process dies, so it needs no time limit.
        """
        if self.is_sqlite:
            return _try_file_lock(Path(f"{self._file}-lock-{name}"))
        with self._explaining():
            db = self.engine.connect().execution_options(isolation_level="AUTOCOMMIT")
            if db.scalar(select(func.pg_try_advisory_lock(func.hashtextextended(name, 0)))):
                return lambda: _end_session(db)
            db.close()
            return None

    def size(self) -> int | None:
        """The bytes of a SQLite store on disk."""
        files = (self._file, Path(f"{self._file}-wal"))
        return sum(file.stat().st_size for file in files if file.exists()) if self.is_sqlite else None

    def compact(self) -> None:
        """Gives the space of deleted rows back."""
        with self.read() as db:
            db.execution_options(isolation_level="AUTOCOMMIT")
            if self.is_sqlite:
                db.exec_driver_sql("VACUUM")
                db.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")
            else:
                db.exec_driver_sql("VACUUM attempts, results, checkpoints, documents")

    @property
    def _file(self) -> Path:
        return Path(self.engine.url.database or "").resolve()

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except IntegrityError:
            raise
        except DBAPIError as error:
            url = self.engine.url
            where = url.database if self.is_sqlite else f"{url.host or 'localhost'}/{url.database}"
            cause = str(error.orig).strip().partition("\n")[0]
            raise StoreError(f"The store at {where} cannot be used: {cause}") from error


def _try_file_lock(path: Path) -> Callable[[], None] | None:
    """Locks an empty SQLite file, which works on every system and between the threads of one process."""
    try:
        path.touch()
        locked = path.stat()
        holder = sqlite3.connect(path, timeout=0, isolation_level=None, check_same_thread=False)
    except (OSError, sqlite3.Error) as error:
        raise StoreError(f"The store at {path.parent} cannot be used: {error}") from None

    def free() -> None:
        with suppress(OSError):  # Windows keeps a file that is open
            path.unlink()
        holder.close()

    with suppress(sqlite3.OperationalError, FileNotFoundError):
        holder.executescript("PRAGMA journal_mode=OFF; BEGIN EXCLUSIVE")
        if os.path.samestat(locked, path.stat()):  # or else its last holder has just removed it
            return free
    holder.close()
    return None


def _end_session(db: Connection) -> None:
    """Frees the session's locks and closes it. A restart of the server has done both already."""
    with suppress(DBAPIError):
        db.execute(select(func.pg_advisory_unlock_all()))
    db.close()


def engine_for(address: str) -> Engine:
    try:
        url = make_url(address)
    except (ArgumentError, ValueError):
        raise InputError(f"{URL_VARIABLE} must look like sqlite:///PATH or postgresql://USER@HOST/NAME") from None
    backend = url.get_backend_name()
    if backend == "sqlite":
        if url.database in (None, "", ":memory:"):
            raise InputError(f"{URL_VARIABLE} must name a file, as in sqlite:///seatrial.db")
        engine = create_engine(url, connect_args={"timeout": SQLITE_WAIT_S}, max_overflow=-1)
        event.listen(engine, "connect", _tune_sqlite)
        return engine
    if backend not in ("postgresql", "postgres"):
        raise InputError(f"{URL_VARIABLE} must name SQLite or PostgreSQL, not {backend}")
    try:
        return create_engine(url.set(drivername="postgresql+psycopg"), pool_pre_ping=True, max_overflow=20)
    except ImportError:
        raise missing_extra("PostgreSQL", "postgres") from None


def _tune_sqlite(connection: Any, _: object) -> None:
    connection.isolation_level = "IMMEDIATE"
    # In WAL mode readers never wait, and NORMAL loses nothing when a process is killed.
    # The page size applies to a new store. A short conversation would leave half of a 4 kB page empty.
    connection.executescript(
        "PRAGMA page_size=8192; PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; PRAGMA foreign_keys=ON;"
    )
