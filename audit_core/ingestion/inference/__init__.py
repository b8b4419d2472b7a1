"""Inference of each column's role and type."""
