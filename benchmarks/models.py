"""Measure the time of an audit of five scores, as a ratio to the time of one.

Usage: python benchmarks/models.py [LOAN_COUNT [UNSCORED_SHARE]]. Exits with 1 if the ratio exceeds 1.5.
"""

import sys
import time

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from audit_core import run_audit
from audit_core.datasets.synthetic_loans import generate_loans

MAX_RATIO = 1.5
SCORES = ["pd", "pd_b", "pd_c", "pd_d", "pd_e"]


def generate_scored_loans(loan_count: int, unscored_share: float = 0.0) -> pd.DataFrame:
    """Return `loan_count` synthetic loans, with `unscored_share` of each challenger blank."""
    loans = generate_loans({2020: loan_count // 2, 2021: loan_count // 2}, seed=0, score=True)
    return add_challengers(loans, SCORES[1:], unscored_share)


def add_challengers(loans: pd.DataFrame, names: list[str], unscored_share: float = 0.0) -> pd.DataFrame:
    """Return `loans` with a noisy copy of `pd` for each of `names`, with `unscored_share` of it blank."""
    rng, loans = np.random.default_rng(0), loans.copy()
    for name in names:
        loans[name] = expit(logit(loans["pd"]) + rng.normal(0, 0.3, len(loans)))
        loans[name] = loans[name].mask(rng.random(len(loans)) < unscored_share)
    return loans


def measure_audit(loans: pd.DataFrame, scores: list[str]) -> np.ndarray:
    """Return the elapsed and the CPU seconds of an uncached audit of the `scores` of `loans`."""
    start = np.array([time.perf_counter(), time.process_time()])
    run_audit(loans.drop(columns=[name for name in SCORES if name not in scores]), score=scores)
    return np.array([time.perf_counter(), time.process_time()]) - start


def run_benchmark(loan_count: int, unscored_share: float) -> float:
    """Print the times of one and of five scores on `loan_count` loans, and return their elapsed ratio."""
    measure_audit(generate_scored_loans(2000), SCORES[:1])  # Loads the lazy imports.
    loans = generate_scored_loans(loan_count, unscored_share)
    one, five = measure_audit(loans, SCORES[:1]), measure_audit(loans, SCORES)
    for index, clock in enumerate(("Elapsed", "CPU")):
        print(
            f"{clock}: one {one[index]:.1f} s, five {five[index]:.1f} s, ratio {five[index] / one[index]:.2f}"
        )
    return float(five[0] / one[0])


if __name__ == "__main__":
    ratio = run_benchmark(
        int(sys.argv[1]) if sys.argv[1:] else 20_000, float(sys.argv[2]) if sys.argv[2:] else 0.0
    )
    sys.exit(int(ratio > MAX_RATIO))
