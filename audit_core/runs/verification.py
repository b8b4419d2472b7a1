"""Checking a finished run for damage, and recomputing it from its stored inputs with no cache."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from audit_core.errors import WorkspaceError
from audit_core.execution import TaskExecutor
from audit_core.monitoring.result import Review
from audit_core.protocol import METHOD_VERSION
from audit_core.runs.dispatch import run_analysis
from audit_core.runs.jobs import ProgressCallback, load_loans
from audit_core.stability.result import Stability
from audit_core.storage.identity import compute_protocol_hash, compute_run_id
from audit_core.storage.migrations import upgrade_manifest
from audit_core.storage.schemas import Manifest, Run
from audit_core.storage.workspace import Workspace

TOLERANCE = 1e-7
IDENTIFYING_KEYS = ("context", "model", "seed", "metric", "rule", "feature", "name", "remedy")


@dataclass(frozen=True)
class VerificationResult:
    """`differences` is empty if the run is intact. `recomputed` is False if only damage was looked for."""

    differences: list[str]
    recomputed: bool = False


def verify_run(
    workspace: Workspace,
    run: Run,
    *,
    scheduler: str | None = None,
    report_progress: ProgressCallback = lambda stage, fraction: None,
) -> VerificationResult:
    """Check a finished run for damage and, if it has this release's method version, recompute it.

    Parameters
    ----------
    workspace : Workspace
    run : Run
    scheduler : str, optional
        The address of a Dask scheduler for the fits.
    report_progress : callable, optional
        Called with each stage's name and the fraction completed.

    Returns
    -------
    VerificationResult

    Raises
    ------
    InputError
        If `run` has not finished.
    """
    manifest = run.manifest
    document, matches_checksum = workspace.read_result(run)
    if integrity_errors := [*_check_identity(workspace, run), *_check_inputs(workspace, run)]:
        return VerificationResult(integrity_errors)
    try:
        stored = (Review if manifest.kind == "audit" else Stability).model_validate_json(document)
    except ValidationError:
        return VerificationResult(["The stored result is corrupt: it cannot be parsed."])
    differences = [] if matches_checksum else ["The stored result does not match its checksum."]
    if isinstance(stored, Review):
        differences += _check_metrics(stored, run)
    if manifest.method_version != METHOD_VERSION:
        return VerificationResult(differences)
    loans = load_loans(workspace, manifest)
    result = run_analysis(
        manifest.kind,
        loans,
        manifest.protocol,
        TaskExecutor(scheduler=scheduler, report_progress=report_progress),
    )
    differences += _find_differences(
        json.loads(document), json.loads(result.model_dump_json()), manifest.kind
    )
    differences += _find_differences(manifest.summary.rows, len(loans), "the manifest's rows")
    return VerificationResult(differences, recomputed=True)


def _check_identity(workspace: Workspace, run: Run) -> Iterator[str]:
    document = workspace.load_locked_manifest(run)
    if (protocol_hash := compute_protocol_hash(document)) != document["protocol_hash"]:
        yield f"The protocol was altered: it hashes to {protocol_hash}, not {document['protocol_hash']}."
    elif compute_run_id(document) != run.id:
        yield "The manifest was altered: its inputs, columns and protocol do not give the run's id."
    else:
        expected = Manifest.model_validate(upgrade_manifest(document))
        for field, value in expected:
            if value != getattr(run.manifest, field):
                yield f"The manifest was altered: its {field} differs from what was locked."


def _check_inputs(workspace: Workspace, run: Run) -> Iterator[str]:
    manifest = run.manifest
    if run.portfolio_deleted:
        yield f"The inputs were deleted with portfolio '{manifest.portfolio_name}'."
        return
    for file in manifest.inputs:
        try:
            workspace.get_loan_file(manifest.portfolio, file)
        except WorkspaceError as error:
            yield str(error)


def _check_metrics(stored: Review, run: Run) -> Iterator[str]:
    """Format 1 had no checksum, so damage from before a migration shows only as an inconsistency."""
    for measure in stored.audit.measures:
        if measure.value < measure.low - TOLERANCE or measure.value > measure.high + TOLERANCE:
            name = " ".join(filter(None, [measure.context, measure.model, measure.metric]))
            yield f"The stored {name}, {measure.value:g}, lies outside its own interval."
    if run.outcome != (conclusion := stored.verdict.conclusion):
        yield f"The run list has the conclusion {run.outcome}, but the stored result has {conclusion}."
    yield from _find_differences(
        run.verdict and run.verdict.model_dump(), stored.verdict.model_dump(), "the run list's verdict"
    )


def _find_differences(stored: Any, recomputed: Any, path: str) -> Iterator[str]:
    if isinstance(stored, dict) and isinstance(recomputed, dict):
        for key in stored | recomputed:
            yield from _find_differences(stored.get(key), recomputed.get(key), f"{path}.{key}")
    elif isinstance(stored, list) and isinstance(recomputed, list):
        if len(stored) != len(recomputed):
            yield f"{path}: {len(stored)} entries stored, {len(recomputed)} recomputed"
            return
        for index, (stored_item, recomputed_item) in enumerate(zip(stored, recomputed, strict=True)):
            names = [
                str(recomputed_item[key])
                for key in IDENTIFYING_KEYS
                if isinstance(recomputed_item, dict) and recomputed_item.get(key) is not None
            ]
            yield from _find_differences(stored_item, recomputed_item, f"{path}[{' '.join(names) or index}]")
    elif not _are_equal(stored, recomputed):
        yield f"{path}: stored {str(stored)[:80]}, recomputed {str(recomputed)[:80]}"


def _are_equal(stored: Any, recomputed: Any) -> bool:
    if isinstance(stored, float) and isinstance(recomputed, float):
        return math.isclose(stored, recomputed, rel_tol=TOLERANCE, abs_tol=TOLERANCE) or (
            math.isnan(stored) and math.isnan(recomputed)
        )
    return bool(stored == recomputed)
