"""From loan files to a typed dataset."""
