"""What is stored to cost and export a recalibration method without the loans."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
lazy from scipy.special import logit

from audit_core.monitoring.inputs import MonitoringInputs
from audit_core.monitoring.result import Deployment, ScoreFormula

MAX_GRID_SIZE = 400
CUT_OFFS = np.round(np.r_[np.arange(0.005, 0.1, 0.005), np.arange(0.1, 0.61, 0.01)], 3)


@dataclass(frozen=True)
class ScoreGrid:
    """The `scores` to export, and the current `probability` of each."""

    scores: list[float] | list[str]
    probability: np.ndarray


def build_score_grid(inputs: MonitoringInputs, probability: np.ndarray) -> ScoreGrid:
    """Return each grade, or a grid of scores that is dense enough for linear interpolation.

    `probability` holds the current PDs of the target of `inputs`.
    """
    scorer, source = inputs.scorer, inputs.loans.select_labelled(inputs.source)
    if scorer and scorer.grades:
        return ScoreGrid(scorer.grades, scorer.predict_values(source, np.arange(len(scorer.grades))))
    values = scorer.values[inputs.target] if scorer else probability
    grid = np.unique(values)
    if len(grid) > MAX_GRID_SIZE:
        quantiles = np.linspace(0, 1, MAX_GRID_SIZE // 2)
        grid = np.union1d(np.quantile(values, quantiles), grid[0] + quantiles * (grid[-1] - grid[0]))
    return ScoreGrid(list(grid), scorer.predict_values(source, grid) if scorer else grid)


def derive_score_formula(inputs: MonitoringInputs) -> ScoreFormula | None:
    """Return the formula of the current PD of the numeric score of `inputs`; None if it has no such score."""
    scorer, source = inputs.scorer, inputs.loans.select_labelled(inputs.source)
    if scorer is None or scorer.grades:
        return None
    if scorer.kind == "points":
        # The log-odds are linear in the points, so two values determine the line.
        centre, step = scorer.values[source].mean(), scorer.values[source].std() or 1.0
        first, second = logit(scorer.predict_values(source, np.array([centre, centre + step])))
        slope = (second - first) / step
        return ScoreFormula(intercept=first - slope * centre, slope=slope)
    divisor = 100 if scorer.kind == "percent" else 1
    # A PD of one half has log-odds 0, so its rescaled log-odds equal the shift.
    shift = logit(scorer.predict_values(source, np.array([divisor / 2])))[0] if scorer.is_rescaled else 0.0
    return ScoreFormula(divisor=divisor, intercept=shift)


def build_deployment(
    inputs: MonitoringInputs,
    probability: np.ndarray,
    score_grid: ScoreGrid,
    recalibrate: Callable[[np.ndarray], np.ndarray],
) -> Deployment:
    """Return the tables and the effects of the mapping `recalibrate`.

    Parameters
    ----------
    inputs : MonitoringInputs
        The loans, their target rows and the protocol.
    probability : ndarray of shape (n_target,)
        The target's current PDs, open loans included.
    score_grid : ScoreGrid
        The scores of the exported table.
    recalibrate : callable
        Maps current PDs to recalibrated PDs.
    """
    loans, target, protocol = inputs.loans, inputs.target, inputs.protocol
    recalibrated = recalibrate(probability)
    weights = np.ones(len(target)) if loans.weights is None else loans.weights[target]
    exposure = None if loans.exposure is None else np.nan_to_num(loans.exposure[target]) * weights
    table = list(
        zip(score_grid.scores, score_grid.probability, recalibrate(score_grid.probability), strict=True)
    )
    grades = []
    if loans.grade is not None:
        grades = _average_by_grade(loans.grade.iloc[target], probability, recalibrated, weights)
    elif inputs.scorer and not inputs.scorer.grades and protocol.score_kind == "grade":
        grades = [(f"{score:g}", current_pd, new_pd) for score, current_pd, new_pd in table]
    return Deployment(
        table=table,
        grades=grades,
        exposure_at_risk=None if exposure is None else (exposure @ probability, exposure @ recalibrated),
        approvals=[
            (
                cut_off,
                round(weights @ (probability <= cut_off)),
                round(weights @ (recalibrated <= cut_off)),
                round(weights @ ((probability <= cut_off) != (recalibrated <= cut_off))),
            )
            for cut_off in np.union1d(CUT_OFFS, [protocol.pd_cutoff] if protocol.pd_cutoff else [])
        ],
    )


def _average_by_grade(
    grade: pd.Series, probability: np.ndarray, recalibrated: np.ndarray, weights: np.ndarray
) -> list[tuple[str, float, float]]:
    """Return each grade's weighted mean PD before and after, by ascending current PD."""
    frame = pd.DataFrame({"current": probability * weights, "new": recalibrated * weights, "weight": weights})
    totals = frame.groupby(grade.to_numpy()).sum().query("weight > 0")
    means = totals[["current", "new"]].div(totals["weight"], axis=0).sort_values("current")
    return [(str(name), current_pd, new_pd) for name, current_pd, new_pd in means.itertuples()]
