"""The benchmark models of an audit, fitted and measured once for all of the lender's models."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from audit_core.audit.contexts import Context
from audit_core.audit.evaluation_plan import (
    EvaluationPlan,
    FitKey,
    FitRole,
    plan_control,
    plan_in_domain,
    plan_transfer,
)
from audit_core.audit.oracle import Oracle
from audit_core.audit.result import FeatureChange, MetricValue, ReliabilityCurve
from audit_core.execution import TaskExecutor
from audit_core.loans.dataset import LoanDataset
from audit_core.metrics.weighting import select_weights
from audit_core.modeling.estimators import EstimatorSpec
from audit_core.modeling.shared_results import compute_shared_result
from audit_core.modeling.training import Predictions, TrainingSpec, fit_training_specs
from audit_core.protocol import MODEL_SETTINGS, Protocol

# A context, and what is measured in it: a scorer id, a benchmark, a layer, or None for the sample sizes.
type JobKey = tuple[str, str | EstimatorSpec | None]
# A challenger that omits more of any sample covers another population, and gets its own benchmarks.
MAX_UNSCORED_SHARE = 0.05


@dataclass
class Benchmarks:
    """The plans, fits and measurements that every scorer on the same loans shares.

    Each audit replaces the entries of `measures` and `curves` that are its scorers' or its sample sizes.
    """

    loans: LoanDataset
    # The row indexes of the source, then of each context's source and target.
    samples: list[np.ndarray]
    in_domain: EvaluationPlan
    transfers: list[EvaluationPlan]
    control_context: str | None
    control_signs: dict[str, int]
    predictions: dict[FitKey, Predictions]
    measures: dict[JobKey, list[MetricValue]] = field(default_factory=dict)
    curves: dict[tuple[str, str], ReliabilityCurve] = field(default_factory=dict)
    associations: dict[str, list[FeatureChange]] = field(default_factory=dict)


def load_benchmarks(
    loans: LoanDataset,
    source: np.ndarray,
    contexts: Sequence[Context],
    protocol: Protocol,
    executor: TaskExecutor,
    *,
    with_control: bool,
) -> Benchmarks:
    """Return the benchmarks for the arguments of `run_audit_layers`, fitted unless `executor` shares them.

    A challenger that leaves a few loans unscored gets the champion's, evaluated against it on the rest.
    """
    samples = [source, *(rows for context in contexts for rows in (context.source, context.target))]
    candidates: list[Benchmarks] = compute_shared_result(
        executor,
        list,
        "benchmarks",
        protocol.copy_with(**dict.fromkeys(MODEL_SETTINGS)),
        [(context.name, context.level_assessable, list(context.features)) for context in contexts],
        with_control,
    )
    for candidate in candidates:
        if _is_subset(loans, samples, candidate, np.ones(len(loans), dtype=bool)):
            return candidate
        if executor.is_scored is not None and _is_subset(loans, samples, candidate, executor.is_scored):
            return _restrict_benchmarks(candidate, loans, contexts, executor.is_scored)
    in_domain = plan_in_domain(loans, source, protocol)
    transfers = [plan_transfer(loans, context, protocol) for context in contexts]
    control_context, control_signs = plan_control(transfers, protocol) if with_control else (None, {})
    training_specs = {
        key: training_spec
        for plan in (in_domain, *transfers)
        for key, training_spec in plan.list_training_specs().items()
    }
    predictions = fit_training_specs(training_specs, executor)
    candidates.append(
        Benchmarks(loans, samples, in_domain, transfers, control_context, control_signs, predictions)
    )
    return candidates[-1]


def _is_subset(
    loans: LoanDataset, samples: list[np.ndarray], benchmarks: Benchmarks, is_kept: np.ndarray
) -> bool:
    """Whether `loans` and `samples` are those of `benchmarks`, without the few rows outside `is_kept`."""
    original = benchmarks.loans
    return (
        len(original) == len(is_kept)
        and np.array_equal(original.label[is_kept], loans.label, equal_nan=True)
        and all(
            np.array_equal(_renumber_rows(original_rows, is_kept), rows)
            and len(rows) >= (1 - MAX_UNSCORED_SHARE) * len(original_rows)
            for original_rows, rows in zip(benchmarks.samples, samples, strict=True)
        )
        and original.features[is_kept].reset_index(drop=True).equals(loans.features)
    )


def _renumber_rows(rows: np.ndarray, is_kept: np.ndarray) -> np.ndarray:
    """Return those of `rows` that are in the mask `is_kept`, as indexes among the kept rows."""
    return (np.cumsum(is_kept) - 1)[rows[is_kept[rows]]]


def _restrict_benchmarks(
    benchmarks: Benchmarks, loans: LoanDataset, contexts: Sequence[Context], is_kept: np.ndarray
) -> Benchmarks:
    """Return `benchmarks` with the plans and predictions of only `loans`, its rows in the mask `is_kept`."""
    specs = {
        key: spec
        for plan in (benchmarks.in_domain, *benchmarks.transfers)
        for key, spec in plan.list_training_specs().items()
        if key.role != FitRole.DOMAIN
    }
    return replace(
        benchmarks,
        in_domain=_restrict_plan(benchmarks.in_domain, loans.features, is_kept),
        transfers=[
            _restrict_plan(plan, context.features, is_kept)
            for plan, context in zip(benchmarks.transfers, contexts, strict=True)
        ],
        predictions={
            key: {
                estimator: pds[is_kept[spec.test]] for estimator, pds in benchmarks.predictions[key].items()
            }
            for key, spec in specs.items()
        },
    )


def _restrict_plan(plan: EvaluationPlan, features: pd.DataFrame, is_kept: np.ndarray) -> EvaluationPlan:
    is_tested = is_kept[plan.training_spec.test]

    def restrict_spec(spec: TrainingSpec) -> TrainingSpec:
        return replace(
            spec,
            features=features,
            train=_renumber_rows(spec.train, is_kept),
            label=spec.label[is_kept[spec.train]],
            test=_renumber_rows(spec.test, is_kept),
            weights=select_weights(spec.weights, is_kept[spec.train]),
        )

    return replace(
        plan,
        training_spec=restrict_spec(plan.training_spec),
        labels={name: label[is_tested] for name, label in plan.labels.items()},
        weights=select_weights(plan.weights, is_tested),
        oracles={
            name: Oracle(
                restrict_spec(oracle.training_spec),
                _renumber_rows(oracle.holdout, is_tested),
                oracle.label[is_tested[oracle.holdout]],
                select_weights(oracle.weights, is_tested[oracle.holdout]),
            )
            for name, oracle in plan.oracles.items()
        },
        domain_classifier=None,
    )
