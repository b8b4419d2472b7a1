"""Manifests and portfolios, from format 1 to format 2: stored sentences become codes with values.

The patterns and codes are literals, because neither format changes with the records or the reports.
"""

import ast
import re
from collections.abc import Callable
from typing import Any

from audit_core.storage.migrations.documents import Document

REASON_PATTERNS = {
    "excluded_by_user": "Set aside by you",
    "included_by_user": "Chosen by you",
    "new_column": "New since the columns were confirmed",
    "segment": "The segment column",
    "post_origination": "Known only after the loan was granted",
    "empty": "Empty",
    "identifier": "An identifier",
    "row_counter": "An identifier: it only counts the rows",
    "free_text": "Free text",
    "high_cardinality": "Free text or an identifier: most values occur once or rarely",
    "constant": "The same for every loan",
    "category_code": "A code, not a quantity",
    "date": "A date, which would only tell the vintages apart",
    "unparsed_as_missing": r"(?P<unparsed_count>[\d,]+) texts such as (?P<examples>.+) count as missing",
    "mixed_types": "Mixes numbers with text such as (?P<examples>.+)",
    "leak_by_auc": r"Gives the outcome away: an AUC of (?P<auc>\S+) on its own",
    "leak_by_amount_ratio": r"Gives the outcome away: an AUC of (?P<auc>\S+) over the loan amount",
    "leak_by_purity": r"Gives the outcome away: it singles out (?P<default_percent>\d+)% of all defaults",
    "high_auc": r"Unusually strong \(AUC (?P<auc>\S+)\): check that it is known at application",
}
EXCLUSION_PATTERNS = {
    "title": "title lines above the header",
    "blank": "blank rows",
    "repeated_header": "repeats of the header",
    "total_or_note": "totals and notes",
    "missing_issue_date": "no issue date",
    "missing_score": "no score",
    "sentinel_score": r"score (?P<sentinel>\S+), a code for no score",
    "superseded": "replaced by a newer file",
    "duplicate": "the same loan listed twice",
}
NOTE_PATTERNS = {
    "missing_label": r"No column looks like the outcome\.",
    "missing_date": r"No column looks like the issue date\. Name one \(--date\) to compare vintages\.",
    "high_auc": (
        r"'(?P<column>.*)' is unusually strong \(AUC (?P<auc>\S+)\): check that it is known at application\."
    ),
    "unparsed_as_missing": (
        r"In '(?P<column>.*?)', (?P<row_count>[\d,]+) values such as '(?P<example>.*)' are not numbers and "
        r"count as missing\."
    ),
    "end_before_issue": (
        r"(?P<row_count>[\d,]+) loans end before they were issued; "
        r"they count as ending in their first month\."
    ),
}
# Matched after the quoted column name. "missing" also matches a rename, so it follows "renamed".
CHANGE_PATTERNS = {
    "renamed": r"is missing from (?P<file_name>.*); it may have been renamed '.*'\.",
    "missing": r"is missing from (?P<file_name>.*)\.",
    "non_numeric": r"held numbers, but has text such as '(?P<example>.*)' in (?P<file_name>.*)\.",
    "rescaled": (
        r"seems to have changed its unit: it was typically (?P<medians>\S+, but is \S+) "
        r"in (?P<file_name>.*)\."
    ),
    "new_levels": r"has other values than before, such as '(?P<example>.*)', in (?P<file_name>.*)\.",
}


def _parse_count(text: str) -> int:
    return int(text.replace(",", ""))


# By group name. Other groups are strings.
VALUE_PARSERS: dict[str, Callable[[str], Any]] = {
    "auc": float,
    "sentinel": float,
    "default_percent": int,
    "row_count": _parse_count,
    "unparsed_count": _parse_count,
    "examples": lambda text: ast.literal_eval(f"[{text}]"),
    "medians": lambda text: [float(median) for median in text.replace(",", "").split(" but is ")],
}


def migrate_manifest(manifest: Document) -> Document:
    """Return the format-2 form of the format-1 `manifest`. Raises ValueError for an unknown sentence."""
    summary = manifest["summary"]
    return manifest | {
        "identity_version": 1,
        "columns": _migrate_columns(manifest["columns"]),
        "summary": _migrate_columns(summary)
        | {
            "set_aside": [
                _parse_sentence(sentence, EXCLUSION_PATTERNS) | {"row_count": row_count}
                for sentence, row_count in summary["set_aside"].items()
            ],
            "notes": [_parse_sentence(sentence, NOTE_PATTERNS) for sentence in summary["notes"]],
            "differences": [_migrate_change(change) for change in summary["differences"]],
        },
    }


def migrate_portfolio(portfolio: Document) -> Document:
    """Return the format-2 form of the format-1 `portfolio`. Raises ValueError for an unknown sentence."""
    return portfolio | {"columns": _migrate_columns(portfolio["columns"])}


def _migrate_columns(document: Document) -> Document:
    columns = {
        name: column
        | {"reason": _parse_sentence(column["reason"], REASON_PATTERNS) if column["reason"] else None}
        for name, column in document["columns"].items()
    }
    return document | {"columns": columns}


def _migrate_change(change: Document) -> Document:
    values = _parse_sentence(change["message"].removeprefix(f"'{change['column']}' "), CHANGE_PATTERNS)
    kind = values.pop("code")
    return {"kind": kind, "column": change["column"], "new_name": change["new_name"], **values}


def _parse_sentence(sentence: str, patterns: dict[str, str]) -> Document:
    for code, pattern in patterns.items():
        if match := re.fullmatch(pattern, sentence, re.DOTALL):
            values = {name: VALUE_PARSERS.get(name, str)(text) for name, text in match.groupdict().items()}
            return {"code": code, **values}
    raise ValueError(f"format 1 has no sentence {sentence!r}")
