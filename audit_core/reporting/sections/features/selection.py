"""The recommended set beside the Gini-only set, and why each other feature was left out."""

import math

from audit_core.reporting import charts, formatting, labels
from audit_core.reporting.charts import Style
from audit_core.reporting.document import (
    ReportTable,
    Row,
    Section,
    build_count_cell,
    build_estimate_cell,
    build_number_cell,
    format_interval,
)
from audit_core.reporting.gini import GINI_PER_AUROC, build_gini_cell, convert_difference, convert_to_gini
from audit_core.reporting.sections.features.status import build_status_badge
from audit_core.stability.result import SelectionStep, Stability
from audit_core.stability.selection import COLLINEAR_VIF, MAX_VIF, MIN_AUC_GAIN, MIN_COLLINEAR_AUC_GAIN


def _format_exclusion_reason(step: SelectionStep) -> str:
    return {
        "admitted": "Selected",
        "no_gain": f"Adds less than {GINI_PER_AUROC * MIN_AUC_GAIN:g} of Gini",
        "collinear": (
            f"Collinear with the selected features (VIF over {COLLINEAR_VIF:g}) and adds less than "
            f"{GINI_PER_AUROC * MIN_COLLINEAR_AUC_GAIN:g} of Gini"
        ),
        "dependent": (
            f"An exact combination of {formatting.format_list(map(labels.format_feature, step.depends_on))}"
        ),
        "pruned": f"Selected, then dropped for a VIF over {MAX_VIF:g}",
        "constant": "Does not vary",
    }[step.outcome]


def build_selection_section(stability: Stability) -> Section:
    """Build the section on the recommended and Gini-only sets of `stability`."""
    selection, recommended = stability.filtered_selection or stability.selection, stability.recommended
    steps = [step for step in selection.steps if step.feature in recommended]
    trace = charts.build_series(
        Style("", charts.BLUE), [convert_to_gini(step.auc) for step in steps], list(range(len(steps)))
    )
    chart = charts.build_chart(
        [trace],
        x=charts.build_axis("Cross-validated Gini once the feature is added", ".3f"),
        y=charts.build_category_axis([labels.format_feature(step.feature) for step in steps], downward=True),
        height=max(300, 120 + 28 * len(steps)),
    )
    meaning = (
        "The recommended set has no feature whose relationship is unstable, that moved out of time or that "
        "has no signal. The Gini-only set ignores all three. Features are tried once each, the least "
        "collinear first. The variance inflation factor (VIF) measures collinearity: 1 is none."
    )
    return Section(
        "Selection",
        _format_finding(stability),
        meaning,
        chart=chart if steps else None,
        tables=[
            ReportTable("Selection", _build_feature_rows(stability)),
            ReportTable("Sets", _build_set_rows(stability)),
        ],
        notes=_list_notes(stability),
    )


def _format_finding(stability: Stability) -> str:
    auc_only, filtered = stability.selection, stability.filtered_selection
    scoring_loans = (
        "the later half of the out-of-time loans"
        if stability.out_of_time and stability.out_of_time.scoring_loan_count
        else "holdout loans"
    )
    auc_only_text, full_text = (
        formatting.format_three_decimals(convert_to_gini(auc.value))
        for auc in (auc_only.core_auc, auc_only.full_auc)
    )
    opening = f"{len(stability.recommended)} of {len(stability.marginal)} features make the recommended set."
    if filtered is None:
        return (
            f"{opening} On {scoring_loans}, the Gini-only set of {len(auc_only.selected)} reaches a Gini of "
            f"{auc_only_text}, against {full_text} with every feature."
        )
    subject = "it reaches"
    if removed := [name for name in filtered.selected if name not in stability.recommended]:
        subject = f"the set before the removal of {_format_features(removed)} reaches"
    return (
        f"{opening} On {scoring_loans}, {subject} a Gini of "
        f"{formatting.format_three_decimals(convert_to_gini(filtered.core_auc.value))}, against "
        f"{auc_only_text} for the Gini-only set and {full_text} with every feature."
    )


def _list_notes(stability: Stability) -> list[str]:
    filtered, notes = stability.filtered_selection, []
    if filtered is None:
        notes.append(
            "This analysis selected on Gini alone. Its recommended set is that set without the ineligible "
            "features, and was not scored. Run the analysis again to score it."
        )
    else:
        lead = convert_difference(filtered.full_lead)
        notes.append(
            f"The full model's lead in Gini is {formatting.format_signed(lead.value)} (95% interval "
            f"{format_interval(lead, formatting.format_signed)})."
        )
        if filtered.selected != stability.recommended:
            notes.append(
                "A feature whose change shows only with the later half is removed after scoring, so that "
                "the Gini carries no in-sample optimism."
            )
    if ineligible := [
        name for name in stability.selection.selected if not stability.statuses[name].is_eligible
    ]:
        notes.append(
            f"The Gini-only set keeps {_format_features(ineligible)}, which the recommended set excludes."
        )
    return notes


def _format_features(names: list[str]) -> str:
    return formatting.format_list(map(labels.format_feature, names))


def _build_feature_rows(stability: Stability) -> list[Row]:
    steps = {step.feature: step for step in (stability.filtered_selection or stability.selection).steps}
    recommended, auc_only = stability.recommended, stability.selection.selected
    return [
        {
            "Feature": labels.format_feature(name),
            "Status": build_status_badge(stability, name),
            "Recommended": "Yes" if name in recommended else "",
            "Gini-only set": "Yes" if name in auc_only else "",
            "Outcome": _format_exclusion_reason(steps[name])
            if stability.statuses[name].is_eligible
            else "Excluded by its status",
            "Gini gained": build_number_cell(
                GINI_PER_AUROC * steps[name].gain if name in steps else math.nan, formatting.format_signed
            ),
            "VIF": build_number_cell(
                steps[name].vif if name in steps else math.nan, formatting.format_two_decimals
            ),
        }
        for name in sorted(
            dict.fromkeys([*steps, *stability.marginal]),
            key=lambda n: (n not in recommended, n not in auc_only),
        )
    ]


def _build_set_rows(stability: Stability) -> list[Row]:
    auc_only, filtered = stability.selection, stability.filtered_selection
    sets = [
        ("Gini-only", len(auc_only.selected), auc_only.core_auc),
        ("Every feature", len(stability.marginal), auc_only.full_auc),
    ]
    if filtered:
        title = "Recommended" if filtered.selected == stability.recommended else "Recommended, as scored"
        sets.insert(0, (title, len(filtered.selected), filtered.core_auc))
    return [
        {
            "Set": title,
            "Features": build_count_cell(count),
            "Gini": build_gini_cell(auc),
            "AUROC": build_estimate_cell(auc),
        }
        for title, count, auc in sets
    ]
