import shutil

import pytest

from audit_core import run_audit
from audit_core.protocol import StabilitySettings
from tests.browser.support import DISABLE_ANIMATIONS_SCRIPT, TIMEOUT_SECONDS, Server, launch_chromium
from tests.browser.workspace_support import create_idle_workspace
from tests.support import QUICK_PROTOCOL

LOCAL_URL_PREFIXES = ("http://localhost:", "file:", "blob:", "data:")
# A navigation that the page itself starts keeps the renderer process, and with it the compiled scripts.
RESET_PAGE_SCRIPT = """() => {
    if (location.protocol == "http:") [localStorage, sessionStorage].forEach(storage => storage.clear());
    setTimeout(() => { location.href = "about:blank"; });
}"""


@pytest.fixture(scope="session")
def browser():
    with launch_chromium() as browser:
        yield browser


@pytest.fixture(scope="session")
def page_pool():
    """Idle pages. A new page takes three times the CPU time to load, compiling Streamlit and Plotly."""
    return []


@pytest.fixture
def open_url(browser, page_pool):
    """Opens a URL in a separate, emptied context. A request to another host fails the test."""
    pages, requested_urls = [], []

    def record_request(request):
        requested_urls.append(request.url)

    def create_page():
        context = browser.new_context()
        context.add_init_script(DISABLE_ANIMATIONS_SCRIPT)
        return context.new_page()

    def open_page(
        url, *, width=1440, height=900, color_scheme="light", extra_http_headers=None, offline=False
    ):
        page = page_pool.pop() if page_pool else create_page()
        pages.append(page)
        page.set_default_timeout(TIMEOUT_SECONDS * 1000)
        page.set_viewport_size({"width": width, "height": height})
        page.emulate_media(color_scheme=color_scheme, reduced_motion="reduce")
        page.context.clear_cookies()
        page.context.set_extra_http_headers(extra_http_headers or {})
        page.context.set_offline(offline)
        page.on("request", record_request)
        page.goto(url)
        return page

    yield open_page
    for page in reversed(pages):
        page.remove_listener("request", record_request)
        page.mouse.move(0, 0)
        page.evaluate(RESET_PAGE_SCRIPT)
        page.wait_for_url("about:blank")
        page_pool.append(page)
    assert not [url for url in requested_urls if not url.startswith(LOCAL_URL_PREFIXES)]


@pytest.fixture(scope="session")
def session_server(tmp_path_factory):
    with Server(create_idle_workspace(tmp_path_factory.mktemp("shared_server") / "workspace")) as server:
        yield server


@pytest.fixture(scope="session")
def stored_audit(loan_frame, tmp_path_factory):
    """An idle workspace with an audit of the portfolio Retail, and its result. Tests use copies."""
    directory = create_idle_workspace(tmp_path_factory.mktemp("stored_audit") / "workspace")
    protocol = QUICK_PROTOCOL.copy_with(stability=StabilitySettings(model="logreg"))
    return directory, run_audit(
        loan_frame, protocol=protocol, score="pd", workspace=directory, portfolio="Retail"
    )


@pytest.fixture
def shared_server(session_server, tmp_path):
    """A running server on a fresh workspace. Starting one and loading its scripts takes seconds."""
    session_server.replace_workspace(create_idle_workspace(tmp_path / "fresh_workspace"))
    yield session_server
    session_server.kill_workers()


@pytest.fixture
def idle_workspace_directory(request, workspace_directory):
    """A fresh workspace whose demo runs are cancelled: the shared server's, if the test uses that."""
    if "shared_server" in request.fixturenames:
        return request.getfixturevalue("shared_server").workspace_directory
    return create_idle_workspace(workspace_directory)


@pytest.fixture
def audit_result(stored_audit, idle_workspace_directory):
    """The result of `stored_audit`, which is copied into this test's workspace."""
    directory, result = stored_audit
    shutil.copytree(directory, idle_workspace_directory, dirs_exist_ok=True)
    return result
