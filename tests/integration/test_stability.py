"""Feature stability against known synthetic effects, independent calculations and real loans."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.metrics import roc_auc_score
from sklearn.naive_bayes import GaussianNB, MultinomialNB

from audit_core import Drift, InputError, Protocol, generate_loans, run_stability
from audit_core.datasets.synthetic_features import (
    DUPLICATE_FEATURES,
    STABLE_FEATURES,
    UNSTABLE_FEATURES,
    generate_features,
)
from audit_core.ingestion.readers import serialize_frame
from audit_core.runs.preparation import RunRequest, prepare_run
from audit_core.stability.binned_feature import BinnedFeature
from audit_core.stability.marginal import find_structural_features
from audit_core.stability.refits import build_default_estimator, compute_shap_values, refit_and_explain
from audit_core.stability.result import CLUSTER_AXIS
from audit_core.stability.selection import compute_vif
from audit_core.stability.shap import ModelInput
from tests.support import LINEAR_PROTOCOL, require_shared_file

SEED_COUNT = 20


@pytest.mark.parametrize(
    ("row_count", "trend", "expected"),
    [
        (30_000, 0.0, UNSTABLE_FEATURES),
        (30_000, 0.8, UNSTABLE_FEATURES),
        (3_000, 0.8, ("reversing", "drifting")),
    ],
)
def test_unstable_features_are_flagged_with_few_false_positives(row_count, trend, expected):
    # Issue dates and column types do not depend on the seed, so one ingestion serves every sample.
    request = RunRequest("stability", [serialize_frame(generate_features(row_count))])
    template = prepare_run(None, request).ingestion.loans
    flag_counts = Counter()
    for seed in range(SEED_COUNT):
        frame = generate_features(row_count, seed=seed, base_rate_trend=trend)
        features = frame[template.features.columns].astype(template.features.dtypes)
        loans = replace(template, features=features, label=frame["Default"].to_numpy(float))
        flag_counts.update(
            find_structural_features(
                loans, np.arange(row_count), [*UNSTABLE_FEATURES, *STABLE_FEATURES], Protocol()
            )
        )
    assert sum(flag_counts[name] for name in STABLE_FEATURES) <= 0.02 * SEED_COUNT * len(STABLE_FEATURES)
    for name in expected:
        assert flag_counts[name] >= 0.95 * SEED_COUNT, name


@pytest.fixture(scope="module")
def synthetic_result():
    return run_stability(generate_features(30_000, seed=2), target="2021Q4")


def test_duplicates_are_missed_risk_and_a_strong_feature_is_trusted(synthetic_result):
    quadrants = synthetic_result.features.set_index("feature")["quadrant"]
    assert set(quadrants[list(DUPLICATE_FEATURES)]) == {"missed_risk"}
    assert quadrants["strong"] == "trusted"
    assert [group.features for group in synthetic_result.stability.shap.groups] == [list(DUPLICATE_FEATURES)]
    assert synthetic_result.stability.shap.groups[0].complexity < synthetic_result.stability.shap.cut


def test_a_sign_reversal_is_attributed_to_the_segment_axis(synthetic_result):
    marginal = synthetic_result.stability.marginal["reversing"]
    assert marginal.relationship.axis == "segment"
    assert marginal.relationship.floor.low > 0.1
    assert abs(marginal.curves["somers"].random_floor) < 0.01
    assert "reverses by segment" in synthetic_result.features.set_index("feature")["advice"]["reversing"]


def test_signal_censoring_and_out_of_time_drift_are_detected(synthetic_result):
    marginal, change = (
        synthetic_result.stability.marginal,
        synthetic_result.stability.out_of_time.distribution.change,
    )
    assert marginal["u_shaped"].has_signal
    assert not marginal["noise"].has_signal
    assert marginal["zero_heavy"].censored
    assert not marginal["strong"].censored
    assert max(change, key=change.get) == "drifting"


def test_a_reversal_in_the_target_vintage_is_reported():
    loans = generate_loans({2013: 8000, 2014: 4000}, drift=Drift(reversed_feature="dti_n"))
    result = run_stability(loans, protocol=LINEAR_PROTOCOL, target=2014)
    assert result.stability.moved_later == ["dti_n"]
    assert "changed for Debt-to-income" in result.headline
    assert result.stability.statuses["dti_n"] == "moved"
    assert "dti_n" in result.stability.selection.selected
    assert "dti_n" not in result.stability.filtered_selection.selected
    assert result.stability.filtered_selection.core_auc.value > result.stability.selection.core_auc.value


def test_a_reversal_in_the_later_half_is_removed_after_scoring():
    loans = generate_features(12_000)[["issue_d", "strong", "weak", "Default"]]
    is_later_half = loans["issue_d"] >= "2021Q3"
    loans.loc[is_later_half, "strong"] = 2 * loans["strong"].mean() - loans["strong"]
    stability = run_stability(loans, protocol=LINEAR_PROTOCOL, target=2021).stability
    assert "strong" in stability.filtered_selection.selected
    assert "strong" not in stability.recommended
    assert stability.filtered_selection.core_auc.value < 0.5
    assert stability.out_of_time.scoring_loan_count == (loans["issue_d"] >= "2021").sum() // 2


def test_distances_on_counts_match_scipy():
    loans = generate_features(4000)
    column, label = loans["drifting"].round(0), loans["Default"].to_numpy()
    binned, early_rows = BinnedFeature.from_column(column, label), np.s_[:1000]
    table = binned.count_rows(column[early_rows], label[early_rows])
    assert binned.compute_distance("ks", table) == pytest.approx(
        stats.ks_2samp(column[early_rows], column).statistic
    )
    change = (
        stats.somersd(label[early_rows], column[early_rows]).statistic
        - stats.somersd(label, column).statistic
    )
    assert binned.compute_distance("somers", table) == pytest.approx(abs(change))


@pytest.mark.parametrize(
    "model_id", [HistGradientBoostingClassifier(max_iter=10), "logreg", "rf", GaussianNB()], ids=str
)
def test_shap_values_are_additive_and_rank_a_strong_category_first(model_id):
    rng = np.random.default_rng(0)
    features = pd.DataFrame(
        {"size": rng.normal(size=4000), "branch": pd.Categorical(rng.choice(list("abcdefgh"), 4000))}
    )
    features.loc[::9, "size"] = np.nan
    label = (rng.random(4000) < np.where(features["branch"].isin(["b", "g"]), 0.6, 0.08)).astype(np.int8)
    model_input = ModelInput.from_frames(features[:3900], label[:3900], features[3900:])
    model = (
        build_default_estimator(model_id, model_input.label) if isinstance(model_id, str) else model_id
    ).fit(model_input.train, model_input.label)
    values, base_value = compute_shap_values(model, model_input.held_out, background=model_input.train)
    output = (
        model.decision_function(model_input.held_out)
        if hasattr(model, "decision_function")
        else model.predict_proba(model_input.held_out)[:, 1]
    )
    np.testing.assert_allclose(values.sum(axis=1) + base_value, output, atol=1e-4)
    assert model_input.names[model_input.feature_index[np.abs(values).mean(axis=0).argmax()]] == "branch"


def test_selection_drops_linearly_dependent_features():
    loans = generate_features(8000)
    loans = loans.assign(copy=loans["strong"], total=loans["strong"] + loans["weak"])
    selection = run_stability(loans, protocol=LINEAR_PROTOCOL).stability.selection
    steps = {step.feature: step for step in selection.steps}
    assert (steps["copy"].outcome, steps["copy"].depends_on) == ("dependent", ["strong"])
    assert (steps["total"].outcome, steps["total"].depends_on) == ("dependent", ["strong", "weak"])
    assert "strong" in selection.selected
    assert "noise" not in selection.selected
    assert len(set(DUPLICATE_FEATURES) & set(selection.selected)) == 1


def test_vif_matches_hand_calculation():
    assert compute_vif(np.array([[1, 0.8], [0.8, 1]]), [0, 1]) == pytest.approx([1 / (1 - 0.64)] * 2)


def test_a_custom_estimator_runs_with_cluster_cohorts():
    loans = generate_features(2000)[["strong", "weak", "noise", "Default"]].assign(
        flag=np.arange(2000) % 2, empty=np.nan
    )
    result = run_stability(
        loans, estimator=build_default_estimator("logreg", loans["Default"]).set_params(alpha=1)
    )
    assert result.stability.axes == [CLUSTER_AXIS]
    assert list(result.features["feature"]) == ["strong", "weak", "noise", "flag"]


@pytest.fixture(scope="module")
def small_loans():
    return generate_features(1500)[["strong", "noise", "Default"]]


@pytest.mark.parametrize("estimator", [RidgeClassifier(), MultinomialNB()], ids=str)
def test_classifiers_without_probabilities_or_negative_inputs_are_explained(estimator):
    loans = generate_features(1500)
    model_input = ModelInput.from_frames(loans[["strong", "weak"]], loans["Default"].to_numpy(), loans[:20])
    values = refit_and_explain(estimator, model_input.train, model_input.label, model_input.held_out, 0)
    assert np.abs(values).mean(axis=0).argmax() == 0


@pytest.mark.parametrize(
    ("estimator", "expected"),
    [
        (FrozenEstimator(RidgeClassifier().fit([[0], [1]], [0, 1])), "every refit would be identical"),
        (Ridge(), "not an instance of a scikit-learn classifier"),
        (RidgeClassifier, "not an instance of a scikit-learn classifier"),
        (RidgeClassifier(solver="unknown"), "could not be fitted"),
        (DummyClassifier(), "same value for every loan"),
    ],
    ids=["frozen", "regressor", "class", "invalid", "constant"],
)
def test_an_estimator_that_cannot_be_refitted_is_refused(small_loans, estimator, expected):
    with pytest.raises(InputError, match=expected):
        run_stability(small_loans, estimator=estimator)


def test_weights_restore_the_population_figures():
    population = generate_features(12_000)[["strong", "weak", "Default"]]
    # Undersampling the repaid loans with a low value distorts the feature's effect.
    is_undersampled = (population["Default"] == 0) & (population["strong"] < population["strong"].median())
    sample = population.assign(weight=np.where(is_undersampled, 5.0, 1.0))[
        ~is_undersampled | (np.arange(len(population)) % 5 == 0)
    ]
    stability = run_stability(sample, protocol=LINEAR_PROTOCOL, weight="weight").stability
    expected_auc = roc_auc_score(sample["Default"], sample["strong"], sample_weight=sample["weight"])
    assert stability.marginal["strong"].somers == pytest.approx(2 * expected_auc - 1, abs=0.005)
    assert stability.selection.core_auc.value == pytest.approx(expected_auc, abs=0.04)
    assert stability.statuses["strong"] == "trusted"


def test_real_loans_get_engineered_features_and_no_outcome_columns():
    result = run_stability(
        require_shared_file("data/lendingclub_2007_2011.parquet"), protocol=LINEAR_PROTOCOL, target=2011
    )
    names = set(result.features["feature"])
    assert {"loan_to_income", "fico_mid", "grade"} <= names
    assert not {"recoveries", "total_pymnt"} & names
    assert result.stability.out_of_time.later_loans == 21_721


def test_real_loans_with_no_date():
    features = run_stability(
        require_shared_file("data/hmeq.csv"), protocol=LINEAR_PROTOCOL
    ).features.set_index("feature")
    assert features.loc["DEBTINC", ["quadrant", "selected"]].tolist() == ["trusted", True]
