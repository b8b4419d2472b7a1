"""The type that migrations work on."""

from typing import Any

# A stored record as plain JSON values, independent of any record class.
type Document = dict[str, Any]
