"""An OIDC provider on loopback, and a dashboard server whose network is mocked."""

import json
import shutil
import sys
import threading
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from os import pathsep
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

import tomli_w
from joserfc import jwt
from joserfc.jwk import RSAKey

from tests.browser.support import Server
from tests.browser.workspace_support import create_idle_workspace
from tests.support import COMMAND, ROOT, build_environment, find_free_port

LAUNCHERS = ("serve", "streamlit")
ACCESS = {"editors": ["analyst@bank.example"], "readers": ["*@bank.example"]}


class Provider(BaseHTTPRequestHandler):
    """Issues an ID token with the claims in `server.claims`."""

    key = RSAKey.generate_key(2048, {"kid": "only"})

    def do_GET(self):
        url, issuer = urlsplit(self.path), f"http://localhost:{self.server.server_port}"
        query = dict(parse_qsl(url.query))
        if url.path == "/authorize":
            self.server.issued = self.server.claims | {
                "iss": issuer,
                "aud": query["client_id"],
                "nonce": query["nonce"],
            }
            self.send_response(302)
            self.send_header(
                "Location", f"{query['redirect_uri']}?{urlencode({'code': 'x', 'state': query['state']})}"
            )
            self.end_headers()
        elif url.path == "/keys":
            self.send_json({"keys": [self.key.as_dict(private=False)]})
        else:
            endpoints = {"authorization_endpoint": "authorize", "token_endpoint": "token", "jwks_uri": "keys"}
            self.send_json(
                {"issuer": issuer, **{name: f"{issuer}/{path}" for name, path in endpoints.items()}}
            )

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        claims = {"sub": "1", "iat": int(time.time()), "exp": int(time.time()) + 600} | self.server.issued
        token = jwt.encode({"alg": "RS256", "kid": "only"}, claims, self.key)
        self.send_json({"access_token": "x", "token_type": "Bearer", "id_token": token})

    def send_json(self, document):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())


@contextmanager
def run_provider():
    with ThreadingHTTPServer(("127.0.0.1", 0), Provider) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def build_auth(port, provider_port):
    return {
        "redirect_uri": f"http://localhost:{port}/oauth2callback",
        "cookie_secret": "a secret that is long enough for this test",
        "client_id": "reviews",
        "client_secret": "secret",
        "server_metadata_url": f"http://localhost:{provider_port}/.well-known/openid-configuration",
    }


class Deployment:
    """The files and environment of one server under `directory`, started by one of LAUNCHERS."""

    def __init__(self, directory, launcher, provider_port=0):
        self.directory, self.launcher, self.port = directory, launcher, find_free_port()
        self.auth = build_auth(self.port, provider_port)
        self.user_config_directory = directory / "home" / ".streamlit"
        self.user_config_directory.mkdir(parents=True)
        (directory / ".streamlit").mkdir()
        for name in ("app.py", ".streamlit/config.toml"):
            shutil.copy(ROOT / name, directory / name)
        self.sign_in_path = directory / ("sign-in.toml" if launcher == "serve" else ".streamlit/secrets.toml")
        self.network_log = directory / "network.log"
        self.network_log.touch()
        self.variables = {
            name: value for name, value in build_environment().items() if not name.lower().endswith("_proxy")
        } | {
            "HOME": str(directory / "home"),
            "PYTHONPATH": f"{Path(__file__).with_name('network_mock')}{pathsep}{ROOT}",
            "MOCK_NETWORK_LOG": str(self.network_log),
            "MOCK_NETWORK_ALLOWED_PORT": str(provider_port),
        }

    def write_sign_in_file(self, **access_overrides):
        self.sign_in_path.write_text(tomli_w.dumps({"auth": self.auth, "access": ACCESS | access_overrides}))

    def build_server(self, *, host=None, behind_proxy=False):
        workspace_directory = create_idle_workspace(self.directory / "workspace")
        variables = dict(self.variables)
        if self.launcher == "serve":
            command, port_options = [*COMMAND, "serve"], ("--no-browser", "--port")
            command += ["--host", host] if host else []
            command += ["--behind-proxy"] if behind_proxy else []
            command += ["--sign-in", str(self.sign_in_path)] if self.sign_in_path.exists() else []
        else:
            command = [sys.executable, "-m", "streamlit", "run", "app.py"]
            command += [f"--server.address={host}"] if host else []
            port_options = ("--server.headless=true", "--server.port")
            variables |= {"VINTAGE_AUDIT_BEHIND_PROXY": "1"} if behind_proxy else {}
        return Server(
            workspace_directory,
            port=self.port,
            command=command,
            environment=variables,
            port_options=port_options,
        )

    def get_status(self, path, headers=None, method="GET"):
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=30)) as connection:
            connection.request(method, path, headers={"Host": f"localhost:{self.port}"} | (headers or {}))
            return connection.getresponse().status

    def get_handshake_status(self, **headers):
        """Return the status of a WebSocket handshake: 101 if accepted, 403 if refused."""
        upgrade_headers = {
            "Connection": "Upgrade",
            "Upgrade": "websocket",
            "Sec-WebSocket-Version": "13",
            "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA==",
        }
        return self.get_status("/_stcore/stream", upgrade_headers | headers)
