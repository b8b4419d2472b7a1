"""The sentence that states each layer's finding."""

from audit_core.audit.names import Layer, MetricName
from audit_core.audit.rating import ECE, INTERCEPT, LEVEL, SLOPE
from audit_core.audit.result import CONTROL_LEVELS, Band, FeatureChange, ModelAssessment, RatedEstimate
from audit_core.modeling.estimators import is_benchmark
from audit_core.reporting.document import format_interval
from audit_core.reporting.formatting import (
    capitalize_first,
    format_multiple,
    format_percent,
    format_signed,
    format_three_decimals,
    format_two_decimals,
    format_whole_percent,
)
from audit_core.reporting.gini import GINI_PER_AUROC, convert_difference, convert_to_gini
from audit_core.reporting.labels import format_feature
from audit_core.reporting.sections.default_basis import format_default_window
from audit_core.reporting.view_model import AuditViewModel

CHECK_LABELS: dict[str, str] = {
    ECE: "ECE",
    INTERCEPT: "intercept",
    SLOPE: "slope",
    LEVEL: "actual ÷ expected",
}


def format_layer_finding(view: AuditViewModel, layer: Layer) -> str:
    """Return the finding of `layer` in `view`, or the reason why it cannot be assessed."""
    if layer == Layer.CONTROL:
        return format_minimum_detectable_drift(view)
    if reason := view.explain_not_assessable(layer):
        return f"This cannot be assessed. {reason}"
    return {
        Layer.TRANSFER: _format_transfer,
        Layer.ORACLE: _format_oracle,
        Layer.CALIBRATION: _format_calibration,
        Layer.ASSOCIATION: _format_association,
    }[layer](view)


def format_layer_metric(view: AuditViewModel, layer: Layer) -> str:
    """Return the main metric of `layer` in `view`, as the text of its tile."""
    if layer == Layer.CONTROL:
        if view.control is None:
            return "No drift could be injected"
        floor = view.control.floor
        return (
            f"Detects drift in about {format_whole_percent(floor)} of loans"
            if floor
            else "Misses drift in 30% of loans"
        )
    if view.explain_not_assessable(layer):
        return "No outcomes yet" if view.review.is_population_check else "See why on its page"
    if layer == Layer.TRANSFER:
        return f"Gini {format_gini_change(view, ' → ')}"
    if layer == Layer.ORACLE:
        _, gap = view.find_worst(lambda assessment: assessment.gap)
        return f"Gini uplift {format_signed(GINI_PER_AUROC * gap.estimate.value)}"
    if layer == Layer.ASSOCIATION:
        instability = view.rule_evaluation.contexts[view.context].instability
        return f"{format_multiple(instability.estimate.value)} the noise baseline"
    _, slope = view.find_worst(get_slope, ideal_value=1)
    if slope.band == Band.ADVERSE:
        return f"Slope {format_two_decimals(slope.estimate.value)}"
    return (
        f"Actual ÷ expected{view.rescaled_suffix} "
        f"{format_two_decimals(view.get_estimate(select_level_model(view), LEVEL).value)}"
    )


def format_gini_change(view: AuditViewModel, separator: str = " to ") -> str:
    """Return the reference and review Gini of the worst model in `view`, joined by `separator`."""
    model_id, _ = view.find_worst(lambda assessment: assessment.ranking)
    aurocs = (
        view.metrics.get_baseline(view.context, model_id, MetricName.AUROC),
        view.get_estimate(model_id, MetricName.AUROC),
    )
    return separator.join(
        format_three_decimals(convert_to_gini(auroc.value)) for auroc in aurocs if auroc.is_known
    )


def format_check_value(check: str, value: float) -> str:
    """Return `value` at the precision of the calibration `check`: three decimals for ECE, otherwise two."""
    return format_three_decimals(value) if check == ECE else format_two_decimals(value)


def get_slope(assessment: ModelAssessment) -> RatedEstimate:
    """Return the rated calibration slope of `assessment`."""
    return assessment.checks[SLOPE]


def select_level_model(view: AuditViewModel) -> str:
    """Return the id of the model that raised a level alarm in `view`, or else prefer the lead model."""
    if (deciding := view.deciding_metric) and deciding.model and deciding.metric in (LEVEL, ECE, INTERCEPT):
        return deciding.model
    assessments = view.rule_evaluation.get_deciding_assessments(view.context)
    miscalibrated_ids = [
        model_id for model_id, assessment in assessments.items() if assessment.faults.keys() - {SLOPE}
    ]
    return (
        view.review.lead
        if view.review.lead in (miscalibrated_ids or assessments)
        else next(iter(miscalibrated_ids or assessments))
    )


def format_level_clause(view: AuditViewModel) -> str:
    """Return a clause that compares the actual and expected default rates in `view`."""
    model_id = select_level_model(view)
    ratio, expected = (
        view.get_estimate(model_id, LEVEL).value,
        view.get_estimate(model_id, MetricName.MEAN_PROBABILITY).value,
    )
    deciding = view.deciding_metric
    size_clause = (
        f" ({CHECK_LABELS[deciding.metric]} {format_check_value(deciding.metric, deciding.estimate.value)})"
        if deciding and deciding.metric in (ECE, INTERCEPT)
        else f", which is {format_whole_percent(abs(ratio - 1))} {'more' if ratio > 1 else 'fewer'} defaults"
    )
    return (
        f"{'understates' if ratio > 1 else 'overstates'} risk: {format_percent(ratio * expected)} "
        f"defaulted {format_default_window(view)} where it expected {format_percent(expected)}"
        f"{view.rescaled_suffix}{size_clause}{view.format_model_suffix(model_id)}"
    )


def format_slope_clause(view: AuditViewModel) -> str:
    """Return a clause on the worst calibration slope in `view`."""
    model_id, slope = view.find_worst(get_slope, ideal_value=1)
    verb = "overstate" if slope.estimate.value < 1 else "understate"
    return (
        f"{verb} the difference between safe and risky loans (slope "
        f"{format_two_decimals(slope.estimate.value)}{view.format_model_suffix(model_id)}, ideally 1)"
    )


def format_association_clause(change: FeatureChange) -> str:
    """Return a clause that describes `change` in a feature's association with default."""
    name = format_feature(change.feature)
    if change.kind == "categorical":
        return (
            f"the excess default rates of the levels of {name} moved by {change.change * 100:.1f} points on "
            "average"
        )
    source_strength, target_strength = change.source_auc - 0.5, change.target_auc - 0.5
    is_reversed = (
        source_strength * target_strength < 0 and min(abs(source_strength), abs(target_strength)) > 0.02
    )
    verb = (
        "reversed"
        if is_reversed
        else "weakened"
        if abs(target_strength) < abs(source_strength)
        else "strengthened"
    )
    return (
        f"the association of {name} with default has {verb} (univariate Gini from "
        f"{format_two_decimals(convert_to_gini(change.source_auc))} "
        f"to {format_two_decimals(convert_to_gini(change.target_auc))})"
    )


def format_minimum_detectable_drift(view: AuditViewModel) -> str:
    """Return a sentence on the smallest injected drift that the audit in `view` detected."""
    control = view.control
    if control is None:
        return (
            "No drift could be injected to measure the audit's power: "
            "that needs two numeric features and a review vintage with 50 defaults."
        )
    strongest = format_whole_percent(max(CONTROL_LEVELS.values()))
    effect = (
        f"a {'fall' if control.auroc_lost >= 0 else 'rise'} in Gini of "
        f"{format_three_decimals(GINI_PER_AUROC * abs(control.auroc_lost))}"
    )
    if control.floor is None:
        return (
            "The minimum detectable drift is above the largest tested level: the oracle gap did not detect "
            f"drift injected into {strongest} of loans ({effect})."
        )
    basis = (
        "the lowest tested level that was detected"
        if control.floor in CONTROL_LEVELS.values()
        else "interpolated between the tested levels"
    )
    return (
        f"The minimum detectable drift is about {format_whole_percent(control.floor)} of loans ({effect}), "
        f"{basis}."
    )


def _format_transfer(view: AuditViewModel) -> str:
    model_id, drop = view.find_worst(lambda assessment: assessment.ranking)
    change_text = f"Gini went from {format_gini_change(view)}{view.format_model_suffix(model_id)}"
    model = capitalize_first(view.describe_model(model_id))
    if drop.band == Band.NOT_ASSESSABLE and view.rule_evaluation.optimism and drop.estimate.is_known:
        return (
            f"{change_text}, but the first figure may carry in-sample optimism, so the change does not show "
            "drift."
        )
    return {
        Band.BENIGN: f"{model} ranks the loans of {view.target} as well as before: {change_text}.",
        Band.MIDDLE: f"{model} ranks the loans of {view.target} somewhat worse: {change_text}.",
        Band.ADVERSE: f"{model} ranks the loans of {view.target} clearly worse: {change_text}.",
        Band.INCONCLUSIVE: (
            "There are too few loans to say whether discriminatory power holds: the 95% interval of the "
            f"fall in Gini{view.format_model_suffix(model_id)} is "
            f"{format_interval(convert_difference(drop.estimate), format_signed)}."
        ),
        Band.NOT_ASSESSABLE: (
            f"Gini on {view.target} is {format_gini_change(view)}, but the reference has too few "
            "defaults for a comparison."
        ),
    }[drop.band]


def _format_oracle(view: AuditViewModel) -> str:
    model_id, gap = view.find_worst(lambda assessment: assessment.gap)
    uplift = convert_difference(gap.estimate)
    subject = f"Re-estimation on {view.target}"
    size_text = f"{format_signed(uplift.value)} in Gini{view.format_model_suffix(model_id)}"
    if gap.band == Band.NOT_ASSESSABLE and view.rule_evaluation.optimism and not is_benchmark(model_id):
        return (
            f"The gap is {size_text}, but your score's reference Gini may carry in-sample optimism, so the "
            "gap cannot show drift."
        )
    return {
        Band.BENIGN: f"{subject} gives almost no uplift: the gap is {size_text}.",
        Band.MIDDLE: f"{subject} gives a moderate uplift: the gap is {size_text}.",
        Band.ADVERSE: f"{subject} gives a large uplift: the gap is {size_text}.",
        Band.INCONCLUSIVE: (
            "There are too few loans to say whether re-estimation gives an uplift: "
            f"the gap is {size_text} (95% interval {format_interval(uplift, format_signed)})."
        ),
        Band.NOT_ASSESSABLE: (
            f"{subject} has too few outcomes to give a reliable benchmark, so the gap is not assessable."
        ),
    }[gap.band]


def _format_calibration(view: AuditViewModel) -> str:
    band, model_id = view.get_layer_band(Layer.CALIBRATION), select_level_model(view)
    level, model = view.get_estimate(model_id, LEVEL), capitalize_first(view.describe_model(model_id))
    level_text = (
        f"defaults {format_default_window(view)} were {format_two_decimals(level.value)} times those expected"
        f"{view.rescaled_suffix}{view.format_model_suffix(model_id)}"
    )
    if band == Band.BENIGN:
        return f"{model} is well calibrated on {view.target}: {level_text}."
    if band != Band.ADVERSE:
        if all(
            assessment.checks.get(LEVEL, assessment.checks[ECE]).band == Band.BENIGN
            for assessment in view.rule_evaluation.get_deciding_assessments(view.context).values()
        ):
            slope_model_id, slope = view.find_worst(get_slope, ideal_value=1)
            if slope.band == Band.INCONCLUSIVE:
                return (
                    f"The level holds, as {level_text}, but there are too few defaults to confirm the slope"
                    f"{view.format_model_suffix(slope_model_id)} "
                    f"(95% interval {format_interval(slope.estimate, format_two_decimals)})."
                )
        return (
            "There are too few defaults, or too few distinct scores, to confirm the calibration: "
            f"{level_text} (95% interval {format_interval(level, format_two_decimals)})."
        )
    assessments = view.rule_evaluation.get_deciding_assessments(view.context)
    if assessments[model_id].faults.keys() & {LEVEL, ECE} or not any(
        SLOPE in assessment.faults for assessment in assessments.values()
    ):
        sentence = f"{model} {format_level_clause(view)}"
    else:
        sentence = f"On {view.target}, the PDs {format_slope_clause(view)}"
    causes = {cause for assessment in assessments.values() for cause in assessment.faults.values()}
    evidence = (
        "the benchmark models show no such drift"
        if view.rule_evaluation.optimism
        else "it is present in the reference too"
    )
    return sentence + (f"; {evidence}, so this is the model's own." if causes == {"model"} else ".")


def _format_association(view: AuditViewModel) -> str:
    ratio = view.rule_evaluation.contexts[view.context].instability
    size_text = f"{format_multiple(ratio.estimate.value)} the noise baseline"
    if ratio.band == Band.NOT_ASSESSABLE:
        return "This cannot be assessed: no feature varies enough in both samples."
    largest = view.review.audit.associations[view.context][0]
    size_text += ", over the features together" if ratio.estimate.value > largest.ratio + 0.05 else ""
    change_text = format_association_clause(largest)
    return {
        Band.BENIGN: f"The features' associations with default are as in {view.source}: the change is "
        f"{size_text}.",
        Band.MIDDLE: f"There is some change, at {size_text}: {change_text}.",
        Band.ADVERSE: f"{capitalize_first(change_text)}: the change is {size_text}.",
        Band.INCONCLUSIVE: (
            f"The change is {size_text} (95% interval {format_interval(ratio.estimate, format_multiple)}), "
            f"and is largest in {format_feature(largest.feature)}."
        ),
    }[ratio.band]
