"""The dashboard's menu, and what its entry pages import."""

import subprocess
import sys

from audit_core.monitoring.verdict import Cause
from audit_core.reporting.summary_cards import CAUSES
from pages.menu import MENU, TABS
from pages.names import PageName
from pages.review.overview import CAUSE_PAGES
from tests.support import ROOT

# Users have bookmarks of these.
PUBLISHED_PATHS = """overview verdict models data-quality transfer oracle calibration association control
features selection out-of-time new-vintage early-warning vintage-curves timeline segments maturity backtests
model-file recalibration walkthrough decisions upload runs portfolios"""


def test_every_page_is_one_tab_of_at_most_eight_entries():
    assert len(MENU) <= 8
    assert sorted(tab.name for entry in MENU for tab in entry.tabs) == sorted(PageName)


def test_published_paths_have_pages():
    assert set(PUBLISHED_PATHS.split()) <= TABS.keys()


def test_every_cause_has_a_card_and_a_page():
    assert CAUSES.keys() == set(Cause)
    assert CAUSE_PAGES.keys() == set(Cause)


def test_only_a_cause_in_the_default_rate_opens_the_maturity_page():
    causes = {cause for cause, page in CAUSE_PAGES.items() if page == PageName.MATURITY}
    assert causes == {Cause.DEFAULT_RATE_CHANGE, Cause.NO_CHANGE}
    assert CAUSE_PAGES[Cause.SCORE_SCALE] == PageName.CALIBRATION
    assert CAUSE_PAGES[Cause.DISCRIMINATION_LOSS] == PageName.TRANSFER


def test_entry_pages_import_no_slow_library():
    script = "import sys, app, pages.home.inventory, pages.review.overview; print(*sys.modules)"
    process = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, check=True, timeout=120
    )
    assert not {"sklearn", "scipy.stats", "shap", "sqlalchemy", "docx", "pptx"} & set(process.stdout.split())
