"""Terminal output: text, tables, JSON and progress."""

import json
import math
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from audit_core.errors import DiskFullError, InputError
from audit_core.filesystem import DISK_FULL_ERRNOS, write_atomically
lazy from audit_core.reporting.document import Cell, ReportTable

PIPED_WIDTH = 120


def create_console() -> Console:
    """Return a console on standard output, `PIPED_WIDTH` wide if that is not a terminal."""
    return Console(width=None if sys.stdout.isatty() else PIPED_WIDTH, highlight=False)


def to_plain_text(text: str, style: str = "") -> Text:
    """Return `text` in `style`, with control characters removed and no markup interpreted."""
    return Text(re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", text), style)


def print_line(text: str, *, prefix: str = "", style: str = "") -> None:
    """Print a line of plain text.

    Parameters
    ----------
    text
        The content.
    prefix
        A bold label before `text`.
    style
        The Rich style of `text`.
    """
    create_console().print(
        to_plain_text(f"{prefix}: " if prefix else "", "bold") + to_plain_text(text, style),
        soft_wrap=not sys.stdout.isatty(),
    )


def print_table(table: ReportTable) -> None:
    """Print `table`, with its numeric columns right-aligned."""

    def format_cell(cell: Cell | str) -> Text:
        return to_plain_text(
            cell if isinstance(cell, str) else " ".join(filter(None, [cell.text, cell.verdict]))
        )

    rich_table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for name in table.columns:
        rich_table.add_column(
            to_plain_text(name), justify="right" if table.is_numeric(name) else "left", overflow="fold"
        )
    for row in table.rows:
        rich_table.add_row(*(format_cell(row.get(name, "")) for name in table.columns))
    create_console().print(rich_table)


def print_json(document: dict[str, Any]) -> None:
    """Print `document` on one line, with null for NaN and infinity."""

    def replace_non_finite(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: replace_non_finite(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return list(map(replace_non_finite, value))
        return None if isinstance(value, float) and not math.isfinite(value) else value

    print(json.dumps(replace_non_finite(document), allow_nan=False))


@contextmanager
def display_progress() -> Iterator[Callable[[str, float], None]]:
    """Yield a callback that draws a progress bar on stderr or, without a terminal, logs each stage."""
    error_console, reported_stages = Console(stderr=True), set()
    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(
        *columns, console=error_console, transient=True, disable=not error_console.is_terminal
    ) as progress:
        task = progress.add_task("Reading the loans", total=1)

        def report_progress(stage: str, fraction: float) -> None:
            progress.update(task, description=stage, completed=fraction)
            if not error_console.is_terminal and stage not in reported_stages:
                reported_stages.add(stage)
                print(f"{fraction:4.0%} {stage}", file=sys.stderr, flush=True)

        yield report_progress


def write_output_file(path: Path, content: bytes) -> None:
    """Write `content` to `path` atomically. Raises DiskFullError or InputError on failure."""
    try:
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(content)
    except OSError as error:
        error_class = DiskFullError if error.errno in DISK_FULL_ERRNOS else InputError
        raise error_class(f"{path} could not be written: {error.strerror}.", path=path) from error
    print_line(f"Wrote {path} ({len(content) / 1e3:,.1f} kB).")
