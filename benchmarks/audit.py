"""Time the standard audit at the paper's size: cold, cached, its report and the population check."""

import numpy as np
import pandas as pd
from scipy.stats import chi2_contingency, ks_2samp
from sklearn.metrics import roc_auc_score

from audit_core.base import Estimate
from audit_core.ingestion.pipeline import ingest_tables
from audit_core.ingestion.readers import read_table, serialize_frame
from audit_core.loans.schema import SchemaOverrides
from audit_core.loans.vintages import list_vintages
from audit_core.monitoring.population import describe_population
from audit_core.storage.workspace import Workspace
from benchmarks.timing import (
    PAPER_SOURCE_ROW_COUNT,
    create_scratch_directory,
    generate_benchmark_loans,
    measure_command,
    time_call,
)


def run_baseline_population_check(
    source: pd.DataFrame, target: pd.DataFrame, probability: np.ndarray
) -> None:
    """Run a scipy drift test per column of `source` and `target`, and the AUROC expected of `probability`."""
    for name, column in source.items():
        if column.dtype == "category":
            chi2_contingency(pd.concat([column.value_counts(), target[name].value_counts()], axis=1) + 1)
        else:
            ks_2samp(column, target[name])
    labels = np.repeat([0, 1], len(probability))
    roc_auc_score(labels, np.tile(probability, 2), sample_weight=np.r_[1 - probability, probability])


def measure_population_check() -> None:
    """Print the time of the population check and of its baseline."""
    loans = generate_benchmark_loans(score=True)
    features, score = loans.drop(columns=["id", "issue_d", "Default", "pd"]), loans["pd"].to_numpy()
    samples, scores = (
        (features[:PAPER_SOURCE_ROW_COUNT], features[PAPER_SOURCE_ROW_COUNT:]),
        np.split(score, [PAPER_SOURCE_ROW_COUNT]),
    )
    dataset = ingest_tables([read_table(serialize_frame(loans))], SchemaOverrides(score="pd")).loans
    vintage_names = tuple(list_vintages(dataset))
    _, seconds = time_call(
        describe_population, dataset, list(dataset.features), score, vintage_names, in_domain_slope=Estimate()
    )
    _, baseline_seconds = time_call(run_baseline_population_check, *samples, scores[1])
    print(
        f"Population check, scores given: {seconds:.2f} s; "
        f"scipy and scikit-learn {baseline_seconds:.2f} s: {baseline_seconds / seconds:.1f}×"
    )


def main() -> None:
    with create_scratch_directory() as directory:
        generate_benchmark_loans().to_csv(directory / "loans.csv", index=False)
        workspace_directory = directory / "workspace"
        workspace = "--workspace", workspace_directory
        cold, cached = (measure_command("audit", directory / "loans.csv", *workspace) for _ in range(2))
        print(
            f"Audit: {cold}\nThe same command again: {cached}: {cold.seconds / cached.seconds:.0f}× as fast"
        )
        run_id = next(iter(Workspace(workspace_directory).load_snapshot().runs))
        measure_command("stability", directory / "loans.csv", *workspace)
        report_usage = measure_command("report", run_id, "-o", directory / "pack.html", *workspace)
        print(f"Pack: {report_usage.seconds:.1f} s, {(directory / 'pack.html').stat().st_size / 1e6:.1f} MB")
        measure_population_check()


if __name__ == "__main__":
    main()
