"""The results of each of the lender's models, as records and as lines of text."""

import math
from typing import Any

from audit_core.audit.metric_index import MetricIndex
from audit_core.audit.names import ContextName, MetricName
from audit_core.audit.result import MetricValue
from audit_core.monitoring.result import Review
from audit_core.protocol import Protocol
from audit_core.reporting.sections.status import STATUS_BADGES, serialize_tests
from audit_core.reporting.summary import build_summary
from audit_core.reporting.view_model import AuditViewModel


def list_measures(review: Review) -> list[MetricValue]:
    """Return the measures of `review`, then each challenger's own under its name."""
    return review.audit.measures + [
        measure.copy_with(model=name)
        for name, challenger in review.challengers.items()
        for measure in challenger.audit.measures
        if measure.model == challenger.lead
    ]


def serialize_models(review: Review, protocol: Protocol) -> dict[str, dict[str, Any]]:
    """Return a JSON record for each model of `review` by name. It is empty if the lender has no model."""
    return {
        name: _serialize_model(model, protocol.select_model(name), is_champion=model is review)
        for name, model in review.list_models().items()
        if model.score
    }


def _serialize_model(review: Review, protocol: Protocol, *, is_champion: bool) -> dict[str, Any]:
    context, metrics = review.main_context or ContextName.IN_DOMAIN, MetricIndex(review.audit.measures)
    auroc = metrics.get_estimate(context, review.lead, MetricName.AUROC).value
    summary = build_summary(AuditViewModel(review, protocol))
    return {
        "role": "champion" if is_champion else "challenger",
        "diagnosis": review.diagnosis,
        "status": review.status,
        "tests": serialize_tests(review),
        "rules": review.audit.evaluation.list_fired_rules(context) if review.main_context else [],
        "title": summary.title,
        "headline": summary.headline,
        "action": summary.action,
        "verdict": review.verdict.model_dump(),
        "model_file": review.model_file and review.model_file.model_dump(),
        "gini": None if math.isnan(auroc) else 2 * auroc - 1,
        "psi": review.population.score.index if review.population else None,
    }


def format_model_lines(review: Review, protocol: Protocol) -> dict[str, str]:
    """Return one line for each model of `review` by name, or none if it has no challenger."""
    if not review.challengers:
        return {}
    return {
        name: " · ".join(
            [
                model["role"].capitalize(),
                STATUS_BADGES[model["status"]][0],
                model["title"],
                *([] if model["gini"] is None else [f"Gini {model['gini']:.2f}"]),
                *([] if model["psi"] is None else [f"PSI {model['psi']:.2f}"]),
            ]
        )
        for name, model in serialize_models(review, protocol).items()
    }
