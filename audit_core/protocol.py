"""Settings, presets and thresholds: everything that is fixed before a result is computed."""

import tomllib
from collections import Counter
from difflib import get_close_matches
from typing import Annotated, Any, Literal, Self

import tomli_w
from pydantic import Field, ValidationError, model_validator

from audit_core.base import FrozenModel
from audit_core.errors import ErrorCode, InputError
from audit_core.hashing import hash_payload

PRODUCT_VERSION = "0.2.0"
# Part of every cache key. Increment it when a change alters any metric.
METHOD_VERSION = 3

Preset = Literal["standard", "paper"]
ModelFamily = Literal["logreg", "hgb", "rf"]
ScoreKind = Literal["pd", "percent", "points", "grade"]
UnitFraction = Annotated[float, Field(gt=0, lt=1)]
PositiveFloat = Annotated[float, Field(gt=0, allow_inf_nan=False)]
RatioLimit = Annotated[float, Field(gt=1, allow_inf_nan=False)]
MonthCount = Annotated[int, Field(ge=1, le=600)]
# The settings that describe one model, each with its field in `ModelDefinition`.
MODEL_SETTINGS = {
    "score_kind": "kind",
    "score_horizon": "horizon",
    "development": "development",
    "approved_gini": "approved_gini",
}


class Thresholds(FrozenModel):
    """The limits that rate each metric."""

    auroc_stable: UnitFraction = 0.02
    auroc_degraded: UnitFraction = 0.05
    gap_small: UnitFraction = 0.02
    gap_large: UnitFraction = 0.05
    instability_low: PositiveFloat = 2.0
    instability_high: PositiveFloat = 3.0
    # The minimum noise baseline, in AUC, so that a trivial change on a large sample is not "high".
    instability_floor: UnitFraction = 0.015
    ece: UnitFraction = 0.05
    intercept: PositiveFloat = 0.5
    slope_low: UnitFraction = 0.8
    slope_high: Annotated[float, Field(gt=1, allow_inf_nan=False)] = 1.25
    level_low: UnitFraction = 0.8
    level_high: Annotated[float, Field(gt=1, allow_inf_nan=False)] = 1.25
    recalibration_gain: UnitFraction = 0.5
    control_margin: UnitFraction = 0.05
    open_share_gap: UnitFraction = 0.05
    psi_moderate: PositiveFloat = 0.10
    psi_large: PositiveFloat = 0.25
    structural_ks: UnitFraction = 0.05
    structural_somers: UnitFraction = 0.02
    structural_alpha: Annotated[float, Field(ge=0.005, lt=1)] = 0.01

    @model_validator(mode="after")
    def _check_band_order(self) -> Self:
        for benign, adverse in (
            ("auroc_stable", "auroc_degraded"),
            ("gap_small", "gap_large"),
            ("instability_low", "instability_high"),
            ("psi_moderate", "psi_large"),
        ):
            if getattr(self, benign) >= getattr(self, adverse):
                raise ValueError(f"{benign} must be below {adverse}")
        return self


# The validation tests whose value must stay above its limits.
LOWER_LIMIT_TESTS = ("gini", "ks", "gini_change")


class Policy(FrozenModel):
    """The lender's amber and red limits of each validation test. A limit that is None is not applied."""

    # The family-wise error rate of Holm's correction.
    alpha: Annotated[float, Field(gt=0, le=0.5)] = 0.025
    gini_amber: UnitFraction | None = None
    gini_red: UnitFraction | None = None
    ks_amber: UnitFraction | None = None
    ks_red: UnitFraction | None = None
    gini_change_amber: Annotated[float, Field(gt=-1, lt=0)] = -0.10
    gini_change_red: Annotated[float, Field(gt=-1, lt=0)] = -0.20
    actual_over_expected_amber: tuple[UnitFraction, RatioLimit] = (0.9, 1.1)
    actual_over_expected_red: tuple[UnitFraction, RatioLimit] = (0.8, 1.25)
    jeffreys_amber: RatioLimit = 1.1
    jeffreys_red: RatioLimit = 1.25
    # The share of the loans that the grades beyond `jeffreys_red` must hold together.
    jeffreys_red_share: Annotated[float, Field(ge=0, le=1)] = 0.2
    hosmer_lemeshow_amber: PositiveFloat | None = None
    hosmer_lemeshow_red: PositiveFloat | None = None
    psi_amber: PositiveFloat = 0.10
    psi_red: PositiveFloat = 0.25
    herfindahl_amber: UnitFraction | None = None
    herfindahl_red: UnitFraction | None = None
    grade_monotonicity_amber: Annotated[int, Field(ge=1)] = 1
    grade_monotonicity_red: Annotated[int, Field(ge=1)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, settings: Any) -> Any:
        for key in settings if isinstance(settings, dict) else ():
            if key not in cls.model_fields:
                matches = get_close_matches(str(key).lower(), list(cls.model_fields), n=1)
                hint = f"the closest is '{matches[0]}'" if matches else f"use {', '.join(cls.model_fields)}"
                raise ValueError(f"there is no key '{key}'; {hint}")
        return settings

    @model_validator(mode="after")
    def _check_limit_order(self) -> Self:
        for test in (key.removesuffix("_red") for key in type(self).model_fields if key.endswith("_red")):
            amber, red = getattr(self, f"{test}_amber"), getattr(self, f"{test}_red")
            if amber is None or red is None:
                continue
            if isinstance(red, tuple):
                is_ordered = red[0] <= amber[0] and amber[1] <= red[1]
            else:
                is_ordered = red <= amber if test in LOWER_LIMIT_TESTS else amber <= red
            if not is_ordered:
                raise ValueError(f"{test}_red ({red}) is stricter than {test}_amber ({amber})")
        return self


class PresetConfig(FrozenModel):
    """The methodological options in which the presets differ."""

    encoding: Literal["one_hot", "compact"]
    tuned_models: bool
    forest_trees: int
    cap_oracle: bool
    match_mix: bool
    auroc_interval: Literal["bootstrap", "delong"]
    intervals_decide: bool
    judge_default_count: bool
    reversing_control: bool
    match_maturity: bool
    own_baseline: bool


PRESET_CONFIGS: dict[Preset, PresetConfig] = {
    "standard": PresetConfig(
        encoding="compact",
        tuned_models=True,
        forest_trees=40,
        cap_oracle=True,
        match_mix=True,
        auroc_interval="delong",
        intervals_decide=True,
        judge_default_count=True,
        reversing_control=True,
        match_maturity=True,
        own_baseline=True,
    ),
    "paper": PresetConfig(
        encoding="one_hot",
        tuned_models=False,
        forest_trees=300,
        cap_oracle=False,
        match_mix=False,
        auroc_interval="bootstrap",
        intervals_decide=False,
        judge_default_count=False,
        reversing_control=False,
        match_maturity=False,
        own_baseline=False,
    ),
}


class StabilitySettings(FrozenModel):
    """The settings of the feature analysis."""

    model: ModelFamily = "hgb"
    selector: Literal["logreg", "hgb"] = "logreg"
    refits: Annotated[int, Field(ge=40, le=1000)] = 40
    permutations: Annotated[int, Field(ge=199, le=9999)] = 199
    # Cohort axes besides the issue period and the segment column.
    cohort_columns: tuple[str, ...] = ()


class ModelDefinition(FrozenModel):
    """One of the lender's models, given by its `score` column, its `model_file` or both."""

    name: Annotated[str, Field(min_length=1)]
    score: str | None = None
    model_file: str | None = None
    grade: str | None = None
    kind: ScoreKind | None = None
    horizon: MonthCount | None = None
    development: str | None = None
    approved_gini: UnitFraction | None = None
    inputs: tuple[str, ...] = ()
    owner: str | None = None
    tier: str | None = None


class Protocol(FrozenModel):
    """The settings of one run. Fields that are None are inferred from the loans before it is locked."""

    preset: Preset = "standard"
    source: str | None = None
    target: str | None = None
    segments: tuple[str, str] | None = None
    features: tuple[str, ...] | None = None
    control_features: tuple[str, str] | None = None
    families: Annotated[tuple[ModelFamily, ...], Field(min_length=1)] = ("logreg", "hgb", "rf")
    forest_seeds: Annotated[tuple[Annotated[int, Field(ge=0, lt=2**32)], ...], Field(min_length=1)] = (
        0,
        1,
        2,
    )
    forest_trees: Annotated[int, Field(ge=1, le=5000)] | None = None
    as_of: str | None = None
    # The default definition of a performance history: ever this many days past due, within these months.
    default_dpd: Annotated[int, Field(ge=1, le=720)] | None = None
    default_horizon: MonthCount | None = None
    charge_off_lag: Annotated[int, Field(ge=0, le=60)] | None = None
    score_kind: ScoreKind | None = None
    score_horizon: MonthCount | None = None
    # The horizon of the outcome column, where it differs from the score's.
    outcome_horizon: MonthCount | Literal["lifetime"] | None = None
    # The vintage that the score was developed on, and the Gini that it was approved with.
    development: str | None = None
    approved_gini: UnitFraction | None = None
    lgd: Annotated[float, Field(gt=0, le=1)] | None = None
    pd_cutoff: UnitFraction | None = None
    # The first is the champion.
    models: tuple[ModelDefinition, ...] = ()
    thresholds: Thresholds = Thresholds()
    policy: Policy = Policy()
    stability: StabilitySettings = StabilitySettings()

    @model_validator(mode="after")
    def _check_no_duplicates(self) -> Self:
        for name in ("segments", "features", "control_features", "families", "forest_seeds"):
            counts = Counter(getattr(self, name) or ())
            if duplicates := [str(value) for value, count in counts.items() if count > 1]:
                raise ValueError(f"{name} contains duplicates: {', '.join(duplicates)}")
        for field in ("name", "score"):
            counts = Counter(getattr(model, field) for model in self.models)
            if duplicates := [value for value, count in counts.items() if value and count > 1]:
                raise ValueError(f"more than one of the models has the {field} '{duplicates[0]}'")
        return self

    @property
    def preset_config(self) -> PresetConfig:
        """The preset's options, with `forest_trees` applied if it is set."""
        config = PRESET_CONFIGS[self.preset]
        return config.copy_with(forest_trees=self.forest_trees) if self.forest_trees else config

    @property
    def hash(self) -> str:
        """The hexadecimal SHA-256 of all settings."""
        return hash_protocol_document(self.model_dump(mode="json"))

    def select_model(self, name: str | None) -> Protocol:
        """Return a copy whose score settings are those of the model `name`, if `models` defines it.

        The champion keeps the protocol's own settings where its definition has none.
        """
        model = next((model for model in self.models if model.name == name), None)
        if model is None:
            return self
        settings = {setting: getattr(model, key) for setting, key in MODEL_SETTINGS.items()}
        settings["score_horizon"] = model.horizon or self.score_horizon
        return self.apply_settings(**settings) if model is self.models[0] else self.copy_with(**settings)

    def to_toml(self) -> str:
        """Serialise the settings that are not None as TOML."""
        return tomli_w.dumps(self.model_dump(exclude_none=True))

    @classmethod
    def from_toml(cls, content: bytes) -> Protocol:
        """Parse the UTF-8 TOML `content`. Raises InputError if it or a setting is invalid."""
        try:
            return cls().apply_settings(**tomllib.loads(content.decode("utf-8-sig")))
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise InputError(
                f"The protocol is not valid TOML: {error}.", code=ErrorCode.INVALID_SETTING
            ) from error

    def apply_settings(self, /, **changes: Any) -> Protocol:
        """Return a copy with those `changes` that are not None. Raises InputError if one is invalid."""
        settings = {name: value for name, value in changes.items() if value is not None}
        for name in {"source", "target", "as_of", "development"} & settings.keys():
            settings[name] = str(settings[name])  # A year may be passed as an integer.
        if self.models and "models" not in settings:
            # A single setting also overrides the champion's definition.
            champion = dict(self.models[0])
            champion |= {
                key: settings[name]
                for name, key in MODEL_SETTINGS.items()
                if name in settings and champion[key] is not None
            }
            settings["models"] = (champion, *self.models[1:])
        try:
            return Protocol(**{**dict(self), **settings})
        except ValidationError as error:
            raise InputError.from_validation_error(error) from error


def hash_protocol_document(document: dict[str, Any]) -> str:
    """Return the hash of a protocol, given as the JSON `document` that a manifest stores."""
    return hash_payload({"payload": "protocol", "version": 2, "settings": document})
