"""Dispatch an analysis by `RunKind`. Each pipeline is imported on first use."""

from typing import Any

from audit_core.errors import ErrorCode, InputError
from audit_core.execution import TaskExecutor
from audit_core.loans.as_of import apply_as_of, check_complete_windows
from audit_core.loans.dataset import LoanDataset
from audit_core.model_files.pairing import describe_model_files, fill_score_columns
from audit_core.monitoring.result import Review
from audit_core.parallel import run_single_threaded
from audit_core.protocol import ModelDefinition, Protocol
from audit_core.stability.result import Stability
from audit_core.storage.schemas import RunKind
lazy from audit_core.monitoring import models
lazy from audit_core.monitoring import pipeline as audit_pipeline
lazy from audit_core.stability import pipeline as stability_pipeline


def complete_protocol(kind: RunKind, loans: LoanDataset, protocol: Protocol) -> Protocol:
    """Infer a protocol's unset fields and validate it.

    Parameters
    ----------
    kind
        The analysis.
    loans
        The loans to infer from and validate against.
    protocol
        The requested settings.

    Returns
    -------
    Protocol
        The protocol to lock.

    Raises
    ------
    InputError
        If the analysis cannot run on `loans` with `protocol`.
    """
    protocol = _complete_default_definition(loans, protocol)
    protocol = protocol.copy_with(models=resolve_model_definitions(loans, protocol))
    if protocol.models:
        protocol = protocol.select_model(protocol.models[0].name)
    check_complete_windows(loans, protocol)
    pipeline = audit_pipeline if kind == "audit" else stability_pipeline
    protocol = pipeline.complete_protocol(apply_as_of(loans, protocol), protocol)
    if kind == "audit":
        models.validate_models(loans, protocol)
    return protocol


def resolve_model_definitions(loans: LoanDataset, protocol: Protocol) -> tuple[ModelDefinition, ...]:
    """Return the definition of every model of `loans`, with its model file and `protocol`'s settings."""
    protocol = protocol.copy_with(models=fill_score_columns(protocol.models))
    return tuple(describe_model_files(loans, models.list_model_definitions(loans, protocol)))


def _complete_default_definition(loans: LoanDataset, protocol: Protocol) -> Protocol:
    """Return `protocol` with the default definition that gave the labels of `loans`."""
    if performance := loans.schema.performance:
        return protocol.copy_with(
            default_dpd=performance.default_dpd, default_horizon=performance.default_horizon
        )
    if loans.history is None and (protocol.default_dpd or protocol.default_horizon):
        raise InputError(
            "A default definition (days past due and horizon) requires monthly performance, and these "
            "loans have none.",
            code=ErrorCode.INVALID_SETTING,
        )
    return protocol


def run_analysis(
    kind: RunKind, loans: LoanDataset, protocol: Protocol, executor: TaskExecutor, *, estimator: Any = None
) -> Review | Stability:
    """Run an analysis, with the BLAS thread limit set once around it.

    Parameters
    ----------
    kind, loans
        The analysis and its data.
    protocol
        The result of `complete_protocol`.
    executor
        Runs and caches the fits.
    estimator
        A classifier that replaces the protocol's model in a stability run.

    Returns
    -------
    Review or Stability
        The result, by `kind`.
    """
    if kind == "audit":
        return run_single_threaded(models.review_models, loans, protocol, executor)
    loans = apply_as_of(loans, protocol)
    return run_single_threaded(
        lambda: stability_pipeline.analyse_stability(loans, protocol, executor, estimator=estimator)
    )
