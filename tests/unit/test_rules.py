"""The rules on fixed metrics: each rule's outcomes, each threshold's boundary, and the published case."""

import pandas as pd
import pytest

from audit_core import Protocol
from audit_core.audit.metric_index import MetricIndex, to_metric_values
from audit_core.audit.rating import ThresholdEvaluator
from audit_core.audit.result import Band, ContextMetadata, MetricValue
from audit_core.audit.rules import evaluate_rules
from audit_core.audit.sensitivity import compute_threshold_sensitivity
from audit_core.base import Estimate
from tests.support import require_shared_file

PAPER, STANDARD = Protocol(preset="paper"), Protocol()
METADATA = ContextMetadata(source="2013", target="2016")
BENIGN_METRICS = {
    "auroc": 0.66,
    "oracle_gap": 0.0,
    "ece10": 0.01,
    "intercept": 0.0,
    "slope": 1.0,
    "actual_over_expected": 1.0,
}
BENIGN_METRICS |= {"ece10_recalibrated": 0.01, "intercept_recalibrated": 0.0}
STEP = 1e-4


def evaluate_metrics(
    *,
    ratio=1.0,
    control=(0.02, 0.08, 0.2),
    in_domain=None,
    other=None,
    protocol=PAPER,
    model_id="logreg",
    **changes,
):
    """Apply `changes` to the benign metrics of `model_id`, and `other` to those of a second model."""
    measures = to_metric_values("temporal", None, None, {"numeric_ratio": ratio, "categorical_ratio": 1.0})
    for name, overrides in ((model_id, changes), ("hgb", other or {})):
        measures += to_metric_values("in_domain", name, 0, BENIGN_METRICS | (in_domain or {}))
        measures += to_metric_values("temporal", name, 0, BENIGN_METRICS | overrides)
        for level, margin in zip(("weak", "medium", "strong"), control, strict=True):
            gap = overrides.get("oracle_gap", 0.0)
            gap = gap.value if isinstance(gap, Estimate) else gap
            measures += to_metric_values(
                f"control_{level}", name, 0, {"oracle_gap": gap + margin, "auroc": 0.6}
            )
    return evaluate_rules(MetricIndex(measures), {"temporal": METADATA}, protocol, "temporal")


def get_fired_rules(**metrics):
    evaluation = evaluate_metrics(**metrics)
    return "".join(evaluation.list_fired_rules("temporal") + evaluation.list_fired_rules("overall"))


@pytest.mark.parametrize(
    ("metrics", "rules"),
    [
        ({}, "AG"),
        # A needs a stable ranking, a small gap and low instability, in every family.
        ({"auroc": 0.64 + STEP}, "AG"),
        ({"auroc": 0.64}, ""),
        ({"oracle_gap": 0.02 - STEP}, "AG"),
        ({"oracle_gap": 0.02}, ""),
        ({"ratio": 2.0}, "AG"),
        ({"ratio": 2 + STEP}, ""),
        # B needs poor calibration that the intercept shift mostly corrects, in one family.
        ({"ece10": 0.05}, "AG"),
        ({"ece10": 0.05 + STEP}, "AB"),
        ({"ece10": 0.08, "ece10_recalibrated": 0.04}, "AB"),
        ({"ece10": 0.08, "ece10_recalibrated": 0.04 + STEP}, "A"),
        ({"ece10": 0.2, "ece10_recalibrated": 0.05}, "AB"),
        ({"ece10": 0.2, "ece10_recalibrated": 0.05 + STEP}, "A"),
        ({"ece10": 0.04, "intercept": 0.5}, "AG"),
        ({"ece10": 0.04, "intercept": 0.5 + STEP}, "AB"),
        ({"ece10": 0.04, "intercept": -0.5}, "AG"),
        ({"ece10": 0.04, "intercept": -0.5 - STEP}, "AB"),
        ({"slope": 0.8}, "AG"),
        ({"slope": 0.8 - STEP}, "A"),
        ({"slope": 1.25}, "AG"),
        ({"slope": 1.25 + STEP}, "A"),
        # C needs a stable ranking with a large gap or high instability.
        ({"oracle_gap": 0.05}, "C"),
        ({"oracle_gap": 0.05 - STEP}, ""),
        ({"ratio": 3.0}, "C"),
        ({"ratio": 3 - STEP}, ""),
        ({"oracle_gap": 0.05, "auroc": 0.63}, ""),
        # D needs a large gap and calibration that is still poor, in the same family.
        ({"oracle_gap": 0.05, "auroc": 0.6, "slope": 0.5}, "D"),
        ({"oracle_gap": 0.05 - STEP, "auroc": 0.6, "slope": 0.5}, ""),
        ({"oracle_gap": 0.05, "auroc": 0.6, "other": {"slope": 0.5}}, ""),
        # E and F read the control, whose gaps must also rise.
        ({"control": (0.0, 0.05, 0.2)}, "AG"),
        ({"control": (0.0, 0.05 - STEP, 0.05)}, "AFG"),
        ({"control": (0.0, 0.01, 0.05 - STEP)}, "AE"),
        ({"control": (0.1, 0.08, 0.2)}, "AE"),
        # G accepts a fault that is also present in domain for a benchmark, but not for a scorer.
        ({"slope": 0.6, "in_domain": {"slope": 0.6}}, "AG"),
        ({"slope": 0.6, "in_domain": {"slope": 0.6}, "model_id": "score"}, "A"),
        ({"model_id": "score", "other": {"oracle_gap": 0.1}}, "AG"),
    ],
)
def test_rules_fire_at_threshold_boundaries(metrics, rules):
    assert get_fired_rules(**metrics) == rules


@pytest.mark.parametrize(
    ("level", "rules"), [(1.25, "AG"), (1.25 + STEP, "AB"), (0.8, "AG"), (0.8 - STEP, "AB")]
)
def test_only_standard_preset_rates_actual_over_expected(level, rules):
    assert get_fired_rules(actual_over_expected=level, ece10=0.03, protocol=STANDARD) == rules
    assert get_fired_rules(actual_over_expected=level, ece10=0.03) == "AG"


@pytest.mark.parametrize(
    ("metrics", "diagnosis"),
    [
        ({}, "no_material_change"),
        ({"auroc": 0.61 + STEP}, "inconclusive"),
        ({"auroc": 0.61}, "ranking_degraded"),
        ({"auroc": 0.5, "oracle_gap": 0.1}, "relationships_changed"),
        ({"ratio": 3.0, "slope": 0.5}, "relationships_changed"),
        ({"slope": 0.5, "ece10": 0.1}, "scale_changed"),
        ({"ece10": 0.1}, "level_changed"),
        ({"ece10": 0.1, "control": (0, 0, 0)}, "level_changed"),
        ({"slope": 0.6, "in_domain": {"slope": 0.6}}, "no_material_change"),
    ],
)
def test_first_matching_diagnosis_is_selected(metrics, diagnosis):
    assert evaluate_metrics(**metrics).diagnosis["temporal"] == diagnosis


@pytest.mark.parametrize(
    ("value", "low", "high", "band"),
    [
        (0.0, -0.04, 0.05 - STEP, Band.BENIGN),
        (0.0, -0.04, 0.05, Band.INCONCLUSIVE),
        (0.06, 0.02, 0.1, Band.ADVERSE),
        (0.06, 0.02 - STEP, 0.1, Band.INCONCLUSIVE),
        (0.03, 0.025, 0.035, Band.MIDDLE),
    ],
)
def test_standard_preset_requires_interval_to_support_band(value, low, high, band):
    drop = Estimate(value=value, low=low, high=high)
    assert ThresholdEvaluator(STANDARD).rate_auroc_drop(drop).band == band
    assert ThresholdEvaluator(PAPER).rate_auroc_drop(drop).band != Band.INCONCLUSIVE


def test_slope_with_wide_interval_is_inconclusive():
    for slope in (Estimate.from_standard_error(0.7, 0.2), Estimate.from_standard_error(1.0, 0.2)):
        assert evaluate_metrics(slope=slope, protocol=STANDARD).diagnosis["temporal"] == "inconclusive"


@pytest.mark.parametrize(
    ("model_id", "z_score", "diagnosis"),
    [
        ("logreg", 2.5, "inconclusive"),
        ("logreg", 2.6, "scale_changed"),
        ("score", 2.5, "inconclusive"),
        ("score", 2.6, "scale_changed"),
    ],
)
def test_slope_alarm_requires_significance_at_99_percent(model_id, z_score, diagnosis):
    slopes = {
        "slope": Estimate.from_standard_error(0.7, 0.3 / z_score),
        "in_domain": {"slope": Estimate.from_standard_error(1.0, 0.0)},
    }
    assert evaluate_metrics(model_id=model_id, protocol=STANDARD, **slopes).diagnosis["temporal"] == diagnosis


def test_significantly_negative_oracle_gap_is_not_assessable():
    evaluation = evaluate_metrics(oracle_gap=Estimate.from_standard_error(-0.06, 0.01), protocol=STANDARD)
    assert evaluation.contexts["temporal"].models["logreg"].gap.band == Band.NOT_ASSESSABLE
    assert evaluation.list_fired_rules("temporal") == []


def test_minimum_detectable_drift_is_interpolated():
    assert evaluate_metrics(control=(0.0, 0.02, 0.08)).controls["reinforcing"].floor == pytest.approx(0.225)
    assert evaluate_metrics(control=(0.0, 0.01, 0.02)).controls["reinforcing"].floor is None


def test_published_metrics_reproduce_published_rule_outcomes():
    rows = pd.read_csv(require_shared_file("reference/published_2013_2016.csv"))
    metrics = MetricIndex(MetricValue(**row.dropna()) for _, row in rows.iterrows())
    contexts = {"temporal": METADATA, "cross_segment": METADATA}
    evaluation = evaluate_rules(metrics, contexts, PAPER, "temporal")
    assert [evaluation.list_fired_rules(name) for name in (*contexts, "overall")] == [["B"], ["A"], ["F"]]
    control = evaluation.controls["reinforcing"]
    assert (control.row_mean[2], control.family_mean[2]) == pytest.approx((0.0547, 0.0484), abs=5e-5)
    varied = {
        (result.setting, result.cuts[0]): result
        for result in compute_threshold_sensitivity(metrics, contexts, PAPER, "temporal")
    }
    assert varied["gap", 0.01].moved_rows["temporal"] == (4, 5)
    assert varied["ece", 0.08].moved_rows["temporal"] == (1, 5)


@pytest.mark.parametrize(
    ("protocol", "control", "detected"),
    [
        (STANDARD, (0.01, 0.005, 0.14), [False, False, True]),
        (STANDARD, (0.06, 0.04, 0.14), [False, False, False]),
        (PAPER, (0.01, 0.005, 0.14), [False, False, False]),
    ],
)
def test_non_monotonic_margins_below_threshold_void_detection_only_in_paper_preset(
    protocol, control, detected
):
    assert evaluate_metrics(control=control, protocol=protocol).controls["reinforcing"].detected == detected


@pytest.mark.parametrize(
    ("model_id", "z_score", "diagnosis"),
    [("score", 1.9, "level_changed"), ("score", 2.1, "scale_changed"), ("logreg", 2.1, "level_changed")],
)
def test_slope_of_a_score_names_an_existing_alarm_at_95_percent(model_id, z_score, diagnosis):
    ideal = Estimate.from_standard_error(1.0, 0.0)
    evaluation = evaluate_metrics(
        model_id=model_id,
        protocol=STANDARD,
        slope=Estimate.from_standard_error(1.4, 0.4 / z_score),
        actual_over_expected=Estimate.from_standard_error(0.6, 0.03),
        in_domain={"slope": ideal, "actual_over_expected": ideal},
    )
    assert evaluation.diagnosis["temporal"] == diagnosis
