"""Run the data-quality checks on the vintages of a dataset."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd

from audit_core.errors import InputError
from audit_core.ingestion.quality.checks import (
    MIN_ROW_COUNT,
    Share,
    check_constant_column,
    check_empty_column,
    check_share_change,
)
from audit_core.ingestion.quality.recoding import (
    check_label_reversal,
    check_placeholder_scores,
    check_score_alignment,
    check_unit_change,
)
from audit_core.ingestion.quality.unrecorded_defaults import check_unrecorded_defaults
from audit_core.loans.dataset import LoanDataset
from audit_core.loans.findings import DataQualityFinding, QualityCheck
from audit_core.loans.vintages import QUARTER, YEAR, list_vintages, select_vintage_rows
from audit_core.metrics.unseen_groups import find_new_groups
from audit_core.parallel import map_in_threads

# A field was not collected yet while its filled share was below this fraction of the review vintage's.
MAX_UNCOLLECTED_FILL_RATIO = 0.25
# A change of the missing share that lasts through this many later vintages is the file's convention.
MIN_SETTLED_VINTAGE_COUNT = 2


@dataclass(frozen=True)
class VintageRows:
    """The row indexes of one vintage in a dataset, and in its `unscored` loans."""

    name: str
    rows: np.ndarray
    unscored_rows: np.ndarray

    @classmethod
    def from_name(cls, loans: LoanDataset, name: str) -> VintageRows:
        """Return the rows of the vintage `name` in `loans`. Either array may be empty."""
        return cls(name, _select_rows(loans, name), _select_rows(loans.unscored, name))


def _select_rows(loans: LoanDataset | None, name: str) -> np.ndarray:
    if loans is not None:
        with suppress(InputError):
            return select_vintage_rows(loans, name)
    return np.empty(0, dtype=np.intp)


def compare_vintages(loans: LoanDataset, reference_name: str, review_name: str) -> list[DataQualityFinding]:
    """Return the findings on the vintage `review_name` of `loans`, against the vintage `reference_name`."""
    if (pair := (reference_name, review_name)) not in loans.vintage_comparisons:
        loans.vintage_comparisons[pair] = _run_vintage_checks(loans, *pair)
    return list(loans.vintage_comparisons[pair])


def _run_vintage_checks(
    loans: LoanDataset, reference_name: str, review_name: str
) -> list[DataQualityFinding]:
    reference, review = (VintageRows.from_name(loans, name) for name in (reference_name, review_name))
    findings = [
        (loans.schema.label, check(loans, reference.rows, review.rows))
        for check in (check_label_reversal, check_unrecorded_defaults)
    ]
    findings += [(loans.schema.score, finding) for finding in _check_score(loans, reference, review)]
    findings += chain.from_iterable(
        map_in_threads(
            lambda name: [
                (name, finding) for finding in _check_feature(loans, name, reference.rows, review.rows)
            ],
            loans.features.columns,
            row_count=len(review.rows),
        )
    )
    return [
        finding.copy_with(
            column=column, vintage=review_name, values=finding.values | {"reference": reference_name}
        )
        for column, finding in findings
        if finding
    ]


def check_consecutive_vintages(loans: LoanDataset) -> list[DataQualityFinding]:
    """Return the findings on each vintage of `loans`, against the latest earlier one of sufficient size."""
    findings: list[DataQualityFinding] = []
    reference_name = None
    vintages = _list_checked_vintages(loans)
    for vintage in vintages:
        if reference_name:
            findings += compare_vintages(loans, reference_name, vintage.name)
        if len(vintage.rows) >= MIN_ROW_COUNT:
            reference_name = vintage.name
    sizeable_names = [vintage.name for vintage in vintages if len(vintage.rows) >= MIN_ROW_COUNT]
    old_names = sizeable_names[:-MIN_SETTLED_VINTAGE_COUNT]
    return [
        finding.copy_with(severity="info")
        if finding.vintage in old_names and _is_lasting_change(finding, findings[index + 1 :])
        else finding
        for index, finding in enumerate(findings)
    ]


def _is_lasting_change(finding: DataQualityFinding, later_findings: list[DataQualityFinding]) -> bool:
    """Whether `finding` is a change of a feature's missing share that no later finding reverses."""
    checks = (QualityCheck.MISSING_SHARE, QualityCheck.EMPTY_COLUMN)
    directions = {
        float(other.values["share"]) > float(other.values["reference_share"])
        for other in (finding, *later_findings)
        if other.column == finding.column and other.check in checks
    }
    return finding.check in checks and len(directions) == 1


def check_locked_vintages(
    loans: LoanDataset, reference_name: str, review_name: str | None
) -> list[DataQualityFinding]:
    """Collect the findings of a run.

    Parameters
    ----------
    loans
        The dataset, with the run's features.
    reference_name, review_name
        The locked vintages. Without a review vintage, each vintage of the reference is checked against
        the one before.

    Returns
    -------
    list[DataQualityFinding]
        The locked comparison's findings, then ingestion's, then those of other vintages as info.
    """
    findings = compare_vintages(loans, reference_name, review_name) if review_name else []
    locked_rows = _select_rows(loans, review_name or reference_name)
    last_name = _list_checked_vintages(loans)[-1].name
    other_findings = []
    for finding in check_consecutive_vintages(loans):
        rows = _select_rows(loans, str(finding.vintage))
        is_locked = len(rows) > 0 and np.isin(rows, locked_rows, kind="table").all()
        # A newest vintage without any score has left the dataset, so it could not be locked.
        if (not len(rows) and finding.vintage == last_name) or (is_locked and not review_name):
            findings.append(finding)
        elif not is_locked and finding.severity == "warning":
            other_findings.append(finding.copy_with(severity="info"))
    return [*findings, *loans.findings, *other_findings]


def compute_incomplete_shares(loans: LoanDataset) -> dict[str, dict[str, float]]:
    """Return the share of missing, special or unscored rows of `loans`, by column and vintage.

    Complete columns are omitted.
    """
    vintages = _list_checked_vintages(loans)
    shares = {}
    if loans.unscored is not None:
        shares[str(loans.schema.score)] = {
            vintage.name: _compute_unscored_share(loans, vintage).value for vintage in vintages
        }
    for name, column in loans.features.items():
        if (is_missing := column.isna().to_numpy()).any():
            shares[str(name)] = {
                vintage.name: _compute_share(loans, is_missing, vintage.rows).value
                for vintage in vintages
                if len(vintage.rows)
            }
    return shares


def _list_checked_vintages(loans: LoanDataset) -> list[VintageRows]:
    """The years or, within one year, the quarters; without issue dates, the files."""
    datasets = [loans] if loans.unscored is None else [loans, loans.unscored]
    if loans.issued is None:
        names = list(loans.file_names)
    else:
        years, quarters = (
            sorted({name for dataset in datasets for name in list_vintages(dataset, months)})
            for months in (YEAR, QUARTER)
        )
        names = years if len(years) > 1 else quarters
    return [VintageRows.from_name(loans, name) for name in names]


def _compute_share(loans: LoanDataset, mask: np.ndarray, rows: np.ndarray) -> Share:
    return Share.from_mask(mask[rows], loans.get_weights(rows))


def _compute_unscored_share(loans: LoanDataset, vintage: VintageRows) -> Share:
    is_unscored = np.arange(len(vintage.rows) + len(vintage.unscored_rows)) >= len(vintage.rows)
    return Share.from_mask(is_unscored, concatenate_weights(loans, vintage))


def concatenate_weights(loans: LoanDataset, vintage: VintageRows) -> np.ndarray | None:
    """Return the weights of the scored, then the unscored, `loans` of `vintage`; None if unweighted."""
    if loans.weights is None or loans.unscored is None:
        return loans.get_weights(vintage.rows)
    assert loans.unscored.weights is not None
    return np.r_[loans.weights[vintage.rows], loans.unscored.weights[vintage.unscored_rows]]


def _check_score(
    loans: LoanDataset, reference: VintageRows, review: VintageRows
) -> Iterator[DataQualityFinding | None]:
    if loans.score is not None:
        shares = _compute_unscored_share(loans, reference), _compute_unscored_share(loans, review)
        yield check_share_change(QualityCheck.UNSCORED_SHARE, *shares)
        scores = loans.score.iloc[reference.rows], loans.score.iloc[review.rows]
        if finding := check_constant_column(*scores):
            yield finding
        elif placeholders := check_placeholder_scores(*scores):
            yield from placeholders
        else:
            yield check_score_alignment(loans, reference.rows, review.rows)


def _select_collected_rows(
    loans: LoanDataset, is_missing: np.ndarray, reference: np.ndarray, review_missing_share: Share
) -> np.ndarray:
    """The `reference` rows after the last month, or file, in which the field was hardly collected."""
    periods = (loans.file if loans.issued is None else loans.issued)[reference]
    filled_shares = pd.Series(~is_missing[reference]).groupby(periods).mean()
    is_uncollected = filled_shares < MAX_UNCOLLECTED_FILL_RATIO * (1 - review_missing_share.value)
    # A field that was collected at first and then lapsed has a fault.
    if not is_uncollected.iloc[0]:
        return reference
    return reference[periods > filled_shares.index[is_uncollected].max()]


def _check_feature(
    loans: LoanDataset, name: str, reference: np.ndarray, review: np.ndarray
) -> Iterator[DataQualityFinding | None]:
    column = loans.features[name]
    is_missing = loans.get_coded_column(name).isna().to_numpy()
    is_special = column.isna().to_numpy() & ~is_missing

    def compute_shares(mask: np.ndarray, reference_rows: np.ndarray) -> tuple[Share, Share]:
        return _compute_share(loans, mask, reference_rows), _compute_share(loans, mask, review)

    missing_shares = compute_shares(is_missing, reference)
    if finding := check_empty_column(*missing_shares):
        yield finding
        return
    if finding := check_share_change(QualityCheck.MISSING_SHARE, *missing_shares):
        collected = _select_collected_rows(loans, is_missing, reference, missing_shares[1])
        is_fault = check_share_change(QualityCheck.MISSING_SHARE, *compute_shares(is_missing, collected))
        yield finding if is_fault else finding.copy_with(severity="info")
    if finding := check_share_change(QualityCheck.SPECIAL_SHARE, *compute_shares(is_special, reference)):
        codes = loans.list_special_values(name)
        yield finding.copy_with(
            values=finding.values | {"codes": " or ".join(f"{code:.12g}" for code in codes)}
        )
    reference_values, review_values = column.iloc[reference], column.iloc[review]
    if finding := check_constant_column(reference_values, review_values) or check_unit_change(
        reference_values, review_values
    ):
        yield finding
        return
    for group, mask in find_new_groups(reference_values, review_values).items():
        share = Share.from_mask(mask, loans.get_weights(review)).value
        yield DataQualityFinding(check=QualityCheck.OUTSIDE_SUPPORT, values={"group": group, "share": share})
