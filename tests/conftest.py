import gc

import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

from audit_core import Drift, generate_loans, parallel
from audit_core.cli import main
from audit_core.storage.workspace import WORKSPACE_VARIABLE
from tests.support import QUICK_PROTOCOL, extract_format_1_workspace

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
gc.set_threshold(parallel.GC_THRESHOLD)


@pytest.fixture(autouse=True)
def workspace_directory(tmp_path, monkeypatch):
    """Point the workspace variable at a temporary directory, so that no test uses the user's workspace."""
    monkeypatch.setenv(WORKSPACE_VARIABLE, str(tmp_path / "workspace"))
    return tmp_path / "workspace"


@pytest.fixture(autouse=True, scope="session")
def single_worker():
    """The test processes occupy the cores already, and a spy sees only the fits of its own process."""
    with pytest.MonkeyPatch.context() as patch, threadpool_limits(1, user_api="blas"):
        patch.setattr(parallel, "MAX_WORKER_COUNT", 1)
        # For subprocesses and libraries that load later. Idle BLAS threads spin on the other core.
        patch.setenv("OPENBLAS_NUM_THREADS", "1")
        yield


@pytest.fixture(scope="session")
def loan_frame():
    """Two small vintages with a lender's PD. The default rate is 1.5 times higher in the second."""
    return generate_loans({2013: 5000, 2014: 5000}, drift=Drift(rate_factor=1.5), score=True)


@pytest.fixture
def loan_file(loan_frame, tmp_path):
    loan_frame.to_csv(tmp_path / "book.csv", index=False)
    return tmp_path / "book.csv"


@pytest.fixture
def quick_protocol_file(tmp_path):
    (tmp_path / "quick.toml").write_text(QUICK_PROTOCOL.to_toml())
    return tmp_path / "quick.toml"


@pytest.fixture
def cli(capsys):
    """Runs a command in this process and returns its exit code, standard output and standard error."""

    def run_cli(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
        return exit_info.value.code, *capsys.readouterr()

    return run_cli


@pytest.fixture
def format_1_workspace(workspace_directory):
    """This test's workspace, with the contents of the format 1 fixture."""
    return extract_format_1_workspace(workspace_directory)
