"""The base of every part's settings."""

from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    """Frozen, finite, and strict about unknown keys, so that a misspelt setting is never ignored."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)
