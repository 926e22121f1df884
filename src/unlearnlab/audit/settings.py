"""The settings of every attack and of the audit. They live apart so that checking a study imports little."""

from typing import Annotated, Literal

from pydantic import Field, field_validator

from unlearnlab._settings import Settings

MIN_MODELS = 8
MAX_MODELS = 2048
POOL_BELOW = 64  # models

Feature = Literal["loss", "confidence", "entropy", "correctness", "probabilities", "logits", "embedding"]


class LossMia(Settings):
    """Logistic regression on one model's outputs, forget rows against unseen rows (Gianusso 2025)."""

    kind: Literal["loss_mia"] = "loss_mia"
    name: str | None = Field(default=None, min_length=1, description="Tells two loss_mia attacks apart.")
    features: list[Feature] = Field(default=["loss"], min_length=1, description="What the attacker sees of each row.")
    matched: bool = Field(
        default=False,
        description="Take non-members from the forget set's population, and keep identities whole in folds.",
    )
    folds: int = Field(default=5, ge=2, le=100, description="Cross-validation folds.")

    @field_validator("features")
    @classmethod
    def _distinct(cls, features: list[Feature]) -> list[Feature]:
        if len(set(features)) < len(features):
            raise ValueError(f"{', '.join(features)} repeats a feature; list each once")
        return features


class Shadow(Settings):
    """A logistic regression per class, fitted on a shadow model's probabilities (Felps et al. 2020)."""

    kind: Literal["shadow"] = "shadow"
    models: int = Field(default=3, ge=1, le=1000, description="Independent attack models. No method stops on one.")


class Lira(Settings):
    """The likelihood-ratio attack (Carlini et al. 2022), on unlearned models (Hayes et al. 2024)."""

    kind: Literal["lira"] = "lira"
    variance: Literal["auto", "per_row", "pooled"] = Field(
        default="auto",
        description=f"Fit variances to each row or pool them over rows; auto pools below {POOL_BELOW} models.",
    )

    def pools(self, models: int) -> bool:
        return self.variance == "pooled" or (self.variance == "auto" and models < POOL_BELOW)


class Rmia(Settings):
    """The offline relative membership attack (Zarifzadeh et al. 2024)."""

    kind: Literal["rmia"] = "rmia"
    a: float = Field(default=0.3, ge=0, lt=1, description="Slope of a member's probability against a non-member's.")
    gamma: float = Field(default=1.0, ge=1, le=100, description="The factor by which a row must beat a population row.")


class TwoModel(Settings):
    """A classifier on the outputs from before and after unlearning (Chen et al. 2021)."""

    kind: Literal["two_model"] = "two_model"


class Distance(Settings):
    """Forgetting quality and KLoM: how far unlearned models are from Gold models."""

    kind: Literal["distance"] = "distance"


Attack = Annotated[LossMia | Shadow | Lira | Rmia | TwoModel | Distance, Field(discriminator="kind")]


class Audit(Settings):
    """The size of the audit, and the precision of its statistics."""

    models: int = Field(default=64, description=f"An even number from {MIN_MODELS} to {MAX_MODELS}.")
    tolerance: float = Field(
        default=0.03, gt=0, lt=1, description="The loss of test accuracy against Gold that counts as kept."
    )
    permutations: int = Field(
        default=199, ge=39, le=99_999, description="Redrawn designs behind the test and the AUC intervals."
    )
    resamples: int = Field(default=1000, ge=200, le=100_000, description="Bootstrap draws behind the KLoM intervals.")

    @field_validator("models")
    @classmethod
    def _enough_pairs(cls, models: int) -> int:
        if models < MIN_MODELS:
            raise ValueError(
                f"{models} models are too few: each pair is attacked with means and variances fitted on "
                f"the other pairs. Use at least {MIN_MODELS}; the default is 64"
            )
        if models > MAX_MODELS:
            raise ValueError(f"{models} models' margins would strain memory. Use at most {MAX_MODELS}")
        if models % 2:
            raise ValueError(f"models train in complementary pairs, so use {models - 1} or {models + 1}")
        return models
