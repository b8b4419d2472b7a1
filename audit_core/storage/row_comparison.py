"""Order-independent comparison of two SQL snapshots."""

import duckdb
import pyarrow as pa
import pyarrow.parquet

from audit_core.ingestion.sources import LoanFile


def have_same_rows(first: LoanFile, second: LoanFile) -> bool:
    """Return whether the Parquet files `first` and `second` have equal columns and rows, in any row order."""
    if first.sha256 == second.sha256:
        return True
    with first.open_stream() as first_stream, second.open_stream() as second_stream:
        left, right = map(pyarrow.parquet.ParquetFile, (first_stream, second_stream))
        if left.metadata.num_rows != right.metadata.num_rows or left.schema_arrow != right.schema_arrow:
            return False
        return _sum_row_hashes(left) == _sum_row_hashes(right)


def _sum_row_hashes(file: pyarrow.parquet.ParquetFile) -> int:
    """The sum is commutative, and needs only one batch in memory. Each row is hashed whole."""
    total = 0
    with duckdb.connect(config={"enable_external_access": False}) as connection:
        for batch in file.iter_batches():
            # Positional names, because a user's column could shadow the table's alias.
            table = pa.table(batch.columns, names=[f"column_{index}" for index in range(batch.num_columns)])
            connection.register("batch", table)
            [(batch_total,)] = connection.execute(
                "SELECT sum(md5_number_lower(batch::VARCHAR)::HUGEINT) FROM batch"
            ).fetchall()
            total += batch_total
    return total
