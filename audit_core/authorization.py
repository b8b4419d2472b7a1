"""Sign-in settings, access lists and the validation of the listen address."""

import math
import os
import tomllib
from collections.abc import Mapping, Sequence
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, ValidationError

from audit_core.base import FrozenModel
from audit_core.errors import ErrorCode, InputError

PROXY_VARIABLE = "VINTAGE_AUDIT_BEHIND_PROXY"
SIGN_IN_VARIABLE = "VINTAGE_AUDIT_SIGN_IN"
OIDC_SETTINGS = ("redirect_uri", "cookie_secret", "client_id", "client_secret", "server_metadata_url")
Permission = Literal["edit", "read"]


AccessEntry = Annotated[str, Field(pattern=r"^\s*[^@\s]+@[^@\s]+\s*$")]


class AccessList(FrozenModel):
    """The [access] table. Each entry of `editors` and `readers` is an email address, or `*@domain`."""

    editors: tuple[AccessEntry, ...] = ()
    readers: tuple[AccessEntry, ...] = ()
    proxy_header: str = Field("X-Forwarded-Email", min_length=1)
    trust_provider_emails: bool = False
    session_hours: float = Field(8, gt=0, allow_inf_nan=False)


class Authorization(FrozenModel):
    """The result of an access check. If `permission` is None, `message` says why."""

    permission: Permission | None = None
    email: str | None = None
    message: str = ""
    needs_sign_in: bool = False


class AuthConfig(FrozenModel):
    """The sign-in settings. Build them with `from_secrets` or `load_auth_config`, which validate them."""

    auth: dict[str, Any] | None = Field(None, repr=False)
    access: AccessList = Field(default_factory=AccessList)
    behind_proxy: bool = False

    @classmethod
    def from_secrets(cls, tables: Mapping[str, Any], *, behind_proxy: bool) -> Self:
        """Validate the [auth] and [access] `tables`; raise InputError if invalid or incomplete."""
        known_tables = {name: tables[name] for name in ("auth", "access") if name in tables}
        try:
            auth_config = cls(**known_tables, behind_proxy=behind_proxy)
        except ValidationError as error:
            raise InputError.from_validation_error(error) from error
        if auth_config.auth is not None:
            _validate_auth(auth_config.auth)
        if auth_config.requires_identity and not (auth_config.access.editors or auth_config.access.readers):
            raise InputError(
                "Sign-in and --behind-proxy require an access list. "
                "List editors or readers under [access] in the sign-in file (--sign-in FILE).",
                code=ErrorCode.INVALID_AUTH_CONFIG,
            )
        return auth_config

    @property
    def uses_oidc(self) -> bool:
        """Whether OIDC sign-in is configured."""
        return self.auth is not None

    @property
    def requires_identity(self) -> bool:
        """Whether anonymous visitors are refused."""
        return self.uses_oidc or self.behind_proxy

    @property
    def redirect_host(self) -> str | None:
        """The host of the OIDC `redirect_uri`, or None without OIDC."""
        return urlsplit(self.auth["redirect_uri"]).hostname if self.auth else None

    def check_address(self, address: str | None) -> None:
        """Raise InputError if `address` is not loopback and visitors are anonymous."""
        if not (is_loopback(address) or self.requires_identity):
            raise InputError(
                f"Listening on {address or 'every address'} would show the loans to anyone who can reach it. "
                "Add --sign-in FILE and, if a proxy signs every user in, --behind-proxy.",
                code=ErrorCode.INVALID_AUTH_CONFIG,
                address=address,
            )

    def get_permission(self, email: str) -> Permission | None:
        """Look `email` up in the access list. An address outranks its domain; at a tie, "read" applies."""
        address = email.strip().lower()
        if address.count("@") != 1:  # A proxy can join repeated headers with commas.
            return None
        entries_by_permission: dict[Permission, tuple[str, ...]] = {
            "read": self.access.readers,
            "edit": self.access.editors,
        }
        for entry in (address, f"*@{address.partition('@')[2]}"):
            for permission, entries in entries_by_permission.items():
                if entry in (listed_entry.strip().lower() for listed_entry in entries):
                    return permission
        return None

    def get_expiry_time(self, claims: Mapping[str, Any]) -> float:
        """Return the Unix time at which a sign-in expires: -inf if `claims` has no numeric `iat`."""
        issued_at = claims.get("iat")
        if not isinstance(issued_at, int | float) or not math.isfinite(issued_at):
            return -math.inf
        return issued_at + self.access.session_hours * 3600

    def authorize_request(
        self, claims: Mapping[str, Any], header_values: Sequence[str], now: float
    ) -> Authorization:
        """Decide what a visitor may do.

        Parameters
        ----------
        claims
            The ID token's claims; empty if the visitor has not signed in.
        header_values
            Every value of the request's `proxy_header`.
        now
            The current Unix time.

        Returns
        -------
        Authorization
            The visitor's permission, or the reason for the refusal.
        """
        if self.uses_oidc:
            return self._authorize_claims(claims, now)
        if not self.behind_proxy:
            return Authorization(permission="edit")
        if len(header_values) != 1 or not header_values[0].strip():
            return _build_refusal(
                f"The proxy must send exactly one non-empty {self.access.proxy_header} header."
            )
        return self._authorize_email(header_values[0])

    def _authorize_claims(self, claims: Mapping[str, Any], now: float) -> Authorization:
        if not claims:
            return Authorization(message="Sign in to see the reviews.", needs_sign_in=True)
        if now >= self.get_expiry_time(claims):
            return Authorization(message="Your sign-in has expired. Sign in again.", needs_sign_in=True)
        email, verified = str(claims.get("email") or ""), claims.get("email_verified")
        if not email:
            return _build_refusal("The sign-in provider sent no email claim.")
        if verified is None and not self.access.trust_provider_emails:
            return _build_refusal(
                f"The sign-in provider sent no email_verified claim for {email}. If its addresses are "
                "trusted, the sign-in file needs trust_provider_emails = true under [access].",
                email,
            )
        # Some providers send the boolean as a string.
        if verified is not None and str(verified).lower() != "true":
            return _build_refusal(f"The sign-in provider has not verified {email}.", email)
        return self._authorize_email(email)

    def _authorize_email(self, email: str) -> Authorization:
        if permission := self.get_permission(email):
            return Authorization(permission=permission, email=email)
        return _build_refusal(f"{email} is not on the list of people who may enter.", email)


def _build_refusal(reason: str, email: str | None = None) -> Authorization:
    return Authorization(email=email, message=f"{reason} Ask whoever runs this dashboard.")


def _validate_auth(auth: Mapping[str, Any]) -> None:
    if missing := [name for name in OIDC_SETTINGS if not (isinstance(auth.get(name), str) and auth[name])]:
        raise InputError(
            f"The sign-in settings lack {', '.join(missing)} under [auth], as non-empty text.",
            code=ErrorCode.INVALID_AUTH_CONFIG,
            missing=missing,
        )
    try:
        host = urlsplit(auth["redirect_uri"]).hostname
    except ValueError:
        host = None
    if not host:
        raise InputError(
            f"redirect_uri under [auth] must be an absolute URL, not {auth['redirect_uri']!r}.",
            code=ErrorCode.INVALID_AUTH_CONFIG,
            redirect_uri=auth["redirect_uri"],
        )


def find_sign_in_file(app_directory: Path) -> Path | None:
    """Return the path in SIGN_IN_VARIABLE, else `app_directory`'s secrets.toml if present, else None."""
    if configured_path := os.environ.get(SIGN_IN_VARIABLE):
        return Path(configured_path).absolute()
    default_path = app_directory / ".streamlit" / "secrets.toml"
    # A broken symbolic link is an unreadable file, not an absent one.
    return default_path if default_path.exists(follow_symlinks=False) else None


def read_sign_in_file(path: Path) -> dict[str, Any]:
    """Parse `path` as TOML, whatever its suffix; raise InputError if that fails."""
    try:
        return tomllib.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise InputError(
            f"The sign-in file {path} could not be read: {error}.",
            code=ErrorCode.INVALID_AUTH_CONFIG,
            path=path,
        ) from error


def load_auth_config(path: Path | None, *, behind_proxy: bool) -> AuthConfig:
    """Read and validate the sign-in settings.

    Parameters
    ----------
    path
        The sign-in file, or None if there is none.
    behind_proxy
        Whether a proxy authenticates every visitor.

    Returns
    -------
    AuthConfig
        Settings that admit anonymous visitors only if `path` is None and `behind_proxy` is false.

    Raises
    ------
    InputError
        If the file is unreadable, invalid or incomplete.
    """
    auth_config = AuthConfig.from_secrets(read_sign_in_file(path) if path else {}, behind_proxy=behind_proxy)
    if path and not auth_config.requires_identity:
        raise InputError(
            f"{path} has no [auth] table, so it would sign nobody in.",
            code=ErrorCode.INVALID_AUTH_CONFIG,
            path=path,
        )
    return auth_config


def reload_auth_config(path: Path | None, initial: AuthConfig) -> AuthConfig:
    """Read `path` again for a server that started with the settings `initial`.

    Raises InputError as `load_auth_config` does, and also if [auth] differs from `initial.auth`.
    """
    auth_config = load_auth_config(path, behind_proxy=initial.behind_proxy)
    if auth_config.auth != initial.auth:
        raise InputError(
            f"The [auth] table of {path} changed. Restart the server to apply it.",
            code=ErrorCode.INVALID_AUTH_CONFIG,
            path=path,
        )
    return auth_config


def is_loopback(address: str | None) -> bool:
    """Whether `address` is "localhost" or a loopback IP address."""
    try:
        return address == "localhost" or ip_address(address or "").is_loopback
    except ValueError:
        return False
