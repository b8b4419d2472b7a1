"""Oversized files are refused in bounded memory."""

import gzip
import resource

import pytest

from tests.support import run_command


@pytest.mark.parametrize(
    ("line", "limit"),
    [(b"1,0\n", "10,000,000 rows"), (b"1," + b"0" * 1021 + b"\n", "2 GB")],
    ids=["rows", "bytes"],
)
def test_a_file_past_the_limits_is_refused_under_a_memory_cap(tmp_path, line, limit):
    block = gzip.compress(line * (2**24 // len(line)))
    (tmp_path / "huge.csv.gz").write_bytes(gzip.compress(b"id,default\n") + block * 200)
    process = run_command(
        "inspect",
        tmp_path / "huge.csv.gz",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30)),
    )
    assert process.returncode == 2
    assert f"over the limit of {limit}" in process.stderr
