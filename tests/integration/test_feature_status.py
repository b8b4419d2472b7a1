"""Every interface shows the one stored status of each feature, for generated results."""

import json
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest

from audit_core import Protocol, run_stability
from audit_core.audit.result import Band
from audit_core.cli.analysis_output import print_stability_json
from audit_core.datasets.synthetic_features import generate_features
from audit_core.protocol import StabilitySettings
from audit_core.reporting import charts
from audit_core.reporting.labels import format_feature
from audit_core.reporting.sections.features.detail import build_feature_section
from audit_core.reporting.sections.features.out_of_time import build_out_of_time_section
from audit_core.reporting.sections.features.quadrants import build_quadrant_section
from audit_core.reporting.sections.features.selection import build_selection_section
from audit_core.reporting.sections.features.status import STATUS_DISPLAY, ShapView
from audit_core.results import StabilityResult
from audit_core.stability.result import FeatureStatus, Stability

SEEDS = range(12)
VIEWS = [ShapView(core, median_cut) for core, median_cut in product([False, True], repeat=2)]


@pytest.fixture(scope="module")
def template():
    protocol = Protocol(stability=StabilitySettings(model="logreg"))
    return run_stability(generate_features(5000), protocol=protocol, target=2021)


def generate_stability(template, seed):
    """Return `template` with random test results; for an odd `seed`, in the form of method version 1."""
    rng, document = np.random.default_rng(seed), template.stability.model_dump(exclude={"statuses"})
    for name, marginal in document["marginal"].items():
        marginal["has_signal"] = rng.random() < 0.7
        for part in ("distribution", "relationship"):
            marginal[part]["floor"]["value"] = marginal[part]["cut"] * rng.uniform(0, 1.3)
        if rng.random() < 0.15:
            marginal["relationship"] = None
        document["shap"]["usage"][name]["complexity"] = document["shap"]["cut"] * rng.uniform(0, 2)
    document["out_of_time"]["moved"] = [name for name in document["marginal"] if rng.random() < 0.15]
    # The statuses are random, so every feature needs a selection step.
    document["filtered_selection"] = document["selection"]
    if seed % 2:
        del document["filtered_selection"], document["out_of_time"]["scoring_loan_count"]
    return Stability.model_validate(document)


def test_the_generated_results_cover_every_status(template):
    statuses = {status for seed in SEEDS for status in generate_stability(template, seed).statuses.values()}
    assert statuses == set(FeatureStatus)


@pytest.mark.parametrize("seed", SEEDS)
def test_no_two_interfaces_disagree_about_a_feature(template, seed, capsys):
    stability = generate_stability(template, seed)
    result, names = StabilityResult(stability, template.protocol), list(stability.marginal)
    print_stability_json(result, SimpleNamespace(id="run"))
    records = {record["feature"]: record for record in json.loads(capsys.readouterr().out)["features"]}
    assert result.features["status"].tolist() == [record["status"] for record in records.values()]
    assert result.features["selected"].tolist() == [record["selected"] for record in records.values()]
    overviews = {view: build_quadrant_section(stability, view=view) for view in VIEWS}
    sections = [
        *overviews.values(),
        build_selection_section(stability),
        build_out_of_time_section(stability, "2021"),
    ]
    rows = [row for section in sections for table in section.tables for row in table.rows if "Status" in row]

    for name, record in records.items():
        title, band, _ = STATUS_DISPLAY[record["status"]]
        feature_rows = [
            row for row in rows if row.get("Feature") == format_feature(name) or row.get("Column") == name
        ]
        assert {(row["Status"].verdict, row["Status"].band) for row in feature_rows} == {(title, band)}
        assert {bool(row["Recommended"]) for row in feature_rows if "Recommended" in row} == {
            record["selected"]
        }
        marginal = stability.marginal[name]
        is_unstable = bool(marginal.relationship) and marginal.relationship.complexity > 1
        if is_unstable or name in stability.out_of_time.moved or not marginal.has_signal:
            assert not record["selected"]
            assert band != Band.BENIGN
            assert "holds" not in record["advice"]
        for view, overview in overviews.items():
            detail = build_feature_section(stability, name, view)
            assert detail.band == band
            assert detail.finding.startswith(record["advice"])
            advice = [row["Advice"] for row in overview.tables[0].rows if row["Feature"] == detail.title]
            assert advice == ([detail.finding] if name in view.select_analysis(stability).usage else [])

    trusted_count = sum(record["status"] == "trusted" for record in records.values())
    assert f"{trusted_count or 'none'} can be trusted" in result.headline
    for overview in overviews.values():
        assert overview.finding.startswith(result.headline)
        for trace in overview.chart["data"]:
            bands = {STATUS_DISPLAY[records[names[index]]["status"]][1] for index in trace["customdata"]}
            assert {charts.BAND_COLOURS[band] for band in bands} == {trace["marker"]["color"]}
