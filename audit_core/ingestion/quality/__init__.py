"""Data-quality checks: special values, and columns whose completeness changes between vintages."""
