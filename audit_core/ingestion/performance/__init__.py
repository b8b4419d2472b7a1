"""Monthly performance files: their roles, their aggregation in DuckDB, and the labels that they give."""
