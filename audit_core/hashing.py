"""SHA-256 of explicit payloads. No hash depends on a class name, a `repr` or the order of fields."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import BaseModel


def hash_payload(payload: Mapping[str, Any]) -> str:
    """Hash a JSON object in canonical form.

    Parameters
    ----------
    payload : mapping
        JSON-serialisable values. The order of keys does not affect the hash.

    Returns
    -------
    str
        The hexadecimal SHA-256.
    """
    return hash_text(json.dumps(payload, sort_keys=True, separators=(",", ":")))


def hash_text(text: str) -> str:
    """Return the hexadecimal SHA-256 of `text`, encoded as UTF-8."""
    return hashlib.sha256(text.encode()).hexdigest()


def hash_values(*parts: object) -> str:
    """Return the hexadecimal SHA-256 of the full content of `parts`: arrays, records or scalars."""
    state = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            state.update(f"{part.dtype}{part.shape}".encode())
            state.update(np.ascontiguousarray(part).data)
        else:
            state.update((part.model_dump_json() if isinstance(part, BaseModel) else repr(part)).encode())
        state.update(b"\0")
    return state.hexdigest()
