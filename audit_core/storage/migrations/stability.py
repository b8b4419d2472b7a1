"""Feature-stability results, from format 1 (English text) to format 2 (codes and values)."""

from audit_core.storage.migrations.documents import Document

AXIS_CODES = {"issue period": ":period", "clusters of similar borrowers": ":cluster"}
SKIP_REASON_CODES = {
    "Empty in the development window": "empty",
    "Hardly varies in the development window": "near_constant",
}


def migrate_stability(stability: Document) -> Document:
    """Return the format-2 form of the format-1 `stability` result."""
    return stability | {
        "axes": [_migrate_axis(axis) for axis in stability["axes"]],
        "marginal": {name: _migrate_marginal(marginal) for name, marginal in stability["marginal"].items()},
        "skipped": {name: SKIP_REASON_CODES[reason] for name, reason in stability["skipped"].items()},
    }


def _migrate_marginal(marginal: Document) -> Document:
    return marginal | {
        "distribution": _migrate_instability(marginal["distribution"]),
        "relationship": _migrate_instability(marginal["relationship"]),
        "effects": {
            _migrate_axis(axis): [_migrate_cohort(effect, axis) for effect in effects]
            for axis, effects in marginal["effects"].items()
        },
    }


def _migrate_instability(instability: Document | None) -> Document | None:
    if instability is None:
        return None
    return _migrate_cohort(instability, instability["axis"]) | {"axis": _migrate_axis(instability["axis"])}


def _migrate_axis(axis: str) -> str:
    return AXIS_CODES.get(axis, axis)


def _migrate_cohort(record: Document, axis: str) -> Document:
    if record["cohort"] == "(smaller cohorts)":
        return record | {"cohort": ":merged"}
    # On any other axis, "cluster 1" is a level of the user's column.
    if _migrate_axis(axis) == ":cluster":
        return record | {"cohort": int(record["cohort"].removeprefix("cluster "))}
    return record
