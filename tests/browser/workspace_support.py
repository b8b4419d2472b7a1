"""Workspaces in which a server does not start the demo."""

import atexit
import shutil
from functools import cache
from tempfile import TemporaryDirectory

from audit_core.runs.demo import plan_demo
from audit_core.runs.jobs import Job
from audit_core.storage.workspace import Workspace


@cache
def _build_template():
    """Generate the demo's loans once per process. The directory is removed at exit."""
    template = TemporaryDirectory(delete=False)
    atexit.register(template.cleanup)
    workspace = Workspace(template.name)
    for run in plan_demo(workspace):
        Job(workspace, run.id).request_cancellation()
    return template.name


def create_idle_workspace(directory):
    """Create a workspace in `directory` whose demo runs are cancelled, and return `directory`."""
    shutil.copytree(_build_template(), directory)
    return directory
