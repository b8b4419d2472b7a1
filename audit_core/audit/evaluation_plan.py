"""Plan the fits of an audit, and record the layers that the samples are too small for."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Literal, NamedTuple

import numpy as np

from audit_core.audit.contexts import Context
from audit_core.audit.covariate_shift import DomainClassifier
from audit_core.audit.names import ContextName, Layer
from audit_core.audit.oracle import MIN_ORACLE_DEFAULT_COUNT, Oracle
from audit_core.audit.positive_control import inject_label_drift, select_control_features
from audit_core.audit.result import Limitation, LimitationCode
from audit_core.loans.dataset import LoanDataset
from audit_core.loans.vintages import MIN_SOURCE_DEFAULT_COUNT
from audit_core.modeling.estimators import list_estimator_specs
from audit_core.modeling.splits import split_stratified
from audit_core.modeling.training import TrainingSpec, count_minority_class
from audit_core.protocol import Protocol

MIN_EVALUATION_DEFAULT_COUNT = 10


class FitRole(StrEnum):
    """What a fit is trained on: the source, the target, sample membership, or the target's earlier half."""

    SOURCE = auto()
    ORACLE = auto()
    DOMAIN = auto()
    RETRAINED = auto()


class FitKey(NamedTuple):
    """Identifies the fits of one `role` in one `context`."""

    role: FitRole
    context: str


@dataclass
class EvaluationPlan:
    """The fits of one context. `labels` holds the observed labels and any injected copies, by context."""

    name: str
    training_spec: TrainingSpec
    labels: dict[str, np.ndarray]
    not_assessable: dict[Layer, Limitation]
    # The sampling weights of the test rows.
    weights: np.ndarray | None = None
    oracles: dict[str, Oracle] = field(default_factory=dict)
    domain_classifier: DomainClassifier | None = None

    @property
    def label(self) -> np.ndarray:
        """The observed labels of the test rows."""
        return self.labels[self.name]

    def list_training_specs(self) -> dict[FitKey, TrainingSpec]:
        """Return the specs to fit: none if the transfer layer is not assessable."""
        if Layer.TRANSFER in self.not_assessable:
            return {}
        training_specs = {FitKey(FitRole.SOURCE, self.name): self.training_spec}
        for context, oracle in self.oracles.items():
            training_specs[FitKey(FitRole.ORACLE, context)] = oracle.training_spec
        if self.domain_classifier and self.domain_classifier.training_spec:
            training_specs[FitKey(FitRole.DOMAIN, self.name)] = self.domain_classifier.training_spec
        return training_specs


def plan_in_domain(loans: LoanDataset, source: np.ndarray, protocol: Protocol) -> EvaluationPlan:
    """Plan the evaluation on a stratified holdout of the source.

    Parameters
    ----------
    loans : LoanDataset
        All loans.
    source : ndarray of shape (n_source,)
        The row indexes of the source vintage.
    protocol : Protocol
        The locked protocol.

    Returns
    -------
    EvaluationPlan
        A plan without oracles.
    """
    rows = loans.select_labelled(source)
    train, test = (rows[indexes] for indexes in split_stratified(loans.get_labels(rows)))
    return _build_plan(
        ContextName.IN_DOMAIN,
        loans,
        TrainingSpec(
            loans.features,
            train,
            loans.get_labels(train),
            test,
            list_estimator_specs(protocol),
            protocol.preset_config,
            loans.get_weights(train),
        ),
    )


def plan_transfer(loans: LoanDataset, context: Context, protocol: Protocol) -> EvaluationPlan:
    """Plan the evaluation of source-trained models on a target.

    Parameters
    ----------
    loans : LoanDataset
        All loans.
    context : Context
        The source and target rows.
    protocol : Protocol
        The locked protocol.

    Returns
    -------
    EvaluationPlan
        A plan with an oracle if the target has enough defaults.
    """
    train, test = loans.select_labelled(context.source), loans.select_labelled(context.target)
    training_spec = TrainingSpec(
        context.features,
        train,
        loans.get_labels(train),
        test,
        list_estimator_specs(protocol),
        protocol.preset_config,
        loans.get_weights(train),
    )
    plan = _build_plan(context.name, loans, training_spec)
    if Layer.TRANSFER in plan.not_assessable:
        return plan
    if protocol.preset_config.match_mix:
        plan.domain_classifier = DomainClassifier.from_samples(
            context.features, train, test, weights=loans.weights
        )
    oracle = Oracle.from_source_spec(training_spec, plan.label, plan.weights)
    if (
        count_minority_class(plan.label) >= MIN_ORACLE_DEFAULT_COUNT
        and count_minority_class(oracle.training_spec.label) >= MIN_EVALUATION_DEFAULT_COUNT
    ):
        plan.oracles[context.name] = oracle
    else:
        plan.not_assessable[Layer.ORACLE] = _describe_too_few_defaults(
            "target", plan.label, MIN_ORACLE_DEFAULT_COUNT
        )
    return plan


def plan_control(plans: Sequence[EvaluationPlan], protocol: Protocol) -> tuple[str | None, dict[str, int]]:
    """Add the injected labels that `protocol` asks for, in place, to the first of `plans` with an oracle.

    Returns that plan's name and the sign of each control feature, or `(None, {})` if no plan qualifies.
    """
    for plan in (plan for plan in plans if plan.oracles):
        training_spec = plan.training_spec
        signs = select_control_features(
            training_spec.features.iloc[training_spec.train],
            training_spec.label,
            protocol.control_features,
            weights=training_spec.weights,
        )
        target = training_spec.features[list(signs)].iloc[training_spec.test]
        if signs and (
            injected_labels := inject_label_drift(target, plan.label, signs, protocol, weights=plan.weights)
        ):
            plan.labels |= injected_labels
            plan.oracles |= {
                name: Oracle.from_source_spec(training_spec, label, plan.weights)
                for name, label in injected_labels.items()
            }
            return plan.name, signs
    return None, {}


def _build_plan(name: str, loans: LoanDataset, training_spec: TrainingSpec) -> EvaluationPlan:
    label, limitation = loans.get_labels(training_spec.test), None
    if not len(label):
        limitation = Limitation(code=LimitationCode.NO_OUTCOMES)
    elif count_minority_class(label) < MIN_EVALUATION_DEFAULT_COUNT:
        limitation = _describe_too_few_defaults(
            "holdout" if name == ContextName.IN_DOMAIN else "target", label, MIN_EVALUATION_DEFAULT_COUNT
        )
    elif (
        name != ContextName.IN_DOMAIN and count_minority_class(training_spec.label) < MIN_SOURCE_DEFAULT_COUNT
    ):
        limitation = _describe_too_few_defaults("source", training_spec.label, MIN_SOURCE_DEFAULT_COUNT)
    return EvaluationPlan(
        name,
        training_spec,
        {name: label},
        {layer: limitation for layer in Layer if limitation and layer != Layer.CONTROL},
        loans.get_weights(training_spec.test),
    )


def _describe_too_few_defaults(
    sample: Literal["source", "target", "holdout"], label: np.ndarray, min_count: int
) -> Limitation:
    repaid_count, default_count = np.bincount(label, minlength=2)
    return Limitation(
        code=LimitationCode.TOO_FEW_DEFAULTS,
        sample=sample,
        default_count=default_count,
        repaid_count=repaid_count,
        min_count=min_count,
    )
