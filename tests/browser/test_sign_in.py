"""Sign-in against an OIDC provider on loopback, under `vintage-audit serve` and `streamlit run`."""

import time
from urllib.parse import urljoin

import pytest
import tomli_w
from playwright.sync_api import expect

from audit_core.storage.workspace import Workspace
from tests.browser.sign_in_support import ACCESS, LAUNCHERS, Deployment, build_auth, run_provider
from tests.browser.support import (
    Server,
    click_download,
    click_menu_entry,
    fill_field,
    upload_files,
    wait_until_rendered,
)
from tests.support import find_free_port


@pytest.fixture(scope="module")
def provider():
    with run_provider() as server:
        yield server


@pytest.fixture(scope="module", params=LAUNCHERS)
def running_deployment(request, provider, tmp_path_factory):
    deployment = Deployment(tmp_path_factory.mktemp(request.param), request.param, provider.server_port)
    deployment.write_sign_in_file()
    # Neither may replace the sign-in file, or override a claim.
    user_secrets_path = deployment.user_config_directory / "secrets.toml"
    user_secrets_path.write_text('[access]\neditors = ["*@elsewhere.example"]')
    (deployment.user_config_directory / "config.toml").write_text(
        """server.trustedUserHeaders = '{"X-Name": "name"}'"""
    )
    with deployment.build_server() as server:
        deployment.url = server.url
        yield deployment


@pytest.fixture
def deployment(running_deployment):
    running_deployment.write_sign_in_file()
    return running_deployment


def sign_in(page, provider, **overrides):
    """Sign in as an editor. A claim whose override is None is omitted from the token."""
    claims = {"email": "analyst@bank.example", "email_verified": True, "name": "Test account"} | overrides
    provider.claims = {name: value for name, value in claims.items() if value is not None}
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_role("button", name="Sign out")).to_be_attached()
    return page


def assert_admitted(page):
    expect(page.get_by_test_id("stSidebar")).to_contain_text("Signed in as")
    # 404 is Streamlit's own response, so the request passed the guard.
    assert page.request.get(urljoin(page.url, "/media/absent.csv")).status == 404


def assert_refused(page, reason):
    expect(wait_until_rendered(page)).to_contain_text(reason)
    expect(page.get_by_test_id("stSidebar").get_by_role("link")).to_have_count(0)
    assert_file_transfers_refused(page)


def assert_file_transfers_refused(page):
    download_response = page.request.get(urljoin(page.url, "/media/absent.csv"))
    assert download_response.status == 403
    upload_response = page.request.put(urljoin(page.url, "/_stcore/upload_file/session/file"))
    assert upload_response.text() == "You may not do this."


def test_invalid_sign_in_file_suspends_access_until_repaired(deployment, provider, open_url):
    editor = sign_in(open_url(deployment.url), provider)
    deployment.sign_in_path.write_text(deployment.sign_in_path.read_text().replace('"', "", 1))
    anonymous = open_url(deployment.url)
    assert_refused(anonymous, "access is suspended")
    assert str(deployment.sign_in_path) not in anonymous.content()
    assert "could not be read" in (deployment.directory / "workspace.log").read_text()
    assert_file_transfers_refused(editor)

    deployment.write_sign_in_file()
    editor.reload()
    assert_admitted(editor)


def test_missing_email_verified_claim_requires_the_trust_setting(deployment, provider, open_url):
    page = sign_in(open_url(deployment.url), provider, email_verified=None)
    assert_refused(page, "trust_provider_emails = true")
    deployment.write_sign_in_file(trust_provider_emails=True)
    page.reload()
    assert_admitted(page)


def test_expired_sign_in_is_refused_and_can_be_renewed(deployment, provider, open_url):
    issued_at = int(time.time()) - 9 * 3600
    provider.claims = {"email": "analyst@bank.example", "email_verified": True, "iat": issued_at}
    page = open_url(deployment.url)
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_text("Your sign-in has expired")).to_be_visible()
    deployment.write_sign_in_file(session_hours=10)
    page.reload()
    assert_admitted(page)
    wait_until_rendered(page)
    deployment.write_sign_in_file()  # The default of 8 hours applies to the open session.
    assert_file_transfers_refused(page)
    click_menu_entry(page, "Overview")
    assert_refused(page, "Your sign-in has expired")
    assert_admitted(sign_in(page, provider))


def test_user_level_files_grant_no_access(deployment, provider, open_url):
    page = open_url(deployment.url, extra_http_headers={"X-Name": "Header value"})
    assert_refused(sign_in(page, provider, email="someone@elsewhere.example"), "not on the list")
    expect(wait_until_rendered(page)).to_contain_text("Signed in as Test account")


def test_sign_in_file_with_another_suffix_requires_sign_in(tmp_path, open_url):
    deployment = Deployment(tmp_path, "serve")
    deployment.sign_in_path = tmp_path / "sign-in.conf"
    deployment.write_sign_in_file()
    with deployment.build_server() as server:
        assert_refused(open_url(server.url), "Sign in to see the reviews")


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_proxy_mode_requires_a_listed_identity_header(launcher, tmp_path, open_url):
    deployment = Deployment(tmp_path, launcher)
    deployment.sign_in_path.write_text(tomli_w.dumps({"access": ACCESS}))
    with deployment.build_server(behind_proxy=True) as server:
        assert_refused(open_url(server.url), "X-Forwarded-Email header")
        page = open_url(server.url, extra_http_headers={"X-Forwarded-Email": "analyst@bank.example"})
        assert_admitted(page)
        deployment.sign_in_path.write_text("[access]")
        page.reload()
        assert_refused(page, "access is suspended")


def test_unlisted_users_have_no_access_and_readers_have_no_write_access(
    audit_result, idle_workspace_directory, provider, open_url, tmp_path, loan_file
):
    port, sign_in_path = find_free_port(), tmp_path / "sign-in.toml"
    sign_in_path.write_text(tomli_w.dumps({"auth": build_auth(port, provider.server_port), "access": ACCESS}))

    with Server(idle_workspace_directory, ("--sign-in", sign_in_path), port) as server:
        anonymous = open_url(f"{server.url}/runs")
        # One check precedes every page. The last two are modules of pages/, which Streamlit could serve.
        for name in ("overview", "walkthrough", "upload", "auth", "components"):
            anonymous.goto(f"{server.url}/{name}?run={audit_result.run}")
            expect(wait_until_rendered(anonymous)).to_contain_text("Sign in to see the reviews")
            assert "Retail" not in anonymous.content()
        refused_page = open_url("about:blank")
        for reason, claims in {
            "has not verified": {"email_verified": False},
            "not on the list": {"email": "someone@elsewhere.example"},
        }.items():
            refused_page.context.clear_cookies()
            refused_page.goto(server.url)
            sign_in(refused_page, provider, **claims)
            refused_page.goto(f"{server.url}/runs")
            expect(wait_until_rendered(refused_page)).to_contain_text(reason)
            assert "Retail" not in refused_page.content()

        reader = sign_in(open_url(server.url), provider, email="member@bank.example")
        click_menu_entry(reader, "Overview")
        expect(reader.locator(".va-hero")).to_contain_text(audit_result.headline)
        for title in ("Upload", "Runs", "Portfolios", "Quadrants", "Decisions and pack"):
            click_menu_entry(reader, title)
            main = wait_until_rendered(reader, title)
            labels = " ".join(main.get_by_role("button").all_inner_texts())
            assert not [word for word in ("Delete", "Record", "Run the", "Resume", "Lock") if word in labels]
            assert not main.locator('input[type="file"]').count()
        download = click_download(reader, "Pack for the minutes")
        assert b"Retail" in download.path().read_bytes()
        assert [page.request.get(download.url).status for page in (anonymous, refused_page)] == [403, 403]
        upload_response = reader.request.put(f"{server.url}/_stcore/upload_file/a/b")
        assert (upload_response.status, upload_response.text()) == (403, "You may not do this.")
        assert reader.request.get(download.url).status == 200
        original_settings = sign_in_path.read_text()
        sign_in_path.write_text(original_settings.replace("*@bank.example", "other@bank.example"))
        assert reader.request.get(download.url).status == 403

        anonymous.goto(server.url)
        editor = sign_in(anonymous, provider)
        click_menu_entry(editor, "Decisions and pack")
        fill_field(editor, "Reason", "As advised")
        editor.get_by_role("button", name="Record the decision").click()
        expect(editor.locator(".va-finding")).to_contain_text("decided to recalibrate")
        click_menu_entry(editor, "Upload")
        wait_until_rendered(editor, "Upload")
        upload_files(editor, loan_file)
        expect(editor.locator(".va-finding")).to_contain_text("10,000 loans")
    assert (
        Workspace(idle_workspace_directory).load_snapshot().decisions[0].signed_in
        == "Test account (analyst@bank.example)"
    )
