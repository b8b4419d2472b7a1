"""The one label, colour and symbol of each feature status, and the optional views of the SHAP axis."""

from dataclasses import dataclass

import numpy as np

from audit_core.audit.result import Band
from audit_core.reporting import charts
from audit_core.reporting.document import Cell, build_badge_cell
from audit_core.stability.result import FeatureStatus, ShapAnalysis, Stability

STATUS_DISPLAY: dict[FeatureStatus, tuple[str, Band, str]] = {
    FeatureStatus.UNSTABLE_RELATIONSHIP: ("Unstable relationship", Band.ADVERSE, "triangle-down"),
    FeatureStatus.MOVED: ("Moved out of time", Band.ADVERSE, "x"),
    FeatureStatus.NO_SIGNAL_WITH_DRIFT: ("No signal, and drifts", Band.NOT_ASSESSABLE, "square-open"),
    FeatureStatus.NO_SIGNAL: ("No signal", Band.NOT_ASSESSABLE, "circle-open"),
    FeatureStatus.CONFIRMED_RISK: ("Confirmed risk", Band.ADVERSE, "triangle-up"),
    FeatureStatus.FALSE_ALARM: ("False alarm?", Band.MIDDLE, "square"),
    FeatureStatus.MISSED_RISK: ("Missed risk", Band.MIDDLE, "diamond"),
    FeatureStatus.UNTESTED: ("Consistent, cohorts untested", Band.INCONCLUSIVE, "circle"),
    FeatureStatus.TRUSTED: ("Trusted", Band.BENIGN, "circle"),
}


@dataclass(frozen=True)
class ShapView:
    """A view of the SHAP axis: the `core` model's, the `median_cut`, or both. No view changes a status."""

    core: bool = False
    median_cut: bool = False

    def select_analysis(self, stability: Stability) -> ShapAnalysis:
        """Return the SHAP analysis of `stability` that this view shows, with this view's cut."""
        shap = (stability.core if self.core else None) or stability.shap
        if not self.median_cut:
            return shap
        return shap.copy_with(cut=np.median([usage.complexity for usage in shap.usage.values()]))

    def list_reclassified(self, stability: Stability) -> list[str]:
        """Return the features of `stability` that this view puts on the other side of the SHAP cut."""
        shap = self.select_analysis(stability)
        return [name for name in shap.usage if shap.exceeds_cut(name) != stability.shap.exceeds_cut(name)]

    def format_condition(self) -> str:
        """Return the phrase that names this view; empty for the default view."""
        phrases = {"in a model on the core set alone": self.core, "at the median threshold": self.median_cut}
        return " and ".join(phrase for phrase, is_active in phrases.items() if is_active).capitalize()


DEFAULT_VIEW = ShapView()


def build_status_badge(stability: Stability, name: str) -> Cell:
    """Return the badge of the status of feature `name` in `stability`."""
    return build_badge_cell(*STATUS_DISPLAY[stability.statuses[name]][:2])


def group_by_status(stability: Stability, names: list[str]) -> list[tuple[charts.Style, list[str]]]:
    """Group `names` by their status in `stability`, and return each non-empty group with its chart style."""
    return [
        (charts.Style(title, charts.BAND_COLOURS[band], symbol), members)
        for status, (title, band, symbol) in STATUS_DISPLAY.items()
        if (members := [name for name in names if stability.statuses[name] == status])
    ]
