"""Sign-in settings, permissions and the validation of the listen address."""

from unittest.mock import MagicMock

import pytest
import tomli_w
from streamlit import config

from audit_core import InputError
from audit_core.authorization import (
    OIDC_SETTINGS,
    SIGN_IN_VARIABLE,
    AuthConfig,
    find_sign_in_file,
    load_auth_config,
    reload_auth_config,
)
from pages.meeting import report_downloads
from pages.security import PINNED_OPTIONS, check_ignored_secrets, get_allowed_hosts

AUTH = dict.fromkeys(OIDC_SETTINGS, "set") | {"redirect_uri": "https://reviews.example/oauth2callback"}
NOW = 1_800_000_000
CLAIMS = {"email": "analyst@risk.example", "email_verified": True, "iat": NOW}
ACCESS_LISTS = {
    "editors": ["*@risk.example", "Chair@bank.example"],
    "readers": ["*@bank.example", "trainee@risk.example"],
}


@pytest.mark.parametrize(
    ("email", "expected_permission"),
    [
        ("analyst@risk.example", "edit"),
        ("chair@BANK.example", "edit"),
        ("member@bank.example", "read"),
        ("trainee@risk.example", "read"),
        ("analyst@risk.example.other.example", None),
        ("risk.example", None),
        ("", None),
        ("someone@elsewhere.example, analyst@risk.example", None),
    ],
)
def test_permissions_follow_the_access_lists(email, expected_permission):
    assert (
        AuthConfig.from_secrets({"auth": AUTH, "access": ACCESS_LISTS}, behind_proxy=False).get_permission(
            email
        )
        == expected_permission
    )


@pytest.mark.parametrize(
    ("secrets", "expected_error"),
    [
        ({"auth": AUTH}, "require an access list"),
        ({"auth": "text", "access": ACCESS_LISTS}, "auth: "),
        ({"auth": AUTH, "access": "text"}, "access: "),
        ({"auth": AUTH | {"redirect_uri": "reviews"}, "access": ACCESS_LISTS}, "absolute URL"),
        ({"auth": AUTH, "access": ACCESS_LISTS | {"session_hours": 0}}, "session_hours"),
        ({"auth": AUTH, "access": ACCESS_LISTS | {"session_hours": float("inf")}}, "session_hours"),
        ({"auth": AUTH | {"cookie_secret": ""}, "access": ACCESS_LISTS}, "lack cookie_secret"),
        ({"auth": AUTH, "access": {"editor": ["a@bank.example"]}}, "editor: there is no such setting"),
    ],
)
def test_incomplete_settings_are_refused(secrets, expected_error):
    with pytest.raises(InputError, match=expected_error):
        AuthConfig.from_secrets(secrets, behind_proxy=False)


@pytest.mark.parametrize("address", [None, "", "0.0.0.0", "::", "reviews.example"])
def test_only_loopback_is_served_without_a_sign_in(address):
    with pytest.raises(InputError, match="--sign-in"):
        AuthConfig.from_secrets({}, behind_proxy=False).check_address(address)
    AuthConfig.from_secrets({"access": ACCESS_LISTS}, behind_proxy=True).check_address(address)


def build_oidc_config(**access_overrides):
    return AuthConfig.from_secrets(
        {"auth": AUTH, "access": ACCESS_LISTS | access_overrides}, behind_proxy=False
    )


@pytest.mark.parametrize(
    ("content", "expected_error"),
    [
        (b'[auth]\nclient_id = "reviews', "could not be read"),
        (b"\xff", "could not be read"),
        (None, "could not be read"),
        (b"", r"no \[auth\] table"),
        (tomli_w.dumps({"access": ACCESS_LISTS}).encode(), r"no \[auth\] table"),
        (tomli_w.dumps({"auth": AUTH}).encode(), "require an access list"),
    ],
)
def test_invalid_file_fails_at_start_and_on_reload(content, expected_error, tmp_path, cli):
    path = tmp_path / "sign-in.toml"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(InputError, match=expected_error):
        reload_auth_config(path, build_oidc_config())
    assert cli("serve", "--sign-in", path)[0] == 2


def test_reload_applies_access_changes_and_rejects_auth_changes(tmp_path):
    path = tmp_path / "sign-in.conf"
    path.write_text(tomli_w.dumps({"auth": AUTH, "access": ACCESS_LISTS}))
    initial = load_auth_config(path, behind_proxy=True)
    path.write_text(tomli_w.dumps({"auth": AUTH, "access": {"readers": ["*@risk.example"]}}))
    assert reload_auth_config(path, initial).authorize_request(CLAIMS, [], NOW).permission == "read"
    for tables in ({}, {"auth": AUTH | {"cookie_secret": "rotated"}}):
        path.write_text(tomli_w.dumps(tables | {"access": ACCESS_LISTS}))
        with pytest.raises(InputError, match="Restart the server"):
            reload_auth_config(path, initial)


def test_broken_link_counts_as_a_sign_in_file(tmp_path, monkeypatch):
    monkeypatch.delenv(SIGN_IN_VARIABLE, raising=False)
    assert find_sign_in_file(tmp_path) is None
    path = tmp_path / ".streamlit" / "secrets.toml"
    path.parent.mkdir()
    path.symlink_to(tmp_path / "absent.toml")
    assert find_sign_in_file(tmp_path) == path


def test_access_list_in_an_ignored_secrets_file_is_an_error(tmp_path):
    path = tmp_path / "secrets.toml"
    path.write_text(tomli_w.dumps({"auth": AUTH}))
    check_ignored_secrets([str(path), str(tmp_path / "absent.toml")])
    path.write_text(tomli_w.dumps({"auth": AUTH, "access": ACCESS_LISTS}))
    with pytest.raises(InputError, match=SIGN_IN_VARIABLE):
        check_ignored_secrets([str(path)])


def test_proxy_mode_requires_an_access_list(cli):
    exit_code, _, error_output = cli("serve", "--behind-proxy")
    assert exit_code == 2
    assert "[access]" in error_output


@pytest.mark.parametrize(
    ("header_values", "expected_permission"),
    [
        (["analyst@risk.example"], "edit"),
        (["someone@elsewhere.example"], None),
        ([], None),
        ([" "], None),
        (["analyst@risk.example", "member@bank.example"], None),
    ],
)
def test_proxy_mode_requires_one_listed_header_value(header_values, expected_permission):
    auth_config = AuthConfig.from_secrets({"access": ACCESS_LISTS}, behind_proxy=True)
    assert auth_config.authorize_request(CLAIMS, header_values, NOW).permission == expected_permission


def test_oidc_mode_ignores_the_proxy_header():
    assert build_oidc_config().authorize_request({}, ["analyst@risk.example"], NOW).permission is None


@pytest.mark.parametrize(
    ("email_verified", "expected_default", "expected_if_trusted"),
    [
        (True, "edit", "edit"),
        ("true", "edit", "edit"),
        (None, None, "edit"),
        (False, None, None),
        ("false", None, None),
        (0, None, None),
        ("", None, None),
    ],
)
def test_email_verified_claim(email_verified, expected_default, expected_if_trusted):
    claims = CLAIMS | {"email_verified": email_verified}
    assert build_oidc_config().authorize_request(claims, [], NOW).permission == expected_default
    trusting_config = build_oidc_config(trust_provider_emails=True)
    assert trusting_config.authorize_request(claims, [], NOW).permission == expected_if_trusted


@pytest.mark.parametrize(
    ("issued_at", "settings", "expected_permission"),
    [
        (NOW - 8 * 3600 + 1, {}, "edit"),
        (NOW - 8 * 3600, {}, None),
        (NOW - 8 * 3600, {"session_hours": 12}, "edit"),
        (NOW - 1800, {"session_hours": 0.5}, None),
        (None, {}, None),
        ("today", {}, None),
        (float("nan"), {}, None),
    ],
)
def test_sign_in_expires_after_session_hours(issued_at, settings, expected_permission):
    claims = CLAIMS | {"iat": issued_at, "exp": NOW + 30 * 86400}
    assert build_oidc_config(**settings).authorize_request(claims, [], NOW).permission == expected_permission


def test_allowed_hosts_follow_the_sign_in_mode():
    assert get_allowed_hosts(build_oidc_config(), "0.0.0.0") == ["reviews.example"]
    local_hosts = get_allowed_hosts(AuthConfig.from_secrets({}, behind_proxy=False), "127.0.0.2")
    assert set(local_hosts) == {"localhost", "127.0.0.1", "::1", "127.0.0.2"}


def test_every_pinned_option_exists_in_streamlit():
    # Streamlit only logs a warning for an unknown option, so a renamed one would be left unpinned.
    assert set(PINNED_OPTIONS) <= set(config.get_config_options())


@pytest.mark.parametrize("can_edit", [True, False])
def test_only_an_editor_gets_the_template_uploader(monkeypatch, can_edit):
    streamlit = MagicMock(session_state={})
    monkeypatch.setattr(report_downloads, "st", streamlit)
    monkeypatch.setattr(report_downloads.auth, "can_edit", lambda: can_edit)
    report_downloads.render_template_selector()
    assert streamlit.file_uploader.called == can_edit
