"""The dot plot of a difference in Gini, for each comparison and model."""

from collections.abc import Callable

from audit_core.audit.names import Layer
from audit_core.audit.result import Band, ModelAssessment, RatedEstimate
from audit_core.reporting import charts
from audit_core.reporting.document import ChartSpec
from audit_core.reporting.gini import GINI_PER_AUROC, convert_difference
from audit_core.reporting.labels import format_band
from audit_core.reporting.view_model import AuditViewModel


def build_difference_plot(
    view: AuditViewModel,
    layer: Layer,
    get_difference: Callable[[ModelAssessment], RatedEstimate],
    title: str,
    limits: tuple[float, float],
) -> ChartSpec:
    """Return one row for each comparison of `view` in which `layer` is assessable.

    Parameters
    ----------
    view : AuditViewModel
        The comparisons and models.
    layer : Layer
        Names the bands.
    get_difference : callable
        Returns an assessment's difference in AUROC.
    title : str
        The value axis's title.
    limits : tuple of float
        The differences in AUROC at which the middle and adverse bands start.
    """
    views = view.list_assessable_contexts(layer)
    estimates = {
        charts.MODEL_STYLES[model_id]: [
            convert_difference(get_difference(context_view.assessments[model_id]).estimate)
            for context_view in views
        ]
        for model_id in view.model_ids
    }
    limit_lines = [
        charts.Line(GINI_PER_AUROC * limit, format_band(layer, band), band)
        for limit, band in zip(limits, (Band.MIDDLE, Band.ADVERSE), strict=True)
    ]
    return charts.build_dot_plot(
        [context_view.axis_label for context_view in views], estimates, title, [charts.Line(0), *limit_lines]
    )
