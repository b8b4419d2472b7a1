"""The stored records of portfolios and runs."""

from datetime import UTC, datetime
from functools import lru_cache
from typing import Literal

from pydantic import Field

from audit_core.base import FrozenModel
from audit_core.ingestion.pipeline import DatasetSummary
from audit_core.ingestion.sources import SqlQuery
from audit_core.loans.schema import Schema
from audit_core.model_files.pairing import ModelPairing
from audit_core.monitoring.verdict import Verdict
from audit_core.protocol import Protocol
from audit_core.storage.identity import IDENTITY_VERSION, compute_run_id

RunKind = Literal["audit", "stability"]
FileKind = Literal["loans", "performance", "model"]
# "interrupted" is never stored: it is a pending run that no process is executing.
RunStatus = Literal["pending", "interrupted", "finished", "failed", "cancelled"]
# Every write invalidates the snapshot, but changes few of its documents, so their parsed records are cached.
PARSE_CACHE_SIZE = 8192


def get_utc_now() -> datetime:
    """Return the current time, in UTC."""
    return datetime.now(UTC)


class StoredFile(FrozenModel):
    """An input file's original name, its kind, and the SHA-256 that names its stored copy."""

    name: str
    sha256: str
    kind: FileKind = "loans"
    # The origin of a SQL snapshot.
    query: SqlQuery | None = Field(None, exclude_if=lambda query: query is None)
    # The model that a model file belongs to.
    pairing: ModelPairing | None = Field(None, exclude_if=lambda pairing: pairing is None)


class Portfolio(FrozenModel):
    """A named series of input files, oldest first, with the schema and protocol for its next run."""

    id: str
    name: str
    columns: Schema
    protocol: Protocol
    files: tuple[StoredFile, ...]
    synthetic: bool = False

    @property
    def queries(self) -> list[SqlQuery]:
        """The saved queries of the files that are SQL snapshots."""
        return [file.query for file in self.files if file.query]


class Manifest(FrozenModel):
    """All inputs that determine a run's result. It is stored before the result is computed."""

    kind: RunKind
    portfolio: str
    portfolio_name: str
    inputs: tuple[StoredFile, ...]
    columns: Schema
    protocol: Protocol
    protocol_hash: str
    method_version: int
    locked_at: datetime
    summary: DatasetSummary
    # Identifies the loans independently of their file format, to detect a post-hoc run.
    loans_key: str
    post_hoc: bool
    synthetic: bool
    seeds: dict[str, list[int]]
    command: str
    versions: dict[str, str]
    identity_version: int = IDENTITY_VERSION

    @property
    def run_id(self) -> str:
        """The id of a run that is locked with this manifest."""
        return compute_run_id(self.model_dump(mode="json"))


@lru_cache(maxsize=PARSE_CACHE_SIZE)
def parse_manifest(document: str) -> Manifest:
    """Return the manifest in the JSON `document`. Raises ValidationError if it is corrupt."""
    return Manifest.model_validate_json(document)


class Run(FrozenModel):
    """A locked manifest with its execution status."""

    id: str
    manifest: Manifest
    status: RunStatus
    # The conclusion of a finished audit, or why a run failed.
    outcome: str | None = None
    # A copy of a finished audit's main verdict, so that listing runs loads no result.
    verdict: Verdict | None = None
    finished_at: datetime | None = None
    portfolio_deleted: bool = False
