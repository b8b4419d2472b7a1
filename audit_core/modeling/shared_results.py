"""Results that do not depend on the score, computed once for all of the lender's models."""

from collections.abc import Callable

from audit_core.execution import TaskExecutor
from audit_core.hashing import hash_values


def compute_shared_result[Result](
    executor: TaskExecutor, compute: Callable[[], Result], *key_parts: object
) -> Result:
    """Return `compute()`, or its result for an earlier model of the same run with equal `key_parts`."""
    if executor.shared_results is None:
        return compute()
    key = hash_values(*key_parts)
    if key not in executor.shared_results:
        executor.shared_results[key] = compute()
    return executor.shared_results[key]
