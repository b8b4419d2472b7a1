"""From diagnosis to action: backtests, maturity, recalibration, population and segments."""
