"""Timers and synthetic data shared by the speed benchmarks."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Generator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
import psutil

from audit_core import Drift, generate_loans
from tests.support import COMMAND, ROOT

PAPER_SOURCE_ROW_COUNT, PAPER_TARGET_ROW_COUNT = 134_804, 293_057
PAPER_ROW_COUNT = PAPER_SOURCE_ROW_COUNT + PAPER_TARGET_ROW_COUNT
SEED = 2700
MEMORY_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class ResourceUsage:
    """The wall time and peak resident memory of a command, with its worker processes."""

    seconds: float
    gigabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.gigabytes:.1f} GB"


def time_call[Result](
    function: Callable[..., Result], *arguments: Any, **options: Any
) -> tuple[Result, float]:
    """Call `function` with `arguments` and `options`; return its result and the elapsed seconds."""
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start


def build_checkout_environment(checkout: Path) -> dict[str, str]:
    """Return the environment of a process that runs the code in `checkout`."""
    return {**os.environ, "PYTHONPATH": str(checkout)}


def measure_command(*arguments: object, checkout: Path = ROOT) -> ResourceUsage:
    """Measure `checkout`'s command with `arguments`, including start-up. Raise RuntimeError if it fails."""
    start, peak_bytes = time.perf_counter(), 0
    process = psutil.Popen(
        [*COMMAND, *map(str, arguments)],
        cwd=checkout,
        env=build_checkout_environment(checkout),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )
    while True:
        try:
            _, stderr = process.communicate(timeout=MEMORY_POLL_SECONDS)
            break
        except subprocess.TimeoutExpired:
            with suppress(psutil.Error):
                members = [process, *process.children(recursive=True)]
                peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in members))
    if process.returncode:
        raise RuntimeError(stderr)
    return ResourceUsage(time.perf_counter() - start, peak_bytes / 1e9)


def generate_benchmark_loans(row_count: int = PAPER_ROW_COUNT, **options: Any) -> pd.DataFrame:
    """Return `row_count` loans in the paper's two vintages, with the target's default rate × 1.5.

    `options` are passed to `generate_loans`.
    """
    source_row_count = round(row_count * PAPER_SOURCE_ROW_COUNT / PAPER_ROW_COUNT)
    sizes = {2013: source_row_count, 2016: row_count - source_row_count}
    return generate_loans(sizes, drift=Drift(rate_factor=1.5), seed=SEED, **options)


def remove_review_outcomes(loans: pd.DataFrame) -> pd.DataFrame:
    """Return the result `loans` of `generate_benchmark_loans` with its review vintage still open."""
    return loans.assign(Default=loans["Default"].where(loans["issue_d"].str.endswith("2013")))


def create_process_pool() -> ProcessPoolExecutor:
    """Return a pool with a process per core. Each sees one core, so its audits start no workers."""
    os.environ.update(PYTHON_CPU_COUNT="1", OMP_NUM_THREADS="1")
    return ProcessPoolExecutor(mp_context=get_context("spawn"))


@contextmanager
def create_scratch_directory() -> Generator[Path]:
    """Print the CPU count and Python version, and yield a temporary directory."""
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    print(f"{os.cpu_count()} cores, Python {sys.version.split()[0]}")
    with TemporaryDirectory() as directory:
        yield Path(directory)
