"""Which run stands for a model, and what the inventory says about it."""

from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from types import SimpleNamespace

import pytest

from audit_core.base import Estimate
from audit_core.monitoring.validation.result import ValidationResult
from audit_core.monitoring.verdict import Verdict
from audit_core.protocol import Protocol
from audit_core.reporting.sections.inventory import build_inventory_row, format_inventory_finding
from audit_core.runs.inventory import load_inventory
from audit_core.storage.decision_schemas import Decision, FollowUp
from audit_core.storage.model_summaries import KeyMetrics, ModelSummary
from audit_core.storage.schemas import Manifest, Portfolio, Run, StoredFile
from audit_core.storage.snapshot import WorkspaceSnapshot

TODAY = date(2025, 6, 15)
FILE, OTHER_FILE = (StoredFile(name=f"{name}.csv", sha256=name) for name in "ab")


def build_summary(vintage, status, model, *, has_outcomes=True, as_of=None, ratio=1.0):
    verdict = Verdict(
        context="temporal",
        diagnosis="inconclusive",
        conclusion="inconclusive" if has_outcomes else "population_check",
        status="inconclusive",
        is_miscalibrated=False,
        cause="unknown",
        action="monitor",
        may_have_unreported_defaults=False,
        model_status=status,
        status_sources={"diagnosis": "not_assessable"},
    )
    test = "actual_over_expected" if has_outcomes else "psi"
    return ModelSummary(
        model=model,
        role="benchmark" if model in ("logreg", "hgb") else "champion",
        verdict=verdict,
        metrics=KeyMetrics(vintage=vintage, actual_over_expected=ratio),
        tests=[ValidationResult(test=test, status=status, estimate=Estimate(value=ratio))],
        has_outcomes=has_outcomes,
        as_of=as_of,
    )


def describe_audit(vintage, status, *, models=("pd",), inputs=(FILE,), portfolio="Retail", **options):
    """`status` is that of the models or, for an unfinished audit, that of the run."""
    is_finished = status not in ("failed", "pending")
    summaries = [build_summary(vintage, status, model, **options) for model in models if is_finished]
    return portfolio, vintage, inputs, "finished" if is_finished else status, summaries


def list_entries(*audits, files=(FILE,), decisions=(), today=TODAY):
    """`audits` are in order of lock time, and each run's id is its index."""
    runs, summaries, portfolios = {}, {}, {}
    for index, (name, vintage, inputs, status, run_summaries) in enumerate(audits):
        shared_fields = {"protocol": Protocol(source="2020", target=vintage), "synthetic": name == "Demo"}
        manifest = Manifest.model_construct(
            kind="audit",
            portfolio=name,
            inputs=inputs,
            locked_at=datetime(2025, 6, 1, tzinfo=UTC) + timedelta(hours=index),
            post_hoc=False,
            **shared_fields,
        )
        runs = {str(index): Run.model_construct(id=str(index), manifest=manifest, status=status), **runs}
        summaries |= {str(index): run_summaries} if run_summaries else {}
        portfolios[name] = Portfolio.model_construct(id=name, name=name, files=files, **shared_fields)
    snapshot = WorkspaceSnapshot(portfolios, runs, {}, list(decisions), [], {}, summaries)
    return load_inventory(SimpleNamespace(load_snapshot=lambda: snapshot), is_running=bool, today=today)


@pytest.mark.parametrize(
    ("audits", "expected_index"),
    [
        pytest.param([("2022", "red"), ("2023", "green")], 1, id="later vintage clears an alarm"),
        pytest.param([("2023", "red"), ("2022", "green")], 0, id="re-run of an old vintage"),
        pytest.param([("2023Q4", "green"), ("2023-02", "red")], 0, id="periods of different length"),
        pytest.param([("2023", "red"), ("2023", "not_assessable")], 1, id="re-run of the same vintage"),
        pytest.param([("2022", "red"), ("2023", "not_assessable")], 0, id="too few outcomes after red"),
        pytest.param([("2022", "green"), ("2023", "not_assessable")], 1, id="too few outcomes after green"),
        pytest.param([("2022", "red"), ("2023", "not_assessable", False)], 0, id="check after red"),
        pytest.param([("2022", "red"), ("2023", "amber", False)], 0, id="amber check after red"),
        pytest.param([("2022", "green"), ("2023", "not_assessable", False)], 0, id="check after green"),
        pytest.param([("2022", "green"), ("2023", "red", False)], 1, id="red check after green"),
        pytest.param([("2023", "red", False), ("2023", "green")], 1, id="outcomes after a check"),
        pytest.param([("2022", "red", False), ("2023", "not_assessable", False)], 1, id="only checks"),
        pytest.param([("2022", "red"), ("2023", "failed")], 0, id="failed run"),
    ],
)
def test_the_run_that_stands_for_a_model(audits, expected_index):
    [entry] = list_entries(
        *(describe_audit(vintage, status, has_outcomes=not flags) for vintage, status, *flags in audits)
    )
    assert (entry.run.id, entry.status) == (str(expected_index), audits[expected_index][1])


def test_later_runs_that_do_not_stand_are_linked():
    [entry] = list_entries(
        describe_audit("2022", "red", ratio=1.42),
        describe_audit("2023", "amber", has_outcomes=False),
        describe_audit("2024", "pending"),
    )
    row = build_inventory_row(entry)
    assert (row.reason, row.link) == ("Defaults are 42% above expected.", "overview?run=0&model=pd")
    assert row.notes == [
        ("The later vintage, 2023, has no outcomes yet, and is amber.", "overview?run=1&model=pd"),
        ("A newer audit is running.", "overview?run=2&model=pd"),
    ]


def test_a_run_on_a_withdrawn_file_stands_until_one_without_it_exists():
    faulty_audit = describe_audit("2023", "red", inputs=(FILE, OTHER_FILE))
    [entry] = list_entries(faulty_audit)
    assert (entry.status, entry.has_withdrawn_input) == ("red", True)
    [entry] = list_entries(describe_audit("2022", "green"), faulty_audit)
    assert (entry.status, entry.has_withdrawn_input) == ("green", False)


def test_a_model_that_later_audits_omit_is_listed_last_and_not_counted():
    entries = list_entries(
        describe_audit("2021", "red", models=["logreg"]),
        describe_audit("2022", "red", models=["old", "pd"]),
        describe_audit("2023", "green", models=["pd", "new"]),
        describe_audit("2021", "amber", models=["pd"]),
    )
    assert [(entry.model, entry.is_current) for entry in entries] == [
        ("pd", True),
        ("new", True),
        ("old", False),
    ]
    assert format_inventory_finding(entries)[0] == "All 2 models are green."


def test_benchmark_models_share_one_row():
    [entry] = list_entries(
        describe_audit("2022", "red", models=["hgb"]), describe_audit("2023", "amber", models=["logreg"])
    )
    assert (build_inventory_row(entry).model, entry.status) == ("Benchmark model", "amber")


def test_models_are_listed_worst_first_and_the_demo_only_alone():
    demo = describe_audit("2023", "red", portfolio="Demo")
    statuses = ["green", "amber", "not_assessable", "red"]
    entries = list_entries(demo, *(describe_audit("2023", status, portfolio=status) for status in statuses))
    assert [entry.portfolio.name for entry in entries] == ["red", "amber", "not_assessable", "green"]
    assert format_inventory_finding(entries)[0] == "2 of 4 models need attention: 1 red and 1 amber."
    assert "Synthetic data" in build_inventory_row(*list_entries(demo)).tags


def test_the_trend_follows_the_review_vintages():
    ratios = {"2023": 1.3, "2021": 0.9, "2022": 1.1}
    [entry] = list_entries(
        *(describe_audit(vintage, "red", ratio=ratio) for vintage, ratio in ratios.items())
    )
    trend = build_inventory_row(entry).trends[1]
    assert (trend.text, trend.change) == ("1.30", "1.10 in 2022")
    assert trend.heights == pytest.approx([0, 0.5, 1])


@pytest.mark.parametrize(
    ("as_of", "today", "expected"),
    [
        ("2025-02", TODAY, False),
        ("2025-01", TODAY, True),
        (None, TODAY, False),
        (None, date(2025, 11, 1), True),
    ],
)
def test_data_are_stale_after_four_months(as_of, today, expected):
    [entry] = list_entries(describe_audit("2023", "green", as_of=as_of), today=today)
    assert entry.is_stale == expected


def test_the_demo_is_never_stale():
    [entry] = list_entries(describe_audit("2016", "green", as_of="2018-12", portfolio="Demo"))
    assert not entry.is_stale


@pytest.mark.parametrize(
    ("is_maturity_unknown", "may_have_unreported_defaults", "expected_prefix"),
    [
        (False, False, "Recalibrate the PDs."),
        (True, False, "Rule out open loans as the cause"),
        (True, True, "Before lowering any PD"),
    ],
)
def test_the_next_step_keeps_the_precondition_of_a_recalibration(
    is_maturity_unknown, may_have_unreported_defaults, expected_prefix
):
    *audit_fields, [summary] = describe_audit("2023", "red")
    verdict = summary.verdict.copy_with(
        action="recalibrate", may_have_unreported_defaults=may_have_unreported_defaults
    )
    summary = summary.copy_with(verdict=verdict, is_maturity_unknown=is_maturity_unknown)
    [entry] = list_entries((*audit_fields, [summary]))
    assert build_inventory_row(entry).next_step.startswith(expected_prefix)


def test_a_review_and_an_action_are_overdue_from_the_day_after_their_date():
    decision = Decision.model_construct(
        id="decision",
        run="0",
        portfolio="Retail",
        next_review=TODAY,
        follow_ups=(FollowUp(what="Check the feed", owner="Data team", due=TODAY),),
    )
    [entry] = list_entries(describe_audit("2023", "green"), decisions=[decision])
    assert (entry.is_review_overdue, entry.overdue_actions) == (False, [])
    assert replace(entry, today=TODAY + timedelta(days=1)).is_review_overdue
    entries = list_entries(
        describe_audit("2023", "green"), decisions=[decision], today=TODAY + timedelta(days=1)
    )
    assert format_inventory_finding(entries)[0] == "The model is green. 1 has an overdue review or action."
    assert [action.follow_up.what for action in entries[0].overdue_actions] == ["Check the feed"]
