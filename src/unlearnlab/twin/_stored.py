"""The base of what a fitted twin is made of, which is saved as JSON."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator


def _floats(given: object) -> NDArray[np.float64]:
    try:
        array = np.asarray(given, np.float64)
    except TypeError:
        raise ValueError("numbers are expected") from None
    if not np.isfinite(array).all():
        raise ValueError("a number is not finite")
    return array


def _counts(given: object) -> NDArray[np.int64]:
    if ((array := _floats(given)) < 0).any() or (array % 1).any():
        raise ValueError("whole numbers from 0 up are expected")
    return array.astype(np.int64)


Floats = Annotated[NDArray[np.float64], PlainValidator(_floats), PlainSerializer(np.ndarray.tolist)]
Ints = Annotated[NDArray[np.int64], PlainValidator(_counts), PlainSerializer(np.ndarray.tolist)]
Mask = NDArray[np.bool_]


class Stored(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)
