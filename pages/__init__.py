"""The dashboard: its pages, and what they share."""
