"""The reference's hazards applied to the review vintage, and the Markov chain that they define."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from audit_core.monitoring.early_warning.counts import TransitionCounts
from audit_core.monitoring.early_warning.hazards import HazardModel
from audit_core.monitoring.early_warning.paths import CURRENT, DEFAULT, FIRST_LATE, OPEN_STATE_COUNT

# A review vintage that rolls forward has no last look, so the error rate holds for any run of this many.
MIN_LOOK_COUNT = 24
# The relative step of the finite differences.
RATIO_STEP = 0.01


@dataclass(frozen=True)
class HazardFit:
    """The `model` of `reference_counts`, and its `hazards` in each cell of the review's `counts`."""

    reference_counts: TransitionCounts
    counts: TransitionCounts
    model: HazardModel
    hazards: np.ndarray
    entry_design: np.ndarray
    # The review's PDs were calibrated on the reference's defaults, and share their noise.
    is_pd_fitted: bool = False

    @property
    def look_count(self) -> int:
        """The monthly looks until the review's last window is complete, and at least `MIN_LOOK_COUNT`."""
        return max(int(self.counts.periods.max() - self.counts.cohorts[0]), MIN_LOOK_COUNT)

    @cached_property
    def age_elasticities(self) -> np.ndarray:
        """The elasticity of new loans' default rate with respect to the entry hazard of each step."""
        step_count = self.hazards.shape[1]
        new_loans = np.zeros_like(self.hazards)
        new_loans[CURRENT, 0] = (self.counts.exposure + self.counts.censored)[CURRENT, 0]
        ratios = 1 - RATIO_STEP * np.eye(step_count + 1, step_count, -1)[..., None]
        defaults = self._run_chain(new_loans, ratios, np.ones(len(ratios))).sum(axis=(1, 2))
        return (1 - defaults[1:] / defaults[0]) / RATIO_STEP

    def project_defaults(self, entry_ratios: np.ndarray, roll_ratios: np.ndarray) -> np.ndarray:
        """Run the chain from each loan's last observed state, and return the defaults as (run, step, cohort).

        `entry_ratios` broadcasts to that shape, and `roll_ratios` has the shape (run,).
        """
        return self._run_chain(self.counts.censored, entry_ratios, roll_ratios)

    def _run_chain(
        self, arrivals: np.ndarray, entry_ratios: np.ndarray, roll_ratios: np.ndarray
    ) -> np.ndarray:
        model, (_, step_count, cohort_count, band_count) = self.model, self.hazards.shape
        defaults = np.zeros((len(roll_ratios), step_count, cohort_count))
        entry_ratios = np.broadcast_to(entry_ratios, defaults.shape)
        ratios = np.empty((len(roll_ratios), OPEN_STATE_COUNT, cohort_count * band_count))
        ratios[:, FIRST_LATE:] = roll_ratios[:, None, None]
        open_loans = np.zeros_like(ratios)
        for step in range(step_count):
            ratios[:, :FIRST_LATE] = entry_ratios[:, None, step].repeat(band_count, axis=2)
            open_loans = open_loans + arrivals[:, step].reshape(OPEN_STATE_COUNT, -1)
            worse = open_loans * np.minimum(self.hazards[:, step].reshape(OPEN_STATE_COUNT, -1) * ratios, 1)
            next_states = model.worse_destinations[:, step].T @ worse
            next_states += model.other_destinations[:, step].T @ (open_loans - worse)
            open_loans = next_states[:, :DEFAULT]
            defaults[:, step] = next_states[:, DEFAULT].reshape(-1, cohort_count, band_count).sum(axis=2)
        return defaults
