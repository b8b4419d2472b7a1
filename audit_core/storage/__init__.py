"""The DuckDB workspace. All SQL is here."""
