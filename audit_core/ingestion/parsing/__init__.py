"""Parsers for numbers, dates and labels."""
