"""Descriptive analyses of a performance history: vintage curves, roll rates and grade migration."""
