"""A temporary PostgreSQL server on loopback."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support import find_free_port

PASSWORD = "s3cret-Pw"
TIMEOUT_SECONDS = 60


def find_bin_directory():
    """Return the directory of initdb. With POSTGRES_BIN set, missing binaries fail rather than skip."""
    if "POSTGRES_BIN" in os.environ:
        return Path(os.environ["POSTGRES_BIN"])
    paths = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not (path := paths[-1] if paths else shutil.which("initdb")):
        pytest.skip(
            "needs PostgreSQL's server binaries: install them, or name their directory in POSTGRES_BIN"
        )
    return Path(path).parent


@contextmanager
def start_postgres():
    """Yield the URL of a new server, and stop it on exit."""
    bin_directory, port = find_bin_directory(), find_free_port()
    # PostgreSQL refuses to run as root, and pytest's temporary directories are private to their owner.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "password").write_text(PASSWORD)
        if user:
            shutil.chown(directory, user)
            shutil.chown(Path(directory, "password"), user)

        def run_program(name, *arguments):
            command = [bin_directory / name, "-D", "data", *arguments]
            subprocess.run(command, cwd=directory, user=user, check=True, timeout=TIMEOUT_SECONDS)

        run_program(
            "initdb",
            "--username=analyst",
            "--pwfile=password",
            "--auth=scram-sha-256",
            "--no-sync",
            "--no-locale",
            "-EUTF8",
        )
        options = f"-h 127.0.0.1 -p {port} -c unix_socket_directories= -c fsync=off"
        run_program("pg_ctl", "start", "--log=server.log", "-o", options)
        try:
            yield f"postgresql://analyst:{PASSWORD}@127.0.0.1:{port}/postgres"
        finally:
            run_program("pg_ctl", "stop", "--mode=immediate")
