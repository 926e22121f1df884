"""A user's function, named as `file.py:function` or `installed.module:function`."""

import ast
import hashlib
import importlib
import importlib.metadata
import importlib.util
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, ValidationInfo

from unlearnlab._errors import InputError


def _located(reference: str, info: ValidationInfo) -> str:
    source, _, function = reference.rpartition(":")
    if not source or not function.isidentifier():
        raise ValueError(f"{reference!r} names no function; write file.py:function or module:function")
    return f"{beside_study(source, info)}:{function}"


def beside_study(source: str, info: ValidationInfo) -> str:
    """A file's absolute path, when a study file is being read. A module's name stays as it is."""
    if source.endswith(".py") and info.context:
        return str((info.context["folder"] / Path(source).expanduser()).resolve())
    return source


Reference = Annotated[str, AfterValidator(_located)]


def load(reference: str, movable: bool = False) -> Callable[..., Any]:
    """Run the file as it is now, with its folder importable, as if it were a script.

    A `movable` file's module is named after the file and not its place, so that what it pickles in one folder loads
    in another.
    """
    source, _, name = reference.rpartition(":")
    if source.endswith(".py"):
        path = _file(source)
        _import_from(path.parent, local_files(reference))
        named = path.name if movable else source
        module = type(sys)(f"_unlearnlab_user_{hashlib.sha256(named.encode()).hexdigest()[:12]}")
        module.__file__ = source
        sys.modules[module.__name__] = module
        exec(compile(path.read_bytes(), source, "exec", dont_inherit=True), module.__dict__)
    else:
        _file(source)  # which checks that it is allowed
        module = importlib.import_module(source)
    function: Callable[..., Any] | None = getattr(module, name, None)
    if not callable(function):
        raise InputError(f"{source} has no function {name!r}; define it there, or correct the name")
    return function


_FOLDERS: list[str] = []  # users' folders on sys.path, the latest first


def _import_from(folder: Path, files: Iterable[str]) -> None:
    """Two functions' folders may each have a `helper.py`. The one in `folder` is imported next."""
    _FOLDERS[:] = dict.fromkeys([str(folder), *_FOLDERS])
    sys.path[:] = [*(each for each in sys.path if each not in _FOLDERS), *_FOLDERS]
    for name in (file.removesuffix(".py").removesuffix("/__init__").replace("/", ".") for file in files):
        origin = getattr(sys.modules.get(name), "__file__", None)
        if origin and any(
            Path(origin).parents[name.count(".") + origin.endswith("__init__.py")] == Path(each) for each in _FOLDERS
        ):
            del sys.modules[name]
    importlib.invalidate_caches()


def stop_importing_from(folder: Path) -> None:
    """Before a temporary folder is removed, since anyone might then make another of its name."""
    for folders in (_FOLDERS, sys.path):
        folders[:] = [each for each in folders if each != str(folder)]


def unload(folder: Path) -> None:
    """Forget the modules that came from within `folder`, with whatever their global variables hold."""
    for each in [each for each in _FOLDERS if Path(each).is_relative_to(folder)]:
        stop_importing_from(Path(each))
    inside = f"{folder}{os.sep}"
    for name, module in list(sys.modules.items()):
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(inside):
            del sys.modules[name]


def requirements(sources: Iterable[bytes], module: str = "") -> list[str]:
    """The installed distributions that these files import or that hold the `module`, each pinned to its version."""
    names = {module}
    for node in (node for source in sources for node in ast.walk(ast.parse(source))):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and not node.level:
            names.add(node.module or "")
    found = {each for name in names for each in _distributions().get(name.partition(".")[0], ())} - {"unlearnlab"}
    return [f"{each}=={importlib.metadata.version(each).partition('+')[0]}" for each in sorted(found)]


_distributions = cache(importlib.metadata.packages_distributions)  # it reads the list of every installed file


def fingerprint(reference: str) -> str:
    """A digest of the function's name, its file, and the local modules that the file imports."""
    digest = hashlib.sha256(reference.rpartition(":")[2].encode())
    for content in _contents(reference).values():
        digest.update(hashlib.sha256(content).digest())
    return digest.hexdigest()


def local_files(reference: str) -> dict[str, bytes]:
    """What a copy of `file.py:function` needs, by place beside that file. An installed module needs nothing."""
    source = reference.rpartition(":")[0]
    files = _contents(reference) if source.endswith(".py") else {}
    return {file.relative_to(Path(source).parent).as_posix(): content for file, content in files.items()}


def _contents(reference: str) -> dict[Path, bytes]:
    source = reference.rpartition(":")[0]
    path = _file(source)
    depth = 0 if source.endswith(".py") else source.count(".") + (path.name == "__init__.py")
    contents = {}
    files = [path]
    for file in files:
        contents[file] = file.read_bytes()
        try:
            imported = dict.fromkeys(_imports(ast.parse(contents[file], str(file)), file, path.parents[depth], source))
        except SyntaxError as error:
            raise InputError(f"{file}, line {error.lineno}: {error.msg}; correct the file") from error
        files.extend(each for each in imported if each not in files)
    return contents


def _file(source: str) -> Path:
    if source.endswith(".py"):
        check_allowed(source, [source])
        if not Path(source).is_file():
            raise InputError(f"there is no file {source}; paths are relative to the study file")
        return Path(source)
    if package := _spec(source.partition(".")[0]):  # finding a dotted name runs its packages
        check_allowed(source, package.submodule_search_locations or [str(package.origin)])
    spec = _spec(source)
    if spec is None or not (spec.origin or "").endswith(".py"):
        raise InputError(f"no Python module {source!r} is installed; install it, or name a file ending in .py")
    return Path(str(spec.origin))


def _spec(module: str) -> ModuleSpec | None:
    try:
        return importlib.util.find_spec(module)
    except (ImportError, ValueError):
        return None


def check_allowed(source: str, places: Iterable[str]) -> None:
    """A worker sets the variable. Where it is unset, whoever named the code is running it as themselves."""
    if (allowed := os.environ.get("UNLEARNLAB_ALLOW_CODE")) is None:
        return
    folders = [Path(each).resolve() for each in allowed.split(os.pathsep) if each]
    for place in map(Path, places):
        if not (place.is_absolute() and any(map(place.resolve().is_relative_to, folders))):
            raise InputError(
                f"{source} is not in a folder from which this worker may load code; "
                "its operator can allow one with --allow-code FOLDER"
            )


def _imports(tree: ast.AST, file: Path, root: Path, source: str) -> Iterator[Path]:
    """Files under `root` that `tree` imports. Beside an installed module, only its own package is local."""
    for node in ast.walk(tree):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        level, prefix = (node.level, node.module or "") if isinstance(node, ast.ImportFrom) else (0, "")
        for alias in node.names:
            parts = [part for part in f"{prefix}.{alias.name}".split(".") if part]
            installed = root.name in ("site-packages", "dist-packages")
            if not level and installed and parts[0] != source.partition(".")[0]:
                continue
            for end in range(0 if level else 1, len(parts) + 1):
                stem = (file.parents[level - 1] if level else root).joinpath(*parts[:end])
                yield from (each for each in (Path(f"{stem}.py"), stem / "__init__.py") if each.is_file())
