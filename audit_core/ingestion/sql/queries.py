"""Read-only execution of a query, with its result as a `LoanFile`."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

lazy import sqlalchemy
lazy from sqlalchemy import exc

from audit_core.errors import ErrorCode, InputError
from audit_core.hashing import hash_payload
from audit_core.ingestion.sources import LoanFile, SqlQuery
from audit_core.ingestion.sql.connections import Connection
lazy from audit_core.ingestion.sql.snapshot import serialize_rows

# Also the size of a row group, so changing it changes every snapshot's SHA-256.
BATCH_ROW_COUNT = 50_000
CONNECT_TIMEOUT_SECONDS = 15
MAX_MESSAGE_LENGTH = 300
READ_ONLY_STATEMENTS = {
    "sqlite": "PRAGMA query_only = ON",
    **dict.fromkeys(("postgresql", "mysql", "mariadb", "oracle"), "SET TRANSACTION READ ONLY"),
}
# By driver or dialect, where the package has another name.
DRIVER_PACKAGES = {
    "psycopg": "'psycopg[binary]'",
    "psycopg2": "psycopg2-binary",
    "mysqldb": "mysqlclient",
    "mysqlconnector": "mysql-connector-python",
    "snowflake": "snowflake-sqlalchemy",
    "bigquery": "sqlalchemy-bigquery",
    "databricks": "databricks-sqlalchemy",
    "redshift": "sqlalchemy-redshift",
}


def fetch_snapshot(connection: Connection, sql: str, *, is_performance: bool = False) -> LoanFile:
    """Run one query in a transaction that is never committed, and read-only where the database supports it.

    Parameters
    ----------
    connection, sql
        The database and one SELECT statement, which is sent verbatim.
    is_performance
        Whether the rows are loan-months, to which the row limit does not apply.

    Returns
    -------
    LoanFile
        The rows as Parquet, with the query.

    Raises
    ------
    InputError
        If the driver is missing, the connection fails or drops, or the query fails or returns no rows.
    """
    query = SqlQuery(connection=connection.label, sql=sql.strip().rstrip("; \t\r\n"))
    description = f"The {'performance ' if is_performance else ''}query on {query.connection}"
    if not query.sql:
        raise InputError(f"{description} is empty.", code=ErrorCode.QUERY_FAILED)
    with closing(_open_connection(connection)) as session:
        try:
            if statement := READ_ONLY_STATEMENTS.get(session.dialect.name):
                session.exec_driver_sql(statement)
            options = {"stream_results": True, "max_row_buffer": BATCH_ROW_COUNT, "no_parameters": True}
            with session.exec_driver_sql(query.sql, execution_options=options) as result:
                column_names = list(result.keys()) if result.returns_rows else []
                batches = result.partitions(BATCH_ROW_COUNT) if result.returns_rows else ()
                content = serialize_rows(description, column_names, batches, limit_rows=not is_performance)
        except exc.SQLAlchemyError as error:
            if getattr(error, "connection_invalidated", False):
                summary = f"The connection to {query.connection} was lost during the query"
                raise _convert_error(error, connection, summary, ErrorCode.CONNECTION_FAILED) from None
            raise _convert_error(error, connection, f"{description} failed", ErrorCode.QUERY_FAILED) from None
    stem = connection.name or re.sub(
        r"\W+", "_", Path(sqlalchemy.make_url(query.connection).database or "query").stem
    )
    return LoanFile(f"{stem}.{hash_payload(query.model_dump())[:8]}.parquet", content, query)


def _open_connection(connection: Connection) -> sqlalchemy.Connection:
    url = connection.url
    try:
        if url.get_backend_name() == "sqlite":
            engine = sqlalchemy.create_engine(
                "sqlite://", creator=lambda: _open_sqlite(url.database or ""), poolclass=sqlalchemy.NullPool
            )
        else:
            if url.get_driver_name().startswith("psycopg") and "connect_timeout" not in url.query:
                url = url.update_query_dict({"connect_timeout": str(CONNECT_TIMEOUT_SECONDS)})
            engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
        return engine.connect()
    except ImportError:
        raise _create_driver_error(url.drivername, url.get_driver_name()) from None
    except exc.NoSuchModuleError:
        dialect = url.get_backend_name()
        raise _create_driver_error(url.drivername, dialect if dialect in DRIVER_PACKAGES else None) from None
    except Exception as error:  # Drivers raise any type for an invalid parameter, and may quote the password.
        summary = f"The connection to {connection.label} failed"
        raise _convert_error(error, connection, summary, ErrorCode.CONNECTION_FAILED) from None


def _open_sqlite(path: str) -> sqlite3.Connection:
    if not Path(path).is_file():
        raise FileNotFoundError("the SQLite file does not exist")
    database = sqlite3.connect(f"{Path(path).as_uri()}?mode=ro", uri=True)
    # ATTACH and VACUUM INTO would let the SQL name another file.
    database.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
    return database


def _create_driver_error(scheme: str, driver: str | None) -> InputError:
    remedy = (
        f"Install it with: pip install {DRIVER_PACKAGES.get(driver, driver)}"
        if driver
        else "Check the URL's scheme, or install the database's SQLAlchemy dialect with pip install."
    )
    return InputError(f"No driver is installed for {scheme}. {remedy}", code=ErrorCode.MISSING_DRIVER)


def _convert_error(error: Exception, connection: Connection, summary: str, code: ErrorCode) -> InputError:
    """Callers raise the result `from None`, because a traceback would show the unredacted `error`."""
    message = connection.redact_secrets(str(getattr(error, "orig", None) or error))
    first_line = message.strip().partition("\n")[0][:MAX_MESSAGE_LENGTH].rstrip(".")
    return InputError(f"{summary}: {first_line}. Nothing was stored.", code=code, connection=connection.label)
