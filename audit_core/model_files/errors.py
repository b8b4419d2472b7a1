"""The error that every loader raises."""

from audit_core.errors import ErrorCode, InputError


def create_model_error(file_name: str, cause: str) -> InputError:
    """Return the error for the model file `file_name`. `cause` is the predicate of the sentence."""
    return InputError(
        f"The model file {file_name} {cause}", code=ErrorCode.UNREADABLE_FILE, file_name=file_name
    )
