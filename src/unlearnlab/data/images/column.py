"""Images as one column of an Arrow table, and back."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Pixels = NDArray[Any]  # [height, width, channels]


def image_column(images: Sequence[Pixels]) -> tuple[pa.Field, pa.Array]:
    shape = (*images[0].shape[:2], max(each.shape[2] for each in images))  # a grey one among colour is repeated
    kind = np.uint8 if all(each.dtype == np.uint8 for each in images) else np.float32
    stacked = np.stack([np.broadcast_to(each, shape).transpose(2, 0, 1) for each in images]).astype(kind, order="C")
    about = {"shape": json.dumps(stacked.shape[1:]), "type": stacked.dtype.name}
    field = pa.field("image", pa.binary(stacked[0].nbytes), metadata=about)
    return field, pa.Array.from_buffers(field.type, len(images), [None, pa.py_buffer(stacked)])


def images_of(data: pa.Table) -> NDArray[Any]:  # [rows, channels, height, width]
    about = data.schema.field("image").metadata
    column = data["image"].combine_chunks()
    values = np.frombuffer(column.buffers()[1], about[b"type"].decode())
    shape = json.loads(about[b"shape"])
    return values[: (column.offset + len(column)) * int(np.prod(shape))].reshape(-1, *shape)[column.offset :]
