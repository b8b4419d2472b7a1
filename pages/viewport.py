"""Whether the browser's window is narrow, which the server needs to lay out a chart's labels."""

import streamlit as st

from pages.names import SessionKey

# The width below which Streamlit's sidebar covers the page.
MAX_NARROW_WIDTH_PIXELS = 768
SCRIPT = """
export default ({ data, setStateValue }) => {
    const query = matchMedia(`(max-width: ${data.maxWidth}px)`);
    // Each report reruns the page, so a wide window makes none.
    const reportWidth = () => query.matches !== data.isNarrow && setStateValue("is_narrow", query.matches);
    const collapseSidebar = event => {
        if (query.matches && event.target.closest("[data-testid=stSidebar] a"))
            document.querySelector("[data-testid=stSidebarCollapseButton] button")?.click();
    };
    reportWidth();
    query.onchange = reportWidth;
    document.body.onclick = collapseSidebar;
};
"""


def track_width() -> None:
    """Mount the script that reports a narrow window, and there closes the sidebar after a link is clicked."""

    def store_width() -> None:
        st.session_state[SessionKey.IS_NARROW] = bool(st.session_state["viewport"].get("is_narrow"))

    st.components.v2.component("viewport", js=SCRIPT)(
        key="viewport",
        data={"maxWidth": MAX_NARROW_WIDTH_PIXELS, "isNarrow": is_narrow()},
        on_is_narrow_change=store_width,
    )


def is_narrow() -> bool:
    """Return whether the window is at most `MAX_NARROW_WIDTH_PIXELS` wide."""
    return bool(st.session_state.get(SessionKey.IS_NARROW))
