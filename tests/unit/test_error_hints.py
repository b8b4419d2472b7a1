"""The dashboard's remedies for error codes."""

import pytest

from audit_core.errors import AmbiguityError, ErrorCode, InputError
from pages import components
from pages.data import schema_editor


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (InputError("Cause."), ("Cause.", "adverse")),
        (
            AmbiguityError("Cause.", code=ErrorCode.AMBIGUOUS_DECIMAL),
            ("Cause. Choose the decimal sign below.", "middle"),
        ),
    ],
)
def test_error_message_is_followed_by_the_hint_for_its_code(monkeypatch, error, expected):
    messages = []
    monkeypatch.setattr(components, "render_message", lambda *arguments: messages.append(arguments))
    components.render_error(error)
    assert messages == [expected]


@pytest.mark.parametrize(
    ("code", "role"),
    [
        (ErrorCode.MISSING_LABEL, "label"),
        (ErrorCode.MISSING_DATE, "date"),
        (ErrorCode.AMBIGUOUS_DATE_COLUMN, "date"),
    ],
)
def test_hint_quotes_the_label_of_the_role_widget(code, role):
    assert f"'{schema_editor.SPECIAL_ROLE_LABELS[role]}'" in components.ERROR_HINTS[code]
