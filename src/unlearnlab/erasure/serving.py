"""The model that MLflow loads: raw rows in, a class and its probabilities out."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from unlearnlab._errors import InputError
from unlearnlab.data.dataset import dataset
from unlearnlab.data.images.column import image_column
from unlearnlab.data.images.reading import resized
from unlearnlab.data.tables.cells import Cells
from unlearnlab.data.tables.new_rows import Conventions, conformed
from unlearnlab.data.tables.settings import TableData
from unlearnlab.erasure.deployed import Deployed


class Predictor:
    def __init__(self, model: Deployed) -> None:
        self._model = model

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        """Rows are anything that makes a DataFrame, and further columns are ignored. Images are an array of
        [images, height, width] or [images, height, width, channels]."""
        rows = self._images(model_input) if self._model.reading["kind"] == "images" else self._table(model_input)
        classes = self._model.classes
        probabilities = np.exp(self._model.logits(rows)) if len(rows) else np.zeros((0, len(classes)))
        frame = pd.DataFrame(probabilities, columns=[f"probability_{name}" for name in classes])
        frame.insert(0, "label", np.array(classes)[probabilities.argmax(1)])
        return frame

    def _table(self, given: Any) -> pa.Table:
        frame = pd.DataFrame(given)
        encoder = next(iter(self._model.members.values())).encoder
        texts = [
            pa.array([None if pd.isna(value) else _text(value) for value in frame[name]], pa.string()) for name in frame
        ]
        numbers = frozenset(i for i, name in enumerate(frame) if pd.api.types.is_float_dtype(frame[name]))
        cells = Cells(list(map(str, frame.columns)), texts, np.arange(1, len(frame) + 1), "row", numbers=numbers)
        schema = pa.schema(
            [*((name, pa.float64()) for name in encoder.scales), *((name, pa.string()) for name in encoder.categories)]
        )
        reading: dict[str, Any] = self._model.reading | {"kind": "table"}
        conventions = Conventions(**reading.pop("habits"))
        spec = TableData(**reading, path=Path(), label="label")
        return dataset(conformed(cells, schema, spec, conventions), pa.nulls(len(frame)), None)

    def _images(self, given: Any) -> pa.Table:
        images = np.asarray(given)
        if images.ndim not in (3, 4) or not len(images):
            raise InputError("give images as an array of [images, height, width] or [images, height, width, channels]")
        field, column = image_column([resized(np.atleast_3d(each), self._model.reading["size"]) for each in images])
        blank = pa.nulls(len(images), pa.string())
        return pa.table({"identity": blank, "label": blank}).add_column(0, field, column)


def _text(value: Any) -> str:
    """A column of whole numbers with a gap arrives as floats, and the category 3 must not become 3.0."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _load_pyfunc(path: str) -> Predictor:
    """MLflow's entry point."""
    return Predictor(Deployed.load(Path(path)))
