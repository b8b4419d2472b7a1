"""Helpers and constants shared by the test modules."""

import json
import os
import socket
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from audit_core import Protocol
from audit_core.ingestion.pipeline import ingest_tables
from audit_core.ingestion.readers import read_table
from audit_core.ingestion.sources import LoanFile
from audit_core.loans.schema import SchemaOverrides
from audit_core.protocol import StabilitySettings

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
# One fast model family, for tests that are not about the models.
QUICK_PROTOCOL = Protocol(families=("logreg",))
LINEAR_PROTOCOL = Protocol(stability=StabilitySettings(model="logreg"))
COMMAND = [sys.executable, "-m", "audit_core.cli"]


def build_environment():
    # The test processes occupy the cores already, so a command gains nothing from workers of its own.
    return {**os.environ, "PYTHON_CPU_COUNT": "1", "PYTHONPATH": str(ROOT)}


def require_shared_file(path):
    if not (SHARED / path).exists():
        pytest.skip(f"needs ../shared/{path}")
    return SHARED / path


def ingest_contents(*contents, **overrides):
    files = [
        LoanFile(f"file{number}.csv", content.encode() if isinstance(content, str) else content)
        for number, content in enumerate(contents, 1)
    ]
    return ingest_tables([read_table(file) for file in files], SchemaOverrides(**overrides))


def get_measure(result, context, model, metric):
    rows = result.measures.query("context == @context and model == @model and metric == @metric")
    assert len(rows), f"no {metric} for {model} in {context}"
    return rows["value"].mean()


def run_command(*arguments, **options):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)],
        capture_output=True,
        text=True,
        check=False,
        **{"env": build_environment(), **options},
    )


def run_json_command(*arguments):
    process = run_command(*arguments, "--json")
    assert process.returncode == 0, process.stderr
    return json.loads(process.stdout)


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


MARKUP_COLUMN = '=**Branch** <b>"A"</b> :red[x] $y$'
MARKUP_LEVELS = ("=1+1", "<img src=x onerror=alert(1)>", "[a](b) *c* it's")


def add_markup_column(loan_frame):
    """Replace `purpose` in `loan_frame` by a column with Markdown, HTML and formulas in its text."""
    return loan_frame.drop(columns="purpose").assign(
        **{MARKUP_COLUMN: [MARKUP_LEVELS[row % 3] for row in loan_frame.index]}
    )


# The runs in fixtures/format_1.tar.xz, with the protocol hashes that commit 1143cda gave them.
FORMAT_1_RUNS = {
    "audit": ("4849a6c21559", "a9a1af864c1016c0d0a7c0f224dc52a179c4637a31067fbab415a727339ae3e7"),
    "stability": ("956dd7f60907", "aa6de7fb5dd12e67337d0acdf24b63b0b3262bace71880bfae2b86711a3c04c3"),
    "no_outcomes": ("3be771857793", "e1598ec4432df1394580eaf809a78d8002f235143fffbc2eed8fced4508bc1b6"),
    "deleted": ("8e079ed66162", "178b55cfeb83beb72c5ebb65aa98a810f7151ef7f98f4da1bdbb464c7f218242"),
}


def extract_format_1_workspace(directory):
    """Extract into `directory` a workspace that commit 1143cda wrote, without its prediction cache."""
    with tarfile.open(ROOT / "tests/fixtures/format_1.tar.xz") as archive:
        archive.extractall(directory)
    return directory
