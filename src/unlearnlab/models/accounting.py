"""From Gaussian noise to an (ε, δ) promise and back, by Opacus's Rényi accountant."""

import logging
import math
import warnings
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from unlearnlab._settings import Settings

LEAST_NOISE = 0.01  # as a multiple of the sensitivity
# Every order gives a valid bound. The largest decides how small an ε can be promised.
_ORDERS = np.unique(np.geomspace(2, 512, 64).round()).tolist()
# Orders that are not whole are slow to compute, so only these few beside a small best one are tried.
_BESIDE = (-0.9, -0.75, -0.5, -0.25, 0, 0.25, 0.5, 0.75)


@dataclass(frozen=True)
class Promise:
    epsilon: float
    delta: float

    def for_group(self, rows: int) -> "Promise":
        """What a promise for one row gives so many rows together. With δ at 1 it says nothing."""
        logarithm = math.log(self.delta) + float(np.logaddexp.reduce(self.epsilon * np.arange(rows)))
        return self if rows == 1 else Promise(rows * self.epsilon, math.exp(min(logarithm, 0)))


class Noised(Settings):
    """The settings of a mechanism whose noise is given, or else follows from the ε to promise."""

    epsilon: float | None = Field(None, ge=0.05, le=1000, description="The ε to promise. The noise follows from it.")
    noise: float | None = Field(
        None, gt=0, description="The size of the noise, in place of `epsilon`, which then follows from it."
    )
    delta: float = Field(
        1e-5, ge=1e-12, le=0.1, description="The δ of the (ε, δ) promise. Keep it well below 1 over the number of rows."
    )

    @model_validator(mode="after")
    def _one_follows_from_the_other(self) -> Self:
        if self.epsilon and self.noise:
            raise ValueError("epsilon and noise each follow from the other; give only one")
        return self


@lru_cache(maxsize=1024)
def epsilon_spent(noise: float, delta: float, rate: float = 1, steps: int = 1) -> float:
    """By `steps` sums of rows that are each sampled at `rate`, with `noise` times one row's largest effect."""
    rdp = _accountant()

    def best_of(orders: list[float]) -> tuple[float, float]:
        divergences = rdp.compute_rdp(q=rate, noise_multiplier=noise, steps=steps, orders=orders)
        with warnings.catch_warnings(action="ignore"):  # that an order beyond these might give a smaller bound
            epsilon, order = rdp.get_privacy_spent(orders=orders, rdp=divergences, delta=delta)
        return max(float(epsilon), 0.0), float(order)

    epsilon, order = best_of(_ORDERS)
    return best_of([order + each for each in _BESIDE])[0] if order <= 10 else epsilon


@lru_cache(maxsize=1024)
def noise_for(epsilon: float, delta: float, rate: float = 1, steps: int = 1) -> float:
    """The least noise that spends at most `epsilon`. It is rounded up to three digits, on which all machines agree."""
    from scipy.optimize import brentq

    def excess(noise: float) -> float:
        return epsilon_spent(noise, delta, rate, steps) - epsilon

    high = 1.0
    while excess(high) > 0:
        high *= 2
    low = high / 2
    while excess(low) <= 0:
        if low <= LEAST_NOISE:
            return low
        low /= 2
    exact = brentq(excess, low, high, rtol=1e-7) * (1 + 1e-6)
    digits = 2 - math.floor(math.log10(exact))
    return float(math.ceil(exact * 10**digits) / 10**digits)


@cache
def _accountant() -> Any:
    """Importing Opacus imports torch, and would give the root logger a handler if that had none."""
    logging.root.addHandler(placeholder := logging.NullHandler())
    try:
        from opacus.accountants.analysis import rdp
    finally:
        logging.root.removeHandler(placeholder)
    return rdp
