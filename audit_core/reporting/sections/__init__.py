"""Builders of report sections from analysis results."""
