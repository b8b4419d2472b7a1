"""SQL sources, on SQLite and on a real PostgreSQL server."""

import io
import sqlite3
import sys
import traceback
from contextlib import closing
from datetime import date, datetime

import pyarrow.parquet
import pytest
import sqlalchemy

from audit_core import InputError, generate_history, generate_loans, inspect_loans
from audit_core.errors import ErrorCode
from audit_core.ingestion.sources import SqlQuery
from audit_core.ingestion.sql import queries
from audit_core.ingestion.sql.connections import load_connections, resolve_connection
from audit_core.runs.planning import plan_run
from audit_core.runs.preparation import RunRequest
from audit_core.runs.query_requests import add_query_snapshots
from audit_core.storage.workspace import Workspace
from tests.postgres_support import PASSWORD, start_postgres
from tests.support import QUICK_PROTOCOL, find_free_port

LOANS = generate_loans({2013: 800, 2014: 800})
LOAN_QUERY = "SELECT * FROM loans"


def write_loans(url, frame=LOANS):
    engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool)
    frame.to_sql("loans", engine, index=False, if_exists="replace")
    return url


def fetch_snapshot(url, sql):
    return queries.fetch_snapshot(resolve_connection(url), sql)


def fetch_columns(url, sql):
    return pyarrow.parquet.read_table(io.BytesIO(fetch_snapshot(url, sql).content)).to_pydict()


@pytest.fixture(scope="session")
def postgres_url():
    with start_postgres() as url:
        yield write_loans(url)


@pytest.fixture
def sqlite_url(tmp_path):
    return write_loans(f"sqlite:///{tmp_path / 'book.db'}")


@pytest.fixture(params=["sqlite_url", "postgres_url"])
def url(request):
    return request.getfixturevalue(request.param)


def test_query_gives_the_summary_of_the_same_dataframe(url):
    summary, expected = inspect_loans(connection=url, query=LOAN_QUERY), inspect_loans(LOANS)
    assert summary.vintages == expected.vintages
    assert summary.columns == expected.columns


def test_equal_rows_give_one_sha256_in_both_databases(sqlite_url, postgres_url):
    sql = "SELECT 1 AS a, 2.5 AS b, '5% :x' AS c, NULL AS d"
    assert fetch_snapshot(sqlite_url, sql).sha256 == fetch_snapshot(postgres_url, f"{sql};").sha256


def test_types_are_unified_across_batches(sqlite_url, monkeypatch):
    monkeypatch.setattr(queries, "BATCH_ROW_COUNT", 2)
    sql = "VALUES (NULL, 1, 1), (NULL, 2, 2), (3, 2.5, 'x'), (4, 3, 4), (NULL, NULL, NULL)"
    assert list(fetch_columns(sqlite_url, sql).values()) == [
        [None, None, 3, 4, None],
        [1.0, 2.0, 2.5, 3.0, None],
        ["1", "2", "x", "4", None],
    ]


def test_postgres_types_keep_their_values(postgres_url, monkeypatch):
    monkeypatch.setattr(queries, "BATCH_ROW_COUNT", 1)
    sql = """SELECT * FROM (VALUES
        (10::numeric, 123456789012345678901::numeric, NULL::date, timestamp '2020-01-31 23:30', true),
        (0.125, 9007199254740993, date '2021-02-03', NULL, NULL)) AS t(rate, id, day, moment, flag)"""
    assert fetch_columns(postgres_url, sql) == {
        "rate": [10.0, 0.125],
        "id": ["123456789012345678901", "9007199254740993"],
        "day": [None, date(2021, 2, 3)],
        "moment": [datetime(2020, 1, 31, 23, 30), None],
        "flag": [True, None],
    }


@pytest.mark.parametrize(
    "sql",
    ["DELETE FROM loans RETURNING *", "DROP TABLE loans", "SELECT 1; COMMIT; DELETE FROM loans; COMMIT"],
)
def test_write_statement_fails_and_changes_nothing(url, sql):
    with pytest.raises(InputError, match="failed"):
        fetch_snapshot(url, sql)
    assert fetch_columns(url, "SELECT count(*) AS n FROM loans") == {"n": [len(LOANS)]}


def test_postgres_transaction_is_read_only(postgres_url):
    assert fetch_columns(postgres_url, "SELECT current_setting('transaction_read_only') AS s") == {
        "s": ["on"]
    }


def test_sqlite_creates_no_file(sqlite_url, tmp_path):
    path = tmp_path / "other.db"
    with pytest.raises(InputError, match="does not exist"):
        fetch_snapshot(f"sqlite:///{path}", LOAN_QUERY)
    with pytest.raises(InputError, match="failed"):
        fetch_snapshot(sqlite_url, f"VACUUM INTO '{path}'")
    assert not path.exists()


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT * FROM absent", "failed: .*absent"),
        (f"{LOAN_QUERY} WHERE 1 = 0", "returned no rows"),
        ("SELECT 1 AS a, 2 AS a", "two columns named 'a'"),
        (" ;", "is empty"),
    ],
)
def test_invalid_query_names_its_cause(url, sql, message):
    with pytest.raises(InputError, match=message):
        fetch_snapshot(url, sql)


def test_connection_that_drops_after_the_first_batch_is_an_error(postgres_url, monkeypatch):
    monkeypatch.setattr(queries, "BATCH_ROW_COUNT", 10)
    sql = """SELECT n, CASE WHEN n = 50 THEN pg_terminate_backend(pg_backend_pid()) END AS t
        FROM generate_series(1, 100) AS n"""
    with pytest.raises(InputError, match="was lost") as error:
        fetch_snapshot(postgres_url, sql)
    assert error.value.code == ErrorCode.CONNECTION_FAILED


def test_missing_driver_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(InputError, match=r"pip install 'psycopg\[binary\]'"):
        fetch_snapshot(f"postgresql://127.0.0.1:{find_free_port()}/loans", LOAN_QUERY)


def test_rejected_password_is_not_in_the_traceback(postgres_url):
    with pytest.raises(InputError, match="authentication failed") as error:
        fetch_snapshot(postgres_url.replace(PASSWORD, f"{PASSWORD}2"), LOAN_QUERY)
    assert PASSWORD not in "".join(traceback.format_exception(error.value))


@pytest.mark.parametrize(
    ("text", "expected_label"),
    [
        ("postgres://ann:Zq%409@db/risk", "postgresql://ann@db/risk"),
        ("postgresql://db/risk?password=Zq9&sslmode=require", "postgresql://db/risk?sslmode=require"),
        (
            "mssql+pyodbc:///?odbc_connect=DSN%3Dx%3BPWD%3D%7BZq%3B9%7D",
            "mssql+pyodbc:///?odbc_connect=DSN%3Dx%3B",
        ),
        ("mssql+pyodbc:///?odbc_connect=DSN=x;Pwd=Zq9", "mssql+pyodbc:///?odbc_connect=DSN%3Dx%3B"),
    ],
)
def test_label_and_repr_have_no_password(text, expected_label):
    connection = resolve_connection(text)
    assert connection.label == expected_label
    assert "Zq" not in repr(connection)


@pytest.mark.parametrize(
    "text",
    [
        "postgresql://ann:a@Zq9@db/risk",
        "postgresql://ann:Zq9/risk",
        "postgresql://db:5432/risk?password=a@Zq9",
        "DSN=x;PWD=Zq9",
    ],
)
def test_malformed_url_is_not_quoted(text):
    with pytest.raises(InputError) as error:
        resolve_connection(text)
    assert "Zq9" not in str(error.value)


def test_url_given_as_a_file_is_not_quoted(cli):
    exit_code, _, message = cli("inspect", "postgresql://ann:Zq9@db/risk")
    assert exit_code == 2
    assert "Zq9" not in message


def test_connections_file_resolves_paths_and_password_variables(tmp_path, monkeypatch):
    monkeypatch.setenv("RISK_PASSWORD", "Zq@9")
    path = tmp_path / "connections.toml"
    path.write_text(
        '[connections.book]\nurl = "sqlite:///book.db"\n'
        '[connections.risk]\nurl = "postgresql://ann@db/risk"\npassword_env = "RISK_PASSWORD"\n'
    )
    connections = load_connections(path)
    assert connections["book"].url.database == str(tmp_path / "book.db")
    assert connections["risk"].url.password == "Zq@9"
    assert connections["risk"].label == "risk"
    with pytest.raises(InputError, match="Named connections: book, risk"):
        resolve_connection("other", path)


def test_audit_stores_no_password(postgres_url, cli, quick_protocol_file, workspace_directory, monkeypatch):
    arguments = [
        "audit",
        f"--connection={postgres_url}",
        "--query",
        LOAN_QUERY,
        "--protocol",
        str(quick_protocol_file),
    ]
    monkeypatch.setattr(sys, "argv", ["vintage-audit", *arguments])
    exit_code, *outputs = cli(*arguments)
    assert exit_code == 0
    assert PASSWORD not in "".join(outputs)
    (run,) = Workspace().load_snapshot().runs.values()
    label = postgres_url.replace(f":{PASSWORD}", "")
    assert label in run.manifest.command
    assert PASSWORD not in run.model_dump_json()
    assert run.manifest.inputs[0].query == SqlQuery(connection=label, sql=LOAN_QUERY)
    paths = [path for path in workspace_directory.rglob("*") if path.is_file()]
    assert not [path for path in paths if PASSWORD.encode() in path.read_bytes()]
    monkeypatch.delattr(sqlalchemy, "create_engine")  # Verification must not connect.
    assert cli("verify", run.id)[0] == 0


def plan_query_run(url, **options):
    request = RunRequest("audit", [], portfolio="Retail", protocol=QUICK_PROTOCOL, **options)
    return plan_run(Workspace(), add_query_snapshots(request, connection=url, query=LOAN_QUERY))[0]


@pytest.mark.parametrize("has_id", [True, False])
def test_newer_snapshot_replaces_the_older_one(sqlite_url, has_id):
    loans = LOANS.drop(columns="id", errors="ignore")
    loans = loans.assign(loan_id=range(len(loans))) if has_id else loans
    first_run = plan_query_run(write_loans(sqlite_url, loans[:-100]))
    assert plan_query_run(sqlite_url).id == first_run.id
    second_run = plan_query_run(write_loans(sqlite_url, loans))
    assert second_run.manifest.summary.rows_read == len(loans)
    assert len(second_run.manifest.inputs) == 1
    assert Workspace().load_snapshot().find_portfolio("Retail").files == second_run.manifest.inputs
    assert (
        Workspace().get_loan_file(first_run.manifest.portfolio, first_run.manifest.inputs[0]).content.exists()
    )


def test_snapshot_that_omits_loans_requires_consent(sqlite_url, tmp_path):
    first_run = plan_query_run(sqlite_url)
    with closing(sqlite3.connect(tmp_path / "book.db", autocommit=True)) as database:
        database.execute("DELETE FROM loans WHERE rowid <= 300")
    with pytest.raises(InputError, match="would drop 300 loans"):
        plan_query_run(sqlite_url)
    assert Workspace().load_snapshot().find_portfolio("Retail").files == first_run.manifest.inputs
    assert plan_query_run(sqlite_url, accept_data_loss=True).manifest.summary.rows == len(LOANS) - 300


def test_performance_snapshot_is_replaced_and_omitted_months_require_consent(tmp_path):
    generated = generate_history(loans_per_month=80)
    performance = generated.performance
    url = write_loans(f"sqlite:///{tmp_path / 'book.db'}", generated.loans)
    periods = sorted(performance["period"].unique())

    def plan_with_periods(selected_periods):
        with closing(sqlite3.connect(tmp_path / "book.db")) as database:
            rows = performance[performance["period"].isin(selected_periods)]
            rows.to_sql("performance", database, index=False, if_exists="replace")
        request = RunRequest("audit", [], portfolio="Retail", protocol=QUICK_PROTOCOL)
        query_options = {"query": LOAN_QUERY, "performance_query": "SELECT * FROM performance"}
        return plan_run(Workspace(), add_query_snapshots(request, connection=url, **query_options))[0]

    plan_with_periods(periods[:-1])
    manifest = plan_with_periods(periods).manifest
    assert [file.kind for file in manifest.inputs] == ["loans", "performance"]
    assert manifest.summary.defaults == inspect_loans(generated.loans, performance=performance).defaults
    with pytest.raises(InputError, match="would erase monthly performance"):
        plan_with_periods(periods[:-1])
