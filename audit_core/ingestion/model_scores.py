"""The grade columns and the challengers' scores of a dataset."""

from dataclasses import replace

import numpy as np
import pandas as pd

from audit_core.errors import ErrorCode, InputError
from audit_core.ingestion.concatenation import ConcatenatedTables
from audit_core.ingestion.inference.schema import build_feature_column, build_score_column
from audit_core.ingestion.quality.unscored import attach_unscored_loans
from audit_core.ingestion.score_validation import (
    check_score_not_overwritten,
    check_single_unit,
    find_unscored_rows,
)
from audit_core.loans.dataset import LoanDataset
from audit_core.loans.exclusions import ExclusionCode, ExclusionReason
from audit_core.loans.findings import DataQualityFinding, QualityCheck
from audit_core.metrics.binning import is_category


def validate_score(name: str, score: pd.Series, loans: LoanDataset) -> dict[ExclusionReason, np.ndarray]:
    """Return the masks of the `loans` that `score`, the column `name`, leaves unscored.

    Raises InputError if the score was overwritten after default, or changes its unit.
    """
    exclusions = find_unscored_rows(score, loans.schema.special_values)
    is_unscored = np.any(list(exclusions.values()), axis=0)
    check_score_not_overwritten(name, is_unscored, loans.label)
    if loans.issued is not None:
        check_single_unit(name, score.mask(is_unscored), loans.issued, loans.file)
    return exclusions


def attach_model_columns(tables: ConcatenatedTables, loans: LoanDataset) -> LoanDataset:
    """Return `loans`, which has every row of `tables`, with its grades and its challengers' scores.

    Raises InputError as `validate_score` does.
    """
    scores, grades, findings = {}, {}, list(loans.findings)
    for model in loans.schema.challengers:
        name, score = model.name or model.score, build_score_column(tables, model.score)
        exclusions = validate_score(model.score, score, loans)
        scores[name] = score.mask(np.any(list(exclusions.values()), axis=0))
        if is_category(score):
            scores[name] = scores[name].cat.remove_unused_categories()
        findings += [
            DataQualityFinding(
                check=QualityCheck.SPECIAL_VALUE,
                column=model.score,
                values={"value": reason.sentinel, "row_count": int(mask.sum())},
            )
            for reason, mask in exclusions.items()
            if reason.sentinel is not None
        ]
        if model.grade:
            grades[name] = build_feature_column(tables, model.grade, is_numeric=False)
    grade = loans.schema.grade
    return replace(
        loans,
        grade=build_feature_column(tables, grade, is_numeric=False) if grade else None,
        challenger_scores=scores,
        challenger_grades=grades,
        findings=tuple(findings),
    )


def select_challenger(loans: LoanDataset, name: str) -> LoanDataset:
    """Return those of `loans` that the challenger `name` scores, with it in the champion's role.

    Raises InputError if it scores none of them.
    """
    score = loans.challenger_scores[name]
    model = next((model for model in loans.schema.challengers if model.name == name), None)
    column = model.score if model else name
    if score.isna().all():
        raise InputError(
            f"The score '{column}' is blank or a special value on every loan that the champion scores.",
            code=ErrorCode.INVALID_SCORE,
            column=column,
        )
    other_columns = {loans.schema.score, *(other.score for other in loans.schema.challengers)} - {
        column,
        None,
    }
    selected = replace(
        loans,
        schema=loans.schema.copy_with(score=column, grade=model and model.grade, challengers=()),
        score=score,
        grade=loans.challenger_grades.get(name),
        challenger_scores={},
        challenger_grades={},
        unscored=None,
        findings=tuple(finding for finding in loans.findings if finding.column not in other_columns),
    )
    exclusions = {ExclusionReason(code=ExclusionCode.MISSING_SCORE): score.isna().to_numpy()}
    return attach_unscored_loans(selected, exclusions).exclude_rows(exclusions)
