"""Model files in data formats: their loaders, and the scoring of loans with them."""
