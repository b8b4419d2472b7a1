"""Measure diagnosis accuracy under injected drift, against a baseline of PSI and AUROC thresholds."""

import argparse
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pandas as pd
from scipy.stats import binomtest

from audit_core.audit.metric_index import MetricIndex
from audit_core.audit.names import ContextName
from audit_core.datasets.synthetic_loans import DRIFT_SCENARIOS, Drift, generate_loans
from audit_core.execution import TaskExecutor
from audit_core.ingestion.readers import serialize_frame
from audit_core.loans.schema import SchemaOverrides
from audit_core.monitoring.inputs import MonitoringInputs
from audit_core.monitoring.population import compute_distribution_shift
from audit_core.parallel import run_single_threaded
from audit_core.protocol import Protocol
from audit_core.runs.preparation import RunRequest, prepare_run
from benchmarks.timing import create_process_pool

SOURCE_ROW_COUNT = 100_000
SEEDS_BY_SIZE = {2_000: 30, 20_000: 30, 100_000: 10}
BASELINE_PSI_THRESHOLD, BASELINE_AUROC_DROP = 0.25, 0.05
NO_CHANGE = "no_material_change"


@dataclass(frozen=True)
class Case:
    """An injected drift, its acceptable diagnoses, and options for `generate_loans`."""

    drift: Drift
    expected_diagnoses: tuple[str, ...]
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def is_harmful(self) -> bool:
        return NO_CHANGE not in self.expected_diagnoses

    @property
    def relationships_hold(self) -> bool:
        return "relationships_changed" not in self.expected_diagnoses


CASES = {
    "nothing": Case(DRIFT_SCENARIOS["nothing"], (NO_CHANGE,)),
    "FICO lower by 0.5 sd": Case(DRIFT_SCENARIOS["mix"], (NO_CHANGE,)),
    "open loans": Case(DRIFT_SCENARIOS["nothing"], (NO_CHANGE,), {"as_of": "2017-12"}),
    "default rate × 1.5": Case(DRIFT_SCENARIOS["level"], ("level_changed",)),
    "score logit × 0.6": Case(DRIFT_SCENARIOS["scale"], ("scale_changed",), {"score": True}),
    "coefficient reversed": Case(DRIFT_SCENARIOS["reversal"], ("relationships_changed",)),
    "reversed, rate × 1.5": Case(
        Drift(reversed_feature="dti_n", rate_factor=1.5), ("relationships_changed",)
    ),
    "coefficients × 0.5": Case(DRIFT_SCENARIOS["fading"], ("relationships_changed", "ranking_degraded")),
}


def audit_case(case: Case, size: int, seed: int, executor: TaskExecutor) -> dict[str, object]:
    """Audit `case` with `size` target loans from `seed` on `executor`; return the diagnosis and alarms.

    The positive control cannot alter the diagnosis, so it is skipped.
    """
    frame = generate_loans({2013: SOURCE_ROW_COUNT, 2016: size}, drift=case.drift, seed=seed, **case.options)
    overrides = SchemaOverrides(score="pd" if "pd" in frame else None)
    loans = prepare_run(None, RunRequest("audit", [serialize_frame(frame)], overrides)).ingestion.loans
    inputs = MonitoringInputs.from_loans(loans, Protocol(source="2013", target="2016"))
    audit = run_single_threaded(lambda: inputs.run_layers(executor, with_control=False))
    scores = [
        pd.Series(inputs.predict_with_lead_model(executor)[rows]) for rows in (inputs.source, inputs.target)
    ]
    drop = MetricIndex(audit.measures).compute_auroc_drop(ContextName.TEMPORAL, inputs.lead_model_id).value
    return {
        "diagnosis": audit.evaluation.diagnosis[ContextName.TEMPORAL],
        "c_or_d": bool({"C", "D"} & set(audit.evaluation.list_fired_rules(ContextName.TEMPORAL))),
        "usual_alarm": compute_distribution_shift("score", *scores).index >= BASELINE_PSI_THRESHOLD
        or drop >= BASELINE_AUROC_DROP,
    }


def audit_seed(first_seed: int, case_names: list[str], seed_index: int) -> list[dict[str, object]]:
    """Return the records of `case_names` for the seed `first_seed + seed_index`, with shared fits."""
    executor, seed = TaskExecutor(), first_seed + seed_index
    return [
        {"seed": seed, "size": size, "case": name} | audit_case(CASES[name], size, seed, executor)
        for size, seed_count in SEEDS_BY_SIZE.items()
        if seed_index < seed_count
        for name in case_names
    ]


def run_cases(first_seed: int, max_seed_count: int, case_names: list[str]) -> Iterator[dict[str, object]]:
    """Yield the records of `case_names` for up to `max_seed_count` seeds from `first_seed`."""
    seed_indexes = range(min(max_seed_count, max(SEEDS_BY_SIZE.values())))
    with create_process_pool() as pool:
        for records in pool.map(partial(audit_seed, first_seed, case_names), seed_indexes):
            yield from records


def format_proportion(hits: pd.Series) -> str:
    """Format the share of true values in `hits`, with its Wilson interval."""
    if hits.empty:
        return "no such run"
    interval = binomtest(int(hits.sum()), len(hits)).proportion_ci(method="wilson")
    return f"{hits.sum()}/{len(hits)} ({interval.low:.0%}–{interval.high:.0%})"


def print_results(runs: pd.DataFrame) -> None:
    """Print the accuracy and alarm rates of `runs` by target size."""
    cases = runs["case"].map(CASES)
    runs = runs.assign(
        is_correct=[
            diagnosis in case.expected_diagnoses
            for diagnosis, case in zip(runs["diagnosis"], cases, strict=True)
        ],
        harmful=[case.is_harmful for case in cases],
        hold=[case.relationships_hold for case in cases],
        alarm=~runs["diagnosis"].isin([NO_CHANGE, "inconclusive"]),
    )
    for size, size_runs in runs.groupby("size"):
        harmful, harmless = size_runs[size_runs["harmful"]], size_runs[~size_runs["harmful"]]
        print(f"\nTarget of {size:,} loans")
        for name, case_runs in size_runs.groupby("case", sort=False):
            wrong_diagnoses = dict(Counter(case_runs["diagnosis"][~case_runs["is_correct"]]))
            print(
                f"  {name:24} right {format_proportion(case_runs['is_correct']):20} "
                f"usual alarms {case_runs['usual_alarm'].sum():2} "
                f"{wrong_diagnoses or ''}"
            )
        for label, hits in {
            "Diagnosis right": size_runs["is_correct"],
            "Inconclusive": size_runs["diagnosis"] == "inconclusive",
            "C or D with no relationship change": size_runs["c_or_d"][size_runs["hold"]],
            "Harmful, given an all-clear": harmful["diagnosis"] == NO_CHANGE,
            "Harmful, alarm raised": harmful["alarm"],
            "Harmful, alarm raised by the usual practice": harmful["usual_alarm"],
            "Harmless, alarm raised": harmless["alarm"],
            "Harmless, alarm raised by the usual practice": harmless["usual_alarm"],
        }.items():
            print(f"  {label}: {format_proportion(hits)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=27_000)
    parser.add_argument("--seeds", type=int, default=30, help="at most this many")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    arguments = parser.parse_args()
    print_results(pd.DataFrame(run_cases(arguments.first_seed, arguments.seeds, arguments.cases)))
