"""Read a user's images into the form that data takes inside a study."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from PIL import Image
from pydantic import Field

from unlearnlab._errors import InputError
from unlearnlab._seeds import derive
from unlearnlab._settings import Settings
from unlearnlab.data.image_files import Album, Pixels, open_album

MAX_VALUES = 500_000_000  # pixels × channels, of all images together: 2 GB as a model's inputs


class ImageData(Settings):
    kind: Literal["images"] = "images"
    path: Path = Field(description="Parquet in Hugging Face's layout, an .npz, or a folder with a folder per class.")
    test_path: Path | None = Field(None, description="Images to test on, in place of split.test's share.")
    image: str | None = Field(None, description="The column or array of images; by default image, img or images.")
    label: str = Field("label", min_length=1, description="The column or array of classes.")
    identity: str | None = Field(None, description="The one that says whose image it is. In a folder: `folder`.")
    limit: int | None = Field(None, ge=1, description="At most this many images from each path, as whole identities.")
    size: int | None = Field(None, ge=1, le=1024, description="Resize every image to this height and width.")

    @property
    def paths(self) -> dict[str, Path]:
        return {"path": self.path} | ({"test_path": self.test_path} if self.test_path else {})


@dataclass(frozen=True)
class Chosen:
    """The images of one path that a study takes."""

    key: str
    album: Album
    rows: list[int]
    labels: list[str]
    identities: list[str]

    def pixels(self, row: int, size: int | None) -> Pixels:
        try:
            pixels = self.album.pixels(row)
        except (OSError, ValueError, Image.DecompressionBombError) as error:
            raise self.refusal(row, f"cannot be decoded ({type(error).__name__}); replace or remove it") from None
        if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
            raise self.refusal(row, "has values that are not finite; replace or remove it")
        return resized(pixels, size)

    def refusal(self, row: int, cause: str) -> InputError:
        return InputError(f"data.{self.key}: image {self.album.names[row]} {cause}")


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
        if unknown := set(test.labels) - set(map(_text, parts[0].album.labels)):
            raise InputError(f"data.test_path: the class {min(unknown)!r} is not in data.path; spell the classes alike")
    if (
        values := sum(len(each.rows) for each in parts) * parts[0].pixels(parts[0].rows[0], spec.size).size
    ) > MAX_VALUES:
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


def image_column(images: Sequence[Pixels]) -> tuple[pa.Field, pa.Array]:
    shape = (*images[0].shape[:2], max(each.shape[2] for each in images))  # a grey one among colour is repeated
    kind = np.uint8 if all(each.dtype == np.uint8 for each in images) else np.float32
    stacked = np.stack([np.broadcast_to(each, shape).transpose(2, 0, 1) for each in images]).astype(kind, order="C")
    about = {"shape": json.dumps(stacked.shape[1:]), "type": stacked.dtype.name}
    field = pa.field("image", pa.binary(stacked[0].nbytes), metadata=about)
    return field, pa.Array.from_buffers(field.type, len(images), [None, pa.py_buffer(stacked)])


def images_of(data: pa.Table) -> NDArray[Any]:  # [rows, channels, height, width]
    about, column = data.schema.field("image").metadata, data["image"].combine_chunks()
    values = np.frombuffer(column.buffers()[1], about[b"type"].decode())
    shape = json.loads(about[b"shape"])
    return values[: (column.offset + len(column)) * int(np.prod(shape))].reshape(-1, *shape)[column.offset :]


def _chosen(spec: ImageData, key: str, path: Path) -> Chosen:
    album = open_album(key, path, spec.image, spec.label, spec.identity)
    prefix = "test " if key == "test_path" else ""
    people = [prefix + name for name in album.names] if album.identities is None else list(map(_text, album.identities))
    labels = list(map(_text, album.labels))
    for role, values in (("label", labels), ("identity", people)):
        if "" in values:
            raise InputError(
                f"data.{key}: image {album.names[values.index('')]} has no {role}; fill it in or remove it"
            )
    # Files are often in order of class, so a limit takes people in an order of their own. A larger one only adds.
    sizes, kept, room = Counter(people), set(), spec.limit or len(people)
    for name in sorted(sizes, key=lambda name: derive("limit", name)):
        if (room := room - sizes[name]) < 0:
            break
        kept.add(name)
    if not (rows := [row for row, name in enumerate(people) if name in kept]):
        raise InputError(f"data.{key}: it gives no image; fill it, or raise data.limit past one identity's images")
    return Chosen(key, album, rows, [labels[row] for row in rows], [people[row] for row in rows])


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
