"""Layer 1: discriminatory power on the target."""

import numpy as np

from audit_core.audit.metric_index import Metrics
from audit_core.audit.names import MetricName
from audit_core.metrics.calibration import compute_brier_score
from audit_core.metrics.ranking import Ranking
from audit_core.protocol import PresetConfig


def compute_transfer_metrics(
    ranking: Ranking, probability: np.ndarray, preset_config: PresetConfig
) -> Metrics:
    """Compute the AUROC, average precision and Brier score.

    Parameters
    ----------
    ranking : Ranking
        The labels, sorted by `probability`.
    probability : ndarray of shape (n_loans,)
        The predicted PDs.
    preset_config : PresetConfig
        Selects the DeLong or the bootstrap interval for the AUROC.

    Returns
    -------
    Metrics
        The values, by metric name.
    """
    return {
        MetricName.AUROC: ranking.estimate_auroc()
        if preset_config.auroc_interval == "delong"
        else ranking.bootstrap_auroc(),
        MetricName.AVERAGE_PRECISION: ranking.compute_average_precision(),
        MetricName.BRIER: compute_brier_score(ranking.label, probability, weights=ranking.weights),
    }
