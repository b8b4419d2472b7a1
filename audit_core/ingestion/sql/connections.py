"""Database connections: parsing URLs and the connections file, and redacting their passwords."""

import os
import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, quote_plus

lazy import sqlalchemy
lazy from sqlalchemy import exc

from audit_core.errors import ErrorCode, InputError

CONNECTIONS_VARIABLE = "VINTAGE_AUDIT_CONNECTIONS"
NAME_PATTERN = r"[\w-]+"
SECRET_KEY_PATTERN = r"(?i:pass|pwd|secret|token|key|credential)"
# One attribute of an ODBC or libpq string. A value in braces or quotes may contain the separator.
SECRET_ATTRIBUTE_PATTERN = (
    rf"\w*{SECRET_KEY_PATTERN}\w*\s*=\s*(?:\{{((?:[^}}]|\}}\}})*)\}}|'([^']*)'|\"([^\"]*)\"|([^;]*));?"
)
# A dataclass evaluates its annotations, which without this alias would import SQLAlchemy.
type DatabaseUrl = sqlalchemy.URL


@dataclass(frozen=True)
class Connection:
    """A database `url`, with its `name` if it is from a connections file."""

    url: DatabaseUrl = field(repr=False)
    name: str | None = None

    @property
    def label(self) -> str:
        """The name, or else the URL without its secrets. Nothing else may be stored or displayed."""
        if self.name:
            return self.name
        url = self.url
        query = {
            key: [re.sub(SECRET_ATTRIBUTE_PATTERN, "", value) for value in values]
            for key, values in url.normalized_query.items()
            if not re.search(SECRET_KEY_PATTERN, key)
        }
        host, database = (
            part and re.sub(SECRET_ATTRIBUTE_PATTERN, "", part) for part in (url.host, url.database)
        )
        return sqlalchemy.URL.create(
            url.drivername, url.username, None, host, url.port, database, query
        ).render_as_string()

    def redact_secrets(self, text: str) -> str:
        """Return `text`, such as a driver's message, without this connection's secrets."""
        secrets = {str(self.url.password or "")}
        parts = [self.url.host or "", self.url.database or ""]
        for key, values in self.url.normalized_query.items():
            parts += values
            if re.search(SECRET_KEY_PATTERN, key):
                secrets.update(values)
        for part in parts:
            secrets.update("".join(groups) for groups in re.findall(SECRET_ATTRIBUTE_PATTERN, part))
        spellings = {encode(secret) for secret in secrets if secret for encode in (str, quote, quote_plus)}
        for spelling in sorted(spellings, key=len, reverse=True):
            text = text.replace(spelling, "***")
        return text


def resolve_connection(url_or_name: str, connections_file: Path | None = None) -> Connection:
    """Parse a URL, or look up a name.

    Parameters
    ----------
    url_or_name
        A SQLAlchemy URL, or a name in `connections_file`.
    connections_file
        By default, the file in the environment variable `CONNECTIONS_VARIABLE`.

    Returns
    -------
    Connection

    Raises
    ------
    InputError
        If the URL is malformed, the name is unknown or the file is invalid.
    """
    if not re.fullmatch(NAME_PATTERN, url_or_name):
        return Connection(_parse_url(url_or_name, Path.cwd(), "The connection"))
    # Only this entry is parsed, so that another one's missing password does not affect it.
    path = _find_connections_file(connections_file)
    tables = _read_connection_tables(path) if path else {}
    if path is None or url_or_name not in tables:
        raise InputError(
            f"There is no connection named '{url_or_name}'. "
            f"Named connections: {', '.join(tables) or 'none'}.",
            code=ErrorCode.UNKNOWN_CONNECTION,
            connection=url_or_name,
        )
    return _parse_entry(url_or_name, tables[url_or_name], path)


def load_connections(path: Path | None = None) -> dict[str, Connection]:
    """Return the connections in the TOML file at `path`, by name.

    `path` defaults to the environment variable `CONNECTIONS_VARIABLE`; without either, the result is empty.
    Raises InputError if the file is unreadable or invalid.
    """
    if (path := _find_connections_file(path)) is None:
        return {}
    return {name: _parse_entry(name, table, path) for name, table in _read_connection_tables(path).items()}


def _find_connections_file(path: Path | None) -> Path | None:
    configured_path = path or os.environ.get(CONNECTIONS_VARIABLE)
    return Path(configured_path) if configured_path else None


def _read_connection_tables(path: Path) -> dict[str, object]:
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig", errors="replace"))
    except OSError as error:
        raise _create_setting_error(f"The connections file could not be read: {error.strerror}.") from None
    except tomllib.TOMLDecodeError as error:  # Its message can quote the file.
        raise _create_setting_error(f"Line {error.lineno} of {path.name} is not valid TOML.") from None
    tables = document.get("connections")
    if not isinstance(tables, dict) or not tables:
        raise _create_setting_error(f"{path.name} has no [connections.NAME] table.")
    # A name is displayed in messages, so an invalid one, such as a URL with a password, is refused first.
    if not all(re.fullmatch(NAME_PATTERN, name) for name in tables):
        raise _create_setting_error(f"Names in {path.name} may contain only letters, digits, '_' and '-'.")
    return tables


def _parse_entry(name: str, table: object, path: Path) -> Connection:
    subject = f"Connection '{name}' in {path.name}"
    match table:
        case {"url": str(text), **other_keys} if other_keys.keys() <= {"password_env"}:
            url = _parse_url(text, path.absolute().parent, subject)
        case _:
            raise _create_setting_error(f"{subject} must have the key url, and optionally password_env.")
    if "password_env" in other_keys:
        if (password := os.environ.get(str(other_keys["password_env"]))) is None:
            raise _create_setting_error(f"{subject}: the environment variable in password_env is not set.")
        url = url.set(password=password)
    return Connection(url, name)


def _parse_url(text: str, base_directory: Path, subject: str) -> sqlalchemy.URL:
    """Errors never quote `text`: the password in a malformed URL cannot be located."""
    try:
        url = sqlalchemy.make_url(re.sub(r"^postgres(?=[:+])", "postgresql", text.strip()))
    except exc.ArgumentError, ValueError:
        raise _create_setting_error(
            f"{subject} is not a URL such as postgresql://user@host/database or sqlite:///loans.db."
        ) from None
    # An unescaped '@' splits the URL inside a password, whose remainder would be displayed as the host.
    user_info = f"{url.username}:{url.password}"
    has_split_password = url.password is not None and "@" in text.split(":", 2)[2].partition("@")[2]
    if has_split_password or re.search(rf"[?;].*{SECRET_KEY_PATTERN}\w*=", user_info):
        raise _create_setting_error(f"{subject} has an '@' in a password or parameter. Write it as %40.")
    if url.get_backend_name() == "sqlite" and url.database:
        database = url.database.removeprefix("file:")
        return url.set(database=str((base_directory / Path(database).expanduser()).resolve()))
    return url


def _create_setting_error(message: str) -> InputError:
    return InputError(message, code=ErrorCode.INVALID_SETTING)
