"""The schema overrides that a user has entered, and those that apply to the uploaded files."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from audit_core.ingestion.readers import RawTable
from audit_core.loans.schema import (
    NO_COLUMN,
    SPECIAL_ROLES,
    ModelColumns,
    Outcome,
    SchemaOverrides,
    normalize_name,
)
from audit_core.storage.schemas import Portfolio
from pages import components

OVERRIDE_LABELS = {"numeric": "Number", "categorical": "Category", "exclude": "Excluded"}
# A segment or an exposure column can be a feature too. A column with one of these roles cannot.
EXCLUSIVE_ROLES = ("label", "date", "score", "end_date", "id", "weight")


@dataclass
class SchemaEditorState:
    """The schema overrides that the user has entered in this session."""

    overrides: SchemaOverrides = field(default_factory=SchemaOverrides)
    # The column whose role control is displayed.
    selected_column: str | None = None
    # The last entry for the special values, if it is not a list of numbers.
    invalid_special_values: str | None = None

    def update_overrides(self, **changes: Any) -> None:
        """Set the fields of `overrides` that are named in `changes`."""
        self.overrides = self.overrides.copy_with(**changes)

    def override_column(self, column: str, override: str) -> None:
        """Move `column` to the list `override`, a key of `OVERRIDE_LABELS`."""
        other_columns = {
            field_name: tuple(name for name in getattr(self.overrides, field_name) if name != column)
            for field_name in OVERRIDE_LABELS
        }
        self.update_overrides(**other_columns | {override: (*other_columns[override], column)})
        if override == "exclude":
            self.update_overrides(
                **{role: NO_COLUMN for role in EXCLUSIVE_ROLES if getattr(self.overrides, role) == column}
            )

    def assign_role(self, role: str, column: str) -> None:
        """Give `column` the single-column `role`, which overrides an earlier exclusion of `column`."""
        self.update_overrides(**{role: column})
        if role == "score" and self.overrides.challengers:
            challengers = [
                model for model in self.overrides.challengers if column not in (model.score, NO_COLUMN)
            ]
            self.update_overrides(challengers=challengers)
        if role in EXCLUSIVE_ROLES:
            self.update_overrides(exclude=tuple(name for name in self.overrides.exclude if name != column))

    def set_challengers(self, columns: list[str]) -> None:
        """Make `columns` the challengers' scores, which overrides an earlier exclusion of any of them."""
        self.update_overrides(
            challengers=[ModelColumns(score=name) for name in columns],
            exclude=tuple(name for name in self.overrides.exclude if name not in columns),
        )

    def add_rename(self, known_name: str, new_name: str) -> None:
        """Read the column `new_name` as the portfolio's column `known_name`."""
        self.update_overrides(renames=self.overrides.renames | {new_name: known_name})

    def map_outcome(self, value: str, outcome: Outcome) -> None:
        """Interpret the label `value` as `outcome`."""
        self.update_overrides(outcomes=self.overrides.outcomes | {value: outcome})


def resolve_overrides(
    editor_state: SchemaEditorState, tables: Sequence[RawTable], portfolio: Portfolio | None
) -> tuple[SchemaOverrides, list[str]]:
    """Select the corrections that apply to these files, and name the others on the page.

    Parameters
    ----------
    editor_state : SchemaEditorState
        Not modified, so a correction applies again when its column returns.
    tables : sequence of RawTable
        The uploaded files.
    portfolio : Portfolio or None
        The portfolio that receives them.

    Returns
    -------
    overrides : SchemaOverrides
        The corrections whose columns exist.
    column_names : list of str
        The columns of `portfolio` and `tables`, after renames.
    """
    entered = editor_state.overrides
    stored_names = portfolio.columns.columns if portfolio else ()
    uploaded_names = [name for table in tables for name in table.columns]
    names = {normalize_name(name): name for name in (*uploaded_names, *stored_names)}
    unknown_names: list[str] = []

    def check_column(name: str) -> bool:
        if name == NO_COLUMN or normalize_name(name) in names:
            return True
        unknown_names.append(name)
        return False

    renames = {new: old for new, old in entered.renames.items() if check_column(new) and check_column(old)}
    for new_name in renames:
        if new_name not in stored_names:
            names.pop(normalize_name(new_name), None)
    overrides = entered.copy_with(
        renames=renames,
        challengers=entered.challengers
        and [model for model in entered.challengers if check_column(model.score)],
        **{
            role: None
            for role in (*SPECIAL_ROLES, "score_grade")
            if not check_column(getattr(entered, role) or NO_COLUMN)
        },
        **{override: tuple(filter(check_column, getattr(entered, override))) for override in OVERRIDE_LABELS},
    )
    if unknown_names:
        quoted_names = ", ".join(f"'{name}'" for name in dict.fromkeys(unknown_names))
        components.render_message(
            f"Your corrections to {quoted_names} are not applied: there is no such column here."
        )
    return overrides, list(names.values())
