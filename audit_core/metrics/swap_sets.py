"""Gains curves and swap sets. Tied loans are treated alike, so no result depends on the row order."""

import numpy as np

from audit_core.base import FrozenModel
from audit_core.metrics.ranking import Ranking

GAINS_POINT_COUNT = 101
# A smaller share of the loans is floating-point error.
MIN_SWAPPED_SHARE = 1e-12


class SwapSet(FrozenModel):
    """Two models' decisions at one `approval_rate`. Shares and rates are weighted; NaN for an empty set."""

    approval_rate: float
    # The share of all loans in the swap-in set, which equals that in the swap-out set.
    swapped_share: float
    # Of the loans that only the challenger approves, and of those that only the champion approves.
    swap_in_default_rate: float
    swap_out_default_rate: float
    # Of all loans that each model approves.
    champion_default_rate: float
    challenger_default_rate: float


def compute_gains_curve(ranking: Ranking) -> list[float]:
    """Return the share of defaults in the riskiest 0%, 1%, ... 100% of `ranking`, linear within a tie."""
    table = np.vstack([[0, 0], ranking.table[::-1]]).cumsum(axis=0)
    loan_shares, default_shares = table.sum(axis=1) / table[-1].sum(), table[:, 1] / table[-1, 1]
    return np.interp(np.linspace(0, 1, GAINS_POINT_COUNT), loan_shares, default_shares).tolist()


def compute_swap_set(champion: Ranking, challenger: Ranking, approval_rate: float) -> SwapSet:
    """Compare the loans that two models approve.

    Loans tied at a cut-off are each approved by the same fraction. A loan is swapped by the difference
    between its two fractions, so that equal rankings swap nothing.

    Parameters
    ----------
    champion, challenger : Ranking
        Rankings of the same loans, with the same labels and weights.
    approval_rate : float
        The weighted share of loans that each model approves, safest first.

    Returns
    -------
    SwapSet
        The size of the swap sets and the default rates.
    """
    weights = np.ones(len(champion.label)) if champion.weights is None else champion.weights
    shares = weights / weights.sum()

    def compute_default_rate(fractions: np.ndarray) -> float:
        selected = fractions * shares
        total = selected.sum()
        return float(selected @ champion.label / total) if total > MIN_SWAPPED_SHARE else np.nan

    champion_fractions = _compute_approved_fractions(champion, approval_rate)
    challenger_fractions = _compute_approved_fractions(challenger, approval_rate)
    difference = challenger_fractions - champion_fractions
    return SwapSet(
        approval_rate=approval_rate,
        swapped_share=float(difference.clip(min=0) @ shares),
        swap_in_default_rate=compute_default_rate(difference.clip(min=0)),
        swap_out_default_rate=compute_default_rate((-difference).clip(min=0)),
        champion_default_rate=compute_default_rate(champion_fractions),
        challenger_default_rate=compute_default_rate(challenger_fractions),
    )


def _compute_approved_fractions(ranking: Ranking, approval_rate: float) -> np.ndarray:
    totals = ranking.table.sum(axis=1)
    remaining = approval_rate * totals.sum() - (totals.cumsum() - totals)
    return (remaining / totals).clip(0, 1)[ranking.rank]
