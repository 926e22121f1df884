"""The `audit` key of a study."""

from pydantic import Field, field_validator

from unlearnlab._settings import Settings

ONE_RUN_MODELS = (1, 2, 4)
MIN_MODELS = 8  # of an audit in pairs
MAX_MODELS = 2048


class Audit(Settings):
    """The audit attacks many models that each trained on some of the people, and gives each method a verdict."""

    models: int = Field(
        default=64,
        description=f"How many models are trained, and unlearned by each method. Use an even number from {MIN_MODELS} "
        f"to {MAX_MODELS}, or 1, 2 or 4 for a one-run audit.",
    )
    tolerance: float = Field(
        default=0.03,
        gt=0,
        description="The loss of test accuracy against Gold that still counts as `kept`: 0.01 is one point. Without "
        "classes, it is in the unit of R² or of `utility`.",
    )
    permutations: int = Field(
        default=199,
        ge=39,
        le=99_999,
        description="How often the design, which says who trained each model, is redrawn for the test against chance "
        "and for the AUCs' intervals.",
    )
    resamples: int = Field(
        default=1000,
        ge=200,
        le=100_000,
        description="Bootstrap draws behind the intervals of KLoM, which the `distance` attack measures.",
    )
    remaining: float = Field(
        default=0.5,
        gt=0,
        le=1,
        description="`no_leak_found` needs the 95% bound on the share of Full's leak that is left to be below this.",
    )
    retained: bool = Field(
        default=False,
        description="Whether to measure also how exposed retained people are, before and after unlearning. It trains "
        "more models.",
    )
    canaries: int = Field(
        default=0,
        ge=0,
        le=100_000,
        multiple_of=2,
        description="How many synthetic people, made to be memorised, are added to the people whom the audit attacks.",
    )

    @property
    def one_run(self) -> bool:
        return self.models in ONE_RUN_MODELS

    @field_validator("models")
    @classmethod
    def _enough_pairs(cls, models: int) -> int:
        if models in ONE_RUN_MODELS:
            return models
        if models < MIN_MODELS:
            raise ValueError(
                f"{models} models are too few: each pair is attacked with means and variances fitted on "
                f"the other pairs. Use at least {MIN_MODELS} (the default is 64), or 1, 2 or 4 for a one-run audit"
            )
        if models > MAX_MODELS:
            raise ValueError(f"{models} models' margins would strain memory. Use at most {MAX_MODELS}")
        if models % 2:
            raise ValueError(f"models train in complementary pairs, so use {models - 1} or {models + 1}")
        return models
