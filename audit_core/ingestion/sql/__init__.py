"""SQL sources: connections, read-only queries and their Parquet snapshots."""
