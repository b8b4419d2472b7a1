"""Detection of duplicate loans, within a file and across files."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd

from audit_core.errors import ErrorCode, InputError
from audit_core.loans.exclusions import ExclusionCode, ExclusionReason
from audit_core.loans.schema import normalize_name

# Below this agreement, rows that share an id are different loans whose numbering restarted.
SAME_LOAN_AGREEMENT = 0.75
MIN_PAIR_COUNT, MAX_CHANCE_AGREEMENT = 20, 0.05
FINGERPRINT_COLUMN_COUNT, SAMPLE_SIZE = 3, 20_000
MAX_COINCIDENCE_SHARE = 0.05
NO_ROW = -1
# Row indexes, and for each the index of the row that supersedes it, or NO_ROW.
type RowPairs = tuple[np.ndarray, np.ndarray]
# Columns whose value for one loan changes from one export to the next.
TIME_VARYING_PATTERN = (
    r"on_book|loan_age|seasoning|remaining|balance|outstanding|snapshot|as_?of|report|extract|export|updated"
    r"|past_due|arrears|(^|_)(mob|dpd|upb|bal|current|curr|last|next|period|status)(_|$)"
)


def is_time_varying(name: str) -> bool:
    """Return whether the column `name` is named as a loan's state at the time of the export."""
    return bool(re.search(TIME_VARYING_PATTERN, normalize_name(name)))


@dataclass(frozen=True)
class DuplicateDetector:
    """Matches rows by id, features and issue month, allowing for a few features that an export refreshes.

    Every field has one entry per row. `file` is the file index, in ascending order.
    """

    features: pd.DataFrame
    issued: np.ndarray | None
    label: np.ndarray
    file: np.ndarray
    ids: pd.Categorical | None

    def find_duplicates(self) -> dict[ExclusionReason, np.ndarray]:
        """Return a row mask for each exclusion reason. Raises InputError if duplicates' labels conflict."""
        is_superseded, is_duplicate = np.zeros((2, len(self.file)), dtype=bool)
        for _, rows, _ in self.replacements:
            is_superseded[rows] = True
        is_duplicate[self.duplicates[0]] = True
        return {
            ExclusionReason(code=ExclusionCode.SUPERSEDED): is_superseded,
            ExclusionReason(code=ExclusionCode.DUPLICATE): is_duplicate,
        }

    @cached_property
    def replacements(self) -> list[tuple[int, np.ndarray, np.ndarray]]:
        """For each pair of files: the newer one's index, the replaced rows, and their successors."""
        rows_by_file = [np.flatnonzero(self.file == file_index) for file_index in range(self.file[-1] + 1)]
        replacements = []
        for (_, older_rows), (newer_index, newer_rows) in combinations(enumerate(rows_by_file), 2):
            rows, successors = self._match_by_id(older_rows, newer_rows)
            if not len(rows) and self._have_common_months(older_rows, newer_rows):
                rows = self._match_by_content(older_rows, newer_rows)
                successors = self._pair_by_content(rows, newer_rows)
            replacements.append((newer_index, rows, successors))
        return replacements

    @cached_property
    def duplicates(self) -> RowPairs:
        """Rows that repeat a loan within one file, and the row that is kept for each."""
        return self._find_within_file_duplicates()

    @cached_property
    def has_repeated_id(self) -> np.ndarray:
        """For each row, whether a different loan of the same file has its id."""
        is_repeated = np.zeros(len(self.file), dtype=bool)
        if self.ids is not None:
            rows = np.setdiff1d(np.flatnonzero(self.ids.codes >= 0), self.duplicates[0], assume_unique=True)
            keys = self.file[rows].astype(np.int64) * len(self.ids.categories) + self.ids.codes[rows]
            is_repeated[rows] = pd.Series(keys).duplicated(keep=False)
        return is_repeated

    def find_new_outcomes(self) -> np.ndarray:
        """Return a mask of the newest file's rows whose outcome differs from that of the row they replace."""
        newest_index = self.file[-1]
        previous_label = np.full(len(self.file), np.nan)
        for newer_index, rows, successors in self.replacements:
            if newer_index == newest_index:
                previous_label[successors[successors != NO_ROW]] = self.label[rows[successors != NO_ROW]]
        return (self.file == newest_index) & ~np.isnan(self.label) & (self.label != previous_label)

    def _hash_loans(self, rows: np.ndarray) -> np.ndarray:
        """Return a hash of the id, the issue month and the application values of each of `rows`."""
        assert self.ids is not None
        names = [name for name in self.features.columns if not is_time_varying(name)]
        keys = pd.DataFrame(
            {"id": self.ids.codes[rows], "issued": 0 if self.issued is None else self.issued[rows]}
        )
        values = self.features.iloc[rows][names].reset_index(drop=True)
        return pd.util.hash_pandas_object(pd.concat([keys, values], axis=1), index=False).to_numpy()

    def _have_common_months(self, older_rows: np.ndarray, newer_rows: np.ndarray) -> bool:
        return self.issued is None or bool(
            np.isin(pd.unique(self.issued[newer_rows]), self.issued[older_rows]).any()
        )

    def _find_within_file_duplicates(self) -> RowPairs:
        """Of one loan's rows in one file, the last is kept, unless an earlier one has its outcome."""
        if self.ids is None:
            return self.file[:0], self.file[:0]
        repeated_id_rows = np.flatnonzero(
            pd.Series(self.ids.codes).duplicated(keep=False) & (self.ids.codes >= 0)
        )
        repeated_id_rows = repeated_id_rows[
            np.argsort(~np.isnan(self.label[repeated_id_rows]), kind="stable")
        ]
        keys = [self.file[repeated_id_rows], self._hash_loans(repeated_id_rows)]
        kept_rows = pd.Series(repeated_id_rows).groupby(keys, dropna=False).transform("last").to_numpy()
        rows, kept_rows = (
            repeated_id_rows[repeated_id_rows != kept_rows],
            kept_rows[repeated_id_rows != kept_rows],
        )
        # Where an id mostly recurs on different loans, it is a borrower's, and equal rows are a coincidence.
        id_keys = pd.DataFrame({"file": self.file[repeated_id_rows], "id": self.ids.codes[repeated_id_rows]})
        if len(rows) < MAX_COINCIDENCE_SHARE * id_keys.duplicated().sum():
            return rows[:0], kept_rows[:0]
        is_same_loan = self._are_same_loans(rows, kept_rows)
        if len(
            conflicting_rows := rows[is_same_loan & (np.abs(self.label[rows] - self.label[kept_rows]) > 0)]
        ):
            raise InputError(
                f"Loan '{self.ids[conflicting_rows[0]]}' is listed twice in one file, once as a default and "
                f"once not ({len(conflicting_rows):,} such rows). If the file holds several snapshots, keep "
                "only the latest, or give each as a file of its own, oldest first.",
                code=ErrorCode.CONFLICTING_ROWS,
                loan_id=self.ids[conflicting_rows[0]],
                row_count=len(conflicting_rows),
            )
        return rows[is_same_loan], kept_rows[is_same_loan]

    def _match_by_id(self, older_rows: np.ndarray, newer_rows: np.ndarray) -> RowPairs:
        if self.ids is None:
            return older_rows[:0], newer_rows[:0]
        ids, row_by_id = self.ids.codes, np.full(len(self.ids.categories) + 1, -1)
        row_by_id[ids[newer_rows]] = newer_rows
        matched_rows = older_rows[(row_by_id[ids[older_rows]] >= 0) & (ids[older_rows] >= 0)]
        successors = row_by_id[ids[matched_rows]]
        is_ambiguous = self.has_repeated_id[matched_rows] | np.isin(
            ids[matched_rows], ids[newer_rows[self.has_repeated_id[newer_rows]]]
        )
        if is_ambiguous.any():
            successors[is_ambiguous] = self._pair_repeated_ids(matched_rows[is_ambiguous], newer_rows)
        matched_rows, successors = matched_rows[successors != NO_ROW], successors[successors != NO_ROW]
        is_same_loan = self._are_same_loans(matched_rows, successors)
        return matched_rows[is_same_loan], successors[is_same_loan]

    def _pair_repeated_ids(self, rows: np.ndarray, newer_rows: np.ndarray) -> np.ndarray:
        """Return the successor of each of `rows`, or NO_ROW: by all values, else by id and issue month."""
        assert self.ids is not None
        newer_rows = np.setdiff1d(newer_rows, self.duplicates[0])
        row_by_hash = dict(zip(self._hash_loans(newer_rows), newer_rows, strict=True))
        successors = np.array([row_by_hash.get(key, NO_ROW) for key in self._hash_loans(rows)])
        ids, months = self.ids.codes, np.zeros(len(self.file)) if self.issued is None else self.issued
        unpaired_rows: defaultdict[tuple[int, float], deque[int]] = defaultdict(deque)
        for row in np.setdiff1d(newer_rows, successors):
            unpaired_rows[ids[row], months[row]].append(row)
        for index in np.flatnonzero(successors == NO_ROW):
            if candidates := unpaired_rows[ids[rows[index]], months[rows[index]]]:
                successors[index] = candidates.popleft()
        return successors

    def _are_same_loans(self, rows: np.ndarray, other_rows: np.ndarray) -> np.ndarray:
        """Return, for each pair of `rows` and `other_rows` with equal ids, whether it is one loan."""
        all_false = np.zeros(len(rows), dtype=bool)
        is_same_month = ~all_false if self.issued is None else self.issued[rows] == self.issued[other_rows]
        if not len(rows) or is_same_month.mean() < SAME_LOAN_AGREEMENT:
            return all_false
        older_values, newer_values = (
            self.features.iloc[side_rows].reset_index(drop=True) for side_rows in (rows, other_rows)
        )
        is_equal = (older_values == newer_values) | (older_values.isna() & newer_values.isna())
        chance_agreement = pd.Series(
            {
                name: (column.value_counts(normalize=True, dropna=False) ** 2).sum()
                for name, column in self._sample_features().items()
            },
            dtype=float,
        )
        # A column is uninformative if it agrees by chance, or if it changes with every export.
        is_informative = chance_agreement < 0.5
        if len(rows) >= MIN_PAIR_COUNT:
            is_informative &= is_equal.mean() >= SAME_LOAN_AGREEMENT
        if chance_agreement[is_informative].prod() > MAX_CHANCE_AGREEMENT:
            return is_same_month & is_equal.all(axis=1).to_numpy() & (is_equal.all(axis=1).mean() >= 0.95)
        return (is_equal.loc[:, is_informative].mean(axis=1) > 0.5).to_numpy()

    def _match_by_content(self, older_rows: np.ndarray, newer_rows: np.ndarray) -> np.ndarray:
        """Return the superseded `older_rows`: a file whose rows mostly recur was corrected or extended."""
        for older_values, newer_values in self._compute_fingerprints(older_rows, newer_rows):
            is_repeated = older_values.isin(newer_values).to_numpy()
            if older_values.nunique() < 0.9 * len(older_rows):
                continue  # So few distinct rows would match by chance.
            if is_repeated.mean() > 0.9:
                return older_rows
            if is_repeated.sum() > 0.5 * min(len(older_rows), len(newer_rows)):
                return older_rows[is_repeated]
        return older_rows[:0]

    def _pair_by_content(self, rows: np.ndarray, newer_rows: np.ndarray) -> np.ndarray:
        """Return the successor in `newer_rows` of each of `rows`, one to one, or NO_ROW."""
        successors = pd.Series(NO_ROW, index=rows)
        if not len(rows):
            return successors.to_numpy()
        # Among rows with equal fingerprints, those with an outcome are paired first.
        rows, newer_rows = (
            side_rows[np.argsort(np.isnan(self.label[side_rows]), kind="stable")]
            for side_rows in (rows, newer_rows)
        )
        for fingerprints in self._compute_fingerprints(rows, newer_rows):
            older_values, newer_values = (
                pd.DataFrame({"key": keys.to_numpy(), "row": side_rows})[is_unpaired].assign(
                    occurrence=lambda frame: frame.groupby("key").cumcount()
                )
                for keys, side_rows, is_unpaired in zip(
                    fingerprints,
                    (rows, newer_rows),
                    (successors.loc[rows].to_numpy() == NO_ROW, ~np.isin(newer_rows, successors)),
                    strict=True,
                )
            )
            pairs = older_values.merge(newer_values, on=["key", "occurrence"], suffixes=("", "_newer"))
            successors.loc[pairs["row"].to_numpy()] = pairs["row_newer"].to_numpy()
            if len(pairs) == min(len(older_values), len(newer_values)):
                break
        return successors.to_numpy()

    def _compute_fingerprints(
        self, older_rows: np.ndarray, newer_rows: np.ndarray
    ) -> Iterator[list[pd.Series]]:
        """Yield row hashes of all columns, then of the highest-cardinality ones less a refreshed one."""
        key_columns = self.features if self.issued is None else self.features.assign(**{"": self.issued})
        month = [] if self.issued is None else [""]
        varied_names = (
            self._sample_features().nunique().astype(int).nlargest(FINGERPRINT_COLUMN_COUNT + 1).index
        )
        subsets = ([*names, *month] for names in combinations(varied_names, FINGERPRINT_COLUMN_COUNT))
        for names in (list(key_columns.columns), *subsets) if len(key_columns.columns) else ():
            yield [
                pd.util.hash_pandas_object(key_columns[names].iloc[rows], index=False)
                for rows in (older_rows, newer_rows)
            ]

    def _sample_features(self) -> pd.DataFrame:
        return self.features.iloc[:: len(self.features) // SAMPLE_SIZE + 1]
