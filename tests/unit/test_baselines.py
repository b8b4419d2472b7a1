"""Baselines, in-sample optimism, the score's horizon and kind, and the bounds of an inconclusive verdict."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_predict

from audit_core import InputError, Protocol, run_audit
from audit_core.audit.baseline import assign_folds
from audit_core.audit.metric_index import MetricIndex
from audit_core.errors import ErrorCode
from audit_core.modeling.score_kind import infer_score_kind

PROTOCOL = Protocol(families=("logreg",))


def generate_frame(size=5000, years=(2021, 2022)):
    """Loans with no drift, whose `pd` is the true probability of `default`."""
    rng = np.random.default_rng(5)
    factors = rng.normal(size=(2, size * len(years)))
    probability = expit(-1.8 + factors.T @ [0.8, -0.5])
    return pd.DataFrame(
        {
            "issue_date": np.repeat([f"{year}-06-15" for year in years], size),
            "utilisation": factors[0].round(3),
            "tenure": factors[1].round(3),
            "pd": probability,
            "default": (rng.random(len(probability)) < probability).astype(int),
        }
    )


def overfit_score(frame, noise=0.2):
    """Add noise to the log-odds that, in 2021 only, is correlated with the outcome."""
    error = np.random.default_rng(6).normal(size=len(frame))
    memorised = 2 * (frame["default"] - frame["pd"]) * frame["issue_date"].str.startswith("2021")
    return frame.assign(pd=expit(logit(frame["pd"]) + noise * error + 0.4 * memorised))


def audit_frame(frame, **settings):
    return run_audit(frame, protocol=PROTOCOL, score="pd", **settings)


def test_folds_keep_the_holdout_and_are_stratified():
    label, is_held_out = np.tile([0, 0, 0, 1], 25), np.arange(100) < 20
    folds = assign_folds(label, is_held_out)
    np.testing.assert_array_equal(folds == 0, is_held_out)
    np.testing.assert_array_equal(np.bincount(folds, label), [5] * 5)


def test_segment_baseline_is_the_source_segment():
    frame = generate_frame()
    is_card = np.arange(len(frame)) % 5 < 3
    probability = expit(logit(frame["pd"]) + np.where(is_card, 1.4, -1.0))
    default = (np.random.default_rng(7).random(len(frame)) < probability).astype(int)
    frame = frame.assign(purpose=np.where(is_card, "card", "car"), pd=probability, default=default)
    result = audit_frame(frame)
    metrics, source = MetricIndex(result.review.audit.measures), frame[is_card & (frame.index < 5000)]
    out_of_fold = cross_val_predict(
        LogisticRegression(), source[["utilisation", "tenure"]], source["default"], method="decision_function"
    )
    assert metrics.get_baseline("cross_segment", "score", "auroc").value == pytest.approx(
        roc_auc_score(source["default"], source["pd"])
    )
    assert metrics.get_baseline("cross_segment", "logreg", "auroc").value == pytest.approx(
        roc_auc_score(source["default"], out_of_fold), abs=0.003
    )
    assert result.diagnosis["cross_segment"] in ("no_material_change", "inconclusive")


def test_understated_pd_is_an_alarm_at_the_declared_horizon():
    frame = generate_frame()
    result = audit_frame(frame.assign(pd=expit(logit(frame["pd"]) - 1)), score_horizon=12)
    assert not result.review.score.mapped
    assert (result.summary.band, result.summary.action) == ("adverse", "recalibrate")
    assert "B" in result.rules["temporal"]
    assert "No material change" not in result.summary.title


def test_rescaled_pd_is_reported_with_the_raw_comparison():
    frame = generate_frame().assign(pd=lambda loans: loans["pd"] / 3)
    result = audit_frame(frame, score_horizon=12, outcome_horizon="lifetime")
    review = frame[5000:]
    assert "rescaled" in result.summary.headline
    assert (
        f"actual ÷ expected {review['default'].mean() / review['pd'].mean():.2f}" in result.summary.headline
    )


def test_undeclared_optimism_is_neither_drift_nor_an_all_clear():
    result = audit_frame(overfit_score(generate_frame()))
    metrics = MetricIndex(result.review.audit.measures)
    assert result.review.verdict.conclusion == "optimism_suspected"
    assert result.rules["temporal"] == []
    assert "development sample" in result.summary.advice
    assert (
        metrics.get_estimate("temporal", "score", "oracle_gap").value
        <= metrics.get_estimate("temporal", "score", "challenger_lead").value
    )


def test_declared_optimism_leaves_real_drift_to_the_benchmarks():
    frame = overfit_score(generate_frame())
    frame.loc[5000:, "tenure"] *= -1
    result = audit_frame(frame, development=2021)
    assert result.review.audit.evaluation.optimism.is_declared
    assert result.diagnosis["temporal"] == "relationships_changed"


def test_disjoint_development_sample_is_trusted():
    result = audit_frame(overfit_score(generate_frame()), development="2018..2019")
    assert result.review.audit.evaluation.optimism is None
    assert result.diagnosis["temporal"] == "ranking_degraded"


def test_in_sample_score_behind_a_benchmark_is_an_alarm_about_the_model():
    result = audit_frame(overfit_score(generate_frame(), noise=1.5), development=2021)
    assert (result.review.verdict.conclusion, result.summary.action) == ("underperforming", "retrain")
    assert result.diagnosis["temporal"] in ("no_material_change", "inconclusive")


def test_default_reference_follows_development_and_approved_gini_is_the_baseline():
    frame = generate_frame(2000, years=(2019, 2020, 2021, 2022))
    result = audit_frame(frame, development=2019, approved_gini=0.7)
    ranking = result.review.audit.evaluation.contexts["temporal"].models["score"].ranking
    assert result.protocol.source == "2020"
    assert ranking.estimate.value == pytest.approx(
        0.85 - roc_auc_score(frame["default"][6000:], frame["pd"][6000:])
    )
    assert result.diagnosis["temporal"] == "ranking_degraded"


def test_inconclusive_verdict_states_its_bounds():
    result = audit_frame(generate_frame(500))
    bounds, metrics = result.review.verdict.bounds, MetricIndex(result.review.audit.measures)
    assert bounds.max_level == metrics.get_estimate("temporal", "score", "actual_over_expected").high
    assert bounds.max_gini_drop == pytest.approx(2 * metrics.compute_auroc_drop("temporal", "score").high)
    assert f"at most {bounds.max_level:.2f} times those expected" in result.summary.headline
    assert "more defaults in 2022" in result.summary.certainty


def infer_kind(name, transform):
    frame = generate_frame()
    values = transform(frame["pd"].to_numpy())
    rows, label = np.arange(len(frame)), frame["default"].to_numpy()
    return infer_score_kind(name, values, rows, label, decreases_with_risk=False)


@pytest.mark.parametrize(
    ("name", "transform", "expected"),
    [
        ("score", lambda probability: probability / 20, "pd"),
        ("score", lambda probability: 100 * probability, "percent"),
        ("pd", lambda probability: 25 * probability, "percent"),
        ("score", lambda probability: 60 + 2 * logit(probability), "points"),
    ],
)
def test_score_kind_is_inferred(name, transform, expected):
    assert infer_kind(name, transform) == expected


def test_understated_percentage_is_asked_rather_than_rescaled_as_points():
    with pytest.raises(InputError) as raised:
        infer_kind("score", lambda probability: 25 * probability)
    assert raised.value.code == ErrorCode.AMBIGUOUS_SCORE_KIND
