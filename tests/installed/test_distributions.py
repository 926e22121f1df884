"""What the sdist and the wheel hold, and where the pinned libraries can be installed."""

import os
import re
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from zipfile import ZipFile

import pytest
from uv import find_uv_bin

ROOT = Path(__file__).parents[2]
# The folders of the repository that install, and where each goes.
FOLDERS = {"src/unlearnlab": "unlearnlab"} | {name: f"unlearnlab/{name}" for name in ("flows", "tasks", "deployments")}
EXTENSIONS = {"unlearnlab/audit/_ranks.abi3.so", "unlearnlab/models/kernel/_native.abi3.so"}
# These belong to one platform or to one build of torch, which chooses their versions.
UNPINNED = re.compile(r"appnope|cuda-.*|nvidia-.*|setuptools|triton")


def test_the_wheel_holds_all_of_the_package_and_nothing_else(repository, wheel):
    expected = {
        f"{installed}/{file.relative_to(repository / folder)}"
        for folder, installed in FOLDERS.items()
        for file in (repository / folder).rglob("*")
        if file.is_file() and file.suffix not in (".c", ".h")
    }
    with ZipFile(wheel) as archive:
        files = {each.filename for each in archive.infolist() if not each.is_dir()}
    about = {name for name in files if name.partition("/")[0].endswith(".dist-info")}
    assert files - about == expected | EXTENSIONS
    assert any(name.endswith("/licenses/LICENSE") for name in about)


def test_one_wheel_serves_every_python_that_we_claim(wheel, pythons):
    assert f"-cp{pythons[0].replace('.', '')}-abi3-" in wheel.name


def test_the_sdist_holds_the_pins_and_nothing_compiled(dist):
    (sdist,) = dist.glob("*.tar.gz")
    with tarfile.open(sdist) as archive:
        files = {name.partition("/")[2] for name in archive.getnames()}
    assert {"constraints.txt", "LICENSE", "README.md"} <= files
    assert not [name for name in files if name.endswith((".so", ".pyc"))]


@pytest.mark.parametrize("platform", ["aarch64-apple-darwin", "x86_64-manylinux_2_28", "aarch64-manylinux_2_28"])
def test_the_constraints_pin_every_library_to_a_wheel_for_each_python(platform, pythons):
    pins = {normalised(line) for line in (ROOT / "constraints.txt").read_text().splitlines()}
    with ThreadPoolExecutor() as threads:  # each mostly waits for the index
        for resolved in threads.map(partial(resolution, platform), pythons):
            assert "torch" in dict(resolved)
            assert not [name for name, _ in resolved - pins if not UNPINNED.fullmatch(name)]


def resolution(platform, python):
    """For the first release of that Python, since a library may ask for a later one."""
    command = "pip compile pyproject.toml --all-extras -c constraints.txt --only-binary :all: --no-header --no-annotate"
    done = subprocess.run(
        [find_uv_bin(), *command.split(), "--python-platform", platform, "--python-version", f"{python}.0"],
        cwd=ROOT,
        env=os.environ | {"MACOSX_DEPLOYMENT_TARGET": "14.0"},  # torch has no wheel for an older macOS
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, f"Python {python}: {done.stderr}"
    return {normalised(line) for line in done.stdout.split()}


def normalised(pin):
    name, _, version = pin.partition("==")
    return re.sub(r"[-_.]+", "-", name).lower(), version
