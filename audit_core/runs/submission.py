"""Submitting an audit together with the feature analysis of the same loans."""

from dataclasses import dataclass, replace

from audit_core.errors import InputError
from audit_core.loans.dataset import LoanDataset
from audit_core.protocol import Protocol
from audit_core.runs.dispatch import complete_protocol
from audit_core.runs.planning import lock_run
from audit_core.runs.preparation import PreparedRun, RunRequest
from audit_core.storage.schemas import Run
from audit_core.storage.workspace import Workspace


@dataclass(frozen=True)
class Submission:
    """The protocols that one submission locks.

    Attributes
    ----------
    requested_protocol : Protocol
        The settings as the user gave them.
    audit_protocol : Protocol
        The completed protocol of the audit.
    stability_error : str or None
        Why the feature analysis cannot run on these loans, or None if it can.
    """

    requested_protocol: Protocol
    audit_protocol: Protocol
    stability_error: str | None = None

    @property
    def stability_protocol(self) -> Protocol:
        """The feature analysis selects its own source and shares the audit's target."""
        return self.requested_protocol.copy_with(source=None, target=self.audit_protocol.target)


def prepare_submission(loans: LoanDataset, protocol: Protocol) -> Submission:
    """Complete and validate the protocols of both runs, without storing anything.

    Parameters
    ----------
    loans : LoanDataset
        The parsed loans.
    protocol : Protocol
        The requested settings.

    Returns
    -------
    Submission

    Raises
    ------
    InputError
        If the audit cannot run on `loans` with `protocol`.
    """
    submission = Submission(protocol, complete_protocol("audit", loans, protocol))
    try:
        complete_protocol("stability", loans, submission.stability_protocol)
    except InputError as error:
        return replace(submission, stability_error=str(error))
    return submission


def lock_submission(
    workspace: Workspace,
    request: RunRequest,
    prepared_run: PreparedRun,
    submission: Submission,
    *,
    include_stability: bool,
) -> list[Run]:
    """Store the files and lock the runs. The caller starts them.

    Parameters
    ----------
    workspace : Workspace
        The workspace that stores the runs.
    request : RunRequest
        The portfolio name and the user's consents. Its kind and protocol are ignored.
    prepared_run : PreparedRun
        The parsed files.
    submission : Submission
        The result of `prepare_submission` for the loans of `prepared_run`.
    include_stability : bool
        Whether to lock the feature analysis too. Ignored if `submission.stability_error` is set.

    Returns
    -------
    list of Run
        The audit, then the feature analysis if there is one.

    Raises
    ------
    InputError
        If a required consent is missing, or the portfolio changed after `prepared_run` was made.
    """
    audit_request = replace(request, kind="audit", protocol=submission.requested_protocol)
    runs = [lock_run(workspace, audit_request, prepared_run)]
    if include_stability and submission.stability_error is None:
        stability_request = replace(request, kind="stability", protocol=submission.stability_protocol)
        runs.append(lock_run(workspace, stability_request, prepared_run))
    return runs
