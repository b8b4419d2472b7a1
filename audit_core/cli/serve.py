"""The serve command."""

import os
import runpy
import socket
import sys
from pathlib import Path
from typing import Annotated

import typer

from audit_core.authorization import (
    PROXY_VARIABLE,
    SIGN_IN_VARIABLE,
    find_sign_in_file,
    is_loopback,
    load_auth_config,
)
from audit_core.cli.options import Scheduler, WorkspaceDirectory
from audit_core.errors import ErrorCode, InputError
lazy from audit_core.ingestion.sql.connections import CONNECTIONS_VARIABLE, load_connections
lazy from audit_core.runs.jobs import SCHEDULER_VARIABLE
lazy from audit_core.storage.workspace import WORKSPACE_VARIABLE, Workspace

PACKAGE_DIRECTORY = Path(__file__).parents[1]


def serve_dashboard(
    port: Annotated[
        int | None, typer.Option(ge=1, le=65535, description="By default 8501, or the next free one.")
    ] = None,
    host: Annotated[str, typer.Option(description="Any other address needs --sign-in.")] = "127.0.0.1",
    sign_in: Annotated[
        Path | None, typer.Option(metavar="FILE", description="OIDC settings and who may enter, as TOML.")
    ] = None,
    behind_proxy: Annotated[
        bool,
        typer.Option(
            "--behind-proxy", description="State that a proxy signs every user in. Needs --sign-in."
        ),
    ] = False,
    browser: Annotated[bool, typer.Option(description="Open a browser, where there is a screen.")] = True,
    connections: Annotated[
        Path | None, typer.Option(metavar="FILE", description="The database connections to offer, as TOML.")
    ] = None,
    scheduler: Scheduler = None,
    workspace_directory: WorkspaceDirectory = None,
) -> None:
    """Open the dashboard."""
    # The wheel carries the dashboard inside the package; a checkout has it alongside.
    app_directory = (
        PACKAGE_DIRECTORY / "dashboard"
        if (PACKAGE_DIRECTORY / "dashboard").is_dir()
        else PACKAGE_DIRECTORY.parent
    )
    sign_in = sign_in.absolute() if sign_in else find_sign_in_file(app_directory)
    auth_config = load_auth_config(sign_in, behind_proxy=behind_proxy)
    auth_config.check_address(host)
    if connections or os.environ.get(CONNECTIONS_VARIABLE):
        connections = (connections or Path(os.environ[CONNECTIONS_VARIABLE])).absolute()
        load_connections(connections)  # Raises if the file is invalid.
    workspace = Workspace(workspace_directory)
    workspace.load_snapshot()
    # The dashboard pins the security options itself, so that they also hold under `streamlit run`.
    settings = {"server.address": host}
    if host not in ("0.0.0.0", "::"):
        settings["browser.serverAddress"] = f"[{host}]" if ":" in host else host
    if port:
        _check_port_available(host, port)
        settings["server.port"] = str(port)
    if not browser or not is_loopback(host):
        settings["server.headless"] = "true"
    environment = {
        WORKSPACE_VARIABLE: str(workspace.directory),
        SCHEDULER_VARIABLE: scheduler,
        CONNECTIONS_VARIABLE: str(connections) if connections else None,
        PROXY_VARIABLE: "1" if behind_proxy else "0",
        SIGN_IN_VARIABLE: str(sign_in) if sign_in else None,
    }
    os.environ |= {name: value for name, value in environment.items() if value}
    os.chdir(app_directory)  # Another project's Streamlit settings must not apply.
    options = [f"--{name}={value}" for name, value in settings.items()]
    sys.argv = ["streamlit", "run", str(app_directory / "app.py"), *options]
    # As `python -m streamlit` would, but in this process, so that a signal reaches the server.
    runpy.run_module("streamlit", run_name="__main__")


def _check_port_available(host: str, port: int) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        raise InputError(
            f"Port {port} of {host} cannot be used: it is in use or not permitted. Choose another.",
            code=ErrorCode.INVALID_SETTING,
            host=host,
            port=port,
        ) from error
