"""The base of every part's settings."""

from collections.abc import Collection
from difflib import get_close_matches
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator
from pydantic_core import PydanticCustomError

from unlearnlab._format_1 import ALWAYS_KEYED


class Settings(BaseModel):
    """Frozen, finite, and strict about unknown keys, so that a misspelt setting is never ignored."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _keys_are_known(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                context = {"key": str(key), "fix": suggestion(str(key), cls.model_fields)}
                raise PydanticCustomError("unknown_key", "unknown key '{key}'; {fix}", context)
        return given

    def keyed(self, **options: Any) -> dict[str, Any]:
        """What a key names of these settings: `model_dump(**options)`, less the newer settings at their defaults.

        So adding a setting changes no key. Changing a default needs a new version of the stage or the method.
        """
        dump = self.model_dump(**options)
        _drop_new_defaults(self, dump)
        return dump


def _drop_new_defaults(value: object, dump: Any) -> None:
    if isinstance(value, Settings):
        always = " ".join(ALWAYS_KEYED.get(base.__name__, "") for base in type(value).__mro__).split()
        for name in dump.keys() & type(value).model_fields:
            default = type(value).model_fields[name].get_default(call_default_factory=True)
            if name in always or getattr(value, name) != default:
                _drop_new_defaults(getattr(value, name), dump[name])
            else:
                del dump[name]
    elif isinstance(value, list | tuple):
        for item, dumped in zip(value, dump, strict=True):
            _drop_new_defaults(item, dumped)
    elif isinstance(value, dict):
        for item, dumped in zip(value.values(), dump.values(), strict=True):
            _drop_new_defaults(item, dumped)


def suggestion(given: str, known: Collection[str]) -> str:
    close = get_close_matches(given.lower(), known, n=1)
    return f"did you mean {close[0]!r}?" if close else f"use one of: {', '.join(known)}"
