"""Measure the verdicts on real loans that are assigned to two vintages at random, with injected changes."""

import argparse
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

from audit_core.audit.result import Band
from audit_core.execution import TaskExecutor
from audit_core.ingestion.readers import serialize_frame
from audit_core.loans.findings import select_warnings
from audit_core.loans.schema import SchemaOverrides
from audit_core.monitoring.pipeline import complete_protocol, diagnose_loans
from audit_core.parallel import run_single_threaded
from audit_core.protocol import Protocol
from audit_core.runs.preparation import RunRequest, prepare_run
from benchmarks.known_truth import NO_CHANGE, format_proportion
from benchmarks.timing import create_process_pool

FICO, INCOME = "fico_range_low", "annual_inc"
FEATURES = [FICO, INCOME, "term", "loan_amnt", "dti", "inq_last_6mths", "revol_util", "pub_rec"]
REFERENCE, REVIEW = "2010", "2011"
SCORECARD_BIN_COUNT = 8
NO_DRIFT = (NO_CHANGE, "inconclusive")

type Model = Callable[[pd.DataFrame], np.ndarray]


@cache
def load_loans(path: Path) -> pd.DataFrame:
    """Return `FEATURES` and a 0/1 `default` column from the LendingClub Parquet file at `path`."""
    frame = pd.read_parquet(path, columns=[*FEATURES, "loan_status"])
    default = frame["loan_status"].str.contains("Charged Off").astype(int)
    return frame[FEATURES].astype(float).assign(default=default)


@cache
def fit_scorecard(path: Path) -> Model:
    """Fit a WoE scorecard on all loans at `path`, so that it favours neither vintage."""
    loans = load_loans(path)
    quantiles = np.linspace(0, 1, SCORECARD_BIN_COUNT + 1)[1:-1]
    edges = {name: np.unique(loans[name].quantile(quantiles)) for name in FEATURES}

    def assign_bins(column: pd.Series) -> np.ndarray:
        cuts = edges[str(column.name)]
        return np.where(column.isna(), len(cuts) + 1, np.searchsorted(cuts, column))

    def compute_woe(name: str) -> np.ndarray:
        bins, rate = assign_bins(loans[name]), loans["default"].mean()
        defaults, counts = (
            np.bincount(bins, weights, minlength=len(edges[name]) + 2) for weights in (loans["default"], None)
        )
        return logit((defaults + 20 * rate) / (counts + 20)) - logit(rate)

    woe = {name: compute_woe(name) for name in FEATURES}

    def encode_features(frame: pd.DataFrame) -> np.ndarray:
        return np.column_stack([woe[name][assign_bins(frame[name])] for name in FEATURES])

    regression = LogisticRegression().fit(encode_features(loans), loans["default"])
    return lambda frame: regression.predict_proba(encode_features(frame))[:, 1]


def fit_boosted_model(reference: pd.DataFrame) -> Model:
    """Fit an unregularised boosted model on `reference`, where its scores are then in sample."""
    booster = HistGradientBoostingClassifier(max_iter=60, early_stopping=False, random_state=0)
    booster.fit(reference[FEATURES], reference["default"])
    return lambda frame: booster.predict_proba(frame[FEATURES])[:, 1]


@dataclass(frozen=True)
class ReviewSample:
    """The `loans` of the review vintage. Each public method returns them, scored, with one change."""

    loans: pd.DataFrame
    model: Model
    scorecard: Model
    seed: int

    def score_loans(self, **columns: Any) -> pd.DataFrame:
        loans = self.loans.assign(**columns)
        return loans.assign(pd=self.model(loans))

    def raise_level(self) -> pd.DataFrame:
        """Turn repaid loans into defaults, so that each loan's odds of default are 1.7 times as high."""
        probability = self.scorecard(self.loans)
        added_share = (expit(logit(probability) + np.log(1.7)) - probability) / (1 - probability)
        return self.score_loans(default=self.loans["default"] | self._sample_rows(added_share))

    def compress_scale(self) -> pd.DataFrame:
        log_odds = logit(self.model(self.loans))
        return self.loans.assign(pd=expit(log_odds.mean() + 0.6 * (log_odds - log_odds.mean())))

    def reverse_relationship(self) -> pd.DataFrame:
        """Mirror the FICO ranks, which keeps the distribution."""
        fico = self.loans[FICO].to_numpy()
        return self.score_loans(**{FICO: np.sort(fico)[::-1][fico.argsort(kind="stable").argsort()]})

    def fade_relationships(self) -> pd.DataFrame:
        """Shuffle the outcomes of half the loans."""
        default, is_shuffled = self.loans["default"].to_numpy(copy=True), self._sample_rows(0.5)
        default[is_shuffled] = np.random.default_rng(self.seed).permutation(default[is_shuffled])
        return self.score_loans(default=default)

    def insert_special_values(self) -> pd.DataFrame:
        return self.score_loans(**{FICO: self.loans[FICO].mask(self._sample_rows(0.15), 9999)})

    def empty_column(self) -> pd.DataFrame:
        return self.score_loans(**{INCOME: np.nan})

    def remove_scores(self) -> pd.DataFrame:
        return self.loans.assign(pd=np.where(self._sample_rows(0.25), np.nan, self.model(self.loans)))

    def set_constant_score(self) -> pd.DataFrame:
        return self.loans.assign(pd=0.15)

    def _sample_rows(self, probability: float | np.ndarray) -> np.ndarray:
        return np.random.default_rng([self.seed, 1]).random(len(self.loans)) < probability


@dataclass(frozen=True)
class Case:
    """An injected change, with its acceptable diagnoses or, for a data fault, the column to be named."""

    inject: Callable[[ReviewSample], pd.DataFrame]
    expected_diagnoses: tuple[str, ...] = NO_DRIFT
    faulty_column: str | None = None
    scores: tuple[str, ...] = ("scorecard", "in-sample")


CASES = {
    "nothing": Case(ReviewSample.score_loans, (NO_CHANGE,)),
    "odds × 1.7": Case(ReviewSample.raise_level, ("level_changed",)),
    # An in-sample score has no out-of-sample scale from which a change could be measured.
    "score logit × 0.6": Case(ReviewSample.compress_scale, ("scale_changed",), scores=("scorecard",)),
    "FICO reversed": Case(ReviewSample.reverse_relationship, ("relationships_changed",)),
    "relationships faded": Case(
        ReviewSample.fade_relationships, ("relationships_changed", "ranking_degraded")
    ),
    "special values": Case(ReviewSample.insert_special_values, faulty_column=FICO),
    "emptied column": Case(ReviewSample.empty_column, faulty_column=INCOME),
    "unscored share": Case(ReviewSample.remove_scores, faulty_column="pd"),
    "constant score": Case(ReviewSample.set_constant_score, faulty_column="pd"),
}


def audit_frame(
    frame: pd.DataFrame, case: Case, protocol: Protocol, executor: TaskExecutor
) -> dict[str, object]:
    """Ingest and diagnose `frame` under `protocol` on `executor`, and compare the verdict with `case`."""
    request = RunRequest("audit", [serialize_frame(frame)], SchemaOverrides(score="pd"))
    loans = prepare_run(None, request).ingestion.loans
    review = diagnose_loans(loans, complete_protocol(loans, protocol), executor)
    verdict, named_columns = (
        review.verdict,
        {finding.column for finding in select_warnings(review.data_quality)},
    )
    return {
        "outcome": f"{verdict.diagnosis}/{verdict.conclusion}",
        "is_correct": verdict.diagnosis in case.expected_diagnoses
        and named_columns == {case.faulty_column} - {None},
        "claims_drift": verdict.diagnosis not in NO_DRIFT,
        "is_alarm": verdict.status == Band.ADVERSE or bool(named_columns),
        # The positive control is skipped. It can only withhold an all-clear, so this errs against the audit.
        "is_all_clear": verdict.conclusion in (NO_CHANGE, "sensitivity_unproven"),
        "is_bare": verdict.conclusion == "inconclusive" and verdict.bounds is None,
    }


def audit_split(path: Path, protocol: Protocol, job: tuple[int, int, list[str]]) -> list[dict[str, object]]:
    """Return a record per case and score of `job`: a vintage size, a seed and case names."""
    size, seed, case_names = job
    sample = load_loans(path).sample(2 * size, random_state=np.random.default_rng([seed, size]))
    reference, review = sample[:size], sample[size:]
    models = {"scorecard": fit_scorecard(path), "in-sample": fit_boosted_model(reference)}
    executor, records = TaskExecutor(), []
    for name in case_names:
        for score in (case := CASES[name]).scores:
            vintages = {
                REFERENCE: reference.assign(pd=models[score](reference)),
                REVIEW: case.inject(ReviewSample(review, models[score], models["scorecard"], seed)),
            }
            frame = pd.concat(
                [loans.assign(issue_d=pd.Timestamp(f"{year}-06-15")) for year, loans in vintages.items()]
            )
            record = {"size": size, "seed": seed, "case": name, "score": score}
            records.append(record | audit_frame(frame, case, protocol, executor))
    return records


def print_results(runs: pd.DataFrame) -> None:
    """Print the error rates of `runs` by vintage size."""
    for size, size_runs in runs.groupby("size"):
        print(f"\n{size:,} loans a side")
        for (name, score), case_runs in size_runs.groupby(["case", "score"], sort=False):
            outcomes = dict(Counter(case_runs["outcome"][~case_runs["is_correct"]]))
            accuracy = format_proportion(case_runs["is_correct"])
            print(f"  {name:20} {score:10} right {accuracy:20} {outcomes or ''}")
        is_null = size_runs["case"] == "nothing"
        is_fault = size_runs["case"].map(lambda name: CASES[name].faulty_column is not None)
        null, harmful = size_runs[is_null], size_runs[~is_null & ~is_fault]
        # An in-sample score is miscalibrated in truth, so only a claim of drift is false for it.
        is_false_alarm = null["claims_drift"] | (null["is_alarm"] & (null["score"] == "scorecard"))
        has_all_cases = size_runs["seed"].isin(harmful["seed"])
        for label, hits in {
            "False alarms": is_false_alarm,
            "No change, and inconclusive without bounds": null["is_bare"],
            "Harmful, given an all-clear": harmful["is_all_clear"],
            "Harmful, alarm raised": harmful["is_alarm"],
            "Data fault named, and not diagnosed as drift": size_runs["is_correct"][is_fault],
            "Diagnosis right, on seeds with every case": size_runs["is_correct"][has_all_cases & ~is_fault],
        }.items():
            if len(hits):
                print(f"  {label}: {format_proportion(hits)}")


def run_job(path: Path, protocol: Protocol, job: tuple[int, int, list[str]]) -> list[dict[str, object]]:
    """Call `audit_split` with one BLAS thread."""
    return run_single_threaded(audit_split, path, protocol, job)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path, help="a LendingClub Parquet file of ended loans")
    parser.add_argument("--first-seed", type=int, default=27_000)
    parser.add_argument("--seeds", type=int, default=3, help="splits with every case, per size")
    parser.add_argument(
        "--null-seeds", type=int, default=50, help="splits with no change, each with two scores"
    )
    parser.add_argument("--sizes", type=int, nargs="+", default=[2_500, 8_000, 20_000])
    parser.add_argument(
        "--protocol", type=Path, help="a protocol file, such as one with fewer model families"
    )
    arguments = parser.parse_args()
    settings = Protocol.from_toml(arguments.protocol.read_bytes()) if arguments.protocol else Protocol()
    jobs = [
        (size, arguments.first_seed + index, list(CASES) if index < arguments.seeds else ["nothing"])
        for index in range(max(arguments.seeds, arguments.null_seeds))
        for size in sorted(arguments.sizes, reverse=True)
    ]
    with create_process_pool() as pool:
        run = partial(run_job, arguments.path, settings.apply_settings(source=REFERENCE, target=REVIEW))
        print_results(pd.DataFrame([record for records in pool.map(run, jobs) for record in records]))
