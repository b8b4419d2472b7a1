"""A dashboard server, Chromium and page actions, for the browser tests and the benchmarks."""

import os
import shutil
import subprocess
import time
import urllib.request
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil
import pytest
from filelock import FileLock
from playwright.sync_api import expect, sync_playwright
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg

from pages.menu import MENU
from tests.support import COMMAND, build_environment, find_free_port

CHROMIUM_ARGUMENTS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-sync",
    "--disable-quic",
]
# In order of preference: the headless shell uses about a third less CPU time.
CHROMIUM_EXECUTABLES = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
TIMEOUT_SECONDS = 120
# Resolves once the frontend has handled the last event and every finite animation has ended.
FLUSH_FRONTEND_SCRIPT = """async () => {
    const waitForFrame = () => new Promise(resolve => requestAnimationFrame(() => setTimeout(resolve)));
    await waitForFrame();
    await waitForFrame();
    const finite = document.getAnimations().filter(
        animation => animation.playState == "running" && animation.effect.getComputedTiming().endTime < 2000
    );
    // An animation of a detached or paused element never finishes.
    const timeout = new Promise(resolve => setTimeout(resolve, 2000));
    await Promise.race([timeout, Promise.allSettled(finite.map(animation => animation.finished))]);
}"""
# Without a GPU, drawing the frames of fades and spinners takes a sixth of the browser's CPU time.
DISABLE_ANIMATIONS_SCRIPT = """{
    const sheet = new CSSStyleSheet();
    sheet.replaceSync(`*, ::before, ::after {
        animation: none !important; transition: none !important; caret-color: transparent !important;
    }`);
    document.adoptedStyleSheets = [sheet];
}"""
OVERFLOW_SCRIPT = """() => {
    const main = document.querySelector('[data-testid=stMain]');
    const controls = document.querySelector('.st-key-controls').getBoundingClientRect();
    const scroll = Math.max(main.scrollHeight - main.clientHeight, main.scrollWidth - main.clientWidth);
    const slide = document.querySelector('.st-key-slide').getBoundingClientRect();
    const chart = document.querySelector('.st-key-slide .main-svg')?.getBoundingClientRect() ?? slide;
    const misfit = Math.max(Math.abs(chart.width - slide.width), chart.bottom - slide.bottom) - 2;
    return Math.max(scroll, controls.bottom - innerHeight, misfit);
}"""
expect.set_options(timeout=TIMEOUT_SECONDS * 1000)
_pages_with_pending_rerun = set()


def wait_until(predicate, description, sleep=time.sleep):
    """Poll `predicate` until it is true. Raises TimeoutError with `description` after TIMEOUT_SECONDS."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not predicate():
        if time.monotonic() > deadline:
            raise TimeoutError(f"Timed out after {TIMEOUT_SECONDS} s waiting for {description}.")
        sleep(0.03)


@dataclass
class Server:
    """A dashboard process. On exit it is killed with its workers, and its log must hold no traceback."""

    workspace_directory: Path
    options: tuple = ()
    port: int = field(default_factory=find_free_port)
    command: list = field(default_factory=lambda: [*COMMAND, "serve"])
    environment: dict = field(default_factory=build_environment)
    port_options: tuple = ("--no-browser", "--port")
    directory: Path | None = None

    @property
    def url(self):
        return f"http://localhost:{self.port}"

    def start(self):
        self.log = self.workspace_directory.with_suffix(".log")
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [*self.command, *map(str, self.options), *self.port_options, str(self.port)],
                env=self.environment | {"VINTAGE_AUDIT_WORKSPACE": str(self.workspace_directory)},
                cwd=self.directory or self.workspace_directory.parent,
                stdout=log,
                stderr=log,
            )
        wait_until(lambda: self.process.poll() is not None or self.is_healthy(), "the server to start")
        assert self.process.poll() is None, self.log.read_text()
        return self

    def is_healthy(self):
        with suppress(OSError), urllib.request.urlopen(f"{self.url}/_stcore/health", timeout=5):
            return True
        return False

    def list_workers(self):
        return [
            process
            for process in psutil.process_iter(["cmdline"])
            if str(self.workspace_directory) in (process.info["cmdline"] or ())
        ]

    def kill_workers(self):
        for worker in self.list_workers():
            with suppress(psutil.NoSuchProcess):
                worker.kill()

    def replace_workspace(self, directory):
        """Move `directory` to the served path, and the previous workspace next to `directory`."""
        self.kill_workers()
        with FileLock(self.workspace_directory / "workspace.lock"):
            self.workspace_directory.rename(directory.with_suffix(".previous"))
            directory.rename(self.workspace_directory)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *error):
        self.kill()
        self.kill_workers()
        assert "Traceback" not in self.log.read_text(), self.log.read_text()


@contextmanager
def launch_chromium():
    """Yield a browser whose pages support `wait_for_rerun`. Skips the test if Chromium is not installed."""
    path = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, CHROMIUM_EXECUTABLES)), None)
    with sync_playwright() as playwright:
        if not (path or Path(playwright.chromium.executable_path).exists()):
            pytest.skip("needs Chromium: install it, or name it in CHROMIUM")
        browser = playwright.chromium.launch(
            executable_path=path or playwright.chromium.executable_path, args=CHROMIUM_ARGUMENTS
        )
        browser.on("context", lambda context: context.on("page", _track_reruns))
        yield browser


def _track_reruns(page):
    """Keep `page` in `_pages_with_pending_rerun` from a rerun request until its script has finished.

    The DOM cannot tell: it reports "notRunning" until the server has answered the request.
    """

    def handle_sent_frame(payload):
        message = BackMsg.FromString(payload)
        if message.HasField("rerun_script") and not message.rerun_script.is_auto_rerun:
            _pages_with_pending_rerun.add(page)

    def handle_received_frame(payload):
        message = ForwardMsg.FromString(payload)
        if (
            message.HasField("script_finished")
            and message.script_finished != message.FINISHED_EARLY_FOR_RERUN
        ):
            _pages_with_pending_rerun.discard(page)

    def handle_websocket(websocket):
        websocket.on("framesent", handle_sent_frame)
        websocket.on("framereceived", handle_received_frame)

    page.on("websocket", handle_websocket)


def wait_until_rendered(page, title=None):
    """Wait for a complete page whose heading contains `title`, assert no error, and return the main area."""
    expect(page.locator(".va-heading h1").first).to_contain_text(title or "")
    expect(page.locator('[data-test-script-state="notRunning"]')).to_be_attached()
    expect(page.locator('[data-stale="true"], [data-testid="stSkeleton"]')).to_have_count(0)
    assert not page.get_by_test_id("stException").or_(page.get_by_text("Something went wrong")).count()
    return page.get_by_test_id("stMain")


def click_menu_entry(page, title):
    """Open the page whose tab is called `title`: click its sidebar entry and, unless it is first, its tab."""
    entry, tab = next((entry, tab) for entry in MENU for tab in entry.tabs if tab.title == title)
    tab_link = page.locator(".st-key-tabs").get_by_role("link", name=title, exact=True)
    if not tab_link.count():
        label = page.get_by_text(entry.title, exact=True)
        page.get_by_test_id("stSidebar").get_by_role("link").filter(has=label).click()
        if tab is entry.tabs[0]:
            return
        wait_for_rerun(page)
    tab_link.click()


def open_address(page, url):
    """Open `url` as the browser's history does, and return the main area. A reload compiles Plotly again."""
    page.evaluate(
        "url => { history.pushState(null, '', url); dispatchEvent(new PopStateEvent('popstate')); }", url
    )
    wait_for_rerun(page)
    return page.get_by_test_id("stMain")


def select_option(page, label, option):
    wait_for_rerun(page)  # A list closes if the page moves under it, as while an expander opens.
    page.get_by_role("combobox", name=label).first.click()
    page.keyboard.press("Control+a")
    page.keyboard.insert_text(option)  # A long list renders only the options in view.
    page.get_by_role("option", name=option, exact=True).click()
    wait_for_rerun(page)


def fill_field(page, label, text):
    page.get_by_label(label, exact=True).fill(text)
    page.get_by_label(label, exact=True).press("Control+Enter")  # Enter alone does not commit a text area.
    wait_for_rerun(page)


def wait_for_rerun(page):
    """Wait until the rerun that the last action requested, if any, is rendered."""
    page.evaluate(FLUSH_FRONTEND_SCRIPT)
    wait_until(
        lambda: page not in _pages_with_pending_rerun,
        "the script to finish",
        sleep=lambda seconds: page.wait_for_timeout(seconds * 1000),  # Dispatches Playwright's events.
    )
    page.evaluate(FLUSH_FRONTEND_SCRIPT)
    wait_until_rendered(page)


def upload_files(page, *files):
    page.locator('input[type="file"]').first.set_input_files(files)


def upload_protocol(page, path):
    """Upload the protocol file `path`. "More settings" must be expanded."""
    with page.expect_response("**/_stcore/upload_file/**"):
        page.locator('input[type="file"]').last.set_input_files(path)
    expect(page.get_by_role("button", name=f"Remove {path.name}")).to_be_attached()
    wait_for_rerun(page)


def measure_overflow(page):
    """Return the pixels by which a walkthrough step exceeds the viewport: at most 0 if it fits."""
    page.evaluate(FLUSH_FRONTEND_SCRIPT)
    return page.evaluate(OVERFLOW_SCRIPT)


def click_download(page, label):
    with page.expect_download() as download_info:
        page.get_by_role("button", name=label).first.click()
    return download_info.value


def submit_audit_only(page):
    page.get_by_text("Analyse the features' stability afterwards").click()
    wait_for_rerun(page)
    page.get_by_role("button", name="Lock the protocol and run").click()
