"""Immutable base types of settings and results."""

import math
from typing import Any, Self

from pydantic import BaseModel, ConfigDict

Z95 = 1.959963984540054


class FrozenModel(BaseModel):
    """A validated, immutable, JSON-serialisable record. NaN represents an undefined metric."""

    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="constants", defer_build=True)

    def copy_with(self, **changes: Any) -> Self:
        """Return a validated copy with the fields in `changes` replaced."""
        return type(self)(**{**dict(self), **changes})


class Estimate(FrozenModel):
    """A point estimate with its 95% confidence interval."""

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan

    @classmethod
    def from_standard_error(cls, value: float, error: float) -> Estimate:
        """Build the normal interval of `value` from its standard `error`."""
        return cls(value=value, low=value - Z95 * error, high=value + Z95 * error)

    @property
    def is_known(self) -> bool:
        """Whether the value is defined."""
        return not math.isnan(self.value)

    @property
    def standard_error(self) -> float:
        """The standard error that the interval implies under a normal approximation."""
        return (self.high - self.low) / (2 * Z95)

    def excludes_value(self, point: float) -> bool:
        """Whether `point` is outside the interval. False if the interval is undefined."""
        return self.low > point or self.high < point

    def subtract_independent(self, other: Estimate) -> Estimate:
        """Return this estimate minus `other`, which must come from an independent sample."""
        return Estimate.from_standard_error(
            self.value - other.value, math.hypot(self.standard_error, other.standard_error)
        )
