"""The settings of a user's images."""

from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from unlearnlab._settings import Settings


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

    def content(self) -> dict[str, Any]:
        """What decides the images that the files give, for a cache key. The files count by their bytes, not paths."""
        settings = self.keyed(mode="json", exclude={"path", "test_path"})
        decoded = any(path.suffix.lower() != ".npz" or path.is_dir() for path in self.paths.values())
        return settings | ({"pillow": version("pillow")} if decoded or self.size else {})
