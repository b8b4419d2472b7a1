"""The full audit, on injected drift and against the independent reference."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from audit_core import Drift, InputError, Protocol, Thresholds, generate_loans, run_audit
from audit_core.audit.contexts import build_transfer_contexts
from audit_core.audit.evaluation_plan import plan_transfer
from audit_core.audit.result import Band
from audit_core.execution import TaskExecutor
from audit_core.modeling import training
from audit_core.monitoring.inputs import MonitoringInputs
from tests.support import QUICK_PROTOCOL, get_measure, ingest_contents, require_shared_file

GRANTING_PATH, REFERENCE_PATH = "data/granting_2007_2011.csv", "reference/paper_preset_2010_2011.csv"


def run_layers(frame, **settings):
    """Audit 2016 against 2013 without the positive control, on which no diagnosis depends."""
    loans = ingest_contents(frame.to_parquet()).loans
    inputs = MonitoringInputs.from_loans(loans, Protocol(source="2013", target="2016", **settings))
    return inputs.run_layers(TaskExecutor(), with_control=False)


def evaluate_layers(frame, **settings):
    return run_layers(frame, **settings).evaluation


def test_the_paper_preset_matches_the_reference():
    result = run_audit(
        require_shared_file(GRANTING_PATH), source=2010, target=2011, preset="paper", families=["logreg"]
    )
    reference = pd.read_csv(require_shared_file(REFERENCE_PATH))
    for row in reference[reference["model"].isna() | (reference["model"] == "logreg")].itertuples():
        actual = result.measures.query("context == @row.context and metric == @row.metric")["value"].item()
        is_coefficient = row.metric in ("intercept", "slope", "recalibration_shift")
        tolerance = (
            0
            if row.metric.endswith("rows")
            else 0.001
            if pd.isna(row.model)
            else 0.02
            if is_coefficient
            else 0.003
        )
        assert actual == pytest.approx(row.value, abs=tolerance), row


def test_paper_preset_tree_models_match_the_reference():
    # One temporal fit each: the reference compares no other context, and all forty take minutes.
    loans = ingest_contents(require_shared_file(GRANTING_PATH).read_bytes()).loans
    protocol = Protocol(
        preset="paper", source="2010", target="2011", families=("hgb", "rf"), forest_seeds=(0,)
    )
    plan = plan_transfer(loans, build_transfer_contexts(loans, protocol)[0], protocol)
    fits = training.fit_training_specs({"temporal": plan.training_spec}, TaskExecutor())["temporal"]
    reference = pd.read_csv(require_shared_file(REFERENCE_PATH)).query(
        "context == 'temporal' and metric == 'auroc'"
    )
    for family in protocol.families:
        actual = [roc_auc_score(plan.label, fit) for model, fit in fits.items() if model.family == family]
        assert np.mean(actual) == pytest.approx(reference.query("model == @family")["value"].mean(), abs=0.01)


def test_standard_preset_meets_auroc_and_slope_bounds_on_real_loans():
    result = run_audit(require_shared_file(GRANTING_PATH), source=2010, target=2011)
    for family in ("logreg", "hgb", "rf"):
        assert get_measure(result, "temporal", family, "auroc") >= 0.645
        assert 0.8 <= get_measure(result, "temporal", family, "slope") <= 1.25
    assert not {"C", "D"} & {*result.rules["temporal"], *result.rules["cross_segment"]}


@pytest.mark.parametrize(
    ("drift", "diagnosis"),
    [
        (Drift(fico_shift=-0.5), "no_material_change"),
        (Drift(rate_factor=1.5), "level_changed"),
        (Drift(reversed_feature="dti_n"), "relationships_changed"),
    ],
)
def test_injected_drift_is_diagnosed(drift, diagnosis):
    loans = generate_loans({2013: 60_000, 2016: 40_000}, drift=drift, seed=11)
    assert evaluate_layers(loans, forest_seeds=(0,)).diagnosis == {"temporal": diagnosis}


def test_default_rate_rise_from_two_to_three_percent_is_level_change():
    sizes, drift = {2013: 60_000, 2016: 40_000}, Drift(rate_factor=1.5)
    portfolios = (generate_loans(sizes, drift=drift, default_rate=0.02, seed=seed) for seed in range(11, 15))
    evaluations = [evaluate_layers(loans, forest_seeds=(0,)) for loans in portfolios]
    assert all("B" in evaluation.list_fired_rules("temporal") for evaluation in evaluations)
    # With 240 defaults held out, sampling error in the in-domain AUROC can give `ranking_degraded`.
    assert [evaluation.diagnosis["temporal"] for evaluation in evaluations].count("level_changed") >= 3


def test_one_reversed_feature_is_detected_among_fifty_noise_features():
    loans = generate_loans({2013: 20_000, 2016: 20_000}, drift=Drift(reversed_feature="dti_n"))
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(len(loans), 50)).round(2)).add_prefix("extra_")
    audit = run_layers(loans.join(noise), families=QUICK_PROTOCOL.families)
    assert audit.evaluation.contexts["temporal"].instability.band == Band.ADVERSE
    assert audit.associations["temporal"][0].feature == "dti_n"


def test_false_alarm_rate_on_small_vintages_is_at_most_ten_percent():
    portfolios = (generate_loans({2013: 2500, 2016: 2500}, seed=seed) for seed in range(100, 120))
    diagnoses = [evaluate_layers(loans, families=("hgb",)).diagnosis["temporal"] for loans in portfolios]
    assert sum(diagnosis not in ("inconclusive", "no_material_change") for diagnosis in diagnoses) <= 2


def test_each_distinct_fit_runs_once(loan_frame, monkeypatch):
    fits, fit = [], training.fit_and_predict

    def record_fit(model, method, train, label, test, weights):
        fits.append((model, train.shape, train.sum(), label.tobytes()))
        return fit(model, method, train, label, test, weights)

    monkeypatch.setattr(training, "fit_and_predict", record_fit)
    run_audit(loan_frame, exclude="pd", preset="paper", families=["logreg", "rf"], forest_trees=2)
    forest_fits = [call for call in fits if call[0].family == "rf"]
    # Three sources, two oracles and three control levels, for each of three seeds.
    assert len(forest_fits) == len(set(forest_fits)) == 8 * 3


def test_target_without_defaults_is_inconclusive(loan_frame):
    loans = loan_frame.assign(Default=loan_frame["Default"].where(loan_frame["issue_d"] != "Dec-2014", 0))
    result = run_audit(loans, protocol=QUICK_PROTOCOL, source=2013, target="2014-12")
    assert result.diagnosis["temporal"] == "inconclusive"
    assert result.rules["temporal"] == []
    assert "has 0 defaults" in result.headline
    assert result.summary.band != Band.BENIGN


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"label": "Defualt"}, "no column named 'Defualt'. Did you mean 'Default'"),
        ({"target": 2020}, "'2020' is empty"),
        ({"source": "2013..2014", "target": 2014}, "share loans"),
        ({"lgd": 45}, "lgd"),
        ({"presett": "paper"}, "presett: there is no such setting"),
        ({"segments": ["car", "boat"]}, "Segment 'boat'"),
    ],
)
def test_invalid_setting_error_names_its_cause(loan_frame, options, cause):
    with pytest.raises(InputError, match=cause):
        run_audit(loan_frame, **options)


def test_protocol_round_trips_through_toml_and_hash_depends_on_content():
    protocol = Protocol(source="2010", segments=("a", "b"), thresholds=Thresholds(ece=0.04))
    assert Protocol.from_toml(protocol.to_toml().encode()).hash == protocol.hash
    assert protocol.copy_with(thresholds=Thresholds()).hash != protocol.hash
    with pytest.raises(InputError, match="gap_small must be below gap_large"):
        Protocol.from_toml(b"[thresholds]\ngap_small = 0.06")
