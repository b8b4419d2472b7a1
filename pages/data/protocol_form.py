"""The protocol form: vintages, preset and optional settings."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import streamlit as st
from streamlit.runtime.uploaded_file_manager import UploadedFile

from audit_core.errors import ErrorCode, InputError
from audit_core.ingestion.inference.model_columns import apply_model_definitions
from audit_core.loans.as_of import apply_as_of
from audit_core.loans.dataset import LoanDataset
from audit_core.loans.development import suggest_reference
from audit_core.loans.schema import SchemaOverrides, normalize_name
from audit_core.loans.vintages import (
    ALL_LOANS,
    infer_period_length,
    list_vintages,
    suggest_target,
)
from audit_core.model_files.pairing import fill_score_columns
from audit_core.protocol import ModelDefinition, Protocol
from audit_core.reporting import labels
from audit_core.reporting.sections.backtests import SCORE_KIND_LABELS
from audit_core.runs.dispatch import resolve_model_definitions
from audit_core.runs.preparation import PreparedRun, RunRequest
from pages import components
from pages.data.model_form import ModelEdits, render_model_settings
from pages.data.widget_binding import bind_widget
from pages.names import SessionKey

PRESET_LABELS = {"standard": "Standard (recommended)", "paper": "Paper: as published, and much slower"}
RANGE_HELP = "You can also type a quarter, a month or a range: 2013Q4, 2013-12, 2010..2012."
SETTING_LABELS = {
    "source": "Reference vintage",
    "target": "Review vintage",
    "preset": "Preset",
    "segments": "Two segments to compare",
    "control_features": "Two features for the positive control",
    "as_of": "File drawn as of",
    "default_dpd": "Default: days past due",
    "default_horizon": "Default: within months of origination",
    "score_kind": "Your score is",
    "score_horizon": "Your PD's horizon, in months",
    "outcome_horizon": "The outcome's horizon, in months",
    "development": "Your score's development sample",
    "approved_gini": "Your score's approved Gini",
    "lgd": "Loss given default",
    "pd_cutoff": "PD cut-off for approval",
}
# By protocol setting: the field of the champion's definition that takes precedence over it.
CHAMPION_FIELDS = {
    "score_kind": "kind",
    "score_horizon": "horizon",
    "development": "development",
    "approved_gini": "approved_gini",
}


@dataclass
class ProtocolEdits:
    """The user's input. `values` override `file`, which overrides the portfolio's stored protocol."""

    values: dict[str, Any] = field(default_factory=dict)
    file: UploadedFile | None = None
    models: ModelEdits = field(default_factory=dict)

    def apply_file_models(self, overrides: SchemaOverrides) -> SchemaOverrides:
        """Return `overrides` with the columns of the models in `file`, wherever they name none."""
        return apply_model_definitions(overrides, fill_score_columns(self.read_file_models()))

    def read_file_models(self) -> tuple[ModelDefinition, ...]:
        """Return the models that `file` declares."""
        with suppress(InputError):  # `render_form` reports an invalid file.
            if self.file:
                return Protocol.from_toml(self.file.getvalue()).models
        return ()

    def bind_setting(self, name: str, default: object, *, width: int = 260) -> dict[str, Any]:
        """Return the widget arguments for the setting `name`, which displays `default` until edited."""
        value = self.values.get(name, default)
        binding = bind_widget(f"protocol {name}", value, partial(self.values.__setitem__, name))
        return {"label": SETTING_LABELS[name], "width": width, **binding}


def render_form(prepared_run: PreparedRun, request: RunRequest, edits: ProtocolEdits) -> Protocol:
    """Render the protocol form.

    Parameters
    ----------
    prepared_run : PreparedRun
        The ingested loans, which determine the options.
    request : RunRequest
        Determines the default protocol.
    edits : ProtocolEdits
        The session's input, updated in place.

    Returns
    -------
    Protocol
        The protocol with `edits` applied.

    Raises
    ------
    InputError
        If the protocol file or a setting is invalid.
    """
    loans, main_container = prepared_run.ingestion.loans, st.container(horizontal=True)
    with st.expander("More settings", icon=":material/tune:"):
        advanced_container = st.container(horizontal=True)
        models_container = st.container()
        _render_file_uploader(edits)
    protocol = (
        Protocol.from_toml(edits.file.getvalue()) if edits.file else prepared_run.resolve_protocol(request)
    )
    models = resolve_model_definitions(loans, protocol)
    shared_horizon = protocol.score_horizon
    if models:
        protocol = protocol.copy_with(models=models if protocol.models else ()).select_model(models[0].name)
    with models_container:
        definitions = [
            render_model_settings(model, edits.models, is_champion=model is models[0]) for model in models
        ]
    # Rendered first, so that an invalid development sample, on which the reference depends, can be corrected.
    with advanced_container:
        settings = _render_settings(loans, protocol, edits)
    with main_container:
        windows = _render_vintages(loans, protocol, edits)
        preset = st.selectbox(
            options=list(PRESET_LABELS),
            format_func=PRESET_LABELS.__getitem__,
            **edits.bind_setting("preset", protocol.preset, width=300),
        )
    for name, options in _list_pair_options(loans).items():
        settings[name] = _validate_pair(name, settings[name], options)
    edited_protocol = protocol.copy_with(**dict.fromkeys([*windows, *settings])).apply_settings(
        preset=preset, **windows, **settings
    )
    if protocol.models or definitions != [model.model_dump() for model in models]:
        edited_protocol = _apply_definitions(edited_protocol, definitions, shared_horizon)
    overridden_labels = [
        f"'{SETTING_LABELS[name]}'"
        for name in edits.values
        if getattr(protocol, name) not in (None, getattr(edited_protocol, name))
    ]
    if edits.file and overridden_labels:
        components.render_message(
            f"Your entries override the protocol file for {', '.join(overridden_labels)}."
        )
    return edited_protocol


def _apply_definitions(
    protocol: Protocol, definitions: list[dict[str, Any]], shared_horizon: int | None
) -> Protocol:
    """Return `protocol` with `definitions`. A setting that the champion's definition has is moved to it."""
    if not definitions:
        return protocol.copy_with(models=())
    champion, *challengers = definitions
    moved = {setting: name for setting, name in CHAMPION_FIELDS.items() if champion[name] is not None}
    champion = champion | {name: getattr(protocol, setting) for setting, name in moved.items()}
    # Challengers inherit `score_horizon`, so the champion's own horizon must not stay in it.
    if "score_horizon" in moved:
        protocol = protocol.copy_with(score_horizon=shared_horizon)
    return protocol.apply_settings(models=[champion, *challengers])


def _render_file_uploader(edits: ProtocolEdits) -> None:
    displayed_file = st.file_uploader(
        "A protocol file, to set thresholds and models too",
        type="toml",
        max_upload_size=1,
        key=SessionKey.PROTOCOL_FILE,
        on_change=lambda: setattr(edits, "file", st.session_state[SessionKey.PROTOCOL_FILE]),
    )
    # An uploader comes back empty after a script run that did not render it, and cannot be refilled.
    if edits.file and not displayed_file:
        with st.container(horizontal=True, vertical_alignment="center"):
            components.render_text(f"The protocol file {edits.file.name} applies.")
            st.button("Remove the protocol file", on_click=partial(setattr, edits, "file", None))


def _render_vintages(loans: LoanDataset, protocol: Protocol, edits: ProtocolEdits) -> dict[str, str | None]:
    # The widgets of these settings come later, and an error here would hide them. Locking the run reports it.
    with suppress(InputError):
        names = edits.values.keys() & {"as_of", "score_horizon"}
        loans = apply_as_of(loans, protocol.apply_settings(**{name: edits.values[name] for name in names}))
    target = protocol.target or suggest_target(loans, protocol.source)
    source = protocol.source or suggest_reference(
        loans, target, edits.values.get("development", protocol.development)
    )
    vintages = [*list_vintages(loans), *list_vintages(loans, infer_period_length(loans))]
    windows = {}
    for name, default in (("source", source), ("target", target)):
        # An empty window would be filled in at lock time, so a cleared one displays its default.
        if not edits.values.get(name):
            edits.values.pop(name, None)
        options = list(dict.fromkeys(filter(None, [*vintages, default, edits.values.get(name)])))
        windows[name] = st.selectbox(
            options=options,
            index=None,
            format_func=labels.format_vintage,
            help=RANGE_HELP,
            placeholder="No later vintage",
            accept_new_options=True,
            disabled=options == [ALL_LOANS],
            **edits.bind_setting(name, default),
        )
    return windows


def _list_pair_options(loans: LoanDataset) -> dict[str, list[str]]:
    segment = loans.schema.segment
    return {
        "segments": list(loans.get_column(segment).cat.categories) if segment else [],
        "control_features": list(loans.features.select_dtypes("number").columns),
    }


def _validate_pair(name: str, selected: list[str], options: list[str]) -> tuple[str, ...] | None:
    location = f"'{SETTING_LABELS[name]}', under More settings"
    for value in selected:
        if normalize_name(value) not in map(normalize_name, options):
            raise InputError(
                f"'{value}' is not available with these columns. Remove it from {location}.",
                code=ErrorCode.INVALID_SETTING,
                setting=name,
                value=value,
            )
    if len(selected) == 1:
        raise InputError(
            f"Only '{selected[0]}' is selected in {location}. Select two, or none.",
            code=ErrorCode.INVALID_SETTING,
            setting=name,
            value=selected[0],
        )
    return tuple(selected) or None


def _render_outcome_horizon(protocol: Protocol, edits: ProtocolEdits) -> str | None:
    default = None if protocol.outcome_horizon is None else str(protocol.outcome_horizon)
    options = dict.fromkeys(
        filter(None, ["lifetime", "12", "24", "36", default, edits.values.get("outcome_horizon")])
    )
    return st.selectbox(
        options=list(options),
        index=None,
        accept_new_options=True,
        placeholder="That of your PD",
        **edits.bind_setting("outcome_horizon", default),
    )


def _render_settings(loans: LoanDataset, protocol: Protocol, edits: ProtocolEdits) -> dict[str, Any]:
    def bind_optional_setting(name: str, placeholder: str) -> dict[str, Any]:
        return {"placeholder": placeholder, **edits.bind_setting(name, getattr(protocol, name))}

    def render_pair(name: str, placeholder: str) -> list[str]:
        default = list(getattr(protocol, name) or ())
        options = list(dict.fromkeys([*_list_pair_options(loans)[name], *edits.values.get(name, default)]))
        return st.multiselect(
            options=options, max_selections=2, placeholder=placeholder, **edits.bind_setting(name, default)
        )

    def render_fraction(name: str, placeholder: str, **options: Any) -> float | None:
        # The protocol validates the range: a narrower one here would reject valid stored values.
        return st.number_input(value=None, format="%g", **options, **bind_optional_setting(name, placeholder))

    return {
        "segments": render_pair("segments", "The two largest"),
        "control_features": render_pair("control_features", "The two strongest"),
        "as_of": st.text_input(value=None, **bind_optional_setting("as_of", "Its latest date")) or None,
        "score_kind": st.selectbox(
            options=list(SCORE_KIND_LABELS),
            index=None,
            format_func=SCORE_KIND_LABELS.__getitem__,
            **bind_optional_setting("score_kind", "Told from its values"),
        ),
        "score_horizon": st.number_input(
            min_value=1,
            max_value=600,
            value=None,
            **bind_optional_setting("score_horizon", "That of the outcome"),
        ),
        "outcome_horizon": _render_outcome_horizon(protocol, edits),
        "development": st.text_input(
            value=None,
            help="The vintage that the score was fitted on. A fall from it is optimism, not drift.",
            **bind_optional_setting("development", "Such as 2008..2009"),
        )
        or None,
        "approved_gini": render_fraction(
            "approved_gini", "Such as 0.45", min_value=0.0, max_value=1.0, step=0.01
        ),
        "lgd": render_fraction("lgd", "Such as 0.45", min_value=0.0, max_value=1.0, step=0.05),
        "pd_cutoff": render_fraction("pd_cutoff", "Such as 0.10", min_value=0.0, max_value=1.0, step=0.01),
    }
