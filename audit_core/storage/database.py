"""One DuckDB file that several processes share.

DuckDB admits one writer and then no reader, so every use takes a file lock, opens, works and closes.
"""

import errno
import os
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import duckdb
from filelock import FileLock, Timeout

from audit_core.errors import CorruptDatabaseError, DiskFullError, ErrorCode, WorkspaceError
from audit_core.filesystem import DISK_FULL_ERRNOS, write_atomically

LOCK_TIMEOUT_SECONDS = 120
# DuckDB reports an operating-system error only as text.
DISK_FULL_MESSAGES = tuple(map(os.strerror, DISK_FULL_ERRNOS))
ACCESS_MESSAGES = (*map(os.strerror, (errno.EACCES, errno.EROFS, errno.EMFILE, errno.ENOENT)), "set lock")
FILE_ERRORS = (duckdb.OperationalError, duckdb.FatalException, duckdb.InternalError, duckdb.CatalogException)


@contextmanager
def translate_storage_errors(path: Path) -> Generator[None]:
    """Turn low-level failures on `path`, a workspace or one of its files, into errors that name the cause.

    Raises
    ------
    DiskFullError, CorruptDatabaseError, WorkspaceError
    """
    try:
        yield
    except Timeout as error:
        raise WorkspaceError(
            f"Timed out acquiring {error.lock_file}: another process holds it.",
            code=ErrorCode.WORKSPACE_UNAVAILABLE,
            path=error.lock_file,
        ) from error
    except duckdb.OutOfMemoryException as error:
        raise MemoryError(str(error)) from error
    except (OSError, *FILE_ERRORS) as error:
        detail = str(error).partition("\n")[0]
        if any(message in detail for message in DISK_FULL_MESSAGES):
            raise DiskFullError(
                f"Cannot write to {path}: the disk is full. Free some space and try again; "
                "nothing stored has been lost.",
                code=ErrorCode.DISK_FULL,
                path=path,
            ) from error
        if isinstance(error, OSError) or any(message in detail for message in ACCESS_MESSAGES):
            raise WorkspaceError(
                f"Cannot access {path}: {detail}", code=ErrorCode.WORKSPACE_UNAVAILABLE, path=path
            ) from error
        raise CorruptDatabaseError(
            f"{path} is corrupt. Restore it from a backup. ({detail})", code=ErrorCode.CORRUPT_DATA, path=path
        ) from error


@contextmanager
def connect_database(path: Path, *, read_only: bool = False) -> Generator[duckdb.DuckDBPyConnection]:
    """Open the DuckDB file at `path`, with no access beyond its directory. The caller holds its lock.

    The file is attached to an engine that stays in memory: starting one takes longer than most queries.
    """
    path = path.resolve()
    engine, is_detached = _start_engine(path.parent), False
    try:
        with engine.cursor() as connection:
            quoted_path = str(path).replace("'", "''")
            connection.execute(
                f"ATTACH '{quoted_path}' AS stored (TYPE duckdb, READ_ONLY {read_only}); USE stored"
            )
            yield connection
        with suppress(duckdb.Error):  # A failed checkpoint loses nothing: the commit is in the log.
            engine.execute("DETACH stored")
            is_detached = True
    finally:
        if not is_detached:
            _start_engine.cache_clear()
            engine.close()


@lru_cache(maxsize=8)
def _start_engine(directory: Path) -> duckdb.DuckDBPyConnection:
    engine = duckdb.connect(config={"threads": 1, "temp_directory": str(directory / "spill.tmp")})
    engine.execute("SET allowed_directories = ?", [[str(directory)]])
    return engine.execute("SET enable_external_access = false")


@dataclass
class Database:
    """A DuckDB file that is created on first use.

    Parameters
    ----------
    path : Path
    tables : str
        The SQL that creates the schema.
    before_create : callable, optional
        Called when the file does not exist. It raises to prevent the creation.
    migrate : callable, optional
        Called with `path`, under the lock, before the first use of each file found there.
    """

    path: Path
    tables: str
    before_create: Callable[[], None] | None = None
    migrate: Callable[[Path], None] | None = None
    _migrated_inode: int | None = None

    @contextmanager
    def open_reader(self) -> Generator[duckdb.DuckDBPyConnection]:
        """Yield a read-only connection, under the lock. Raises as `translate_storage_errors` does."""
        with self._acquire_lock():
            self._prepare_file()
            with connect_database(self.path, read_only=True) as connection:
                yield connection

    @contextmanager
    def open_transaction(self) -> Generator[duckdb.DuckDBPyConnection]:
        """Yield a connection in a transaction, which is committed unless the block raises."""
        with self._acquire_lock():
            self._prepare_file()
            with connect_database(self.path) as connection:
                connection.begin()
                yield connection
                connection.commit()

    def remove_files(self) -> None:
        """Delete the file and its write-ahead log."""
        with self._acquire_lock():
            for path in self._paths:
                path.unlink(missing_ok=True)

    def get_modification_signature(self) -> tuple[tuple[int, int], ...]:
        """Return the files' modification times and sizes, without opening a connection."""
        signature = []
        for path in self._paths:
            try:
                stat_result = path.stat()
            except FileNotFoundError:
                continue
            signature.append((stat_result.st_mtime_ns, stat_result.st_size))
        return tuple(signature)

    @property
    def _paths(self) -> tuple[Path, Path]:
        return self.path, self.path.with_name(f"{self.path.name}.wal")

    @contextmanager
    def _acquire_lock(self) -> Generator[None]:
        with (
            translate_storage_errors(self.path),
            FileLock(self.path.with_suffix(".lock")).acquire(LOCK_TIMEOUT_SECONDS, 0.01),
        ):
            yield

    def _prepare_file(self) -> None:
        if not self.path.exists():
            if self.before_create:
                self.before_create()
            with write_atomically(self.path) as temporary_path:
                temporary_path.with_name(f"{temporary_path.name}.wal").unlink(missing_ok=True)
                with connect_database(temporary_path) as connection:
                    connection.execute(self.tables).execute("CHECKPOINT")
        elif self.migrate and self._migrated_inode != self.path.stat().st_ino:
            self.migrate(self.path)
        self._migrated_inode = self.path.stat().st_ino
