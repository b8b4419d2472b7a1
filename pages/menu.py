"""The sidebar's entries and their tabs. A page's module is imported when it is first rendered."""

import pkgutil
from dataclasses import dataclass

from audit_core.audit.names import Layer
from pages.names import PageName


@dataclass(frozen=True)
class Tab:
    """A page with its own URL. `renderer` is "module:function" under `pages`, called with `arguments`."""

    name: PageName
    title: str
    renderer: str
    arguments: tuple[object, ...] = ()
    # False if the page is about a whole run or the workspace.
    is_model_page: bool = True

    @property
    def module_name(self) -> str:
        """The absolute name of the renderer's module."""
        return f"pages.{self.renderer.partition(':')[0]}"

    def render_page(self) -> None:
        """Import and call the renderer."""
        pkgutil.resolve_name(f"pages.{self.renderer}")(*self.arguments)


@dataclass(frozen=True)
class MenuEntry:
    """A sidebar link with a Material `icon`. It opens the first of `tabs`."""

    title: str
    icon: str
    tabs: tuple[Tab, ...]


def _create_layer_tab(layer: Layer, title: str) -> Tab:
    return Tab(PageName(layer), title, "review.layers:render_page", (layer,))


def _create_run_tab(name: PageName, title: str, renderer: str) -> Tab:
    return Tab(name, title, renderer, is_model_page=False)


MENU = (
    MenuEntry(
        "Inventory", "home", (_create_run_tab(PageName.INVENTORY, "Inventory", "home.inventory:render_page"),)
    ),
    MenuEntry(
        "Overview",
        "dashboard",
        (
            Tab(PageName.OVERVIEW, "Overview", "review.overview:render_page"),
            Tab(PageName.VERDICT, "Verdict and rules A–G", "review.verdict:render_page"),
            _create_run_tab(PageName.MODELS, "Champion and challenger", "review.models:render_page"),
        ),
    ),
    MenuEntry(
        "Performance",
        "leaderboard",
        (
            _create_layer_tab(Layer.TRANSFER, "Discriminatory power"),
            _create_layer_tab(Layer.CALIBRATION, "Calibration"),
            Tab(PageName.BACKTESTS, "Backtests", "monitor.breakdowns:render_backtests_page"),
            Tab(PageName.SEGMENTS, "Segments", "monitor.breakdowns:render_segments_page"),
            Tab(PageName.TIMELINE, "Timeline", "monitor.breakdowns:render_timeline_page"),
            Tab(PageName.RECALIBRATION, "Recalibration", "monitor.recalibration:render_page"),
        ),
    ),
    MenuEntry(
        "Drift",
        "compare_arrows",
        (
            Tab(PageName.NEW_VINTAGE, "Population check", "monitor.new_vintage:render_page"),
            Tab(PageName.MATURITY, "Maturity and cause", "monitor.maturity:render_page"),
            _create_layer_tab(Layer.ASSOCIATION, "Feature–label stability"),
            _create_layer_tab(Layer.ORACLE, "Oracle gap"),
            _create_layer_tab(Layer.CONTROL, "Positive control"),
        ),
    ),
    MenuEntry(
        "Delinquency",
        "notifications",
        (
            Tab(PageName.EARLY_WARNING, "Early warning", "monitor.performance:render_early_warning_page"),
            Tab(PageName.VINTAGE_CURVES, "Vintage curves", "monitor.performance:render_curves_page"),
        ),
    ),
    MenuEntry(
        "Features",
        "scatter_plot",
        (
            _create_run_tab(PageName.FEATURES, "Quadrants", "features.quadrants:render_page"),
            _create_run_tab(PageName.SELECTION, "Selection", "features.selection:render_page"),
            _create_run_tab(
                PageName.OUT_OF_TIME, "Out of time", "features.selection:render_out_of_time_page"
            ),
        ),
    ),
    MenuEntry(
        "Committee",
        "history_edu",
        (
            _create_run_tab(PageName.DECISIONS, "Decisions and pack", "meeting.decisions:render_page"),
            _create_run_tab(PageName.WALKTHROUGH, "Walkthrough", "meeting.walkthrough:render_page"),
        ),
    ),
    MenuEntry(
        "Data",
        "database",
        (
            _create_run_tab(PageName.UPLOAD, "Upload", "data.upload:render_page"),
            Tab(PageName.DATA_QUALITY, "Data quality", "review.data_quality:render_page"),
            Tab(PageName.MODEL_FILE, "Model file", "monitor.model_file:render_page"),
            _create_run_tab(PageName.RUNS, "Runs", "data.runs:render_page"),
            _create_run_tab(PageName.PORTFOLIOS, "Portfolios", "data.portfolios:render_page"),
        ),
    ),
)
TABS = {tab.name: tab for entry in MENU for tab in entry.tabs}


def find_menu_entry(name: PageName) -> MenuEntry:
    """Return the sidebar entry that has the page `name` as a tab."""
    return next(entry for entry in MENU if TABS[name] in entry.tabs)
