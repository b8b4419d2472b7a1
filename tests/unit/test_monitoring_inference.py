"""The error rates of the AUC test and of segment findings, and the estimate of borrower mix."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from audit_core import Drift, Protocol, generate_loans
from audit_core.audit.association import BinnedFeaturePair, compute_association_layer
from audit_core.base import Estimate
from audit_core.metrics.ranking import estimate_auroc
from audit_core.monitoring.backtests import GradedSample, compute_auc_p_value, run_backtests
from audit_core.monitoring.borrower_mix import estimate_benchmark_mix, estimate_score_mix
from audit_core.monitoring.inputs import MonitoringInputs
from audit_core.monitoring.rate_decomposition import decompose_rate_change
from audit_core.monitoring.segments import compute_segment_metrics
from tests.support import ingest_contents


def draw_loans(rng, size, shift=0.0):
    log_odds = rng.normal(-1.8, 0.8, size)
    return (rng.random(size) < expit(log_odds + shift)).astype(np.int8), expit(log_odds)


def test_auc_test_rejects_five_percent_of_unchanged_books():
    rng = np.random.default_rng(0)
    p_values = np.array(
        [
            compute_auc_p_value(*(estimate_auroc(*draw_loans(rng, 1_000)) for _ in range(2)))
            for _ in range(1_000)
        ]
    )
    assert (p_values < 0.05).mean() == pytest.approx(0.05, abs=0.02)


def test_approved_gini_replaces_the_reference_auc():
    label, probability = draw_loans(np.random.default_rng(0), 2_000)
    auc = estimate_auroc(label, probability)
    backtests = run_backtests(
        GradedSample(label, probability, np.zeros(len(label), dtype=int)),
        ["A"],
        initial_auc=Estimate.from_standard_error(0.5, 0.1),
        exposure=None,
        approved_gini=2 * (auc.value + 1.645 * auc.standard_error) - 1,
    )
    assert backtests.auc_p_value == pytest.approx(0.05, abs=1e-3)
    assert backtests.is_initial_approved


def evaluate_groups(column, label, probability):
    overall_auroc = estimate_auroc(label, probability).value
    return compute_segment_metrics(
        column, label, probability, Protocol(), overall_auroc=overall_auroc, level_assessable=True
    )


REGIONS = pd.Series(pd.Categorical([f"region {index % 30}" for index in range(9_000)]))


@pytest.mark.parametrize("shift", [0.0, 0.5])
def test_groups_that_match_the_portfolio_are_rarely_named(shift):
    rng = np.random.default_rng(1)
    runs = [evaluate_groups(REGIONS, *draw_loans(rng, len(REGIONS), shift)) for _ in range(30)]
    assert sum(any(group.severity > 0 for group in groups) for groups in runs) > 15
    assert sum(any(group.is_worse for group in groups) for groups in runs) <= 3


def test_group_with_understated_risk_is_named():
    shift = np.where(REGIONS == "region 7", 0.9, 0.0)
    groups = evaluate_groups(REGIONS, *draw_loans(np.random.default_rng(2), len(REGIONS), shift))
    assert [group.name for group in groups if group.is_worse] == ["region 7"]


def test_group_with_random_ranking_is_named():
    rng = np.random.default_rng(3)
    label, probability = draw_loans(rng, len(REGIONS))
    is_affected = (REGIONS == "region 7").to_numpy()
    probability[is_affected] = rng.permutation(probability[is_affected])
    assert [group.name for group in evaluate_groups(REGIONS, label, probability) if group.is_worse] == [
        "region 7"
    ]


def test_narrow_score_bands_are_not_named_for_their_low_auroc():
    label, probability = draw_loans(np.random.default_rng(4), 20_000)
    assert not any(group.is_worse for group in evaluate_groups(pd.Series(probability), label, probability))


def test_category_risk_is_stored_plain_and_reweighted():
    column = pd.Series(pd.Categorical(np.tile(np.repeat(["a", "b"], 500), 2)), name="purpose")
    label = np.r_[np.arange(500) < 100, np.arange(500) < 200].astype(np.int8)
    feature = BinnedFeaturePair.from_column(column, np.arange(1_000), np.arange(1_000, 2_000), bin_count=2)
    _, (change,) = compute_association_layer([feature], label, label, np.repeat([1.5, 0.5], 500), Protocol())
    level = next(level for level in change.levels if level.name == "b")
    assert level.plain_source_risk == pytest.approx(0.4 - 0.3)
    assert level.source_risk == pytest.approx(0.4 - 0.25)


def decompose_generated_loans(drift, *, has_score, bureau=False):
    frame = generate_loans({2013: 10_000, 2016: 10_000}, drift=drift, seed=5, score=True, bureau=bureau)
    loans = ingest_contents(frame.to_csv(index=False), score="pd").loans
    inputs = MonitoringInputs.from_loans(loans, Protocol(source="2013", target="2016"))
    source, target = inputs.source, inputs.target
    ratio = (
        estimate_score_mix(loans, source, target, frame["pd"].to_numpy(), is_fitted=False)
        if has_score
        else estimate_benchmark_mix(loans, source, target)
    )
    labels = loans.label[source], loans.label[target]
    return frame, decompose_rate_change(labels, labels, ratio, inputs.maturity)


def test_mix_is_the_change_in_the_lenders_mean_pd():
    frame, decomposition = decompose_generated_loans(Drift(fico_shift=-0.5, rate_factor=1.4), has_score=True)
    source, target = frame[["pd", "Default"]].groupby(frame.index >= 10_000).mean().to_dict("records")
    assert decomposition.mix.value == pytest.approx(source["Default"] * (target["pd"] / source["pd"] - 1))
    assert decomposition.mix.value + decomposition.rest.value == pytest.approx(
        target["Default"] - source["Default"]
    )


def test_calendar_trend_without_risk_is_neither_mix_nor_real_change():
    _, decomposition = decompose_generated_loans(Drift(), has_score=False, bureau=True)
    assert decomposition.trending_features == ["mths_since_recent_inq"]
    assert not decomposition.mix.excludes_value(0)
    assert not decomposition.rest.excludes_value(0)


def test_benchmark_attributes_lower_fico_to_mix():
    _, decomposition = decompose_generated_loans(Drift(fico_shift=-0.5), has_score=False)
    assert decomposition.trending_features == []
    assert decomposition.mix.low > 0.01
