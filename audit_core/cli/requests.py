"""Conversion of a command's parsed parameters to a `RunRequest`."""

import re
import shlex
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from audit_core.cli.options import split_names
from audit_core.errors import ErrorCode, InputError
from audit_core.ingestion.sources import LoanFile
from audit_core.ingestion.sql.connections import NAME_PATTERN, resolve_connection
from audit_core.loans.schema import PERFORMANCE_ROLES, SPECIAL_ROLES, SchemaOverrides
from audit_core.protocol import Protocol
from audit_core.runs.model_inputs import find_declared_files
from audit_core.runs.preparation import RunRequest
from audit_core.runs.query_requests import QUERY_PARAMETERS, add_query_snapshots
from audit_core.storage.schemas import RunKind


def build_request(kind: RunKind, parameters: Mapping[str, Any]) -> RunRequest:
    """Build a request of `kind` from `parameters`, the `params` of a `typer.Context`.

    Raises InputError if a file is missing or a value is invalid.
    """
    request = RunRequest(
        kind,
        files=[LoanFile.from_path(Path(path)) for path in parameters["files"] or ()],
        performance_files=[LoanFile.from_path(Path(path)) for path in parameters["performance"] or ()],
        overrides=_build_overrides(parameters),
        portfolio=parameters["portfolio"],
        protocol=_load_protocol(Path(path)) if (path := parameters.get("protocol")) else None,
        settings=_build_settings(parameters),
        accept_changes=parameters["accept_changes"],
        accept_data_loss=parameters["accept_data_loss"],
        command=_format_command(sys.argv[1:]),
    )
    model_files = [LoanFile.from_path(Path(path)) for path in parameters["model_file"] or ()]
    if request.protocol:
        model_files += find_declared_files(request.protocol.models, Path(parameters["protocol"]).parent)
    request = replace(request, model_files=model_files)
    return add_query_snapshots(request, **{name: parameters.get(name) for name in QUERY_PARAMETERS})


def _format_command(arguments: list[str]) -> str:
    """Return the command line for the manifest, with no password in a --connection URL."""
    words = ["vintage-audit"]
    for argument in arguments:
        words += argument.split("=", 1) if argument.startswith("--connection=") else [argument]
        if words[-2] == "--connection" and not re.fullmatch(NAME_PATTERN, words[-1]):
            words[-1] = resolve_connection(words[-1]).label
    return shlex.join(words)


def _build_overrides(parameters: Mapping[str, Any]) -> SchemaOverrides:
    rename_pairs = parameters["rename"] or ()
    for pair in rename_pairs:
        if "=" not in pair:
            raise InputError(
                f"Expected --rename NEW=OLD, not '{pair}'.", code=ErrorCode.INVALID_SETTING, value=pair
            )
    roles = {role: parameters[role] for role in (*SPECIAL_ROLES, *PERFORMANCE_ROLES)}
    scores = roles["score"] or [None]
    # One --score names only the champion, so that a portfolio keeps its challengers.
    roles["score"] = scores if len(scores) > 1 else scores[0]
    return SchemaOverrides(
        **roles,
        dpd_unit=parameters["dpd_unit"],
        **{name: split_names(parameters[name]) for name in ("exclude", "include", "numeric", "categorical")},
        outcomes={
            value: outcome
            for outcome in ("default", "repaid", "open")
            for value in split_names(parameters[f"{outcome}_values"])
        },
        special_values=_parse_numbers(split_names(parameters["special_values"])),
        day_first=parameters["day_first"],
        date_format=parameters["date_format"],
        decimal={"point": ".", "comma": ",", None: None}[parameters["decimal"]],
        renames=dict(pair.split("=", 1) for pair in rename_pairs),
    )


def _parse_numbers(texts: tuple[str, ...]) -> tuple[float, ...]:
    try:
        return tuple(float(text.replace("−", "-")) for text in texts)
    except ValueError as error:
        raise InputError(
            f"Expected --special-values such as 9999,-1, not '{','.join(texts)}'.",
            code=ErrorCode.INVALID_SETTING,
            value=texts,
        ) from error


def _build_settings(parameters: Mapping[str, Any]) -> dict[str, Any]:
    settings = {name: parameters[name] for name in Protocol.model_fields if parameters.get(name) is not None}
    if settings.get("segments"):
        settings["segments"] = split_names([settings["segments"]])
    return settings


def _load_protocol(path: Path) -> Protocol:
    if not path.is_file():
        raise InputError(f"There is no protocol file at {path}.", code=ErrorCode.FILE_NOT_FOUND, path=path)
    return Protocol.from_toml(path.read_bytes())
