"""Every sentence of format 1 is migrated to a code that is formatted as the same sentence."""

from copy import deepcopy

import pytest

from audit_core.ingestion.notes import NoteCode
from audit_core.ingestion.pipeline import DatasetSummary
from audit_core.ingestion.schema_changes import ChangeKind
from audit_core.loans.schema import Schema
from audit_core.reporting.sections import dataset
from audit_core.storage.migrations.manifests import migrate_manifest, migrate_portfolio

REASONS = [
    "",
    "Set aside by you",
    "Chosen by you",
    "New since the columns were confirmed",
    "The segment column",
    "Known only after the loan was granted",
    "Empty",
    "An identifier",
    "An identifier: it only counts the rows",
    "Free text",
    "Free text or an identifier: most values occur once or rarely",
    "The same for every loan",
    "A code, not a quantity",
    "A date, which would only tell the vintages apart",
    """1,204 texts such as 'n, a', "it's", 'a\\nb' count as missing""",
    "Mixes numbers with text such as '{x}'",
    "Gives the outcome away: an AUC of 1.000 on its own",
    "Gives the outcome away: an AUC of 0.987 over the loan amount",
    "Gives the outcome away: it singles out 29% of all defaults",
    "Unusually strong (AUC 0.80): check that it is known at application",
]
# The current wording of each format-1 sentence that is worded differently.
CURRENT_SENTENCES = {
    "Set aside by you": "Excluded by you",
    "Chosen by you": "Included by you",
    "Known only after the loan was granted": "Known only after origination",
    "A date, which would only tell the vintages apart": "A date, which would only identify the vintage",
    REASONS[16]: "Outcome leakage: a univariate Gini of 1.000",
    REASONS[17]: "Outcome leakage: a Gini of 0.974 as a ratio to the loan amount",
    REASONS[18]: "Outcome leakage: it isolates 29% of all defaults",
    REASONS[19]: "Unusually strong (Gini 0.60): check that it is known at application",
}
EXCLUSIONS = [
    "title lines above the header",
    "blank rows",
    "repeats of the header",
    "totals and notes",
    "no issue date",
    "no score",
    "score -1, a code for no score",
    "score 9999, a code for no score",
    "replaced by a newer file",
    "the same loan listed twice",
]
NOTES = [
    "No column looks like the outcome.",
    "No column looks like the issue date. Name one (--date) to compare vintages.",
    "'owner's debt' is unusually strong (AUC 0.85): check that it is known at application.",
    "In 'a', b', 1,204 values such as 'two\nlines' are not numbers and count as missing.",
    "1,001 loans end before they were issued; they count as ending in their first month.",
]
CHANGES = [
    ("missing", None, "'x (%)' is missing from a in b.csv."),
    ("renamed", "y", "'x (%)' is missing from a in b.csv; it may have been renamed 'y'."),
    ("retyped", None, "'x (%)' held numbers, but has text such as 'it's' in a in b.csv."),
    (
        "retyped",
        None,
        "'x (%)' seems to have changed its unit: it was typically 6.5e+04, but is 1,250 in a in b.csv.",
    ),
    ("retyped", None, "'x (%)' has other values than before, such as 'B', in a in b.csv."),
]
COLUMNS = {
    f"x{index}": {"role": "excluded", "reason": reason, "groups_as": None}
    for index, reason in enumerate(REASONS)
}
MANIFEST = {
    "columns": {"columns": COLUMNS},
    "summary": {
        "rows": 5,
        "labelled": 5,
        "defaults": 1,
        "set_aside": dict.fromkeys(EXCLUSIONS, 2),
        "vintages": {},
        "columns": COLUMNS,
        "notes": NOTES,
        "differences": [
            {"kind": kind, "column": "x (%)", "message": message, "new_name": new_name}
            for kind, new_name, message in CHANGES
        ],
    },
}


@pytest.fixture
def summary():
    return DatasetSummary.model_validate(migrate_manifest(MANIFEST)["summary"])


def test_column_reasons_round_trip(summary):
    assert [dataset.format_column_reason(column) for column in summary.columns.values()] == [
        CURRENT_SENTENCES.get(reason, reason) for reason in REASONS
    ]
    assert (
        len({column.reason.code for column in summary.columns.values() if column.reason}) == 19
    )  # All of format 1.
    assert summary.columns["x14"].reason.examples == ("n, a", "it's", "a\nb")
    for migrate in (migrate_manifest, migrate_portfolio):
        assert Schema.model_validate(migrate(MANIFEST)["columns"]).columns == summary.columns


def test_exclusions_round_trip(summary):
    expected = "; ".join(f"{sentence}: 2" for sentence in EXCLUSIONS)
    assert dataset.format_row_counts(summary) == f"25 rows read = 5 used + 20 excluded ({expected})."


def test_notes_round_trip_without_the_command_line_option(summary):
    assert dataset.format_dataset_notes(summary) == [
        note.replace(" (--date)", "").replace("AUC 0.85", "Gini 0.70") for note in NOTES
    ]
    assert {note.code for note in summary.notes} == {
        code for code in NoteCode if not code.startswith("sheet_")
    }


def test_schema_changes_round_trip(summary):
    assert list(map(dataset.format_schema_change, summary.differences)) == [
        message for *_, message in CHANGES
    ]
    assert [change.kind for change in summary.differences] == list(ChangeKind)
    assert {change.file_name for change in summary.differences} == {"a in b.csv"}


def test_the_migration_is_deterministic_and_does_not_mutate_its_input():
    manifest = deepcopy(MANIFEST)
    assert migrate_manifest(manifest) == migrate_manifest(manifest)
    assert manifest == MANIFEST


def test_an_unknown_sentence_raises():
    with pytest.raises(ValueError, match="no sentence 'Other'"):
        migrate_portfolio({"columns": {"columns": {"x": {"role": "excluded", "reason": "Other"}}}})
