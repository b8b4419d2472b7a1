"""Data-quality findings, and their effect on the verdict."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from audit_core.audit.result import Band
from audit_core.loans.findings import DataQualityFinding, QualityCheck, select_warnings
from audit_core.monitoring.population_result import NewGroup
from audit_core.monitoring.result import Review
from audit_core.reporting import charts, labels
from audit_core.reporting.document import (
    ChartSpec,
    ReportTable,
    Row,
    Section,
    build_badge_cell,
    format_interval,
)
from audit_core.reporting.formatting import format_list, format_plural, format_two_decimals
from audit_core.runs.run_details import RunDetails

SHARE_CHANGE = "{share} of the loans of {vintage}, against {reference_share} in {reference}."
# Each check's title, and its sentence.
FINDING_TEMPLATES = {
    QualityCheck.TIME_PROXY: (
        "Encodes the date",
        "'{column}' encodes the issue date or the row order, so it is excluded.",
    ),
    QualityCheck.OTHER_MODEL_OUTPUT: (
        "Another model's output",
        "'{column}' is another model's output, so it is excluded.",
    ),
    QualityCheck.RESCALED_SCORE: (
        "The score, rescaled",
        "'{column}' is the audited score on another scale, so it is excluded.",
    ),
    QualityCheck.SPECIAL_VALUE: (
        "Special value",
        "In '{column}', {value} is a special value ({row_count} rows). It is not read as a quantity.",
    ),
    QualityCheck.MISSING_SHARE: ("Missing share", "'{column}' is missing in " + SHARE_CHANGE),
    QualityCheck.SPECIAL_SHARE: (
        "Special share",
        "'{column}' has the special value {codes} in " + SHARE_CHANGE,
    ),
    QualityCheck.UNSCORED_SHARE: ("Unscored share", "'{column}' gives no score to " + SHARE_CHANGE),
    QualityCheck.EMPTY_COLUMN: (
        "Empty column",
        "'{column}' is empty in {vintage}: {share} missing, against {reference_share} in {reference}.",
    ),
    QualityCheck.CONSTANT_COLUMN: (
        "Constant column",
        "'{column}' is constant in {vintage}: 100% of its values are {value}, "
        "against {reference_share} in {reference}.",
    ),
    QualityCheck.PLACEHOLDER_SCORE: (
        "Placeholder score",
        "'{column}' seems to hold a placeholder: it is exactly {value} in " + SHARE_CHANGE,
    ),
    QualityCheck.MISALIGNED_SCORE: (
        "Misaligned score",
        "'{column}' seems to be joined to the wrong loans in {vintage}: its rank correlation with "
        "'{feature}' is {correlation}, against {reference_correlation} in {reference}.",
    ),
    QualityCheck.SCORE_MISMATCH: (
        "Score not replicated",
        "'{column}' differs from the score that {file_name} gives on {row_count} of the {loan_count} loans "
        "of {vintage}.",
    ),
    QualityCheck.UNIT_CHANGE: (
        "Change of unit",
        "'{column}' seems to have changed its unit: it is typically {median} in {vintage}, "
        "against {reference_median} in {reference}.",
    ),
    QualityCheck.REVERSED_LABEL: (
        "Reversed outcome",
        "'{column}' seems to be coded in reverse in one vintage: the safer loans of {reference} are the "
        "riskier ones of {vintage}, and it marks a default in " + SHARE_CHANGE,
    ),
    QualityCheck.UNRECORDED_DEFAULTS: (
        "Unrecorded defaults",
        "'{column}' seems to omit defaults in {vintage}: {open_share} of the loans have no outcome and "
        "resemble defaults in risk, while {share} of the others defaulted, against {reference_share} in "
        "{reference}.",
    ),
    QualityCheck.OUTSIDE_SUPPORT: (
        "New values",
        "'{column}' is {group} in {share} of the loans of {vintage}, against 0% in {reference}: "
        "a change of population, not a fault.",
    ),
    QualityCheck.OUTLYING_DATE: (
        "Outlying dates",
        "Rows with an issue date far from the rest are excluded: {row_count}.",
    ),
    QualityCheck.DATE_AFTER_AS_OF: (
        "Dates after the as-of date",
        "Rows issued after the as-of date, {as_of}, are excluded: {row_count}.",
    ),
    QualityCheck.INCOMPLETE_WINDOW: (
        "Incomplete outcome window",
        "Loans younger than {horizon} months at {as_of} have no outcome yet: {row_count}.",
    ),
    QualityCheck.REPEATED_ID: (
        "Repeated id",
        "Rows that share a value of '{column}' but differ are kept as separate loans: {row_count}.",
    ),
    QualityCheck.SAMPLING_WEIGHTS: (
        "Sampling weights",
        "The rows are weighted by '{column}', and stand for {row_count} loans.",
    ),
    QualityCheck.UNMATCHED_HISTORY_ID: (
        "Ids without a loan",
        "Ids in the performance history that match no loan are ignored: {row_count}.",
    ),
    QualityCheck.LOAN_WITHOUT_HISTORY: (
        "Loans without a history",
        "Loans with no record in the performance history have no outcome: {row_count}.",
    ),
    QualityCheck.HISTORY_GAP: (
        "Gaps in the history",
        "Loan-months missing from the performance history: {row_count}. Loans affected: {loan_count}.",
    ),
    QualityCheck.DUPLICATE_LOAN_MONTH: (
        "Duplicate loan-months",
        "Rows that repeat a loan-month within one file: {row_count}. Each loan-month counts once.",
    ),
    QualityCheck.RESTATED_LOAN_MONTH: (
        "Restated loan-months",
        "Loan-months that a later file replaced: {row_count}.",
    ),
    QualityCheck.PERIOD_BEFORE_ORIGINATION: (
        "Periods before origination",
        "Rows whose period precedes the loan's origination are ignored: {row_count}.",
    ),
    QualityCheck.PERIOD_AFTER_AS_OF: (
        "Periods after the as-of month",
        "The as-of month is {as_of}, the latest period that covers most open loans. Performance rows "
        "after it are excluded: {row_count}.",
    ),
    QualityCheck.INCOMPLETE_HISTORY_ROW: (
        "No id or period",
        "Rows of the performance history with no id or no period are ignored: {row_count}.",
    ),
    QualityCheck.UNKNOWN_DELINQUENCY: (
        "Unknown delinquency",
        "Loan-months whose delinquency is blank or coded as unknown: {row_count}.",
    ),
    QualityCheck.CENSORED_LOAN: (
        "Censored loans",
        "Loans that leave the history before month {horizon} with no default or closing status "
        "have no outcome: {row_count}.",
    ),
    QualityCheck.ORIGINATED_BEFORE_HISTORY: (
        "Originated before the history",
        "Loans whose first months precede the history, which starts in {first_period}, have no "
        "outcome: {row_count}.",
    ),
}
SEVERITY_BADGES = {"warning": ("Warning", Band.MIDDLE), "info": ("Info", Band.NOT_ASSESSABLE)}
ATTRIBUTION_BASES = {
    "as_measured": "Apart from the fault",
    "unaffected_rows": "On the unaffected loans",
    "benchmarks": "For the benchmark models, which do not use the faulty data",
}
FIRST_CHECKED_METHOD_VERSION = 2
MAX_LISTED_WARNING_COUNT, MAX_CHART_COLUMN_COUNT = 3, 15


def _format_share(share: float) -> str:
    percent = f"{share:.0%}"
    return f"{share:.1%}" if 0 < share < 1 and percent in ("0%", "100%") else percent


def format_finding(finding: DataQualityFinding) -> str:
    """Return the sentence that states `finding`."""
    fields = defaultdict(
        str, column=finding.column or "", vintage=labels.format_vintage(finding.vintage or "")
    )
    for key, value in finding.values.items():
        if isinstance(value, str):
            fields[key] = labels.format_vintage(value) if key == "reference" else value
        elif key.endswith("share"):
            fields[key] = _format_share(value)
        else:
            fields[key] = f"{value:,.0f}" if key.endswith("count") else f"{value:.12g}"
    return FINDING_TEMPLATES[finding.check][1].format_map(fields)


def serialize_findings(findings: Sequence[DataQualityFinding]) -> list[dict[str, str | None]]:
    """Return the check, column, vintage, severity and message of each of `findings`."""
    return [
        finding.model_dump(mode="json", exclude={"values"}) | {"message": format_finding(finding)}
        for finding in findings
    ]


def format_warnings(findings: Sequence[DataQualityFinding]) -> str:
    """Return the first warnings among `findings` in full, and the columns of the rest; empty if none."""
    warnings = select_warnings(findings)
    sentences = list(map(format_finding, warnings[:MAX_LISTED_WARNING_COUNT]))
    if other_warnings := warnings[MAX_LISTED_WARNING_COUNT:]:
        sentences.append(f"There are more warnings on {_format_columns(other_warnings)}.")
    return " ".join(sentences)


def _format_columns(findings: Sequence[DataQualityFinding]) -> str:
    return format_list(dict.fromkeys(f"'{finding.column}'" for finding in findings), max_count=8)


def format_fault_cause(review: Review) -> str:
    """Return what the fault of `review` explains, and what remains apart from it."""
    fault, warnings = review.fault, select_warnings(review.data_quality)
    assert fault is not None
    first_warning = format_finding(warnings[0]) if len(warnings) == 1 else ""
    sentences = [
        f"A data-quality fault: {first_warning}"
        if first_warning
        else f"A data-quality fault in {_format_columns(warnings)}."
    ]
    if fault.method == "untestable":
        sentences.append("No unaffected feature or loan remains to separate drift from the fault.")
    elif fault.has_drift:
        drift = labels.DIAGNOSES[fault.remaining][0].lower()
        sentences.append(f"{ATTRIBUTION_BASES[fault.method]}, there is drift too: {drift}.")
    elif fault.explains_alarm:
        sentences.append(
            f"It accounts for the change in the score's figures. "
            f"{ATTRIBUTION_BASES[fault.method]}, there is no alarm."
        )
    elif review.main_context and not review.is_population_check:
        sentences.append("No drift shows apart from it.")
    return " ".join(sentences)


def format_fault_advice(review: Review) -> str:
    """Return the advice on a `review` that has a fault."""
    columns = _format_columns(select_warnings(review.data_quality))
    follow_up = (
        "The drift needs action too: decide on it with the corrected data."
        if review.fault and review.fault.has_drift
        else "Leave the model as it is until then, and do not record this as a pass."
    )
    return f"Check the source system and the extract of {columns}, then audit the corrected file. {follow_up}"


def format_new_group(group: NewGroup) -> str:
    """Return the share of `group` and, where it is known, its actual ÷ expected."""
    share = _format_share(group.share)
    sentence = f"Loans whose '{group.column}' is {group.name} went from 0% to {share} of the portfolio"
    if not group.level.is_known:
        return f"{sentence}."
    comparison = (
        f" That of the other loans is {format_two_decimals(group.other_level.value)}."
        if group.other_level.is_known
        else ""
    )
    return (
        f"{sentence}. Their actual ÷ expected is {format_two_decimals(group.level.value)} "
        f"({format_interval(group.level, format_two_decimals)}).{comparison}"
    )


def format_mispriced_groups(review: Review) -> str:
    """Return the sentences on the first mispriced new groups of `review`."""
    return " ".join(map(format_new_group, review.mispriced_groups[:MAX_LISTED_WARNING_COUNT]))


def build_finding_table(findings: Sequence[DataQualityFinding]) -> ReportTable:
    """Return the table of `findings`, with the warnings first."""
    rows: list[Row] = [
        {
            "Severity": build_badge_cell(*SEVERITY_BADGES[finding.severity]),
            "Check": FINDING_TEMPLATES[finding.check][0],
            "Column": finding.column or "",
            "Vintage": labels.format_vintage(finding.vintage or ""),
            "Finding": format_finding(finding),
        }
        for finding in sorted(findings, key=lambda finding: finding.severity != "warning")
    ]
    return ReportTable("Data-quality findings", rows)


def build_incomplete_share_chart(shares: Mapping[str, Mapping[str, float]]) -> ChartSpec | None:
    """Return a heat map of the `shares` by column and vintage that vary most; None without any."""
    if not shares:
        return None
    ranges = {
        name: max(by_vintage.values()) - min(by_vintage.values()) for name, by_vintage in shares.items()
    }
    names = sorted(shares, key=lambda name: -ranges[name])[:MAX_CHART_COLUMN_COUNT]
    vintages = list(dict.fromkeys(vintage for by_vintage in shares.values() for vintage in by_vintage))
    heat_map = {
        "type": "heatmap",
        "z": [[shares[name].get(vintage) for vintage in vintages] for name in names],
        "zmin": 0,
        "zmax": 1,
        "colorscale": [[0, "#EEF1F4"], [0.25, "#F5CF85"], [1, charts.BAND_COLOURS[Band.MIDDLE]]],
        "showscale": False,
        "texttemplate": "%{z:.0%}",
        "hovertemplate": "%{z:.1%}<extra></extra>",
        "xgap": 3,
        "ygap": 3,
    }
    return charts.build_chart(
        [heat_map],
        x=charts.build_category_axis(
            list(map(labels.format_vintage, vintages)),
            title="Share of loans that are missing, special or unscored",
        ),
        y=charts.build_category_axis(names, downward=True),
        height=130 + 40 * len(names),
    )


def build_run_quality_section(run_details: RunDetails) -> Section:
    """Return the findings of the audit run in `run_details` or, without one, of its stability run."""
    if audit_run := run_details.audit_run:
        manifest, findings = audit_run.run.manifest, audit_run.review.data_quality
    else:
        assert run_details.stability_run is not None
        manifest, findings = run_details.run.manifest, run_details.stability_run.stability.data_quality
    if manifest.method_version < FIRST_CHECKED_METHOD_VERSION:
        return Section("Data quality", "This run was made without data-quality checks.")
    warnings = format_warnings(findings)
    info_note = (
        f" The table lists {format_plural(len(findings), 'finding')} for information." if findings else ""
    )
    return Section(
        "Data quality",
        warnings or f"The data-quality checks raise no warning.{info_note}",
        "A warning means that a column's missing, special or unscored share moved significantly and by 5 "
        "points or more, that it became empty or constant, that its unit or coding changed, or that "
        "defaults seem unrecorded. It rules out an all-clear.",
        Band.MIDDLE if warnings else Band.NOT_ASSESSABLE,
        "Warning" if warnings else "No warning",
        build_incomplete_share_chart(manifest.summary.incomplete_shares),
        tables=[build_finding_table(findings)] if findings else [],
    )
