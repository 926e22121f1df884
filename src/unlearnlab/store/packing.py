"""What a registered model carries, so that it loads where unlearnlab is not installed."""

import shutil
from importlib.metadata import version
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from unlearnlab.erasure.serving import Predictor
from unlearnlab.store import loader

_PACKAGE = Path(__file__).parents[1]
_PARTS = ("erasure", "models", "data", "synthesis")  # those from which serving imports
# Named, and not inferred: MLflow infers them by loading the model in another process, which takes seconds.
_LIBRARIES = ("mlflow", "filelock", "numpy", "pandas", "pillow", "pyarrow", "pydantic", "safetensors", "scipy")


def write_code(folder: Path) -> list[str]:
    """The loader, and the source as one file, since MLflow takes a request for each file that it sends."""
    files = [*_PACKAGE.glob("*.py"), *(file for part in _PARTS for file in (_PACKAGE / part).rglob("*.py"))]
    with ZipFile(folder / loader.SOURCE, "w") as archive:
        for file in sorted(files):
            name = ZipInfo(file.relative_to(_PACKAGE.parent).as_posix())
            archive.writestr(name, file.read_bytes(), ZIP_DEFLATED, compresslevel=1)
    shutil.copyfile(loader.__file__, folder / f"{loader.NAME}.py")
    return [str(folder / loader.SOURCE), str(folder / f"{loader.NAME}.py")]


def requirements(predictor: Predictor) -> list[str]:
    """At the installed versions, less a local part such as +cpu, which no index lists."""
    pins = [*(f"{name}=={version(name)}" for name in _LIBRARIES), *predictor.requirements]
    return list({pin.partition("==")[0].lower(): pin.partition("+")[0] for pin in pins}.values())
