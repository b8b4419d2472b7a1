"""Authentication, and the authorization of sessions and file requests."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import streamlit as st
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from streamlit.url_util import make_url_path

from audit_core.authorization import Authorization
from audit_core.errors import ErrorCode, InputError
from audit_core.hashing import hash_values
from pages import components, resources

READ_ONLY = "You may read this workspace, but not change it."
INVALID_SETTINGS = (
    "The sign-in settings cannot be used, so access is suspended. "
    "Ask whoever runs this dashboard: the server's log has the details."
)
# The claims of each admitted browser, by the hash of its sign-in cookies.
_claims_by_cookie: dict[str, dict[str, Any]] = {}


def admit_visitor() -> bool:
    """Return whether the session may read the workspace. If not, render the reason or the sign-in button."""
    authorization = _authorize_session()
    if authorization.permission:
        if claims := _get_claims():
            _claims_by_cookie[_hash_cookies(st.context.cookies)] = claims
        return True
    components.render_macro("heading", "Vintage Audit", "", [])
    if authorization.needs_sign_in:
        components.render_text(authorization.message)
        st.button("Sign in", on_click=st.login, type="primary")
    else:
        components.render_message(authorization.message, "adverse")
        render_account()
    return False


def can_edit() -> bool:
    """Return whether the session may change the workspace."""
    return _authorize_session().permission == "edit"


def require_editor() -> None:
    """Raise InputError unless the session may edit. Call it at each write: dialogs skip `admit_visitor`."""
    authorization = _authorize_session()
    if authorization.permission != "edit":
        raise InputError(authorization.message or READ_ONLY, code=ErrorCode.ACCESS_DENIED)


def get_user_name() -> str | None:
    """Return the signed-in user's name and email address, or None for an anonymous session."""
    email, display_name = _authorize_session().email, _get_claims().get("name")
    return f"{display_name} ({email})" if display_name and email else email


def render_account() -> None:
    """Render the signed-in user's name and the sign-out button."""
    if user_name := get_user_name():
        suffix = ", read only" if _authorize_session().permission == "read" else ""
        components.render_text(f"Signed in as {user_name}{suffix}", "va-muted va-small")
    if _get_claims():
        st.button("Sign out", on_click=_sign_out)


def _sign_out() -> None:
    _claims_by_cookie.pop(_hash_cookies(st.context.cookies), None)
    st.logout()


def _get_claims() -> dict[str, Any]:
    return st.user.to_dict() if st.user.get("is_logged_in") is True else {}


def _authorize_session() -> Authorization:
    return _authorize_request(_get_claims(), st.context.headers.get_all)


def _authorize_request(
    claims: Mapping[str, Any], get_header_values: Callable[[str], Sequence[str]]
) -> Authorization:
    try:
        auth_config = resources.get_auth_config()
    except InputError as error:
        # The error names paths and settings, which an anonymous visitor must not see.
        _log_settings_error(str(error))
        return Authorization(message=INVALID_SETTINGS)
    _log_settings_error.cache_clear()
    return auth_config.authorize_request(
        claims, get_header_values(auth_config.access.proxy_header), time.time()
    )


@lru_cache(maxsize=1)  # One log line per error, not per request.
def _log_settings_error(message: str) -> None:
    logging.getLogger(__name__).error("Access is suspended. %s", message)


def _hash_cookies(cookies: Mapping[str, str]) -> str:
    return hash_values(sorted(pair for pair in cookies.items() if pair[0].startswith("_streamlit_user")))


class FileGuard:
    """Authorizes each download and upload, which Streamlit serves to anyone who has the URL."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app
        base_path = st.get_option("server.baseUrlPath")
        self.upload_prefix = make_url_path(base_path, "_stcore/upload_file")
        self.download_prefix = make_url_path(base_path, "media")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and scope["path"].startswith((self.upload_prefix, self.download_prefix)):
            request = HTTPConnection(scope)
            claims = _claims_by_cookie.get(_hash_cookies(request.cookies), {})
            right = _authorize_request(claims, request.headers.getlist).permission
            if right is None or (scope["path"].startswith(self.upload_prefix) and right != "edit"):
                await PlainTextResponse("You may not do this.", status_code=403)(scope, receive, send)
                return
        await self.app(scope, receive, send)
