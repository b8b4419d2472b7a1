"""A recalibration as one SQL expression, which needs only CASE, CAST, TRIM, LOWER, LN and EXP."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from audit_core.metrics.logistic import PROBABILITY_EPSILON, to_log_odds
from audit_core.monitoring.result import Recalibration, RecalibrationMethod, ScoreFormula

MAX_LOG_ODDS = -float(to_log_odds(np.zeros(1))[0])


def build_sql_expression(recalibration: Recalibration, method: RecalibrationMethod, column: str) -> str:
    """Return the SQL of the recalibrated PD, as a fraction.

    Parameters
    ----------
    recalibration, method
        The stored result, and one of its `deployments`.
    column
        The name of the score column, whose values are in the score's own unit.

    Returns
    -------
    str
        An expression that is NULL for a missing score, an unknown grade or a PD outside its range.
    """
    deployment, formula = recalibration.deployments[method], recalibration.score_formula
    score = _quote_text(column, '"')
    if deployment.is_by_grade:
        # Ingestion merges the spellings of a grade that differ in letter case or padding.
        branches = [
            f"  WHEN LOWER({_quote_text(str(grade), "'")}) THEN {_format_number(new_pd)}"
            for grade, _, new_pd in deployment.table
        ]
        return "\n".join([f"CASE LOWER(TRIM(CAST({score} AS VARCHAR(255))))", *branches, "END"])
    if formula is None:
        # A migrated run has only its table, which says nothing about scores outside its range.
        knots = [(float(value), new_pd) for value, _, new_pd in deployment.table]
        return _restrict_range(score, knots[0][0], knots[-1][0], _interpolate_knots(score, knots))
    probability, log_odds = _build_current_pd(score, formula)
    if method == "isotonic":
        expression = _interpolate_knots(probability, deployment.knots)
    else:
        parameters = recalibration.get_candidate(method).parameters
        intercept = parameters["shift" if method == "intercept" else "intercept"].value
        factor = f"{_format_number(parameters['slope'].value)} * " if method == "slope" else ""
        expression = _apply_logistic(f"{_format_number(intercept)} + {factor}{log_odds}")
    return _restrict_range(score, 0, formula.divisor, expression) if formula.divisor else expression


def _build_current_pd(score: str, formula: ScoreFormula) -> tuple[str, str]:
    """Return the SQL of the current PD and of its log-odds, clipped as `to_log_odds` clips them."""
    limit = _format_number(MAX_LOG_ODDS)
    if formula.divisor is None:
        term = f"{_format_number(formula.slope)} * {score}"
    else:
        fraction = f"({score} / {_format_number(formula.divisor)})"
        term = (
            f"(CASE WHEN {fraction} < {_format_number(PROBABILITY_EPSILON)} THEN -{limit}"
            f" WHEN {fraction} > {_format_number(1 - PROBABILITY_EPSILON)} THEN {limit}"
            f" ELSE LN({fraction} / (1 - {fraction})) END)"
        )
        if formula.intercept == 0:
            return fraction, term
    log_odds = f"({_format_number(formula.intercept)} + {term})"
    return _apply_logistic(log_odds), (
        f"(CASE WHEN {log_odds} < -{limit} THEN -{limit}\n"
        f"  WHEN {log_odds} > {limit} THEN {limit}\n  ELSE {log_odds} END)"
    )


def _apply_logistic(log_odds: str) -> str:
    return f"(1 / (1 + EXP(-({log_odds}))))"


def _interpolate_knots(value: str, knots: Sequence[tuple[float, float]]) -> str:
    """Return the SQL of the linear interpolation of `knots` at `value`, constant beyond both ends."""
    branches = [f"  WHEN {value} <= {_format_number(knots[0][0])} THEN {_format_number(knots[0][1])}"]
    branches += [
        f"  WHEN {value} <= {_format_number(next_x)} THEN {_format_number(y)}"
        f" + {_format_number((next_y - y) / (next_x - x))} * ({value} - {_format_number(x)})"
        for (x, y), (next_x, next_y) in pairwise(knots)
    ]
    branches.append(f"  WHEN {value} > {_format_number(knots[-1][0])} THEN {_format_number(knots[-1][1])}")
    return "\n".join(["CASE", *branches, "END"])


def _restrict_range(score: str, low: float, high: float, expression: str) -> str:
    bounds = f"{_format_number(low)} AND {_format_number(high)}"
    return f"CASE WHEN {score} BETWEEN {bounds} THEN\n{expression}\nEND"


def _format_number(value: float) -> str:
    """An exponent makes the literal a double, which avoids integer division and decimal overflow."""
    text = repr(float(value))
    return text if "e" in text else f"{text}e0"


def _quote_text(text: str, quote: str) -> str:
    return quote + text.replace(quote, quote * 2) + quote
