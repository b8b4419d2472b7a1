"""Measure the early warning's detection, false alarms and coverage, on generated or on real loans."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import norm
from threadpoolctl import threadpool_limits

from audit_core.datasets.synthetic_history import HISTORY_DRIFT_SCENARIOS, generate_history
from audit_core.loans.dataset import LoanDataset
from audit_core.loans.history import PerformanceHistory, StateCode
from audit_core.loans.months import format_month
from audit_core.loans.schema import PerformanceSchema, Schema
from audit_core.loans.vintages import YEAR, select_vintage_rows, suggest_source, suggest_target
from audit_core.metrics.logistic import estimate_level_shift, to_log_odds
from audit_core.monitoring.early_warning.alarm import scan_windows, select_reported_assessment
from audit_core.monitoring.early_warning.backtest import backtest_projection
from audit_core.monitoring.early_warning.markov_chain import MIN_LOOK_COUNT
from audit_core.monitoring.early_warning.paths import DEFAULT, FIRST_LATE, LoanPaths, encode_history
from audit_core.monitoring.early_warning.projection import (
    Projection,
    compute_critical_value,
    project_default_rate,
)
from audit_core.protocol import Policy

# The drift starts in a random month of this year, after two years of loans.
DRIFT_YEAR, HISTORY_MONTHS = 2024, 2 * YEAR
DEFAULT_DPD, HORIZON, PLAIN_AGE = 90, 12, 3
SCENARIOS = HISTORY_DRIFT_SCENARIOS | {
    "live": replace(HISTORY_DRIFT_SCENARIOS["level"], affects_live_loans=True)
}
LOOK_COUNTS = {"nothing": 24, "mix": 24, "level": 12, "live": 12, "roll": 12, "timing": 12}
PROCESS_COUNT = 2
DETECTION_LOOK = 5
REAL_YEARS = 2010, 2011


@dataclass(frozen=True)
class Look:
    """One month's result. The floats are NaN without a projection, or without a reported window."""

    status: str
    has_plain_alarm: bool
    is_covered: float = np.nan
    relative_error: float = np.nan
    is_window_covered: float = np.nan
    relative_low: float = np.nan
    relative_high: float = np.nan


def select_vintages(paths: LoanPaths, history: PerformanceHistory) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of the reference and review vintages that the product suggests for `paths`."""
    loans = LoanDataset(
        schema=Schema(
            columns={},
            performance=PerformanceSchema(performance_id="loan_id", period="period", default_horizon=HORIZON),
        ),
        features=pd.DataFrame(),
        groups=pd.DataFrame(),
        label=paths.labels,
        file=np.zeros(len(paths.issued), dtype=int),
        file_names=("loans",),
        issued=paths.issued,
        ended=None,
        score=None,
        exposure=None,
        excluded_row_counts={},
        history=replace(history, as_of=paths.as_of),
    )
    target = suggest_target(loans, None)
    assert target is not None
    return select_vintage_rows(loans, suggest_source(loans, target)), select_vintage_rows(loans, target)


def has_plain_alarm(paths: LoanPaths, start: int) -> bool:
    """Return whether the ever-30+ rate at `PLAIN_AGE` since `start` exceeds that of the year before.

    The test has the early warning's red limit and correction for looks. It is given the true `start`, so it
    needs no scan, and it ignores borrower mix.
    """
    paths = paths.select_rows((paths.issued >= start - YEAR) & (paths.issued + PLAIN_AGE <= paths.as_of))
    states = paths.states[:, : PLAIN_AGE + 1]
    is_late = ((states >= FIRST_LATE) & (states <= DEFAULT)).any(axis=1)
    before, after = is_late[paths.issued < start], is_late[paths.issued >= start]
    if not after.any():
        return False
    ratio = after.mean() / before.mean()
    z = np.log(ratio) / np.sqrt(1 / after.sum() + 1 / before.sum())
    return bool(ratio > Policy().actual_over_expected_red[1] and z > compute_critical_value(MIN_LOOK_COUNT))


def simulate_looks(scenario: str, seed: int) -> list[Look]:
    """Return the monthly looks at `scenario`, from one month after its random start, drawn from `seed`."""
    start = DRIFT_YEAR * YEAR + int(np.random.default_rng(seed).integers(YEAR))
    last_month = start + LOOK_COUNTS[scenario]
    generated = generate_history(
        first_month=format_month(start - HISTORY_MONTHS),
        as_of=format_month(last_month),
        drift=replace(SCENARIOS[scenario], start=format_month(start)),
        seed=seed,
        term_months=HORIZON + 1,
    )
    issued, looks = generated.origination_months, []
    states, _ = encode_history(generated.history, issued, DEFAULT_DPD, HORIZON)
    all_paths = LoanPaths(states, issued, generated.loans["pd"].to_numpy(), np.ones(len(issued)), last_month)
    for as_of in range(start + 1, last_month + 1):
        paths = all_paths.select_rows(np.flatnonzero(issued <= as_of)).censor_states(as_of)
        source, target = select_vintages(paths, generated.history)
        review, is_plain_alarm = paths.select_rows(target), has_plain_alarm(paths, start)
        projection = project_default_rate(paths.select_rows(source), review)
        if not isinstance(projection, Projection):
            looks.append(Look("not_assessable", is_plain_alarm))
            continue
        reported = select_reported_assessment(
            scan_windows(projection, review, Policy().actual_over_expected_red[1])
        )
        outcomes, window = generated.eventual_defaults[target], reported.projection
        actual, window_actual = outcomes.mean(), outcomes[review.issued >= window.first_month].mean()
        looks.append(
            Look(
                reported.status,
                is_plain_alarm,
                not projection.rate.excludes_value(actual),
                projection.rate.value / actual - 1,
                np.nan if window is projection else not window.rate.excludes_value(window_actual),
                projection.rate.low / projection.rate.value - 1,
                projection.rate.high / projection.rate.value - 1,
            )
        )
    return looks


def format_first_looks(alarms: np.ndarray) -> str:
    """Return three cells on `alarms` (run, look): raised by `DETECTION_LOOK`, ever, and the median look."""
    median = np.median(np.where(alarms.any(axis=1), alarms.argmax(axis=1) + 1, np.inf))
    return (
        f"{alarms[:, :DETECTION_LOOK].any(axis=1).sum()} | {alarms.any(axis=1).sum()} | "
        f"{median if np.isfinite(median) else '–'}"
    )


def print_generated_results(scenarios: list[str], seeds: range, executor: ProcessPoolExecutor) -> None:
    """Print one row for each of `scenarios`, with one run on `executor` for each of `seeds`."""
    print(
        f"{len(seeds)} runs. A 12-month backtest has its first affected outcome at month {HORIZON}.\n\n"
        "| Scenario | Looks | Red by month 5 | Ever red | Median month | Plain 30+ by month 5 | Ever | "
        "Median month | Amber looks | Green looks | Coverage | Mean interval | Mean error | "
        "Window coverage |\n" + "| --- " * 14 + "|"
    )
    for scenario in scenarios:
        runs = executor.map(partial(simulate_looks, scenario), seeds)
        looks = pd.DataFrame([look for run in runs for look in run])
        red, plain = (
            format_first_looks(column.to_numpy().reshape(len(seeds), -1))
            for column in (looks["status"] == "red", looks["has_plain_alarm"])
        )
        window_coverage = looks["is_window_covered"].astype(float).mean()
        print(
            f"| {scenario} | {LOOK_COUNTS[scenario]} | {red} | {plain} | "
            f"{(looks['status'] == 'amber').mean():.1%} | {(looks['status'] == 'green').mean():.1%} | "
            f"{looks['is_covered'].astype(float).mean():.1%} | "
            f"{looks['relative_low'].mean():+.0%} to {looks['relative_high'].mean():+.0%} | "
            f"{looks['relative_error'].mean():+.1%} | "
            f"{'–' if np.isnan(window_coverage) else f'{window_coverage:.1%}'} |",
            flush=True,
        )


def read_real_paths(path: Path) -> LoanPaths:
    """Return the paths of the loans in the Lending Club file at `path`.

    A charged-off loan falls 30 days further behind in each month after its last payment. The score is the
    rank of the sub-grade, which was known at origination.
    """
    frame = pd.read_parquet(path, columns=["issue_d", "last_pymnt_d", "loan_status", "sub_grade"])
    issued, ended = (
        (dates.dt.year * YEAR + dates.dt.month - 1).to_numpy()
        for dates in (pd.to_datetime(frame[name]) for name in ("issue_d", "last_pymnt_d"))
    )
    months_unpaid = np.arange(HORIZON + 1) - np.nan_to_num(ended - issued).clip(0)[:, None]
    days_past_due = np.where(
        frame["loan_status"].str.contains("Charged Off").to_numpy()[:, None],
        30 * months_unpaid.clip(0),
        np.where(months_unpaid >= 0, StateCode.REPAID, 0),
    )
    history = PerformanceHistory(days_past_due.astype(np.int16), int(issued.min()), int(np.nanmax(ended)))
    states, _ = encode_history(history, issued, DEFAULT_DPD, HORIZON)
    score = norm.cdf(pd.factorize(frame["sub_grade"], sort=True)[0] / 35 - 2)
    return LoanPaths(states, issued.astype(int), score, np.ones(len(frame)), history.as_of)


def assess_random_halves(paths: LoanPaths, year: int, seed: int) -> list[str]:
    """Return the status of one random half of the loans of `year` against the other, at each monthly look.

    Both halves have the origination months up to the look. The reference half has complete windows, and the
    PD is calibrated on it. The looks run from April of `year` until the last window is complete.
    """
    paths = paths.select_rows(paths.issued // YEAR == year)
    is_first_half = np.random.default_rng(seed).random(len(paths.issued)) < 0.5
    log_odds = to_log_odds(paths.probability)
    statuses: list[str] = []
    for as_of in range(year * YEAR + PLAIN_AGE, (year + 1) * YEAR + HORIZON - 1):
        source, target = (mask & (paths.issued <= as_of) for mask in (is_first_half, ~is_first_half))
        shift = estimate_level_shift(paths.labels[source].astype(np.int8), log_odds[source])
        scored = replace(paths, probability=expit(log_odds + shift.value))
        review = scored.select_rows(target).censor_states(as_of)
        projection = project_default_rate(scored.select_rows(source), review, is_pd_fitted=True)
        if isinstance(projection, Projection):
            assessments = scan_windows(projection, review, Policy().actual_over_expected_red[1])
            statuses.append(select_reported_assessment(assessments).status)
    return statuses


def print_real_results(paths: LoanPaths, seeds: range) -> None:
    """Print the projections of `REAL_YEARS` in `paths`, and false alarms on the splits of `seeds`."""
    for period_months in (YEAR, 3):
        points = [p for p in backtest_projection(paths, period_months) if int(p.vintage[:4]) in REAL_YEARS]
        print("\n| Vintage | Age | Projected | Interval | Actual | Error | Covered |\n" + "| --- " * 7 + "|")
        for point in points:
            rate = point.projected
            print(
                f"| {point.vintage} | {point.age} | {rate.value:.2%} | {rate.low:.2%} to {rate.high:.2%} | "
                f"{point.actual:.2%} | {rate.value / point.actual - 1:+.0%} | {point.is_covered} |"
            )
        print(f"\nCovered: {sum(point.is_covered for point in points)} of {len(points)}")
    for year in REAL_YEARS:
        runs = [assess_random_halves(paths, year, seed) for seed in seeds]
        print(
            f"Random halves of {year}: {sum('red' in run for run in runs)} of {len(runs)} ever red, "
            f"{np.mean(np.concatenate(runs) == 'amber'):.1%} of looks amber"
        )


def main() -> None:
    """Run the benchmark on generated loans, or on the real loans at the given path."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", nargs="?", type=Path, help="lendingclub_2007_2011.parquet")
    parser.add_argument("--seeds", type=int, default=100, help="runs per scenario")
    parser.add_argument("--first-seed", type=int, default=740_000)
    parser.add_argument("--scenarios", nargs="+", choices=LOOK_COUNTS, default=list(LOOK_COUNTS))
    parser.add_argument("--processes", type=int, default=PROCESS_COUNT)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    with threadpool_limits(1):
        if arguments.path:
            print_real_results(read_real_paths(arguments.path), seeds)
        else:
            with ProcessPoolExecutor(
                arguments.processes, initializer=partial(threadpool_limits, 1)
            ) as executor:
                print_generated_results(arguments.scenarios, seeds, executor)


if __name__ == "__main__":
    main()
