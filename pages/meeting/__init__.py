"""The governance meeting."""
