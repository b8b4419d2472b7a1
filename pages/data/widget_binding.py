"""Binding a widget to a value that is stored outside it.

Streamlit discards a widget's state whenever a script run does not render it, as after an input error.
"""

from collections.abc import Callable
from typing import Any

import streamlit as st


def bind_widget(key: str, value: object, on_change: Callable[[Any], None]) -> dict[str, Any]:
    """Make the widget with `key` display `value` and report each edit.

    Parameters
    ----------
    key : str
        The widget's session-state key.
    value : object
        The value to display.
    on_change : callable
        Called with the edited value before the next script run.

    Returns
    -------
    dict
        Keyword arguments for the widget.
    """
    # An unconditional assignment would overwrite text that the user is still typing.
    if key not in st.session_state or st.session_state[key] != value:
        st.session_state[key] = value
    return {"key": key, "on_change": lambda: on_change(st.session_state[key])}


def render_select(
    label: str,
    options: dict[str, str],
    selected: str | None,
    on_select: Callable[..., None],
    *,
    key: str,
    **widget_options: Any,
) -> None:
    """Display `selected`, and pass each selection to `on_select`."""

    def store_selection(value: str | None) -> None:
        if value is not None:
            on_select(value)

    binding = bind_widget(f"{label} {key}", selected if selected in options else None, store_selection)
    widget_options.setdefault("width", 260)
    st.selectbox(label, list(options), format_func=options.__getitem__, **binding, **widget_options)
