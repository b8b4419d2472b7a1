"""Discriminatory power: AUROC, average precision and KS."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from audit_core.base import Estimate
from audit_core.metrics.contingency import (
    accumulate_from_zero,
    build_contingency_table,
    compute_midrank_shares,
    compute_table_auc,
)
from audit_core.metrics.weighting import compute_mean_variance, select_weights

BOOTSTRAP_DRAW_COUNT = 2000


@dataclass(frozen=True)
class Ranking:
    """Scores sorted once, with ties grouped, for all rank-based metrics."""

    label: np.ndarray
    rank: np.ndarray
    scores: np.ndarray
    weights: np.ndarray | None = None

    @classmethod
    def from_scores(
        cls, label: np.ndarray, score: np.ndarray, *, weights: np.ndarray | None = None
    ) -> Ranking:
        """Rank the binary `label` by `score`, where higher is riskier, with optional row `weights`."""
        scores, rank = np.unique(score, return_inverse=True)
        return cls(label, rank, scores, weights)

    def replace_labels(self, label: np.ndarray) -> Ranking:
        """Return the same ranks with another `label`."""
        return Ranking(label, self.rank, self.scores, self.weights)

    @cached_property
    def table(self) -> np.ndarray:
        """The (distinct score, 2) contingency table: counts, or sums of weights."""
        return build_contingency_table(self.rank, self.label, len(self.scores), weights=self.weights)

    @cached_property
    def placements(self) -> np.ndarray:
        """DeLong's components: for each row, the share of the other class that it is concordant with."""
        repaid, defaulted = self.table.T
        by_rank = np.concatenate([1 - compute_midrank_shares(defaulted), compute_midrank_shares(repaid)])
        return by_rank.take(self.label.astype(np.intp) * len(repaid) + self.rank)

    @cached_property
    def cumulative_totals(self) -> tuple[np.ndarray, ...]:
        """The weight, the defaults' weight and the weighted score, each summed from 0 up to every score."""
        repaid, defaulted = self.table.T
        weights = repaid + defaulted
        return tuple(map(accumulate_from_zero, (weights, defaulted, weights * self.scores)))

    def estimate_auroc(self) -> Estimate:
        """AUROC with DeLong's interval."""
        return _estimate_mean_placement(self.placements, self.label, self.weights)

    def bootstrap_auroc(self, *, draw_count: int = BOOTSTRAP_DRAW_COUNT, seed: int = 0) -> Estimate:
        """Return the AUROC with a percentile interval from `draw_count` resamples, seeded by `seed`."""
        # Neighbouring ranks of one class are interchangeable, so they share a cell.
        class_mask = (self.table > 0) @ np.array([1, 2])
        run_index = np.cumsum(np.r_[False, (class_mask[1:] != class_mask[:-1]) | (class_mask[1:] == 3)])
        table_index = (run_index[self.rank] * 2 + self.label).astype(np.int32)
        rng = np.random.default_rng(seed)
        draws = (
            rng.integers(len(table_index), size=len(table_index), dtype=np.int32) for _ in range(draw_count)
        )
        resampled = [
            compute_table_auc(
                np.bincount(
                    table_index[rows], select_weights(self.weights, rows), minlength=2 * run_index[-1] + 2
                ).reshape(-1, 2)
            )
            for rows in draws
        ]
        low, high = np.nanquantile(resampled, [0.025, 0.975])
        return Estimate(value=float(compute_table_auc(self.table)), low=low, high=high)

    def compute_average_precision(self) -> float:
        """Return the mean precision, weighted by the increase in recall at each score."""
        repaid, defaulted = self.table[::-1].T
        true_positives = np.cumsum(defaulted)
        precision = true_positives / np.cumsum(repaid + defaulted)
        return float((precision * defaulted).sum() / true_positives[-1])

    def compute_ks(self) -> float:
        """Return the Kolmogorov–Smirnov distance between the score distributions of the two classes."""
        cumulative = np.cumsum(self.table, axis=0) / self.table.sum(axis=0)
        return float(np.abs(cumulative[:, 0] - cumulative[:, 1]).max())


def estimate_auroc(label: np.ndarray, score: np.ndarray, *, weights: np.ndarray | None = None) -> Estimate:
    """Return the AUROC of `score` for the binary `label` under row `weights`, with DeLong's interval."""
    return Ranking.from_scores(label, score, weights=weights).estimate_auroc()


def estimate_auroc_difference(rankings: Sequence[Ranking], baseline: Ranking) -> Estimate:
    """Return the mean AUROC of `rankings` minus that of `baseline`, with the paired DeLong interval."""
    difference = np.mean([ranking.placements for ranking in rankings], axis=0) - baseline.placements
    return _estimate_mean_placement(difference, baseline.label, baseline.weights)


def compute_expected_auroc(probability: np.ndarray, *, weights: np.ndarray | None = None) -> float:
    """Return the AUROC that `probability` implies under row `weights` if it is calibrated, without labels."""
    counts: np.ndarray
    if weights is None:
        values, counts = np.unique(probability, return_counts=True)
    else:
        values, rank = np.unique(probability, return_inverse=True)
        counts = np.bincount(rank, weights)
    return float(compute_table_auc(np.column_stack([counts * (1 - values), counts * values])))


def _estimate_mean_placement(
    placements: np.ndarray, label: np.ndarray, weights: np.ndarray | None
) -> Estimate:
    defaulted, repaid = (
        (placements.take(rows), select_weights(weights, rows))
        for rows in (np.flatnonzero(label == 1), np.flatnonzero(label == 0))
    )
    if min(len(defaulted[0]), len(repaid[0])) < 2:
        return Estimate()
    variance = compute_mean_variance(*defaulted) + compute_mean_variance(*repaid)
    return Estimate.from_standard_error(np.average(defaulted[0], weights=defaulted[1]), np.sqrt(variance))
