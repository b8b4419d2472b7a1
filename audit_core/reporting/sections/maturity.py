"""Loan maturity, and the decomposition of the change in the default rate."""

from itertools import accumulate, cycle

from audit_core.audit.names import ContextName, MetricName
from audit_core.audit.result import Band
from audit_core.base import Estimate
from audit_core.monitoring.maturity_result import Maturity, RateDecomposition
from audit_core.reporting import charts
from audit_core.reporting.charts import Line, Style
from audit_core.reporting.document import (
    ReportTable,
    Row,
    Section,
    build_count_cell,
    build_estimate_cell,
    build_number_cell,
)
from audit_core.reporting.formatting import (
    capitalize_first,
    format_list,
    format_percent,
    format_plural,
    format_points,
    format_whole_percent,
)
from audit_core.reporting.labels import format_feature
from audit_core.reporting.sections.default_basis import format_default_window
from audit_core.reporting.sections.sampling import format_weight_notes
from audit_core.reporting.view_model import AuditViewModel

# Comparable maturity is not a benign result in itself, so it has no badge.
STATE_BADGES: dict[str, tuple[str, Band | None]] = {
    "comparable": ("", None),
    "matched": ("", None),
    "fixed_horizon": ("", None),
    "truncated": ("Not assessable", Band.NOT_ASSESSABLE),
    "ended_only": ("Indicative only", Band.INCONCLUSIVE),
    "unmatched": ("Not assessable", Band.NOT_ASSESSABLE),
    "unknown": ("Cannot be ruled out", Band.INCONCLUSIVE),
    "no_outcomes": ("No outcomes yet", Band.NOT_ASSESSABLE),
}
MIX_DISCREPANCY_THRESHOLD = 0.05
REQUIRED_COLUMNS_NOTE = (
    "A status that marks open loans, and the date of each loan's last payment, would resolve it."
)


def format_maturity_finding(view: AuditViewModel) -> str:
    """Return whether the vintages of `view` are equally mature. Requires `view.review.maturity`."""
    return " ".join(_list_maturity_sentences(view))


def _list_maturity_sentences(view: AuditViewModel) -> list[str]:
    """Return the finding, then its details."""
    view, maturity = view.select_context(ContextName.TEMPORAL), view.review.maturity
    assert maturity is not None
    ended, matched = (
        " → ".join(format_percent(counts.rate) for counts in pair or ())
        for pair in (maturity.ended, maturity.at_horizon)
    )
    open_shares_text = (
        f"{format_whole_percent(maturity.ended[1].open_share)} of the loans of {view.target} are open, "
        f"against {format_whole_percent(maturity.ended[0].open_share)} of {view.source}"
    )
    unmatched_reason = (
        "The loans are not seasoned enough for a common horizon."
        if view.protocol.preset_config.match_maturity
        else "The paper preset does not match them; the standard one does."
    )
    return {
        "comparable": [f"Both vintages are mature, so their default rates to date are comparable: {ended}."],
        "matched": [
            f"Within {maturity.horizon} months of origination, the default rate of all loans goes {matched}.",
            f"To date, on closed loans only, the default rate goes {ended}.",
            f"That rate is biased, because {open_shares_text}.",
        ],
        "fixed_horizon": [
            f"The outcome counts defaults within {maturity.horizon} months in both vintages, so their "
            f"default rates are comparable: {ended}."
        ],
        "truncated": [
            f"The default rate to date goes {ended}, but the terms or the falling number of loans show that "
            f"{view.target} is immature and that no loan is marked as open, so the level of risk is not "
            "assessable.",
            REQUIRED_COLUMNS_NOTE,
        ],
        "ended_only": [
            f"On closed loans the default rate to date goes {ended}, but {view.target} is immature and its "
            "open loans are not in the file.",
            f"Of loans that closed within {maturity.horizon} months, {matched} were defaults; that is only "
            "indicative.",
        ],
        "unmatched": [
            f"The level of risk is not assessable, because {open_shares_text}.",
            f"On closed loans the default rate to date goes {ended}.",
            unmatched_reason if maturity.as_of else REQUIRED_COLUMNS_NOTE,
        ],
        "unknown": [
            f"The default rate to date goes {ended}, but with no end dates, maturity bias from open loans "
            "cannot be ruled out.",
            REQUIRED_COLUMNS_NOTE,
        ],
        "no_outcomes": [
            f"No loan of {view.target} has an outcome yet, so there is no default rate to compare."
        ],
    }[maturity.state]


def _describe_recorded_defaults(view: AuditViewModel) -> tuple[str, str]:
    """Return the window of the defaults as the file records them, and the label of their rate."""
    maturity = view.review.maturity
    if maturity and maturity.state == "fixed_horizon":
        window = format_default_window(view)
        return window, f"Default rate {window}"
    return "to date", "Default rate to date, closed loans"


def build_maturity_section(view: AuditViewModel) -> Section | None:
    """Return the maturity section of `view`; None without a temporal context."""
    if (maturity := view.review.maturity) is None:
        return None
    names, horizon = (view.source, view.target), maturity.horizon
    horizon_column = (
        f"Default rate, loans closed within {horizon} months"
        if maturity.state == "ended_only"
        else f"Default rate within {horizon} months, all loans"
    )
    window, rate_label = _describe_recorded_defaults(view)
    rows: list[Row] = [
        {
            "Vintage": name,
            "Loans": build_count_cell(counts.loans),
            "Open": build_number_cell(counts.open_share, format_percent),
            f"Defaults {window}": build_count_cell(counts.defaults),
            rate_label: build_number_cell(counts.rate, format_percent),
            **(
                {
                    f"Defaults within {horizon} months": build_count_cell(
                        maturity.at_horizon[index].defaults
                    ),
                    horizon_column: build_number_cell(maturity.at_horizon[index].rate, format_percent),
                }
                if maturity.at_horizon
                else {}
            ),
        }
        for index, (name, counts) in enumerate(zip(names, maturity.ended, strict=True))
    ]
    traces = [
        charts.build_bars(
            Style("To date, closed loans", charts.GREY, dash="dot"),
            [counts.rate for counts in maturity.ended],
            format_percent,
        )
    ]
    if maturity.at_horizon:
        traces.append(
            charts.build_bars(
                Style(f"Within {horizon} months", charts.BLUE),
                [counts.rate for counts in maturity.at_horizon],
                format_percent,
            )
        )
    chart = rate_chart = charts.build_chart(
        traces,
        x=charts.build_category_axis(names),
        y=charts.build_axis("Default rate" if maturity.at_horizon else rate_label, ".0%"),
        height=340,
    )
    if maturity.curves:
        dashes = cycle(("dot", "dash", "dashdot", "longdash"))
        vintage_styles = {
            view.source: Style(view.source, charts.BLUE),
            view.target: Style(view.target, "#CC79A7", "square"),
        }
        chart = charts.build_chart(
            [
                charts.build_series(
                    vintage_styles.get(year) or Style(year, charts.GREY, dash=next(dashes)),
                    list(range(len(curve))),
                    curve,
                    mode="lines+markers" if year in vintage_styles else "lines",
                )
                for year, curve in maturity.curves.items()
            ],
            x=charts.build_axis("Months on book"),
            y=charts.build_axis("Cumulative default rate", ".0%"),
            x_lines=[Line(horizon, f"Compared at {horizon} months")] if horizon else [],
        )
    finding, *details = _list_maturity_sentences(view)
    notes = [*([" ".join(details)] if details else []), *format_weight_notes(view)]
    if maturity.as_of:
        lag = (
            " Charge-offs are booked late, which shortens the horizon by "
            f"{format_plural(maturity.lag, 'month')}."
        )
        dating_note = f"The file runs to {maturity.as_of}, and a default is dated by its last payment."
        notes.append(dating_note + (lag if maturity.lag else ""))
    if maturity.state == "matched":
        notes.append(
            "The verdict counts defaults within the common horizon. A prepaid loan is a non-default."
        )
    if maturity.state == "ended_only":
        notes.append(
            "That share also moves with prepayment, so the level of risk, and rule B, are not "
            "assessable. Add the open loans to resolve it."
        )
    status, band = STATE_BADGES[maturity.state]
    meaning = (
        "In an immature vintage the closed loans are the early defaults and the prepayments, so "
        "counting only them inflates the default rate."
    )
    more_charts = (
        {}
        if chart is rate_chart
        else {
            "The default rate under both definitions"
            if maturity.at_horizon
            else "The default rate": rate_chart
        }
    )
    return Section(
        "Maturity",
        finding,
        meaning,
        band,
        status,
        chart,
        more_charts,
        [ReportTable("Maturity", rows)],
        notes,
    )


def _list_components(decomposition: RateDecomposition, maturity: Maturity) -> dict[str, Estimate]:
    if not decomposition.maturity.is_known:
        return {"borrower mix": decomposition.mix, "maturity and residual": decomposition.rest}
    maturity_label = (
        "open loans" if any(counts.open_share for counts in maturity.ended) else "timing of defaults"
    )
    maturity_component = {maturity_label: decomposition.maturity} if maturity.state == "matched" else {}
    return {"borrower mix": decomposition.mix, **maturity_component, "residual": decomposition.rest}


def format_cause_finding(view: AuditViewModel) -> str:
    """Return the decomposition of the default rate in `view` as text. Requires `view.review.waterfall`."""
    return " ".join(_list_cause_sentences(view))


def _list_cause_sentences(view: AuditViewModel) -> list[str]:
    """Return the change in the default rate and its explained parts, then the residual."""
    decomposition, maturity = view.review.waterfall, view.review.maturity
    assert decomposition is not None and maturity is not None
    if not maturity.level_assessable:
        residual_text = "may be maturity bias or a change in risk: the data cannot separate them"
    elif not decomposition.rest.excludes_value(0):
        residual_text = (
            "is within sampling error"
            if decomposition.mix_basis == "score"
            else "is within the margin of error"
        )
    elif not decomposition.maturity.is_known:
        residual_text = "is a change in risk or maturity bias"
    else:
        is_unchanged = view.review.diagnosis == "no_material_change"
        residual_text = (
            "is significant, but leaves the model within its thresholds"
            if is_unchanged
            else "is a real change in risk"
        )
    window, _ = _describe_recorded_defaults(view)
    subject = (
        "On closed loans the default rate to date" if window == "to date" else f"The default rate {window}"
    )
    sentences = []
    if maturity.state == "matched" and maturity.at_horizon:
        source_rate, target_rate = (format_percent(counts.rate) for counts in maturity.at_horizon)
        sentences.append(
            f"Within {maturity.horizon} months of origination, the default rate of all loans went from "
            f"{source_rate} to {target_rate}."
        )
    *explained, _ = (
        f"{format_points(component.value)} from {name}"
        for name, component in _list_components(decomposition, maturity).items()
    )
    return [
        *sentences,
        f"{subject} went from {format_percent(decomposition.source_rate)} to "
        f"{format_percent(decomposition.target_rate)}.",
        f"That is {format_list(explained)}.",
        f"The residual change in the default rate, {format_points(decomposition.rest.value)}, "
        f"{residual_text}.",
    ]


def format_mix_notes(view: AuditViewModel) -> list[str]:
    """Return notes on what limits the estimate of borrower mix in `view`."""
    decomposition = view.review.waterfall
    if decomposition is None or decomposition.mix_basis == "score":
        return []
    if decomposition.trending_features:
        names = format_list([format_feature(name) for name in decomposition.trending_features])
        return [
            f"The steady trend in {names} may or may not carry risk, so borrower mix lies between "
            f"{format_points(decomposition.mix.low)} and {format_points(decomposition.mix.high)}."
        ]
    source_mean_pd, target_mean_pd = (
        view.metrics.get_estimate(name, view.review.lead, MetricName.MEAN_PROBABILITY).value
        for name in (ContextName.IN_DOMAIN, ContextName.TEMPORAL)
    )
    if (
        view.review.score is None
        or not abs(target_mean_pd / source_mean_pd - 1 - decomposition.mix.value / decomposition.source_rate)
        > MIX_DISCREPANCY_THRESHOLD
    ):
        return []
    return ["Your score implies a different mix effect, so its calibration error differs from the residual."]


def build_cause_section(view: AuditViewModel) -> Section | None:
    """Return the waterfall section of `view`; None without a decomposition."""
    decomposition, maturity = view.review.waterfall, view.review.maturity
    if decomposition is None or maturity is None:
        return None
    components, (_, rate_label) = _list_components(decomposition, maturity), _describe_recorded_defaults(view)
    steps = [component.value for component in components.values()]
    bases = [0.0, *list(accumulate([decomposition.source_rate, *steps]))[:-1], 0.0]
    trace = charts.build_bars(
        Style("", charts.BLUE),
        [decomposition.source_rate, *steps, decomposition.target_rate],
        None,
        base=bases,
    )
    trace["marker"]["color"] = [
        charts.BLUE,
        *(charts.SKY if component.excludes_value(0) else charts.GREY for component in components.values()),
        charts.BLUE,
    ]
    trace["error_y"] = charts.build_error_bars([Estimate(), *components.values(), Estimate()], charts.GREY)
    label_heights = [
        decomposition.source_rate,
        *(
            base + max(component.high, 0)
            for base, component in zip(bases[1:], components.values(), strict=False)
        ),
        decomposition.target_rate,
    ]
    texts = [
        format_percent(decomposition.source_rate),
        *map(format_points, steps),
        format_percent(decomposition.target_rate),
    ]
    names = [view.source, *map(capitalize_first, components), view.target]
    chart = charts.build_chart(
        [trace],
        x=charts.build_category_axis(names),
        y=charts.build_axis(rate_label, ".0%", range=[0, max(label_heights) * 1.15]),
        annotations=[
            {"x": index, "y": height, "text": text, "showarrow": False, "yanchor": "bottom"}
            for index, (height, text) in enumerate(zip(label_heights, texts, strict=True))
        ],
    )
    cells = [
        build_number_cell(decomposition.source_rate, format_percent),
        *(build_estimate_cell(component, format_points) for component in components.values()),
        build_number_cell(decomposition.target_rate, format_percent),
    ]
    model_name = "your score" if decomposition.mix_basis == "score" else "a benchmark model"
    meaning = (
        f"Borrower mix is the change that {model_name} expects from the new borrowers. "
        "The residual is change that it does not explain: only that calls for a change to the model."
    )
    table = ReportTable(
        "The change in the default rate",
        [{"Component": name, rate_label: cell} for name, cell in zip(names, cells, strict=True)],
    )
    *details, residual = _list_cause_sentences(view)
    return Section(
        "Default-rate decomposition",
        residual,
        meaning,
        chart=chart,
        tables=[table],
        notes=[" ".join(details), *format_mix_notes(view)],
    )
