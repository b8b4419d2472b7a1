"""Groups of loans outside the reference's support, and whether the monitored model misprices them."""

from statistics import NormalDist

import numpy as np

from audit_core.base import Estimate
from audit_core.metrics.calibration import estimate_actual_over_expected
from audit_core.metrics.unseen_groups import find_new_groups
from audit_core.monitoring.inputs import MonitoringInputs
from audit_core.monitoring.population_result import NewGroup
from audit_core.monitoring.segments import MIN_SEGMENT_DEFAULT_COUNT


def evaluate_new_groups(inputs: MonitoringInputs, probability: np.ndarray) -> list[NewGroup]:
    """Return the target's new groups in `inputs`, by descending share. `probability` has every loan's PD."""
    loans, target, thresholds = inputs.loans, inputs.target, inputs.protocol.thresholds

    def estimate_level(rows: np.ndarray) -> Estimate:
        rows = loans.select_labelled(rows)
        default_count = max(loans.label[rows].sum(), probability[rows].sum())
        if default_count < MIN_SEGMENT_DEFAULT_COUNT or (
            inputs.maturity and not inputs.maturity.level_assessable
        ):
            return Estimate()
        return estimate_actual_over_expected(
            loans.get_labels(rows), probability[rows], weights=loans.get_weights(rows)
        )

    masks = {
        (str(column_name), group_name): mask
        for column_name, column in loans.features.items()
        for group_name, mask in find_new_groups(column.iloc[inputs.source], column.iloc[target]).items()
    }
    # Bonferroni's correction, or the most extreme of several groups would be blamed by chance.
    critical_z = NormalDist().inv_cdf(1 - 0.025 / max(len(masks), 1))
    groups = []
    for (column_name, group_name), mask in masks.items():
        level, other_level = estimate_level(target[mask]), estimate_level(target[~mask])
        is_mispriced = level.excludes_value(1.0) and not (
            thresholds.level_low <= level.value <= thresholds.level_high
        )
        groups.append(
            NewGroup(
                column=column_name,
                name=group_name,
                share=float(np.average(mask, weights=loans.get_weights(target))),
                level=level,
                other_level=other_level,
                is_mispriced=is_mispriced,
                is_cause=is_mispriced and _is_further_from_one(level, other_level, critical_z),
            )
        )
    return sorted(groups, key=lambda group: -group.share)


def _is_further_from_one(level: Estimate, other_level: Estimate, critical_z: float) -> bool:
    """Whether `level` deviates from 1 significantly more than `other_level`, in its own direction."""
    difference = (level.value - other_level.value) * np.sign(level.value - 1)
    return bool(difference > critical_z * np.hypot(level.standard_error, other_level.standard_error))
