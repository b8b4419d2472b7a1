"""An audit of down-sampled non-defaults reports the figures of the whole book."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from audit_core import generate_loans, run_audit
from tests.support import QUICK_PROTOCOL


@pytest.fixture(scope="module")
def weighted_audit():
    """The target's rows and the review. The two vintages are sampled at different fractions."""
    loans = generate_loans({2013: 12_000, 2016: 12_000}, seed=7, score=True)
    loans["sample_weight"] = np.where(loans["Default"] == 1, 1, np.where(loans.index < 12_000, 2, 5))
    loans = loans[np.random.default_rng(0).random(len(loans)) < 1 / loans["sample_weight"]]
    result = run_audit(loans, protocol=QUICK_PROTOCOL, score="pd", weight="sample_weight")
    return loans[loans.index >= 12_000], result.review


def test_calibrated_score_raises_no_alarm(weighted_audit):
    _, review = weighted_audit
    assert review.diagnosis == "no_material_change"
    assert not review.waterfall.rest.excludes_value(0)
    assert review.recalibration.recommended == "none"


def test_every_target_default_rate_is_weighted(weighted_audit):
    target, review = weighted_audit
    expected = pytest.approx(np.average(target["Default"], weights=target["sample_weight"]))
    assert review.maturity.ended[1].rate == expected
    assert review.waterfall.target_rate == expected
    assert review.score.backtests.overall.rate == expected
    assert review.timeline[-1].rate.value == expected
    assert review.timeline[-1].tally.loans == len(target)


def test_target_metrics_are_weighted(weighted_audit):
    target, review = weighted_audit
    expected_auroc = roc_auc_score(target["Default"], target["pd"], sample_weight=target["sample_weight"])
    expected_defaults = target["pd"] @ target["sample_weight"]
    assert review.timeline[-1].auroc.value == pytest.approx(expected_auroc)
    assert review.score.backtests.auc.value == pytest.approx(expected_auroc)
    assert review.timeline[-1].level.value == pytest.approx(target["Default"].sum() / expected_defaults)
    assert sum(group.expected for group in review.segments["purpose"]) == pytest.approx(expected_defaults)


def test_population_check_is_weighted(weighted_audit):
    _, review = weighted_audit
    assert review.population.source_rate == pytest.approx(review.source.rate)
    assert review.population.expected_rate == pytest.approx(review.source.rate, abs=0.01)
