"""Convert stored AUROC figures to Gini = 2 × AUROC − 1, which reports lead with."""

from audit_core.audit.result import RatedEstimate
from audit_core.base import Estimate
from audit_core.monitoring.validation.statistics import estimate_gini
from audit_core.reporting.document import Cell, build_estimate_cell

# A difference of AUROCs, such as a drop, an oracle gap or a threshold on either, doubles in Gini.
GINI_PER_AUROC = 2


def convert_to_gini(auroc: float) -> float:
    """Return the Gini coefficient of `auroc`."""
    return estimate_gini(Estimate(value=auroc)).value


def convert_difference(auroc_difference: Estimate) -> Estimate:
    """Return `auroc_difference` and its interval as a difference in Gini."""
    return Estimate(**{name: GINI_PER_AUROC * bound for name, bound in auroc_difference})


def convert_rated_difference(auroc_difference: RatedEstimate) -> RatedEstimate:
    """Return `auroc_difference` as a difference in Gini, with the same band."""
    return auroc_difference.copy_with(estimate=convert_difference(auroc_difference.estimate))


def build_gini_cell(auroc: Estimate) -> Cell:
    """Return a cell with the Gini coefficient of `auroc` and its interval."""
    return build_estimate_cell(estimate_gini(auroc))
