"""The paper preset against the published procedure, on identical estimators at the paper's size.

That procedure fits afresh for each layer (16 fits a model, 80 in all), grows its forests on sparse
one-hot columns, and bootstraps AUROC in a plain loop. Both sides use every core, and fewer trees than 300.
"""

import argparse
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from audit_core import Protocol, run_audit
from audit_core.audit.positive_control import PUBLISHED_CONTROL_FEATURES, inject_label_drift
from audit_core.metrics.ranking import BOOTSTRAP_DRAW_COUNT
from audit_core.modeling.estimators import EstimatorSpec, build_published_estimator, list_estimator_specs
from audit_core.modeling.splits import split_stratified
from benchmarks.timing import PAPER_ROW_COUNT, create_scratch_directory, generate_benchmark_loans, time_call

# The plain loop takes the same time for every draw, so a tenth of them are timed and scaled up.
TIMED_DRAW_COUNT = BOOTSTRAP_DRAW_COUNT // 10
Pair = tuple[pd.DataFrame, pd.DataFrame]


@dataclass
class PublishedProcedure:
    """The published fits and bootstrap. Its other metrics are omitted, which understates its time."""

    protocol: Protocol
    seconds: dict[str, float] = field(default_factory=lambda: {"fits": 0.0, "bootstrap": 0.0})
    fit_count: int = 0

    def run_layers(self, loans: pd.DataFrame) -> float:
        """Fit every layer on `loans`; return the mean temporal AUROC, as a check that the work is equal."""
        is_source = loans["issue_d"].str.endswith("2013")
        source, target = (loans[side].drop(columns=["id", "issue_d"]) for side in (is_source, ~is_source))
        largest, second = (
            source[source["purpose"] == name].drop(columns="purpose")
            for name in source["purpose"].value_counts().index[:2]
        )
        contexts = [split_holdout(source), (source, target), (largest, second)]
        drifted_labels = inject_label_drift(
            target, target["Default"].to_numpy(), PUBLISHED_CONTROL_FEATURES, self.protocol
        )
        gaps = [*contexts[1:], *((source, target.assign(Default=label)) for label in drifted_labels.values())]
        temporal = []
        for model in list_estimator_specs(self.protocol):
            for train, test in contexts:
                probability = self.fit_predict(model, train, test)
                _, seconds = time_call(bootstrap_auroc, test["Default"].to_numpy(), probability)
                self.seconds["bootstrap"] += seconds * BOOTSTRAP_DRAW_COUNT / TIMED_DRAW_COUNT
                temporal += [roc_auc_score(test["Default"], probability)] if test is target else []
                self.fit_predict(model, train, test)  # The calibration layer's own fit.
            for train, target_sample in gaps:
                oracle_train, test = split_holdout(target_sample)
                self.fit_predict(model, train, test)
                self.fit_predict(model, oracle_train, test)
        return float(np.mean(temporal))

    def fit_predict(self, model: EstimatorSpec, train: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
        """Fit `model` on `train` and return its probabilities for `test`, accumulating the time."""
        estimator = build_published_estimator(model, self.protocol.preset_config.forest_trees)
        if model.family == "rf":
            estimator.set_params(n_jobs=-1)
        columns = make_column_transformer(
            (StandardScaler(), make_column_selector(dtype_include="number")),
            (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")),
            sparse_threshold=0.0 if model.family == "hgb" else 1.0,  # Boosting takes dense input only.
        )
        pipeline = make_pipeline(columns, estimator)
        probability, seconds = time_call(
            lambda: pipeline.fit(train.drop(columns="Default"), train["Default"]).predict_proba(test)[:, 1]
        )
        self.seconds["fits"] += seconds
        self.fit_count += 1
        return probability


def split_holdout(loans: pd.DataFrame) -> Pair:
    """Return the stratified train and test rows of `loans`."""
    train, test = split_stratified(loans["Default"].to_numpy())
    return loans.iloc[train], loans.iloc[test]


def bootstrap_auroc(label: np.ndarray, probability: np.ndarray) -> np.ndarray:
    """Return the 95% bootstrap interval of the AUROC of `probability` for `label`."""
    rng = np.random.default_rng(0)
    resamples = (rng.integers(len(label), size=len(label)) for _ in range(TIMED_DRAW_COUNT))
    return np.quantile([roc_auc_score(label[rows], probability[rows]) for rows in resamples], [0.025, 0.975])


def main(size: int, tree_count: int, families: list[str]) -> None:
    loans, totals = generate_benchmark_loans(size), np.zeros(2)
    print(f"{size:,} loans, forests of {tree_count} trees on both sides")
    for model_id in families:
        protocol = Protocol().apply_settings(preset="paper", families=[model_id], forest_trees=tree_count)
        result, audit_seconds = time_call(run_audit, loans, protocol=protocol)
        audit_auroc = result.measures.query("context == 'temporal' and metric == 'auroc'")["value"].mean()
        procedure = PublishedProcedure(protocol)
        published_auroc = procedure.run_layers(loans)
        published_seconds, fit_seconds = sum(procedure.seconds.values()), procedure.seconds["fits"]
        totals += audit_seconds, published_seconds
        print(
            f"{model_id}: our whole audit {audit_seconds:.0f} s; published {published_seconds:.0f} s, "
            f"of which {fit_seconds:.0f} s for "
            f"{procedure.fit_count} fits: {published_seconds / audit_seconds:.1f}×, "
            f"or {fit_seconds / audit_seconds:.1f}× without its bootstrap. "
            f"Temporal AUROC {audit_auroc:.4f} and {published_auroc:.4f}."
        )
    print(f"All: {totals[0]:.0f} s against {totals[1]:.0f} s: {totals[1] / totals[0]:.1f}×")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--loans", type=int, default=PAPER_ROW_COUNT)
    parser.add_argument("--trees", type=int, default=10)
    parser.add_argument("--families", nargs="+", choices=Protocol().families, default=Protocol().families)
    arguments = parser.parse_args()
    with create_scratch_directory():
        main(arguments.loans, arguments.trees, arguments.families)
