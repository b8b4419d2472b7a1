"""The sections of a performance history: vintage curves, roll rates and grade migration."""

from collections.abc import Sequence

from audit_core.monitoring.performance.result import CurveSet, PerformanceAnalysis, TransitionMatrix
from audit_core.reporting import charts
from audit_core.reporting.document import (
    ChartSpec,
    ReportTable,
    Row,
    Section,
    build_count_cell,
    build_number_cell,
)
from audit_core.reporting.formatting import format_percent, format_two_decimals

AGE_TITLE = "Months on book"
ROLE_LABELS = {"reference": "Reference", "review": "Review vintage", "other": "Other"}
STATE_LABELS = ("Current", "30–59 days", "60–89 days", "90+ days", "Charged off", "Repaid")
REVIEW_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
REVIEW_SYMBOLS = ("circle", "square", "diamond", "triangle-up")
MAX_PLOTTED_COHORT_COUNT = 12


def build_curve_section(curve_set: CurveSet, as_of: str) -> Section:
    """Return the curves, heat map and table of `curve_set`, whose history ends in the month `as_of`."""
    curves = curve_set.curves
    return Section(
        "Vintage curves",
        _format_curve_finding(curve_set),
        f"The share that has ever been {curve_set.dpd}+ days past due or charged off, by {curve_set.basis}, "
        f"as of {as_of}. A curve ends at the age that all its loans have reached. The band is the range of "
        f"the reference's {curve_set.period}s. Borrower mix is not allowed for.",
        chart=_build_curve_chart(curve_set) if curves else None,
        more_charts={
            "Vintage heat map": charts.build_heat_map(
                [curve.vintage for curve in curves], [curve.rates for curve in curves], AGE_TITLE
            )
        }
        if curves
        else {},
        tables=[_build_curve_table(curve_set, age_step=3)],
    )


def build_roll_rate_section(analysis: PerformanceAnalysis) -> Section | None:
    """Return the roll-rate matrices of `analysis`, or None if it has no monthly transition."""
    if (roll_rates := analysis.roll_rates) is None:
        return None
    reference, review = roll_rates.reference, roll_rates.review
    finding = "There is no review vintage at the reference's ages to compare with."
    if review and review.row_counts[1] and reference.row_counts[1]:
        finding = (
            f"Of the review vintage's loans one payment behind, {format_percent(review.rates[1][0])} cure "
            f"within a month, against {format_percent(reference.rates[1][0])} in the reference."
        )
    elif review:
        finding = "No delinquent loan can be compared with the reference yet."
    rows: list[Row] = [
        {
            "From": state,
            "Vintage": ROLE_LABELS[role],
            **_build_cells(matrix, index, STATE_LABELS, "Loan-months"),
        }
        for index, state in enumerate(STATE_LABELS[: len(reference.rates)])
        for role, matrix in (("reference", reference), ("review", review))
        if matrix
    ]
    return Section(
        "Roll rates",
        finding,
        f"Where a loan is one month later, up to age {roll_rates.max_age}. A move to Current is a cure."
        + (
            " The reference is reweighted to the review vintage's ages. Rates from few loan-months have a "
            "large sampling error: nothing here is tested."
            if review
            else ""
        ),
        tables=[ReportTable("Roll-rate matrix", rows)],
    )


def build_migration_section(analysis: PerformanceAnalysis) -> Section | None:
    """Return the grade migration matrices of `analysis`, or None if it has none."""
    if not analysis.migrations:
        return None
    tables = [
        ReportTable(
            f"Grade migration, {ROLE_LABELS[migration.role].lower()}",
            [
                {
                    "Grade at origination": name,
                    **_build_cells(
                        migration.matrix,
                        index,
                        [*(f"To {end}" for end in migration.grade_names), "Defaulted", "Repaid or ungraded"],
                        "Loans",
                    ),
                }
                for index, name in enumerate(migration.grade_names)
            ],
        )
        for migration in analysis.migrations
    ]
    return Section(
        "Grade migration",
        " ".join(
            f"{ROLE_LABELS[migration.role]}: the matrix-weighted bandwidth is "
            f"{format_two_decimals(migration.upper_bandwidth)} above the diagonal and "
            f"{format_two_decimals(migration.lower_bandwidth)} below it."
            for migration in analysis.migrations
        ),
        "Grades after 12 months, for loans that have reached that age. The ECB's bandwidth is the distance "
        "that migrating loans moved, as a share of the largest possible distance.",
        tables=tables,
    )


def build_performance_sections(analysis: PerformanceAnalysis | None) -> list[Section | None]:
    """Return the sections of `analysis` for the pack, which plots its first curve set."""
    if analysis is None:
        return []
    return [
        build_curve_section(analysis.curve_sets[0], analysis.as_of),
        build_roll_rate_section(analysis),
        build_migration_section(analysis),
    ]


def build_all_curves_table(analysis: PerformanceAnalysis) -> ReportTable:
    """Return every curve of `analysis` at every age, for the workbook."""
    rows = [
        {"Ever": f"{curve_set.dpd}+", "Basis": curve_set.basis, **row}
        for curve_set in analysis.curve_sets
        for row in _build_curve_table(curve_set, age_step=1).rows
    ]
    return ReportTable("All vintage curves", rows)


def _format_curve_finding(curve_set: CurveSet) -> str:
    if not curve_set.curves:
        return "No loan's history starts at its origination, so there is no curve."
    reference = curve_set.reference
    # The oldest cohort of the review vintage has the longest curve.
    curve = next((curve for curve in curve_set.curves if curve.role == "review"), None)
    if curve is None or (age := min(len(curve.rates), len(reference)) - 1) < 1:
        return "There is no review vintage old enough to compare with the reference."
    return (
        f"By age {age}, {format_percent(curve.rates[age])} of {curve.vintage} had been {curve_set.dpd}+ "
        f"days past due, against {format_percent(reference[age])} of the reference."
    )


def _build_curve_chart(curve_set: CurveSet) -> ChartSpec:
    curves = [curve for curve in curve_set.curves if curve.role == "review"] or curve_set.curves
    curves = curves[-MAX_PLOTTED_COHORT_COUNT:]
    age_count = max(13, *(len(curve.rates) for curve in curves))
    reference = curve_set.reference[:age_count]
    traces = [
        charts.build_range_trace(
            "Reference band", curve_set.band_low[:age_count], curve_set.band_high[:age_count]
        ),
        charts.build_series(
            charts.Style("Reference", charts.GREY, dash="dash"),
            range(len(reference)),
            reference,
            mode="lines",
        ),
    ]
    for index, curve in enumerate(curves):
        style = charts.Style(
            curve.vintage,
            REVIEW_COLOURS[index % len(REVIEW_COLOURS)],
            REVIEW_SYMBOLS[index % len(REVIEW_SYMBOLS)],
        )
        traces.append(charts.build_series(style, range(len(curve.rates)), curve.rates))
    return charts.build_chart(
        traces,
        x=charts.build_axis(AGE_TITLE),
        y=charts.build_axis(f"Ever {curve_set.dpd}+, by {curve_set.basis}", ".1%", rangemode="tozero"),
    )


def _build_curve_table(curve_set: CurveSet, *, age_step: int) -> ReportTable:
    """Return the rates at every `age_step` months; a step above 1 stops at age 24, to fit on a page."""
    rows: list[Row] = [
        {
            "Vintage": curve.vintage,
            "Role": ROLE_LABELS[curve.role],
            "Loans": build_count_cell(curve.loan_count),
            **{
                f"Age {age}": build_number_cell(rate, format_percent)
                for age, rate in enumerate(curve.rates)
                if age_step == 1 or (age % age_step == 0 and 0 < age <= 24)
            },
        }
        for curve in curve_set.curves
    ]
    return ReportTable(f"Ever {curve_set.dpd}+ by {curve_set.basis}", rows)


def _build_cells(matrix: TransitionMatrix, index: int, columns: Sequence[str], count_label: str) -> Row:
    return {
        count_label: build_count_cell(matrix.row_counts[index]),
        **{
            column: build_number_cell(rate, format_percent)
            for column, rate in zip(columns, matrix.rates[index], strict=True)
        },
    }
