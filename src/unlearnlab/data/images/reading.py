"""Read a user's images into the form that data takes inside a study."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image

from unlearnlab._errors import InputError
from unlearnlab._seeds import derive
from unlearnlab.data.images.column import Pixels, image_column
from unlearnlab.data.images.files import ImageFiles, open_images
from unlearnlab.data.images.settings import ImageData

MAX_VALUES = 500_000_000  # pixels × channels, of all images together: 2 GB as a model's inputs


@dataclass(frozen=True)
class Chosen:
    """The images of one path that a study takes."""

    key: str
    files: ImageFiles
    rows: list[int]
    labels: list[str]
    identities: list[str]

    def pixels(self, row: int, size: int | None) -> Pixels:
        try:
            pixels = self.files.pixels(row)
        except (OSError, ValueError, Image.DecompressionBombError) as error:
            raise self.refusal(row, f"cannot be decoded ({type(error).__name__}); replace or remove it") from None
        if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
            raise self.refusal(row, "has values that are not finite; replace or remove it")
        return resized(pixels, size)

    def refusal(self, row: int, cause: str) -> InputError:
        return InputError(f"data.{self.key}: image {self.files.names[row]} {cause}")


def choose(spec: ImageData) -> list[Chosen]:
    """The training images, and then any test images. Only the first is decoded."""
    if spec.test_path and spec.test_path.resolve() == spec.path.resolve():
        raise InputError("data.test_path: it is data.path, which models train on; give other images, or remove the key")
    parts = [_chosen(spec, key, path) for key, path in spec.paths.items()]
    if len(set(parts[0].labels)) < 2:
        raise InputError("data.label: the images are all of one class; give at least two, or raise data.limit")
    for test in parts[1:]:
        if both := set(test.identities) & set(parts[0].identities):
            raise InputError(f"data.test_path: the identity {min(both)!r} is in data.path too; keep it in one of them")
        if unknown := set(test.labels) - set(map(_text, parts[0].files.labels)):
            raise InputError(f"data.test_path: the class {min(unknown)!r} is not in data.path; spell the classes alike")
    values = sum(len(each.rows) for each in parts) * parts[0].pixels(parts[0].rows[0], spec.size).size
    if values > MAX_VALUES:
        raise InputError(f"data: the images hold {values:,} values, over {MAX_VALUES:,}; lower data.limit or data.size")
    return parts


def read_images(spec: ImageData) -> pa.Table:
    """Columns `image` (raw values, with their shape and type as metadata), `identity`, `temperature`, `label`
    `row` (the place in its file) and `held_out`, which marks the images of `test_path`."""
    parts = choose(spec)
    images: list[Pixels] = []
    for part in parts:
        for row in part.rows:
            images.append(pixels := part.pixels(row, spec.size))
            if pixels.shape[:2] != images[0].shape[:2]:
                sizes = "is {} × {} and the first is {} × {}".format(*pixels.shape[:2], *images[0].shape[:2])
                raise part.refusal(row, f"{sizes}; set data.size to resize them all")
            if pixels.dtype != images[0].dtype and {pixels.dtype.kind, images[0].dtype.kind} != {"f"}:
                raise part.refusal(row, f"holds {pixels.dtype} and the first {images[0].dtype}; save them on one scale")
    others = {
        "identity": [name for part in parts for name in part.identities],
        "temperature": pa.nulls(len(images), pa.float64()),
        "label": [label for part in parts for label in part.labels],
        "row": [row + 1 for part in parts for row in part.rows],
        "held_out": [part is not parts[0] for part in parts for _ in part.rows],
    }
    return pa.table(others).add_column(0, *image_column(images))


def _chosen(spec: ImageData, key: str, path: Path) -> Chosen:
    files = open_images(key, path, spec.image, spec.label, spec.identity)
    prefix = "test " if key == "test_path" else ""
    people = [prefix + name for name in files.names] if files.identities is None else list(map(_text, files.identities))
    labels = list(map(_text, files.labels))
    for role, values in (("label", labels), ("identity", people)):
        if "" in values:
            raise InputError(
                f"data.{key}: image {files.names[values.index('')]} has no {role}; fill it in or remove it"
            )
    # Files are often in order of class, so a limit takes people in an order of their own. A larger one only adds.
    sizes = Counter(people)
    kept = set()
    room = spec.limit or len(people)
    for name in sorted(sizes, key=lambda name: derive("limit", name)):
        if (room := room - sizes[name]) < 0:
            break
        kept.add(name)
    if not (rows := [row for row, name in enumerate(people) if name in kept]):
        raise InputError(f"data.{key}: it gives no image; fill it, or raise data.limit past one identity's images")
    return Chosen(key, files, rows, [labels[row] for row in rows], [people[row] for row in rows])


def _text(value: Any) -> str:
    if value is None or value != value:
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def resized(pixels: Pixels, size: int | None) -> Pixels:
    if size is None or pixels.shape[:2] == (size, size):
        return pixels
    planes = (Image.fromarray(plane) for plane in pixels.astype(np.float32).transpose(2, 0, 1))
    scaled = np.dstack([np.asarray(plane.resize((size, size), Image.Resampling.BILINEAR)) for plane in planes])
    return scaled.round().astype(np.uint8) if pixels.dtype == np.uint8 else scaled
