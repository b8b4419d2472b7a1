"""Selecting a stored recalibration method, and validating the plan that a decision keeps."""

from audit_core.errors import ErrorCode, InputError
from audit_core.monitoring.result import Recalibration, RecalibrationMethod, Review
from audit_core.protocol import Protocol
from audit_core.storage.decision_schemas import RecalibrationPlan


def select_deployment(
    review: Review, model: str | None, method: str | None
) -> tuple[Review, Recalibration, RecalibrationMethod]:
    """Return the review of `model`, its recalibration and the selected method.

    Parameters
    ----------
    review
        The stored review.
    model
        A model's name. The default is the champion.
    method
        "intercept", "slope" or "isotonic". The default is the recommended one.

    Raises
    ------
    InputError
        If `model` is unknown, or the run stores no such `method` for it.
    """
    models = review.list_models()
    name = review.model_name if model is None else model
    if name not in models:
        raise InputError(
            f"This run has no model '{name}'. Its models are: {', '.join(models)}.",
            code=ErrorCode.INVALID_SETTING,
            model=name,
        )
    recalibration = models[name].recalibration
    if recalibration is None or not recalibration.deployments:
        raise InputError(
            f"This run has no deployable recalibration of '{name}'.",
            code=ErrorCode.INSUFFICIENT_DATA,
            model=name,
        )
    for stored_method in recalibration.deployments:
        if stored_method == (method or recalibration.recommended):
            return models[name], recalibration, stored_method
    problem = f"This run stores no method '{method}'" if method else "No PD mapping is recommended"
    raise InputError(
        f"{problem} for '{name}'. Choose one of these methods: {', '.join(recalibration.deployments)}.",
        code=ErrorCode.INVALID_SETTING,
        model=name,
        method=method,
    )


def build_default_plan(review: Review, protocol: Protocol) -> RecalibrationPlan | None:
    """Return the recommended method of `review` with the inputs of `protocol`; None unless it maps PDs."""
    recalibration = review.recalibration
    if recalibration is None or recalibration.recommended not in recalibration.deployments:
        return None
    return RecalibrationPlan(
        model=review.model_name, method=recalibration.recommended, lgd=protocol.lgd, cutoff=protocol.pd_cutoff
    )


def validate_plan(review: Review, plan: RecalibrationPlan) -> None:
    """Raise InputError unless `review` stores the model, the method and the cut-off of `plan`."""
    _, recalibration, method = select_deployment(review, plan.model, plan.method)
    if plan.cutoff and plan.cutoff not in recalibration.deployments[method].cutoffs:
        raise InputError(
            f"This run stores no approval counts for the cut-off {plan.cutoff:g}.",
            code=ErrorCode.INVALID_DECISION,
            cutoff=plan.cutoff,
        )
