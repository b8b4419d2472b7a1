"""Measure how often the 95% interval of borrower mix covers the true effect, with and without a score."""

import argparse
from dataclasses import dataclass

import numpy as np

from audit_core.base import Estimate
from audit_core.datasets.synthetic_loans import Drift, generate_loans
from audit_core.ingestion.pipeline import ingest_tables
from audit_core.ingestion.readers import read_table, serialize_frame
from audit_core.loans.schema import SchemaOverrides
from audit_core.monitoring.borrower_mix import estimate_benchmark_mix, estimate_score_mix
from audit_core.monitoring.inputs import MonitoringInputs
from audit_core.monitoring.rate_decomposition import decompose_rate_change
from audit_core.protocol import Protocol

SOURCE_YEAR, TARGET_YEAR = 2013, 2016
POPULATION_SIZE = 100_000


@dataclass(frozen=True)
class Case:
    """An injected drift. With `has_trend`, one feature moves with the calendar and carries no new risk."""

    drift: Drift
    has_trend: bool = False


CASES = {
    "nothing": Case(Drift()),
    "FICO lower by 0.5 sd": Case(Drift(fico_shift=-0.5)),
    "FICO lower, rate × 0.7": Case(Drift(fico_shift=-0.5, rate_factor=0.7)),
    "trending feature": Case(Drift(), has_trend=True),
    "trending, FICO lower, rate × 1.4": Case(Drift(fico_shift=-0.25, rate_factor=1.4), has_trend=True),
}


def compute_true_mix(case: Case) -> float:
    """Return the change in the mean true PD that the borrowers of `case` cause, on a large population."""
    shifted, unshifted = (
        generate_loans({TARGET_YEAR: POPULATION_SIZE}, drift=drift, score=True, bureau=case.has_trend)[
            "pd"
        ].mean()
        for drift in (case.drift, None)
    )
    return float(shifted - unshifted)


def estimate_mix(case: Case, size: int, seed: int) -> dict[str, Estimate]:
    """Return the mix effect by basis, on two vintages of `size` loans of `case` drawn from `seed`."""
    frame = generate_loans(
        {SOURCE_YEAR: size, TARGET_YEAR: size}, drift=case.drift, seed=seed, score=True, bureau=case.has_trend
    )
    table = read_table(serialize_frame(frame, "loans.parquet"))
    loans = ingest_tables([table], SchemaOverrides(score="pd")).loans
    inputs = MonitoringInputs.from_loans(loans, Protocol(source=str(SOURCE_YEAR), target=str(TARGET_YEAR)))
    assert inputs.maturity is not None
    source, target = inputs.source, inputs.target
    labels = loans.label[source], loans.label[target]
    ratios = (
        estimate_score_mix(loans, source, target, frame["pd"].to_numpy(), is_fitted=False),
        estimate_benchmark_mix(loans, source, target),
    )
    return {
        ratio.basis: decompose_rate_change(labels, labels, ratio, inputs.maturity).mix for ratio in ratios
    }


def main() -> None:
    """Print the coverage, mean estimate and mean width for each case and basis."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=10_000, help="loans per vintage")
    parser.add_argument("--seeds", type=int, default=100, help="runs per case")
    parser.add_argument("--first-seed", type=int, default=1_000)
    arguments = parser.parse_args()
    print("| Case | Basis | Covered | Truth | Mean estimate | Mean width |\n" + "| --- " * 6 + "|")
    for index, (name, case) in enumerate(CASES.items()):
        truth, first_seed = compute_true_mix(case), arguments.first_seed + index * arguments.seeds
        runs = [estimate_mix(case, arguments.size, first_seed + offset) for offset in range(arguments.seeds)]
        for basis in runs[0]:
            estimates = [run[basis] for run in runs]
            covered_count = sum(estimate.low <= truth <= estimate.high for estimate in estimates)
            mean, width = np.mean(
                [(estimate.value, estimate.high - estimate.low) for estimate in estimates], axis=0
            )
            print(
                f"| {name} | {basis} | {covered_count} of {len(runs)} | {100 * truth:+.1f} | "
                f"{100 * mean:+.1f} | {100 * width:.1f} |"
            )


if __name__ == "__main__":
    main()
