"""Streamlit options and secrets that no other configuration file or environment variable can override."""

import secrets
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import streamlit as st
from streamlit import config, net_util
from streamlit.web import bootstrap

from audit_core.authorization import SIGN_IN_VARIABLE, AuthConfig, read_sign_in_file
from audit_core.errors import ErrorCode, InputError

PINNED_OPTIONS: dict[str, Any] = {
    # Cross-origin access. Streamlit also accepts `browser.serverAddress` as an origin.
    "server.enableCORS": True,
    "server.corsAllowedOrigins": [],
    "browser.serverAddress": "localhost",
    "client.allowedOrigins": [],
    "server.enableXsrfProtection": True,
    "server.xsrfCookieSameSite": "lax",
    "server.xsrfCookiePartitioned": False,
    # Other sources of identity and of secrets.
    "server.trustedUserHeaders": {},
    "secrets.files": [],
    # Endpoints and debug messages that have no access check.
    "server.enableAgentApi": False,
    "server.enableStaticServing": False,
    "server.scriptHealthCheckEnabled": False,
    "server.unsafeMetricsUserAttributes": [],
    "global.developmentMode": False,
    "global.e2eTest": False,
    # Information disclosure.
    "browser.gatherUsageStats": False,
    "client.showErrorDetails": "none",
    "client.showErrorLinks": False,
    "client.toolbarMode": "viewer",
}


def get_allowed_hosts(auth_config: AuthConfig, address: str) -> list[str]:
    """Return the Host values for which a server on `address` accepts a WebSocket (against DNS rebinding)."""
    if auth_config.behind_proxy:
        return ["*"]
    return (
        [auth_config.redirect_host]
        if auth_config.redirect_host
        else ["localhost", "127.0.0.1", "::1", address]
    )


def check_ignored_secrets(paths: Iterable[str]) -> None:
    """Raise InputError if one of Streamlit's secrets files, `paths`, has [access] or is unreadable.

    The dashboard does not use these files. Starting without sign-in would ignore the operator's list.
    """
    for path in map(Path, paths):
        if path.is_file() and "access" in read_sign_in_file(path):
            raise InputError(
                f"{path} has an [access] table, but is not the dashboard's sign-in file. "
                f"Pass it with --sign-in, or set {SIGN_IN_VARIABLE} to its path.",
                code=ErrorCode.INVALID_AUTH_CONFIG,
                path=path,
            )


def secure_streamlit(auth_config: AuthConfig) -> None:
    """Pin Streamlit's options and secrets for `auth_config`, and disable its IP address lookups.

    Call it before Streamlit builds its routes. Raises InputError if the server would be left unprotected.
    """
    address = st.get_option("server.address")
    auth_config.check_address(address)
    if not auth_config.requires_identity:
        check_ignored_secrets(st.get_option("secrets.files"))
    # Streamlit reloads all options when any config.toml changes, which would discard the pinned values.
    bootstrap.load_config_options = lambda flag_options: None
    options = PINNED_OPTIONS | {
        "server.allowedHosts": get_allowed_hosts(auth_config, address),
        "server.cookieSecret": auth_config.auth["cookie_secret"] if auth_config.auth else secrets.token_hex(),
    }
    for name, value in options.items():
        config.set_option(name, value)
    if auth_config.auth:
        st.secrets.merge_programmatic_secrets({"auth": auth_config.auth})
    # The origin check calls these for each unknown origin, and no option disables them. The start-up
    # banner is printed before this module is imported: see `browser.serverAddress` in config.toml.
    net_util.get_internal_ip = net_util.get_external_ip = lambda: None  # type: ignore[assignment]
