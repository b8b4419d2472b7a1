"""Options that several commands share, each declared once.

To add one, declare its alias here and list it in `analyse_files`. `requests.build_request` passes
it on if its parameter is named after a column role or a `Protocol` field.
"""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import typer

from audit_core.loans.date_formats import DateFormat

COLUMN_PANEL, PARSING_PANEL, PROTOCOL_PANEL = (
    "Columns (suggested when left out)",
    "Reading the files",
    "Protocol",
)
PERFORMANCE_PANEL = "Monthly performance (columns are suggested when left out)"
DATABASE_PANEL = "Reading from a database"


def _create_option(panel: str, metavar: str | None, help_text: str, *names: str) -> Any:
    return typer.Option(
        *names, metavar=metavar, description=help_text, rich_help_panel=panel, show_default=False
    )


Files = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="FILE...", description="CSV, TSV, Parquet, xlsx, SAS, SPSS or Stata; also gzipped or zipped."
    ),
]
WorkspaceDirectory = Annotated[
    Path | None,
    typer.Option(
        "--workspace", metavar="DIR", description="Where results are kept: by default, your data directory."
    ),
]
AsJson = Annotated[bool, typer.Option("--json", description="Print one JSON object.")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", description="Send fits to this Dask cluster.")
]
PortfolioName = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", description="Add the files to this portfolio, which remembers its settings."
    ),
]


LabelOption = Annotated[
    str | None, _create_option(COLUMN_PANEL, "COL", "The outcome: a default flag or a status.")
]
DateOption = Annotated[str | None, _create_option(COLUMN_PANEL, "COL", "The issue date.")]
SegmentOption = Annotated[
    str | None, _create_option(COLUMN_PANEL, "COL", "The segment, such as loan purpose.")
]
ScoreOption = Annotated[
    list[str] | None,
    _create_option(COLUMN_PANEL, "COL", "Your own PD, points or grade. Repeat it for challengers."),
]
ModelFileOption = Annotated[
    list[Path] | None,
    _create_option(
        COLUMN_PANEL,
        "FILE",
        "A scorecard table, or a LightGBM or XGBoost model. The i-th replicates the i-th --score.",
    ),
]
IdOption = Annotated[str | None, _create_option(COLUMN_PANEL, "COL", "The loan's id.")]
EndDateOption = Annotated[str | None, _create_option(COLUMN_PANEL, "COL", "The date of the last payment.")]
ExposureOption = Annotated[str | None, _create_option(COLUMN_PANEL, "COL", "The exposure at default.")]
WeightOption = Annotated[
    str | None, _create_option(COLUMN_PANEL, "COL", "The sampling weight: how many loans a row stands for.")
]
PerformanceOption = Annotated[
    list[Path] | None,
    _create_option(PERFORMANCE_PANEL, "FILE", "A row per loan and month. Repeatable, oldest first."),
]
PerformanceIdOption = Annotated[
    str | None, _create_option(PERFORMANCE_PANEL, "COL", "The loan's id in the performance files.")
]
PeriodOption = Annotated[str | None, _create_option(PERFORMANCE_PANEL, "COL", "The reporting month.")]
DpdOption = Annotated[
    str | None, _create_option(PERFORMANCE_PANEL, "COL", "The delinquency: days, months or buckets.")
]
DpdUnitOption = Annotated[
    Literal["days", "months"] | None, _create_option(PERFORMANCE_PANEL, None, "The unit of --dpd.")
]
StatusOption = Annotated[
    str | None, _create_option(PERFORMANCE_PANEL, "COL", "The monthly status, such as charged off.")
]
BalanceOption = Annotated[str | None, _create_option(PERFORMANCE_PANEL, "COL", "The monthly balance.")]
GradeOption = Annotated[
    str | None, _create_option(COLUMN_PANEL, "COL", "The champion's grade, or the history's monthly grade.")
]
SpecialValuesOption = Annotated[
    list[str] | None, _create_option(PARSING_PANEL, "9999,-1", "Codes that stand for no quantity.")
]
ExcludeOption = Annotated[list[str] | None, _create_option(COLUMN_PANEL, "A,B", "Exclude these columns.")]
IncludeOption = Annotated[
    list[str] | None, _create_option(COLUMN_PANEL, "A,B", "Use these, though they were excluded.")
]
NumericOption = Annotated[list[str] | None, _create_option(COLUMN_PANEL, "A,B", "Read these as numbers.")]
CategoricalOption = Annotated[
    list[str] | None, _create_option(COLUMN_PANEL, "A,B", "Read these as categories.")
]
DefaultValuesOption = Annotated[
    list[str] | None, _create_option(PARSING_PANEL, "A,B", "Outcomes that mean default.")
]
RepaidValuesOption = Annotated[
    list[str] | None, _create_option(PARSING_PANEL, "A,B", "Outcomes that mean repaid.")
]
OpenValuesOption = Annotated[
    list[str] | None, _create_option(PARSING_PANEL, "A,B", "Outcomes that mean open.")
]
DayFirstOption = Annotated[
    bool | None, _create_option(PARSING_PANEL, None, "How to read 01/02/2024.", "--day-first/--month-first")
]
DateFormatOption = Annotated[
    DateFormat | None,
    _create_option(PARSING_PANEL, "FORMAT", f"For ambiguous dates: {', '.join(get_args(DateFormat))}."),
]
DecimalOption = Annotated[
    Literal["point", "comma"] | None, _create_option(PARSING_PANEL, None, "The decimal sign.")
]
RenameOption = Annotated[
    list[str] | None, _create_option(PARSING_PANEL, "NEW=OLD", "A column that a later file renamed.")
]
AcceptChangesOption = Annotated[
    bool, _create_option(PARSING_PANEL, None, "Continue although columns differ.", "--accept-changes")
]
AcceptDataLossOption = Annotated[
    bool,
    _create_option(
        PARSING_PANEL, None, "Continue although known outcomes or loans are lost.", "--accept-data-loss"
    ),
]

ConnectionOption = Annotated[
    str | None, _create_option(DATABASE_PANEL, "URL_OR_NAME", "A SQLAlchemy URL, or a name in --connections.")
]
ConnectionsOption = Annotated[
    Path | None, _create_option(DATABASE_PANEL, "FILE", "Named connections, as TOML.")
]
QueryOption = Annotated[str | None, _create_option(DATABASE_PANEL, "SQL", "The query for the loans.")]
PerformanceQueryOption = Annotated[
    str | None, _create_option(DATABASE_PANEL, "SQL", "The query for their monthly performance.")
]

SourceOption = Annotated[
    str | None,
    _create_option(
        PROTOCOL_PANEL, "VINTAGE", "The reference vintage: 2010, 2010Q4, 2010-12, 2008..2010 or a file."
    ),
]
TargetOption = Annotated[
    str | None, _create_option(PROTOCOL_PANEL, "VINTAGE", "The review vintage, named likewise.")
]
SegmentsOption = Annotated[str | None, _create_option(PROTOCOL_PANEL, "A,B", "The two segments to compare.")]
PresetOption = Annotated[
    Literal["standard", "paper"] | None, _create_option(PROTOCOL_PANEL, None, "By default, standard.")
]
ProtocolOption = Annotated[
    Path | None, _create_option(PROTOCOL_PANEL, "FILE", "All settings and thresholds, as TOML.")
]
AsOfOption = Annotated[str | None, _create_option(PROTOCOL_PANEL, "DATE", "The extraction date of the file.")]
ScoreKindOption = Annotated[
    Literal["pd", "percent", "points", "grade"] | None,
    _create_option(PROTOCOL_PANEL, None, "What the score is."),
]
ScoreHorizonOption = Annotated[
    int | None, _create_option(PROTOCOL_PANEL, "MONTHS", "The horizon that your PD predicts.")
]
OutcomeHorizonOption = Annotated[
    str | None,
    _create_option(PROTOCOL_PANEL, "MONTHS|lifetime", "The outcome's horizon, if it is not your PD's."),
]
DevelopmentOption = Annotated[
    str | None, _create_option(PROTOCOL_PANEL, "VINTAGE", "The loans that your score was developed on.")
]
ApprovedGiniOption = Annotated[
    float | None, _create_option(PROTOCOL_PANEL, "GINI", "The Gini that your score was approved with.")
]
DefaultDpdOption = Annotated[
    int | None, _create_option(PROTOCOL_PANEL, "DAYS", "Days past due that are a default: by default, 90.")
]
DefaultHorizonOption = Annotated[
    int | None, _create_option(PROTOCOL_PANEL, "MONTHS", "Months in which a default counts: by default, 12.")
]
LgdOption = Annotated[
    float | None, _create_option(PROTOCOL_PANEL, "SHARE", "Loss given default, such as 0.45.")
]
PdCutoffOption = Annotated[
    float | None, _create_option(PROTOCOL_PANEL, "SHARE", "The highest PD that is approved.")
]


def split_names(values: Sequence[str] | None) -> tuple[str, ...]:
    """Split the `values` of a repeatable option at commas. A name that contains a comma is double-quoted."""
    rows = csv.reader(values or (), skipinitialspace=True)
    return tuple(name.strip() for row in rows for name in row if name.strip())
