"""The results that the public functions return."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from audit_core.audit.names import ContextName
from audit_core.audit.result import Diagnosis
from audit_core.monitoring.result import Review
from audit_core.monitoring.validation.result import Status
from audit_core.protocol import Protocol
from audit_core.reporting.document import ExecutiveSummary
from audit_core.reporting.model_summaries import list_measures, serialize_models
from audit_core.reporting.recalibration_export import RecalibrationExport
from audit_core.reporting.sections.comparison import serialize_comparisons
from audit_core.reporting.sections.data_quality import serialize_findings
from audit_core.reporting.sections.early_warning import serialize_early_warning
from audit_core.reporting.sections.features.advice import format_feature_advice
from audit_core.reporting.sections.features.quadrants import format_features_finding
from audit_core.reporting.summary import build_summary
from audit_core.reporting.view_model import AuditViewModel
from audit_core.stability.result import Stability

TRANSFER_CONTEXTS = (ContextName.TEMPORAL, ContextName.CROSS_SEGMENT)


@dataclass(frozen=True, repr=False)
class AuditResult:
    """An audit's `review` and `protocol`. `run` is its id if it is stored in a workspace, else None."""

    review: Review
    protocol: Protocol
    run: str | None = None
    portfolio: str | None = None

    @property
    def summary(self) -> ExecutiveSummary:
        """The executive summary: verdict, likely cause and recommended action."""
        return build_summary(AuditViewModel(self.review, self.protocol))

    @property
    def headline(self) -> str:
        """The verdict in one sentence."""
        return self.summary.headline

    @property
    def status(self) -> Status:
        """The champion's status under the policy: "red", "amber", "green" or "not_assessable"."""
        return self.review.status

    @property
    def rules(self) -> dict[str, list[str] | None]:
        """The fired rules by context, or None for a context that the loans do not have."""
        evaluation = self.review.audit.evaluation
        fired_rules = {
            name.value: evaluation.list_fired_rules(name) if name in evaluation.contexts else None
            for name in TRANSFER_CONTEXTS
        }
        return fired_rules | {ContextName.OVERALL.value: evaluation.list_fired_rules(ContextName.OVERALL)}

    @property
    def diagnosis(self) -> dict[str, Diagnosis | None]:
        """The diagnosis by transfer context, or None for a context that the loans do not have."""
        return {name.value: self.review.audit.evaluation.diagnosis.get(name) for name in TRANSFER_CONTEXTS}

    @property
    def measures(self) -> pd.DataFrame:
        """One row per context, model, seed and metric. The champion is "score"; challengers are named."""
        return pd.DataFrame(map(dict, list_measures(self.review))).astype({"seed": "Int64"})

    @property
    def models(self) -> dict[str, dict[str, Any]]:
        """The diagnosis, verdict and main metrics of each of the lender's models, the champion's first."""
        return serialize_models(self.review, self.protocol)

    @property
    def data_quality(self) -> list[dict[str, str | None]]:
        """The data-quality findings, each with its check, column, vintage, severity and message."""
        return serialize_findings(self.review.data_quality)

    @property
    def early_warning(self) -> dict[str, str | float | None] | None:
        """The projection's status, projected_default_rate, low, high and expected_default_rate, or None.

        The rates describe its origination_months, or the whole review vintage if that is None.
        """
        return serialize_early_warning(self.review.early_warning)

    @property
    def comparisons(self) -> list[dict[str, str | float | None]]:
        """For each challenger: champion, challenger, gini_difference, low, high and p_value."""
        return serialize_comparisons(self.review)

    @property
    def psi(self) -> dict[str, float]:
        """The stability index of every score and feature, by column; empty with one vintage."""
        population = self.review.population
        if population is None:
            return {}
        score_index = {
            model.score.column: model.population.score.index
            for model in self.review.list_models().values()
            if model.score and model.population
        }
        return score_index | {shift.name: shift.index for shift in population.features}

    def get_recalibration(
        self, *, model: str | None = None, method: str | None = None
    ) -> RecalibrationExport:
        """Return the exports of `method` (default: the recommended one) for `model` (default: the champion).

        Raises InputError if the audit has no such model or method.
        """
        return RecalibrationExport.from_review(
            self.review, self.protocol, model=model, method=method, run=self.run, portfolio=self.portfolio
        )

    def __repr__(self) -> str:
        return f"AuditResult({self.headline!r})"


@dataclass(frozen=True, repr=False)
class StabilityResult:
    """A feature analysis and its `protocol`. `run` is its id if it is stored, else None."""

    stability: Stability
    protocol: Protocol
    run: str | None = None
    portfolio: str | None = None

    @property
    def headline(self) -> str:
        """The main finding in one sentence."""
        return format_features_finding(self.stability)

    @property
    def features(self) -> pd.DataFrame:
        """One row per feature, with its metrics, status and advice. `selected` is the recommended set."""
        stability = self.stability
        return pd.DataFrame(
            {
                "feature": name,
                "structural": marginal.structural,
                "marginal_complexity": marginal.complexity,
                "shap_complexity": stability.shap.usage[name].complexity,
                "direction_consistency": stability.shap.usage[name].direction_consistency,
                "quadrant": stability.get_quadrant(name),
                "status": stability.statuses[name].value,
                "selected": name in stability.recommended,
                "selected_by_auc": name in stability.selection.selected,
                "has_signal": marginal.has_signal,
                "advice": format_feature_advice(stability, name),
            }
            for name, marginal in stability.marginal.items()
        )

    @property
    def data_quality(self) -> list[dict[str, str | None]]:
        """The data-quality findings, each with its check, column, vintage, severity and message."""
        return serialize_findings(self.stability.data_quality)

    def __repr__(self) -> str:
        return f"StabilityResult({self.headline!r})"
