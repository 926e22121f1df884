"""The `split` key of a study: whom to forget, and whom to hold out."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, ValidationInfo, field_validator, model_validator

from unlearnlab._errors import InputError
from unlearnlab._seeds import stream
from unlearnlab._settings import Settings

MAX_NAMED = 100_000
MAX_REQUESTS = 100
# Settings that cannot stand together, since each would decide whom to forget.
_RIVALS = {
    "forget_ids": ("forget", "forget_temperature", "forget_classes", "choose", "unit"),
    "forget_classes": ("forget", "forget_temperature", "choose"),
    "forget_temperature": ("choose", "unit"),
}


@dataclass(frozen=True)
class Counts:
    retain: int
    forget: int
    validation: int
    test: int


class Split(Settings):
    """Whom to forget, and whom to hold out. Everyone else is retained. By default, a person's rows stay together."""

    validation: float = Field(
        0.1, ge=0, lt=1, description="The share of the people who are held out for validation. Methods may read them."
    )
    test: float = Field(
        0.1,
        gt=0,
        lt=1,
        description="The share of the people who are held out for testing. It is ignored with `data.test_path`.",
    )
    forget: float = Field(0.15, gt=0, lt=1, description="The share to forget, of the people who are not held out.")
    forget_temperature: float | None = Field(
        None, gt=0, description="Forget only people of this temperature, which must be one of the data's levels."
    )
    forget_ids: tuple[str, ...] | Path | None = Field(
        None, description="Forget these people, in place of a share: a list of ids, or a file with one to a line."
    )
    forget_classes: tuple[str, ...] | None = Field(
        None, description="Forget every training row of these classes, in place of a share of the people."
    )
    unit: Literal["person", "row"] = Field(
        "person", description="What the shares count. With `row`, one person's rows may lie in several parts."
    )
    choose: Literal["random", "most_exposed", "least_exposed"] = Field(
        "random", description="Whom to forget: random people, or those whom training gives away most or least."
    )
    pilots: int = Field(
        16, ge=4, le=2048, multiple_of=2, description="How many models measure each person's exposure, for `choose`."
    )
    requests: int = Field(
        1,
        ge=1,
        le=MAX_REQUESTS,
        description="How many batches the forget set is cut into. A method forgets them one after another.",
    )

    @field_validator("forget_ids", "forget_classes", mode="before")
    @classmethod
    def _as_people_write_it(cls, given: Any, info: ValidationInfo) -> Any:
        """One number or class may stand alone, and YAML reads a class called true as a boolean."""
        if isinstance(given, int | float) or (isinstance(given, str) and info.field_name == "forget_classes"):
            given = [given]
        if isinstance(given, str | Path):
            return (info.context or {}).get("folder", Path()) / Path(given).expanduser()
        if not isinstance(given, list | tuple):
            return given
        if not 0 < len(given) <= MAX_NAMED:
            raise ValueError(f"it lists {len(given):,}; list from 1 to {MAX_NAMED:,}, or remove the key")
        return [str(each).lower() if isinstance(each, bool) else each for each in given]

    @model_validator(mode="after")
    def _leaves_training_rows(self) -> Self:
        if self.validation + self.test >= 1:
            raise ValueError("validation and test leave nothing to train on; make their sum less than 1")
        return self

    @model_validator(mode="after")
    def _chooses_in_one_way(self) -> Self:
        changed = {name for name, field in type(self).model_fields.items() if getattr(self, name) != field.default}
        for name in changed & _RIVALS.keys():
            if rival := next((each for each in _RIVALS[name] if each in changed), None):
                raise ValueError(f"{name} and {rival} cannot both say whom to forget; remove one")
        return self

    @property
    def named(self) -> tuple[str, ...]:
        """`forget_ids`, once planning has read any file of them."""
        assert not isinstance(self.forget_ids, Path)
        return self.forget_ids or ()

    @property
    def by_exposure(self) -> bool:
        return self.choose != "random"

    @property
    def draws_peers(self) -> bool:
        """Whether new synthetic people can be the forget set's peers. If not, peers are taken out of retain."""
        return self.unit == "person" and not (self.by_exposure or self.forget_classes)

    def beside(self, held_out: int) -> Self:
        """The split of everyone else, where `held_out` identities came as a test set of their own."""
        return self.model_copy(update={"test": 0}) if held_out else self

    def counts(self, identities: int) -> Counts:
        """Once all requests are served. Forgotten classes take rows, and no whole identity."""
        validation = _rounded(self.validation * identities)
        test = _rounded(self.test * identities)
        share = 0 if self.forget_classes else self.forget
        forget = len(self.named) or _rounded(share * (identities - validation - test))
        counts = Counts(identities - validation - test - forget, forget, validation, test)
        for part, wanted in (("test", self.test), ("forget", share), ("validation", self.validation)):
            if wanted and getattr(counts, part) < 1:
                raise InputError(
                    f"split.{part}: too few identities: a share of {wanted:g} with {identities} "
                    f"identities leaves the {part} set empty; use more identities, or raise split.{part}"
                )
        if counts.retain < 1:
            key, fewer = ("forget_ids", "name fewer, or lower") if self.named else ("forget", "lower split.forget,")
            raise InputError(
                f"split.{key}: too few identities: none of the {identities} would be retained; "
                f"use more identities, or {fewer} split.validation and split.test"
            )
        return counts

    def eligible(self, temperatures: NDArray[np.float64]) -> NDArray[np.int64]:
        """The identities that may be forgotten, given each identity's temperature (NaN for none)."""
        wanted = self.forget_temperature
        needed = self.counts(len(temperatures)).forget
        if wanted is None:
            return np.arange(len(temperatures))
        levels = np.unique(temperatures[~np.isnan(temperatures)])
        if wanted not in levels:
            known = ", ".join(f"{level:g}" for level in levels)
            fix = f"the levels are {known}" if known else "it has no temperatures, so remove the key"
            raise InputError(f"split.forget_temperature: {wanted:g} is not a level of this data; {fix}")
        eligible = np.flatnonzero(temperatures == wanted)
        if len(eligible) < needed:
            raise InputError(
                f"split.forget_temperature: too few identities: level {wanted:g} has {len(eligible)} and "
                f"{needed} are to be forgotten; raise its count in data.identities, or lower split.forget"
            )
        return eligible

    def assign(
        self,
        temperatures: NDArray[np.float64],
        seed: int,
        reserve: bool = False,
        spare: int | None = None,
        test_of: int | None = None,
        first: NDArray[np.int64] | None = None,
    ) -> NDArray[np.str_]:
        """Each identity's part.

        `reserve` takes as many identities as are forgotten out of retain, as the `peers` of the forget set;
        the other parts are the same with and without it. `test_of` is a seed whose test set is this one's too. So is
        `spare`, which tuning gives: that seed's forget set and peers are the audit's candidates, and are spared too.
        `first` is whom to forget first: the named identities, or all of them in order of exposure.
        """
        counts = self.counts(len(temperatures))
        rng = stream(seed, "split")
        eligible = self.eligible(temperatures)
        parts = np.full(len(temperatures), "retain", "<U10")
        sizes = {"test": counts.test, "validation": counts.validation, "peers": counts.forget * reserve}
        if (other := test_of if spare is None else spare) is not None:
            theirs = self.assign(temperatures, other, reserve=True, first=first)
            sizes["test"] = 0
            parts[theirs == "test"] = "test"
            spared = ["test"] if spare is None else ["forget", "peers", "test"]
            eligible = eligible[~np.isin(theirs, spared)[eligible]]

        def deal(order: NDArray[np.int64], **counted: int) -> None:
            dealt = np.repeat(list(counted), list(counted.values()))
            parts[order[parts[order] == "retain"][: len(dealt)]] = dealt

        if first is not None and spare is None and self.by_exposure:  # the held-out people stay a random sample
            deal(rng.permutation(len(parts)), test=sizes["test"], validation=sizes["validation"])
            deal(first, forget=counts.forget, peers=sizes["peers"])
        else:
            deal(rng.permutation(eligible) if first is None or spare is not None else first, forget=counts.forget)
            deal(rng.permutation(np.flatnonzero(parts == "retain")), **sizes)
        return parts

    def request_of(self, count: int) -> NDArray[np.int64]:
        """For so many who are forgotten in turn, the request that each is in, from 1."""
        return np.arange(count) * self.requests // max(count, 1) + 1


def _rounded(value: float) -> int:
    return math.floor(value + 0.5 + 1e-9)
