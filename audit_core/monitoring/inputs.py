"""The inputs of one source-to-target comparison: maturity-matched loans, contexts and the scorer."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from audit_core.audit.contexts import Context, build_transfer_contexts
from audit_core.audit.covariate_shift import DomainClassifier
from audit_core.audit.evaluation_plan import FitRole
from audit_core.audit.names import ContextName
from audit_core.audit.pipeline import run_audit_layers
from audit_core.audit.result import Audit
from audit_core.execution import TaskExecutor
from audit_core.loans.dataset import LoanDataset
from audit_core.loans.vintages import ALL_LOANS, select_vintage_rows
from audit_core.modeling.estimators import EstimatorSpec
from audit_core.modeling.scorers import ColumnScorer
from audit_core.modeling.training import TrainingSpec, fit_training_specs
from audit_core.monitoring.maturity import match_maturity
from audit_core.monitoring.maturity_result import Maturity
from audit_core.protocol import Protocol

DEFAULT_BENCHMARK = EstimatorSpec(family="logreg")


@dataclass(frozen=True)
class MonitoringInputs:
    """The `loans` with the label to evaluate, the `source` row indexes, and the `contexts` to compare."""

    loans: LoanDataset
    protocol: Protocol
    source: np.ndarray
    contexts: list[Context]
    maturity: Maturity | None
    scorer: ColumnScorer | None
    _predictions: dict[str, np.ndarray] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def from_loans(cls, loans: LoanDataset, protocol: Protocol) -> MonitoringInputs:
        """Return the inputs that `protocol` defines on `loans`, with maturity matched.

        Raises `InputError` if a vintage, a segment, the as-of date or the score is invalid.
        """
        source = select_vintage_rows(loans, protocol.source or ALL_LOANS)
        contexts, maturity = build_transfer_contexts(loans, protocol), None
        if protocol.target:
            loans, maturity = match_maturity(
                loans, source, select_vintage_rows(loans, protocol.target), protocol
            )
        contexts = [
            replace(context, level_assessable=_is_level_comparable(loans, context, maturity, protocol))
            for context in contexts
        ]
        scorer = None
        if loans.score is not None:
            scorer = ColumnScorer.from_column(
                loans,
                source,
                protocol,
                outcome_horizon=maturity.horizon if maturity and maturity.state == "matched" else None,
                lacks_open_loans=maturity is not None and maturity.state in ("ended_only", "truncated"),
            )
        return cls(loans, protocol, source, contexts, maturity, scorer)

    @property
    def target(self) -> np.ndarray:
        """The row indexes of the target vintage. The protocol must have one."""
        return next(context.target for context in self.contexts if context.name == ContextName.TEMPORAL)

    @property
    def lead_model_id(self) -> str:
        """The id of the monitored model: the scorer, or else the benchmark closest to a scorecard."""
        if self.scorer:
            return self.scorer.model_id
        return (
            DEFAULT_BENCHMARK.family
            if DEFAULT_BENCHMARK.family in self.protocol.families
            else self.protocol.families[0]
        )

    @cached_property
    def domain_classifier(self) -> DomainClassifier:
        """The unfitted classifier of all source against all target loans. It needs a target."""
        return DomainClassifier.from_samples(
            self.loans.features, self.source, self.target, weights=self.loans.weights
        )

    def run_layers(self, executor: TaskExecutor, *, with_control: bool) -> Audit:
        """Return the audit, fitted by `executor`, with the positive control if `with_control`."""
        return run_audit_layers(
            self.loans,
            self.source,
            self.contexts,
            self.protocol,
            executor,
            scorers=[self.scorer] if self.scorer else [],
            with_control=with_control,
        )

    def predict_with_lead_model(self, executor: TaskExecutor) -> np.ndarray:
        """Return the monitored model's PDs of all loans. `executor` fits a benchmark, on the first call."""
        if self.lead_model_id not in self._predictions:
            train, rows = self.loans.select_labelled(self.source), np.arange(len(self.loans))
            self._predictions[self.lead_model_id] = (
                self.scorer.predict_rows(train, rows)
                if self.scorer
                else self._fit_benchmark(train, rows, executor)
            )
        return self._predictions[self.lead_model_id]

    def _fit_benchmark(self, train: np.ndarray, rows: np.ndarray, executor: TaskExecutor) -> np.ndarray:
        estimator = EstimatorSpec.model_validate({"family": self.lead_model_id})
        training_spec = TrainingSpec(
            self.loans.features,
            train,
            self.loans.get_labels(train),
            rows,
            [estimator],
            self.protocol.preset_config,
            self.loans.get_weights(train),
        )
        return fit_training_specs({FitRole.SOURCE: training_spec}, executor)[FitRole.SOURCE][estimator]


def _is_level_comparable(
    loans: LoanDataset, context: Context, maturity: Maturity | None, protocol: Protocol
) -> bool:
    if context.name == ContextName.TEMPORAL and maturity:
        return maturity.level_assessable
    source_share, target_share = (
        loans.count_outcomes(rows).open_share for rows in (context.source, context.target)
    )
    return round(abs(source_share - target_share), 12) <= protocol.thresholds.open_share_gap
