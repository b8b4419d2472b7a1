"""Start-up checks, pinned options and outbound requests, on real servers whose network is mocked."""

import socket
import subprocess
import sys
import time

import pytest

from tests.browser.sign_in_support import LAUNCHERS, Deployment
from tests.browser.support import Server

FOREIGN_ORIGIN = "https://other.example"
INSECURE_CONFIG = """
[server]
enableCORS = false
enableXsrfProtection = false
corsAllowedOrigins = ["https://other.example"]
allowedHosts = ["*"]
scriptHealthCheckEnabled = true
"""
INSECURE_VARIABLES = {
    "STREAMLIT_SERVER_ENABLE_CORS": "false",
    "STREAMLIT_SERVER_ALLOWED_HOSTS": "*",
    "STREAMLIT_BROWSER_SERVER_ADDRESS": "other.example",
}


def assert_only_same_origin_connects(deployment):
    assert deployment.get_handshake_status(Origin=f"http://localhost:{deployment.port}") == 101
    assert deployment.get_handshake_status(Origin=FOREIGN_ORIGIN) == 403
    assert deployment.get_handshake_status(Origin=FOREIGN_ORIGIN, Host="other.example") == 403


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_user_configuration_cannot_weaken_the_server(launcher, tmp_path):
    deployment = Deployment(tmp_path, launcher)
    config_path = deployment.user_config_directory / "config.toml"
    config_path.write_text(INSECURE_CONFIG)
    # Streamlit exports the top-level values of a secrets file as environment variables.
    (deployment.user_config_directory / "secrets.toml").write_text('VINTAGE_AUDIT_BEHIND_PROXY = "1"')
    deployment.variables |= INSECURE_VARIABLES
    with deployment.build_server():
        assert_only_same_origin_connects(deployment)
        assert deployment.get_status("/media/absent.csv") == 404
        config_path.write_text(f"{INSECURE_CONFIG}\nrunOnSave = false")
        time.sleep(1)  # Streamlit polls its configuration files every 0.2 s.
        assert_only_same_origin_connects(deployment)


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_server_on_all_interfaces_makes_no_outbound_request(launcher, tmp_path):
    deployment = Deployment(tmp_path, launcher)
    deployment.write_sign_in_file()
    deployment.variables |= {"STREAMLIT_BROWSER_SERVER_ADDRESS": ""}
    with deployment.build_server(host="0.0.0.0"):
        assert deployment.network_log.read_text() == "", "start-up banner"
        assert deployment.get_handshake_status(Origin=FOREIGN_ORIGIN) == 403
        assert deployment.network_log.read_text() == "", "origin check"


def test_network_mock_logs_and_blocks_a_connection(tmp_path):
    deployment = Deployment(tmp_path, "serve")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        command = [sys.executable, "-c", f"import socket; socket.create_connection({address})"]
        result = subprocess.run(command, env=deployment.variables, capture_output=True, text=True, timeout=60)
    assert "blocked by the network mock" in result.stderr
    assert deployment.network_log.read_text() == f"socket.connect {address}\n"


def test_file_guard_and_sign_in_file_hold_under_streamlit_variables(tmp_path, monkeypatch):
    deployment = Deployment(tmp_path, "streamlit")
    deployment.write_sign_in_file()
    deployment.variables |= {
        "STREAMLIT_SECRETS_FILES": str(tmp_path / "absent.toml"),
        "STREAMLIT_SERVER_BASE_URL_PATH": "static",
    }
    monkeypatch.setattr(Server, "url", f"http://localhost:{deployment.port}/static")
    with deployment.build_server():
        assert deployment.get_status("/static/media/absent.csv") == 403


@pytest.mark.parametrize(
    ("sign_in_text", "options", "expected_error"),
    [
        ('[auth]\nclient_id = "reviews', {}, "could not be read"),
        (None, {"behind_proxy": True}, "require an access list"),
        (None, {"host": "0.0.0.0"}, "would show the loans"),
    ],
)
def test_streamlit_run_exits_on_unsafe_settings(sign_in_text, options, expected_error, tmp_path):
    deployment = Deployment(tmp_path, "streamlit")
    if sign_in_text:
        deployment.sign_in_path.write_text(sign_in_text)
    server = deployment.build_server(**options)
    with pytest.raises(AssertionError, match=expected_error), server:
        pass
    assert server.process.returncode == 2
    assert "Traceback" not in server.log.read_text()
