"""Column roles: inferred once, confirmed by the user, and stored with the portfolio."""

import re
import unicodedata
from collections.abc import Sequence
from enum import StrEnum, auto
from typing import Any, Literal

from pydantic import model_validator

from audit_core.base import FrozenModel
from audit_core.loans.date_formats import DateFormat

Role = Literal[
    "numeric", "categorical", "label", "date", "end_date", "score", "id", "exposure", "weight", "excluded"
]
Outcome = Literal["default", "repaid", "open"]
DecimalSeparator = Literal[".", ","]
DpdUnit = Literal["days", "months"]
PERFORMANCE_ROLES = ("performance_id", "period", "dpd", "status", "balance", "grade")
FEATURE_ROLES = ("numeric", "categorical")
SPECIAL_ROLES = ("label", "date", "segment", "score", "id", "end_date", "exposure", "weight")
NO_COLUMN = "none"


class ReasonCode(StrEnum):
    """Why a column has its role."""

    EXCLUDED_BY_USER = auto()
    INCLUDED_BY_USER = auto()
    NEW_COLUMN = auto()
    SEGMENT = auto()
    POST_ORIGINATION = auto()
    EMPTY = auto()
    IDENTIFIER = auto()
    ROW_COUNTER = auto()
    FREE_TEXT = auto()
    HIGH_CARDINALITY = auto()
    CONSTANT = auto()
    CATEGORY_CODE = auto()
    DATE = auto()
    UNPARSED_AS_MISSING = auto()
    MIXED_TYPES = auto()
    LEAK_BY_AUC = auto()
    LEAK_BY_AMOUNT_RATIO = auto()
    LEAK_BY_PURITY = auto()
    HIGH_AUC = auto()
    TIME_PROXY = auto()
    OTHER_MODEL_OUTPUT = auto()
    RESCALED_SCORE = auto()
    CHALLENGER_SCORE = auto()
    MODEL_GRADE = auto()


class ColumnReason(FrozenModel):
    """A reason code with its evidence. It is hashed into run ids, so `auc` is rounded as it is displayed."""

    code: ReasonCode
    auc: float | None = None
    # The percentage of all defaults that one value of the column isolates.
    default_percent: int | None = None
    # The number of cells that are not numbers, and the most frequent of their texts.
    unparsed_count: int | None = None
    examples: tuple[str, ...] = ()


class Column(FrozenModel):
    """The role of one column, and the reason for it."""

    role: Role
    reason: ColumnReason | None = None
    # The type of a column that the user excluded. It is not a leak, so segments may still group by it.
    groups_as: Literal["numeric", "categorical"] | None = None

    def has_reason(self, code: ReasonCode) -> bool:
        """Return whether the column's reason has `code`."""
        return self.reason is not None and self.reason.code == code


class PerformanceSchema(FrozenModel):
    """The column roles of a performance history, and the default definition that gave the labels."""

    performance_id: str
    period: str
    dpd: str | None = None
    status: str | None = None
    balance: str | None = None
    grade: str | None = None
    # The unit of plain numbers in `dpd`. None while it has only zeros and buckets.
    dpd_unit: DpdUnit | None = None
    default_dpd: int = 90
    default_horizon: int = 12


class ModelColumns(FrozenModel):
    """The columns of one of the lender's models. Its `name` defaults to that of the `score` column."""

    name: str | None = None
    score: str
    grade: str | None = None


class Schema(FrozenModel):
    """The role of every column, and the settings needed to parse them."""

    columns: dict[str, Column]
    label: str | None = None
    date: str | None = None
    segment: str | None = None
    score: str | None = None
    id: str | None = None
    end_date: str | None = None
    exposure: str | None = None
    weight: str | None = None
    # `score` and `grade` are the champion's.
    grade: str | None = None
    challengers: tuple[ModelColumns, ...] = ()
    outcomes: dict[str, Outcome] = {}
    day_first: bool | None = None
    date_format: DateFormat | None = None
    decimal: DecimalSeparator | None = None
    # Other spellings of a column in later files, each with the name it is known by.
    renames: dict[str, str] = {}
    # Declared codes, such as 9999, that stand for no quantity in any numeric column.
    special_values: tuple[float, ...] = ()
    # With a history, `label` is None and `outcomes` maps the history's statuses.
    performance: PerformanceSchema | None = None

    @property
    def features(self) -> list[str]:
        """The names of the feature columns, in file order."""
        return [name for name, column in self.columns.items() if column.role in FEATURE_ROLES]

    def restrict_to_columns(self, names: Sequence[str]) -> Schema:
        """Return this schema with only the columns in `names`, spelled as they are there."""
        name_by_key = {normalize_name(name): name for name in names}
        columns = {
            name_by_key[key]: column
            for name, column in self.columns.items()
            if (key := normalize_name(name)) in name_by_key
        }
        roles = {
            role: name_by_key.get(normalize_name(name))
            for role in (*SPECIAL_ROLES, "grade")
            if (name := getattr(self, role))
        }
        challengers = [
            model.copy_with(score=score, grade=name_by_key.get(normalize_name(model.grade or "")))
            for model in self.challengers
            if (score := name_by_key.get(normalize_name(model.score)))
        ]
        return self.copy_with(columns=columns, challengers=challengers, **roles)


class SchemaOverrides(FrozenModel):
    """The user's column settings. Unset ones are inferred; `NO_COLUMN` leaves a role unassigned."""

    label: str | None = None
    date: str | None = None
    segment: str | None = None
    score: str | None = None
    id: str | None = None
    end_date: str | None = None
    exposure: str | None = None
    weight: str | None = None
    performance_id: str | None = None
    period: str | None = None
    dpd: str | None = None
    dpd_unit: DpdUnit | None = None
    status: str | None = None
    balance: str | None = None
    # The champion's grade if it is a column of the loans, and otherwise the history's monthly grade.
    grade: str | None = None
    # The champion's grade.
    score_grade: str | None = None
    challengers: tuple[ModelColumns, ...] | None = None
    exclude: tuple[str, ...] = ()
    include: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    outcomes: dict[str, Outcome] = {}
    day_first: bool | None = None
    date_format: DateFormat | None = None
    decimal: DecimalSeparator | None = None
    renames: dict[str, str] = {}
    # Declared codes, such as 9999, that stand for no quantity in any numeric column.
    special_values: tuple[float, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _split_score_list(cls, fields: Any) -> Any:
        """A list as `score` names every model: the champion, then the challengers."""
        if not isinstance(fields, dict) or not isinstance(fields.get("score"), list | tuple):
            return fields
        champion, *others = fields["score"] or [NO_COLUMN]
        return fields | {"score": champion, "challengers": [{"score": name} for name in others]}


def normalize_name(name: str) -> str:
    """Return a key for the column `name` that ignores case, spaces and punctuation between words."""
    return re.sub(r"[\s_\-.]+", "_", unicodedata.normalize("NFKC", name).casefold()).strip("_") or name
