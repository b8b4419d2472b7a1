"""Process-wide resources: the workspace, the job supervisor and the authorization config."""

import importlib
import logging
import os
import sys
import threading
from collections.abc import AsyncGenerator, Callable
from contextlib import asynccontextmanager
from functools import cache, partial
from pathlib import Path

lazy from plotly.graph_objects import Figure

from audit_core.authorization import (
    PROXY_VARIABLE,
    AuthConfig,
    find_sign_in_file,
    load_auth_config,
    reload_auth_config,
)
from audit_core.errors import InputError
from audit_core.reporting.renderers import html
from audit_core.runs.demo import plan_demo, plan_other_demo_portfolios
from audit_core.runs.supervisor import Supervisor
from audit_core.storage.schemas import Run
from audit_core.storage.workspace import Workspace
from pages.menu import TABS
from pages.names import PageName
from pages.security import secure_streamlit

# The other pages are imported after the first one is rendered, or after this long.
FIRST_PAGE_TIMEOUT_SECONDS = 5
demo_planned = threading.Event()
first_page_rendered = threading.Event()
_reload_auth_config: Callable[[], AuthConfig]


@cache
def get_supervisor() -> Supervisor:
    """Return the process's job supervisor."""
    return Supervisor(Workspace())


def get_workspace() -> Workspace:
    """Return the workspace that this process serves."""
    return get_supervisor().workspace


def is_running(run: Run) -> bool:
    """Return whether `run` has a process. True during start-up, when locked runs have none yet."""
    return not demo_planned.is_set() or get_supervisor().is_running(run)


def configure_security(app_directory: Path) -> None:
    """Fix the sign-in mode and Streamlit's options for this process; exit with code 2 if they are invalid.

    `app_directory` contains app.py and the default sign-in file, .streamlit/secrets.toml.
    """
    global _reload_auth_config
    path = find_sign_in_file(app_directory)
    try:
        initial_config = load_auth_config(path, behind_proxy=os.environ.get(PROXY_VARIABLE) == "1")
        secure_streamlit(initial_config)
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    _reload_auth_config = partial(reload_auth_config, path, initial_config)


def get_auth_config() -> AuthConfig:
    """Read the sign-in file, so that [access] changes need no restart; raise InputError if it is invalid."""
    return _reload_auth_config()


@asynccontextmanager
async def manage_lifespan(app: object) -> AsyncGenerator[None]:
    """Run the start-up tasks in background threads when the ASGI `app` starts."""
    get_supervisor()
    for task in (_run_startup_tasks, _warm_up_pages):
        threading.Thread(target=task, daemon=True).start()
    yield


def _warm_up_pages() -> None:
    """Load what the pages need: the entry pages at once, and the others without competing with them."""
    html.render_macro("brand")
    for name in (PageName.INVENTORY, PageName.OVERVIEW):
        importlib.import_module(TABS[name].module_name)
    first_page_rendered.wait(FIRST_PAGE_TIMEOUT_SECONDS)
    for tab in TABS.values():
        importlib.import_module(tab.module_name)
    # Plotly loads its validators on first use, which would delay the first page with a chart.
    Figure({"data": [{"type": "scatter"}, {"type": "bar"}], "layout": {"annotations": [{}], "shapes": [{}]}})


def _run_startup_tasks() -> None:
    try:
        get_workspace().finish_deletions()
        get_supervisor().resume_interrupted()
        get_supervisor().start_runs(plan_demo(get_workspace()))
    except Exception:
        logging.getLogger(__name__).exception("The demo could not be started.")
    demo_planned.set()
    try:
        get_supervisor().wait_for_workers()
        get_supervisor().start_runs(plan_other_demo_portfolios(get_workspace()))
    except Exception:
        logging.getLogger(__name__).exception("The early warning demo could not be started.")
