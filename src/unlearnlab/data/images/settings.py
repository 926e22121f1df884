"""The settings of a user's images."""

from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from unlearnlab._settings import Settings


class ImageData(Settings):
    """Your own images, each with a class."""

    kind: Literal["images"] = "images"
    path: Path = Field(
        description="A Parquet file in Hugging Face's layout, an `.npz` file, or a folder with a folder for each class."
    )
    test_path: Path | None = Field(None, description="Images to test on, in place of the share `split.test`.")
    image: str | None = Field(
        None, description="The column or array of images, if it is not called `image`, `img` or `images`."
    )
    label: str = Field("label", min_length=1, description="The column or array of classes.")
    identity: str | None = Field(
        None,
        description="The column or array that says whose image it is, or `folder` for `CLASS/IDENTITY/picture.png`. "
        "Without one, each image is a person.",
    )
    limit: int | None = Field(
        None, ge=1, description="Take at most this many images from each path. A person's images stay together."
    )
    size: int | None = Field(None, ge=1, le=1024, description="Resize every image to this height and width, in pixels.")

    @property
    def paths(self) -> dict[str, Path]:
        return {"path": self.path} | ({"test_path": self.test_path} if self.test_path else {})

    def content(self) -> dict[str, Any]:
        """What decides the images that the files give, for a cache key. The files count by their bytes, not paths."""
        settings = self.keyed(mode="json", exclude={"path", "test_path"})
        decoded = any(path.suffix.lower() != ".npz" or path.is_dir() for path in self.paths.values())
        return settings | ({"pillow": version("pillow")} if decoded or self.size else {})
