"""Time and memory of reading a performance history, against a bare DuckDB group-by of the same file.

Run `python -m benchmarks.history`, or add `--rows 80000000` for the memory target.
"""

import argparse
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import duckdb

from audit_core.ingestion.pipeline import ingest_tables
from audit_core.ingestion.readers import read_table
from audit_core.ingestion.sources import LoanFile
from audit_core.loans.months import format_month
from audit_core.loans.schema import SchemaOverrides

MONTHS_PER_LOAN, COHORT_COUNT, FIRST_MONTH = 32, 36, 2018 * 12
SHUFFLE_PRIME = 2_654_435_761
MAX_TIME_RATIO, MAX_PEAK_GB = 3.0, 4.0


def write_files(loans_path: Path, history_path: Path, row_count: int, order: str) -> None:
    """Write loans to `loans_path`, and `row_count` loan-months in the row `order` to `history_path`."""
    loan_count = row_count // MONTHS_PER_LOAN
    # Each order is a permutation of the row numbers, so nothing is sorted or held in memory.
    row = {
        "age": f"range % {loan_count} * {MONTHS_PER_LOAN} + range // {loan_count}",
        "loan": "range",
        "shuffled": f"range * {SHUFFLE_PRIME} % {loan_count * MONTHS_PER_LOAN}",
    }[order]
    months = [format_month(FIRST_MONTH + index) for index in range(COHORT_COUNT + MONTHS_PER_LOAN)]
    with duckdb.connect(config={"memory_limit": "1GB"}) as connection:
        connection.execute("SET enable_progress_bar = false")
        connection.execute(
            f"CREATE MACRO format_period(loan_id, age) AS {months}[loan_id % {COHORT_COUNT} + age + 1]"
        )
        connection.sql(
            f"""SELECT loan_id, format_period(loan_id, 0) AS issue_date, 600 + hash(loan_id) % 250 AS fico,
            (hash(loan_id, 1) % 1000 < 60)::INTEGER AS default_flag FROM range({loan_count}) loans(loan_id)"""
        ).write_csv(str(loans_path))
        connection.sql(
            f"""SELECT loan_id, format_period(loan_id, age) AS period,
            CASE WHEN hash(loan_id, age) % 50 = 0 THEN 30 + hash(age, loan_id, 1) % 80 ELSE 0 END AS dpd,
            CASE WHEN age = {MONTHS_PER_LOAN} THEN 'Paid Off' ELSE 'Current' END AS status,
            10000 - 300 * age AS balance
            FROM (SELECT {row} AS row, row // {MONTHS_PER_LOAN} AS loan_id, row % {MONTHS_PER_LOAN} + 1 AS age
                FROM range({loan_count * MONTHS_PER_LOAN}))"""
        ).write_csv(str(history_path))


def measure_seconds(function: Callable[[], object], repeat_count: int) -> float:
    """Return the shortest duration of `repeat_count` calls of `function`."""
    durations = []
    for _ in range(repeat_count):
        start = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start)
    return min(durations)


def main() -> int:
    """Print the measurements, and return 1 if one misses its target."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=8_000_000, help="the number of loan-months")
    parser.add_argument("--order", choices=("age", "loan", "shuffled"), default="age", help="the row order")
    arguments = parser.parse_args()
    row_count = arguments.rows
    repeat_count = 2 if row_count <= 10_000_000 else 1
    with tempfile.TemporaryDirectory() as directory:
        loans_path, history_path = Path(directory, "loans.csv"), Path(directory, "history.csv")
        # Another process writes the files, so that its memory is not measured.
        with ProcessPoolExecutor(1) as executor:
            executor.submit(write_files, loans_path, history_path, row_count, arguments.order).result()
        tables, files = [read_table(LoanFile.from_path(loans_path))], [LoanFile.from_path(history_path)]
        base_seconds = measure_seconds(lambda: ingest_tables(tables, SchemaOverrides()), repeat_count)
        total_seconds = measure_seconds(
            lambda: ingest_tables(tables, SchemaOverrides(), performance_files=files), repeat_count
        )
        peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024 ** (
            3 if sys.platform == "darwin" else 2
        )
        query = "SELECT loan_id, max(dpd), max(period), max(status) FROM read_csv($path) GROUP BY loan_id"
        bare_seconds = measure_seconds(
            lambda: duckdb.connect().sql(query, params={"path": str(history_path)}).to_arrow_table(),
            repeat_count,
        )
    ratio = (total_seconds - base_seconds) / bare_seconds
    print(f"{row_count:,} loan-months add {total_seconds - base_seconds:.2f} s")
    print(f"A bare group-by takes {bare_seconds:.2f} s: ratio {ratio:.2f}, target {MAX_TIME_RATIO:g}")
    print(f"Peak memory {peak_gb:.2f} GB, target {MAX_PEAK_GB:g}")
    return int(ratio > MAX_TIME_RATIO or peak_gb >= MAX_PEAK_GB)


if __name__ == "__main__":
    sys.exit(main())
