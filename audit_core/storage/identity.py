"""Run ids and protocol hashes, computed from a manifest's JSON document as it was locked.

They are cited in minutes, so the payload of each released identity version never changes. No record
class is involved: renaming one, or adding a field, cannot alter a stored id.
"""

import json
from typing import Any

from audit_core.hashing import hash_payload, hash_text
from audit_core.protocol import hash_protocol_document

IDENTITY_VERSION = 2
RUN_ID_LENGTH = 12
RUN_ID_KEYS = ("kind", "portfolio", "inputs", "columns", "protocol_hash", "method_version")


def get_identity_version(manifest: dict[str, Any]) -> int:
    """Return the identity version of the locked `manifest` document. Version 1 has no such key."""
    return manifest.get("identity_version", 1)


def compute_protocol_hash(manifest: dict[str, Any]) -> str:
    """Return the hash of the protocol in the locked `manifest` document."""
    if get_identity_version(manifest) == 1:
        return _hash_version_1(_serialise_version_1(manifest["protocol"]))
    return hash_protocol_document(manifest["protocol"])


def compute_run_id(manifest: dict[str, Any]) -> str:
    """Return the id of the run that the locked `manifest` document describes."""
    if get_identity_version(manifest) == 1:
        files = [
            f"StoredFile(name={file['name']!r}, sha256={file['sha256']!r})" for file in manifest["inputs"]
        ]
        sha256 = _hash_version_1(
            repr(manifest["kind"]),
            repr(manifest["portfolio"]),
            f"({', '.join(files)}{',' if len(files) == 1 else ''})",
            _serialise_version_1(manifest["columns"]),
            repr(manifest["protocol_hash"]),
            str(manifest["method_version"]),
        )
    else:
        payload = {key: manifest[key] for key in RUN_ID_KEYS}
        # Columns are features in file order, which a canonical JSON object would not keep.
        column_order = list(manifest["columns"]["columns"])
        sha256 = hash_payload({"payload": "run", "version": 2, "column_order": column_order, **payload})
    return sha256[:RUN_ID_LENGTH]


def _hash_version_1(*parts: str) -> str:
    return hash_text("".join(f"{part}\0" for part in parts))


def _serialise_version_1(document: Any) -> str:
    """Version 1 hashed the stored text, so floats keep their stored spelling and keys their order."""
    if isinstance(document, dict):
        return (
            "{"
            + ",".join(
                f"{_serialise_version_1(key)}:{_serialise_version_1(value)}"
                for key, value in document.items()
            )
            + "}"
        )
    if isinstance(document, list):
        return f"[{','.join(map(_serialise_version_1, document))}]"
    return document.text if isinstance(document, StoredFloat) else json.dumps(document, ensure_ascii=False)


class StoredFloat(float):
    """A float that keeps the `text` that it was parsed from."""

    def __init__(self, text: str) -> None:
        self.text = text


def parse_locked_manifest(text: str) -> dict[str, Any]:
    """Parse the JSON `text` of a locked manifest into the document that the functions above take."""
    return json.loads(text, parse_float=StoredFloat)
