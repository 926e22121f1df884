"""The distributions, built once from a copy of the source."""

import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
from uv import find_uv_bin

ROOT = Path(__file__).parents[2]
_CLASSIFIER = "Programming Language :: Python :: "


@pytest.fixture(scope="session")
def pythons():
    """The versions that the package claims, the oldest first."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    claimed = [each.removeprefix(_CLASSIFIER) for each in project["classifiers"] if each.startswith(_CLASSIFIER + "3.")]
    assert project["requires-python"] == f">={claimed[0]}"
    return claimed


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """A git repository whose one commit is the working tree, less what git ignores."""
    folder = tmp_path_factory.mktemp("repository")
    left_out = shutil.ignore_patterns(".*", "__pycache__", "build", "shared")
    shutil.copytree(ROOT, folder, dirs_exist_ok=True, ignore=left_out)
    shutil.copy(ROOT / ".gitignore", folder)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for command in ("init --quiet", "add --all", "commit --quiet --no-verify --message source", "clean -qfdX"):
        subprocess.check_call([*git, *command.split()], cwd=folder)
    return folder


@pytest.fixture(scope="session")
def dist(repository, tmp_path_factory):
    """The sdist, and the wheel that is built from that sdist alone."""
    folder = tmp_path_factory.mktemp("dist")
    subprocess.check_call([find_uv_bin(), "build", "--quiet", "--out-dir", folder, repository])
    return folder


@pytest.fixture(scope="session")
def wheel(dist):
    (found,) = dist.glob("*.whl")
    return found
