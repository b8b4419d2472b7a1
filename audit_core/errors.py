"""Expected failures. Their messages are written for the user."""

from enum import StrEnum, auto
from typing import Any

from pydantic import ValidationError

# In place of pydantic's messages that name Python types.
VALIDATION_MESSAGES = {
    "extra_forbidden": "there is no such setting",
    "tuple_type": "expected a list",
    "string_pattern_mismatch": "expected an email address or *@domain",
}


class ErrorCode(StrEnum):
    """The kind of an expected failure. Each interface maps a code to its own remedy."""

    INVALID_INPUT = auto()
    INVALID_SETTING = auto()
    FILE_NOT_FOUND = auto()
    UNREADABLE_FILE = auto()
    MALFORMED_TABLE = auto()
    LIMIT_EXCEEDED = auto()
    UNKNOWN_CONNECTION = auto()
    MISSING_DRIVER = auto()
    CONNECTION_FAILED = auto()
    QUERY_FAILED = auto()
    UNKNOWN_COLUMN = auto()
    INVALID_COLUMN = auto()
    AMBIGUOUS_LABEL = auto()
    AMBIGUOUS_DATE_ORDER = auto()
    AMBIGUOUS_DATE_FORMAT = auto()
    AMBIGUOUS_DECIMAL = auto()
    AMBIGUOUS_DATE_COLUMN = auto()
    AMBIGUOUS_WEIGHT = auto()
    AMBIGUOUS_DPD_UNIT = auto()
    MISSING_PERFORMANCE_COLUMN = auto()
    NO_COMMON_ID = auto()
    MISSING_AS_OF = auto()
    PERFORMANCE_TABLE = auto()
    AMBIGUOUS_SCORE_KIND = auto()
    MISSING_LABEL = auto()
    MISSING_DATE = auto()
    INVALID_SCORE = auto()
    CONFLICTING_ROWS = auto()
    SCHEMA_CHANGED = auto()
    DATA_LOSS = auto()
    INVALID_VINTAGE = auto()
    INSUFFICIENT_DATA = auto()
    UNKNOWN_PORTFOLIO = auto()
    UNKNOWN_RUN = auto()
    RUN_NOT_FINISHED = auto()
    CONCURRENT_CHANGE = auto()
    INVALID_DECISION = auto()
    ACCESS_DENIED = auto()
    INVALID_AUTH_CONFIG = auto()
    CLUSTER_UNAVAILABLE = auto()
    DOWNLOAD_FAILED = auto()
    WORKSPACE_UNAVAILABLE = auto()
    CORRUPT_DATA = auto()
    DISK_FULL = auto()
    CANCELLED = auto()


class VintageAuditError(Exception):
    """Base class of every failure that an interface reports as a message, without a traceback.

    Parameters
    ----------
    message : str
        The cause. It names no command-line option, keyword argument or widget.
    code : ErrorCode, optional
        By default, the class's own.
    **parameters
        The values that the message mentions, for an interface's remedy.
    """

    code = ErrorCode.INVALID_INPUT

    def __init__(self, message: str, *, code: ErrorCode | None = None, **parameters: Any) -> None:
        super().__init__(message)
        self.code = code or self.code
        self.parameters = parameters


class WorkspaceError(VintageAuditError):
    """The workspace is missing a file, locked or not accessible."""

    code = ErrorCode.WORKSPACE_UNAVAILABLE


class CorruptDatabaseError(WorkspaceError):
    """A DuckDB file cannot be read."""

    code = ErrorCode.CORRUPT_DATA


class DiskFullError(VintageAuditError):
    """A write failed for lack of disk space or quota."""

    code = ErrorCode.DISK_FULL


class RunCancelledError(VintageAuditError):
    """A user cancelled the run."""

    def __init__(self) -> None:
        super().__init__("The run was cancelled. Its finished fits are kept.", code=ErrorCode.CANCELLED)


class InputError(VintageAuditError, ValueError):
    """A file or a setting cannot be used; the message says why."""

    @staticmethod
    def from_validation_error(error: ValidationError) -> InputError:
        """Convert pydantic's `error` to a message that names each invalid setting."""
        messages = []
        for detail in error.errors():
            reason = VALIDATION_MESSAGES.get(detail["type"], detail["msg"].removeprefix("Value error, "))
            messages.append(f"{'.'.join(map(str, detail['loc']))}: {reason}".lstrip(": "))
        return InputError(f"A setting is not valid. {'; '.join(messages)}.", code=ErrorCode.INVALID_SETTING)


class AmbiguityError(InputError):
    """The input can be read in more than one way. `code` identifies the question to ask."""
