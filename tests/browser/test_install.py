"""The dashboard from a wheel, from a Git URL and under `streamlit run`."""

import os
import shutil
import subprocess
import sys

import psutil
import pytest
from playwright.sync_api import expect

from tests.browser.support import Server, open_address, wait_until_rendered
from tests.support import ROOT

SOURCES = ("audit_core", "pages", ".streamlit", "app.py", "pyproject.toml", "README.md")


def build_clean_environment():
    return {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def run_process(*command, **options):
    subprocess.run(
        list(map(str, command)), check=True, capture_output=True, env=build_clean_environment(), **options
    )


def install_package(requirement, directory):
    """Install `requirement` into `directory`, and return the contents of its package by relative path."""
    options = "--no-index", "--no-deps", "--no-build-isolation", "--no-compile"
    run_process(sys.executable, "-m", "pip", "install", *options, "--target", directory, requirement)
    assert {path.name for path in directory.iterdir() if path.suffix != ".dist-info"} == {"audit_core", "bin"}
    paths = (path for path in (directory / "audit_core").rglob("*") if path.is_file())
    return {path.relative_to(directory): path.read_bytes() for path in paths}


@pytest.fixture
def source_directory(tmp_path):
    directory = tmp_path / "source"
    directory.mkdir()
    for name in SOURCES:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, directory / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, directory / name)
    return directory


@pytest.fixture
def wheel_contents(source_directory, tmp_path):
    """The files of the wheel, which is installed in `tmp_path`/site."""
    command = sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path
    run_process(*command, cwd=source_directory)
    return install_package(next(tmp_path.glob("*.whl")), tmp_path / "site")


@pytest.fixture
def wheel_options(wheel_contents, source_directory, tmp_path):
    """The `Server` options of the installed wheel, whose files must equal those installed from a Git URL."""
    if shutil.which("git"):
        for arguments in (
            "init",
            "add .",
            "-c user.name=Test -c user.email=test@example.org commit -m Source",
        ):
            run_process("git", *arguments.split(), cwd=source_directory)
        assert install_package(f"git+{source_directory.as_uri()}", tmp_path / "git_site") == wheel_contents
    shutil.rmtree(source_directory)
    return {
        "command": [tmp_path / "site/bin/vintage-audit"],
        "environment": build_clean_environment() | {"PYTHONPATH": str(tmp_path / "site")},
    }


@pytest.fixture
def streamlit_options():
    return {
        "command": [sys.executable, "-m", "streamlit", "run", "app.py"],
        "environment": build_clean_environment(),
        "directory": ROOT,
        "port_options": ("--server.headless=true", "--server.port"),
    }


@pytest.mark.parametrize("kind", ["wheel", "streamlit"])
def test_each_installation_serves_the_dashboard_on_loopback(
    kind, audit_result, idle_workspace_directory, open_url, request
):
    with Server(idle_workspace_directory, **request.getfixturevalue(f"{kind}_options")) as server:
        # The `open_url` fixture fails a test whose page contacts another host, as usage statistics would.
        page = open_url(f"{server.url}/features")
        expect(wait_until_rendered(page)).to_contain_text("No feature analysis has been run")
        if kind == "wheel":  # A background job must find the installed package too.
            page.get_by_role("button", name="Run the feature analysis").click()
            expect(page.locator(".va-finding")).to_contain_text("structurally unstable")
        open_address(page, f"{server.url}/overview")
        expect(wait_until_rendered(page)).to_contain_text(audit_result.headline)
        assert page.evaluate("getComputedStyle(document.documentElement).fontSize") == "15px"
        connections = psutil.Process(server.process.pid).net_connections()
        assert {
            connection.laddr.ip for connection in connections if connection.status == psutil.CONN_LISTEN
        } == {"127.0.0.1"}
