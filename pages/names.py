"""The names of pages, query parameters and session-state entries."""

from enum import StrEnum, auto


class PageName(StrEnum):
    """A page's URL path, which for an audit layer is the value of `Layer`. The inventory is at the root."""

    INVENTORY = auto()
    OVERVIEW = auto()
    VERDICT = auto()
    MODELS = auto()
    DATA_QUALITY = "data-quality"
    TRANSFER = auto()
    ORACLE = auto()
    CALIBRATION = auto()
    ASSOCIATION = auto()
    CONTROL = auto()
    FEATURES = auto()
    SELECTION = auto()
    OUT_OF_TIME = "out-of-time"
    NEW_VINTAGE = "new-vintage"
    EARLY_WARNING = "early-warning"
    VINTAGE_CURVES = "vintage-curves"
    TIMELINE = auto()
    SEGMENTS = auto()
    MATURITY = auto()
    BACKTESTS = auto()
    MODEL_FILE = "model-file"
    RECALIBRATION = auto()
    WALKTHROUGH = auto()
    DECISIONS = auto()
    UPLOAD = auto()
    RUNS = auto()
    PORTFOLIOS = auto()


class QueryParameter(StrEnum):
    """A URL query parameter that several modules use. Users' bookmarks depend on the values."""

    RUN = auto()
    PORTFOLIO = auto()
    MODEL = auto()
    FAMILY = auto()


class SessionKey(StrEnum):
    """A key of `st.session_state`, or the prefix of one. A widget's key also determines its CSS class."""

    PAGES = auto()
    RUN_ID = "run"
    PICKER = auto()
    MODEL_NAME = "model name"
    IS_MODEL_PAGE = auto()
    IS_NARROW = auto()
    VIEW_DESCRIPTION = auto()
    UPLOAD_CACHE = "upload"
    PORTFOLIO_PICKER = "upload portfolio"
    PORTFOLIO_NAME = "upload portfolio name"
    INCLUDE_STABILITY = "upload stability"
    PROTOCOL_FILE = "protocol file"
    DECISION_DRAFT = "decision draft"
    RECALIBRATION_PLAN = "recalibration plan"
    ACTION_TO_COMPLETE = "action to complete"
    ACTION_TO_REOPEN = "action to reopen"
    COMPLETION_DATE = "completion date"
    ACTION_ERROR = "action error"
