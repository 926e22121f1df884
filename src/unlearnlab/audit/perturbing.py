"""Seeded copies of the candidates' rows, each moved a little. All of an audit's models get the same copies."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from unlearnlab._seeds import stream
from unlearnlab.audit.questions import Context, Question
from unlearnlab.models.rows import Rows

Sizes = Annotated[
    list[Annotated[float, Field(gt=0, le=4)]],
    Field(
        min_length=1, max_length=16, description="The sizes of the perturbations, in standard deviations of each input."
    ),
]
Copies = Annotated[int, Field(ge=1, le=1000, description="How many perturbed copies of a row are made at each size.")]
SWAPPED = 0.25  # at size 1, the share of categories and tokens that take a retained row's value


class Perturbed(Question):
    sizes: Sizes
    copies: Copies

    def perturbed(self, context: Context, size: float) -> Iterator[Rows]:
        """Numbers get Gaussian noise. Categories and tokens have no neighbours, so some are replaced."""
        rng = stream(context.seed, self.name, str(size))
        rows = context.encoded("candidates")
        donors = context.encoded("retain_probe")
        tokens = not context.rows("candidates").examples.numeric.is_floating_point()

        def swapped(values: NDArray[Any], others: NDArray[Any]) -> NDArray[Any]:
            drawn = np.take_along_axis(others, rng.integers(len(others), size=values.shape), axis=0)
            return np.where(rng.random(values.shape) < SWAPPED * size, drawn, values)

        for _ in range(self.copies):
            if tokens:
                numeric = swapped(rows.numeric, donors.numeric)
            else:
                numeric = rows.numeric + np.float32(size) * rng.standard_normal(rows.numeric.shape, np.float32)
            yield context.as_rows(replace(rows, numeric=numeric, hot=swapped(rows.hot, donors.hot)))
