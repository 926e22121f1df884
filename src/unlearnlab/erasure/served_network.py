"""A built-in or a torch model, as it serves: a class and its probabilities for each row."""

import re
from collections import defaultdict
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from unlearnlab._errors import InputError
from unlearnlab.data.dataset import dataset
from unlearnlab.erasure.deployed import Deployed, code_of
from unlearnlab.erasure.served_rows import columns_of, image_rows, read
from unlearnlab.models import code
from unlearnlab.models.settings import CustomModel


class NetworkPredictor:
    def __init__(self, folder: Path) -> None:
        self._model = Deployed.load(folder)
        self._encoder = next(iter(self._model.members.values())).encoder
        self._takes_images = self._model.reading["kind"] == "images"

    @property
    def inputs(self) -> pa.Schema | tuple[int, ...]:
        if self._takes_images:
            return (-1, -1, -1, len(self._encoder.scales))
        dates = self._model.reading["habits"].get("dates", {})
        return pa.schema([each.with_type(pa.string()) if each.name in dates else each for each in self._features])

    @property
    def outputs(self) -> pa.Schema:
        return pa.schema([("label", pa.string()), *((name, pa.float32()) for name in self._probabilities)])

    @property
    def requirements(self) -> list[str]:
        training = self._model.training
        pins = [f"{name}=={version(name)}" for name in ("torch", "threadpoolctl")]
        if not isinstance(training, CustomModel):
            return pins
        source = code_of(training)
        return pins + code.requirements(
            code.local_files(training.factory).values(), "" if source.endswith(".py") else source
        )

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """Rows are anything that makes a DataFrame, and further columns are ignored. Images are an array of
        [images, height, width] or [images, height, width, channels]."""
        rows = image_rows(model_input, self._model.reading["size"]) if self._takes_images else self._table(model_input)
        classes = self._model.classes
        probabilities = np.exp(self._model.logits(rows)) if len(rows) else np.zeros((0, len(classes)))
        frame = pd.DataFrame(probabilities, columns=self._probabilities)
        frame.insert(0, "label", np.array(classes)[probabilities.argmax(1)])
        return frame

    @property
    def _probabilities(self) -> list[str]:
        return [f"probability_{name}" for name in self._model.classes]

    @property
    def _features(self) -> pa.Schema:
        numbers = [(name, pa.float64()) for name in self._encoder.scales]
        return pa.schema([*numbers, *((name, pa.string()) for name in self._encoder.categories)])

    @cached_property
    def _spellings(self) -> dict[str, dict[float, set[str]]]:
        """For each text column, the categories that a number may have been, as 2134 may have been 02134."""
        spellings: dict[str, dict[float, set[str]]] = {name: defaultdict(set) for name in self._encoder.categories}
        for member in self._model.members.values():
            for name, levels in member.encoder.categories.items():
                for level in filter(re.compile(r"[+-]?[0-9]+\.?[0-9]*").fullmatch, levels):
                    spellings[name][float(level)].add(level)
        return spellings

    def _table(self, given: Any) -> pa.Table:
        frame = columns_of(given, self._features.names)
        for name in self._encoder.categories:
            if frame[name].dtype.kind in "iuf":
                frame[name] = pd.Series([self._category(name, each) for each in frame[name]], frame.index, object)
        return dataset(read(frame, self._features, self._model.reading), pa.nulls(len(frame)), None)

    def _category(self, column: str, number: float) -> str | float:
        """A caller's `read_csv` drops leading zeros, and the category must not silently become an unknown one."""
        known = self._spellings[column].get(number, set())
        if len(known) > 1:
            raise InputError(
                f"column {column!r} holds text, and its number {number} could be several categories; send it as "
                "text, as pandas does with dtype=str"
            )
        return next(iter(known), number)
