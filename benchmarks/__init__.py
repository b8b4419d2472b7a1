"""Measurements of the verdicts and of speed. Run each as `python -m benchmarks.NAME`."""
