"""Monitoring pages: population shift, maturity, breakdowns and recalibration."""
