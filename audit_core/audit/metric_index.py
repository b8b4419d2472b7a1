"""Look up metric values by context, model id and metric name."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from statistics import fmean

from audit_core.audit.names import ContextName, MetricName, name_baseline_context
from audit_core.audit.result import MetricValue
from audit_core.base import Estimate
from audit_core.modeling.estimators import is_benchmark

Metrics = Mapping[str, Estimate | float]


class MetricIndex:
    """An index of `measures`. Seeds are averaged per model, unless `by_seed` gives each its own model id."""

    def __init__(self, measures: Iterable[MetricValue], *, by_seed: bool = False) -> None:
        self.measures = list(measures)
        self._rows: dict[tuple[str, str | None, str], list[MetricValue]] = defaultdict(list)
        self._estimates: dict[tuple[str, str | None, str], Estimate] = {}
        for measure in self.measures:
            model_id = (
                f"{measure.model}/{measure.seed}" if by_seed and measure.seed is not None else measure.model
            )
            self._rows[measure.context, model_id, measure.metric].append(measure)
        self.model_ids = list(dict.fromkeys(model_id for _, model_id, _ in self._rows if model_id))
        self.scorer_ids = [model_id for model_id in self.model_ids if not is_benchmark(model_id)]

    def get_estimate(self, context: str, model_id: str | None, metric: str) -> Estimate:
        """Return one metric, averaged over seeds.

        Parameters
        ----------
        context : str
            The context name.
        model_id : str | None
            None for a metric of the data, such as an instability ratio.
        metric : str
            The metric name.

        Returns
        -------
        Estimate
            An unknown estimate if the metric was not measured.
        """
        key = context, model_id, metric
        if key not in self._estimates:
            rows = self._rows.get(key, [])
            self._estimates[key] = Estimate(
                **{
                    field: fmean(getattr(row, field) for row in rows)
                    for field in ("value", "low", "high")
                    if rows
                }
            )
        return self._estimates[key]

    def get_baseline(self, context: str, model_id: str, metric: str) -> Estimate:
        """Return `metric` of `model_id` on the source of `context`.

        The in-domain value applies where no baseline was measured, unless the baseline has its own sample.
        """
        baseline = name_baseline_context(context)
        is_measured = {
            (baseline, model_id, metric),
            (baseline, None, MetricName.TEST_ROWS),
        } & self._rows.keys()
        return self.get_estimate(baseline if is_measured else ContextName.IN_DOMAIN, model_id, metric)

    def compute_auroc_drop(
        self, context: str, model_id: str, baseline_context: str | None = None
    ) -> Estimate:
        """Return the baseline AUROC of `model_id` minus its AUROC in `context`.

        `baseline_context` names the transfer context whose baseline applies, if it is not `context`.
        """
        return self.get_baseline(
            baseline_context or context, model_id, MetricName.AUROC
        ).subtract_independent(self.get_estimate(context, model_id, MetricName.AUROC))


def to_metric_values(
    context: str, model_id: str | None, seed: int | None, metrics: Metrics
) -> list[MetricValue]:
    """Convert metrics to stored records.

    Parameters
    ----------
    context : str
        The context name.
    model_id : str | None
        None for metrics of the data.
    seed : int | None
        None for a model without a seed.
    metrics : Metrics
        The values, by metric name.

    Returns
    -------
    list[MetricValue]
        One record per known value.
    """
    estimates = {
        metric: value if isinstance(value, Estimate) else Estimate(value=value)
        for metric, value in metrics.items()
    }
    return [
        MetricValue(context=context, model=model_id, seed=seed, metric=metric, **dict(estimate))
        for metric, estimate in estimates.items()
        if estimate.is_known
    ]
