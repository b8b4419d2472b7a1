"""The self-describing tables and the SQL of one recalibration method."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

import pandas as pd

from audit_core.errors import ErrorCode, InputError
from audit_core.monitoring.result import Deployment, Recalibration, RecalibrationMethod, Review
from audit_core.protocol import Protocol
from audit_core.reporting.document import Cell, ReportTable, Row, build_estimate_cell, build_number_cell
from audit_core.reporting.formatting import capitalize_first, format_percent, format_signed
from audit_core.reporting.labels import format_level
from audit_core.reporting.recalibration_sql import build_sql_expression
from audit_core.reporting.sections.recalibration import METHOD_LABELS, format_recalibration_warning
from audit_core.reporting.view_model import AuditViewModel
from audit_core.runs.recalibration_plans import select_deployment
from audit_core.runs.run_details import RunDetails

TableName = Literal["scores", "grades", "parameters"]
SCORE_UNITS = {
    "pd": "PD as a fraction",
    "percent": "PD in per cent",
    "points": "points",
    "grade": "grade",
}


@dataclass(frozen=True, repr=False)
class RecalibrationExport:
    """The exports of `method` for the model of `view`. `run` and `portfolio` are None if it is not stored."""

    view: AuditViewModel
    recalibration: Recalibration
    method: RecalibrationMethod
    run: str | None = None
    portfolio: str | None = None

    @classmethod
    def from_review(
        cls,
        review: Review,
        protocol: Protocol,
        *,
        model: str | None = None,
        method: str | None = None,
        run: str | None = None,
        portfolio: str | None = None,
    ) -> RecalibrationExport:
        """Select `model` and `method` of `review`, with the defaults and errors of `select_deployment`."""
        model_review, recalibration, selected_method = select_deployment(review, model, method)
        view = AuditViewModel(model_review, protocol.select_model(model_review.model_name))
        return cls(view, recalibration, selected_method, run, portfolio)

    @classmethod
    def from_run(
        cls, run_details: RunDetails, *, model: str | None = None, method: str | None = None
    ) -> RecalibrationExport:
        """As `from_review`, for the audit of `run_details`. Raises InputError unless that has finished.

        Without `method`, the standing decision's applies if it is about the same `model`.
        """
        if (audit_run := replace(run_details, model_name=None).audit_run) is None:
            raise InputError(
                f"Run {run_details.run.id} has no finished audit, so it has no recalibration.",
                code=ErrorCode.RUN_NOT_FINISHED,
                run_id=run_details.run.id,
            )
        if (plan := run_details.recalibration_plan) and model in (None, plan.model):
            model, method = plan.model, method or plan.method
        return cls.from_review(
            audit_run.review,
            audit_run.protocol,
            model=model,
            method=method,
            run=audit_run.run.id,
            portfolio=audit_run.run.manifest.portfolio_name,
        )

    @property
    def deployment(self) -> Deployment:
        """The stored tables and effects of `method`."""
        return self.recalibration.deployments[self.method]

    @property
    def warning(self) -> str:
        """What to check before deploying `method`; empty if there is nothing."""
        return format_recalibration_warning(self.view, self.method)

    @property
    def metadata(self) -> dict[str, str]:
        """The fields that identify every export."""
        recalibration, review = self.recalibration, self.view.review
        horizon, score = recalibration.horizon, review.score
        return {
            "Run": self.run or "not stored",
            "Portfolio": self.portfolio or "not stored",
            "Model": review.model_name,
            "Score column": f"{score.column} ({SCORE_UNITS[score.kind]})" if score else "none: benchmark PD",
            "Horizon": f"{horizon} months" if horizon else "the outcome as filed, with no fixed horizon",
            "Fitted on": format_level(recalibration.fitted_on or "the first half of the rows"),
            "Tested on": format_level(recalibration.tested_on or "the second half of the rows"),
            "Method": f"{METHOD_LABELS[self.method]} ({self.method})",
            "Recommended": "yes" if self.method == recalibration.recommended else "no",
            "Formula": self._format_formula(),
        } | ({"Warning": self.warning} if self.warning else {})

    def list_tables(self) -> dict[TableName, ReportTable]:
        """Return the tables that have rows. Each row repeats `metadata`, so that any extract retains it."""
        deployment = self.deployment
        grades = deployment.grades or (deployment.table if deployment.is_by_grade else [])
        contents: dict[TableName, tuple[str, list[Row]]] = {
            "scores": ("Score to PD", _build_pd_rows("Score", deployment.table)),
            "grades": ("PD by grade", _build_pd_rows("Grade", grades)),
            "parameters": ("Method parameters", self._build_parameter_rows()),
        }
        metadata = self.metadata
        return {
            name: ReportTable(title, [{**row, **metadata} for row in rows])
            for name, (title, rows) in contents.items()
            if rows
        }

    def get_table(self, name: str) -> ReportTable:
        """Return the table `name`, a `TableName`. Raises InputError if this model has no such table."""
        tables = {str(key): table for key, table in self.list_tables().items()}
        if name not in tables:
            reason = "is not stored for this model" if name in get_args(TableName) else "does not exist"
            raise InputError(
                f"The table '{name}' {reason}. The available tables are: {', '.join(tables)}.",
                code=ErrorCode.INVALID_SETTING,
                table=name,
            )
        return tables[name]

    def to_frame(self, table: str = "scores") -> pd.DataFrame:
        """Return the `table` "scores", "grades" or "parameters". Raises InputError as `get_table` does."""
        return self.get_table(table).to_frame()

    def to_sql(self) -> str:
        """Return the SQL expression after `metadata` as comments. Raises InputError without a score."""
        if (score := self.view.review.score) is None:
            raise InputError(
                "This run has no score column for a SQL expression to read: its PDs are a benchmark model's.",
                code=ErrorCode.INVALID_SETTING,
            )
        fields = self.metadata | {"Result": "the recalibrated PD as a fraction; NULL for an invalid score"}
        # A line break in a user's name would end the comment.
        comments = [" ".join(f"-- {name}: {value}".split()) for name, value in fields.items()]
        return "\n".join([*comments, build_sql_expression(self.recalibration, self.method, score.column), ""])

    def format_file_name(self, ending: str) -> str:
        """Return a file name of the run, the model and the method, followed by `ending`."""
        model = re.sub(r"\W+", "_", self.view.review.model_name)[:40]
        return f"recalibration_{self.run}_{model}_{self.method}{ending}"

    def __repr__(self) -> str:
        return f"RecalibrationExport(model={self.view.review.model_name!r}, method={self.method!r})"

    def _build_parameter_rows(self) -> list[Row]:
        if self.method == "isotonic":
            return [
                {"PD now": build_number_cell(x), "Recalibrated PD": build_number_cell(y)}
                for x, y in self.deployment.knots
            ]
        return [
            {"Parameter": capitalize_first(name), "Value": build_estimate_cell(value, format_signed)}
            for name, value in self.recalibration.get_candidate(self.method).parameters.items()
        ]

    def _format_formula(self) -> str:
        parameters = self.recalibration.get_candidate(self.method).parameters
        values = {name: f"{estimate.value:.10g}" for name, estimate in parameters.items()}
        if self.method == "intercept":
            mapping = f"logit(recalibrated PD) = {values['shift']} + logit(PD now)"
        elif self.method == "slope":
            mapping = f"logit(recalibrated PD) = {values['intercept']} + {values['slope']} * logit(PD now)"
        else:
            mapping = "recalibrated PD = the isotonic curve at PD now, linear between its points"
        formula = self.recalibration.score_formula
        if formula is None:
            return f"{mapping}; PD now is in the score-to-PD table"
        fraction = "score" if formula.divisor == 1 else "score / 100"
        if formula.divisor and formula.intercept == 0:
            return f"{mapping}; PD now = {fraction}"
        term = f"logit({fraction})" if formula.divisor else f"{formula.slope:.10g} * score"
        return (
            f"{mapping}; logit(PD now) = {formula.intercept:.10g} + {term}, fitted on the reference vintage"
        )


def list_export_tables(run_details: RunDetails) -> list[ReportTable]:
    """Return the tables of the decided method of `run_details`, else of the recommended one, if any."""
    recalibration = run_details.audit_run.review.recalibration if run_details.audit_run else None
    if run_details.recalibration_plan or (recalibration and recalibration.recommended_deployment):
        return list(RecalibrationExport.from_run(run_details).list_tables().values())
    return []


def _build_pd_rows(heading: str, table: Sequence[tuple[float | str, float, float]]) -> list[Row]:
    return [
        {
            heading: score if isinstance(score, str) else Cell(f"{score:.6g}", score),
            "PD now": build_number_cell(current_pd, format_percent),
            "Recalibrated PD": build_number_cell(recalibrated_pd, format_percent),
        }
        for score, current_pd, recalibrated_pd in table
    ]
