"""`python -m audit_core.cli`."""

from audit_core.cli import run_command

run_command()
