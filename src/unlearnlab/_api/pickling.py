"""Sending functions from memory to this machine's workers.

The user's own code goes by value, so that a worker runs what is in memory, and not what a file now says. Only Python
and installed packages go by name.
"""

import functools
import io
import os
import pickle
import sys
import sysconfig
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib import import_module
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import find_spec
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

EXTERNAL = "+external"  # ends the name of the file of an external model's code

_PUBLISHED: set[Path] = set()  # the pickles whose classes and functions this worker has given their names
_CACHED = type(functools.cache(len))
# What the import system keeps in a module.
_BOOKKEEPING = ("__builtins__", "__cached__", "__loader__", "__spec__", "__path__", "__warningregistry__")


def is_installed(module: str | None) -> bool:
    """Whether it is part of Python, of an installed package or of this one. An editable install is the user's own."""
    package = (module or "").partition(".")[0]
    if package in ("", "__main__") or package in cloudpickle.list_registry_pickle_by_value():
        return False
    try:
        spec = find_spec(package)
    except (ImportError, ValueError):
        spec = None
    if spec is None:
        return False
    if package == "unlearnlab" or spec.origin in ("built-in", "frozen"):
        return True
    place = Path(spec.origin or next(iter(spec.submodule_search_locations or ()), ""))
    standard = package in sys.stdlib_module_names and place.is_relative_to(sysconfig.get_path("stdlib"))
    return standard or not {"site-packages", "dist-packages"}.isdisjoint(place.parts)


def is_compiled(module: ModuleType) -> bool:
    return str(vars(module).get("__file__")).endswith(tuple(EXTENSION_SUFFIXES))


def contents_of(module: ModuleType) -> dict[str, Any]:
    """Its variables, less those of the import system, and those with @ that pytest adds as it rewrites assertions."""
    return {name: each for name, each in vars(module).items() if name not in _BOOKKEEPING and name.isidentifier()}


def own_reduction(value: object) -> tuple[Any, ...] | None:
    """For what cloudpickle would leave a worker to import, though it is the user's own."""
    if isinstance(value, ModuleType) and not is_installed(value.__name__) and not is_compiled(value):
        return ModuleType, (value.__name__,), contents_of(value)
    if isinstance(value, _CACHED) and not is_installed(value.__module__):
        return _cached_again, (value.__wrapped__, value.cache_parameters())
    return None


def _cached_again(function: Callable[..., Any], parameters: dict[str, Any]) -> Callable[..., Any]:
    again: Callable[..., Any] = functools.lru_cache(**parameters)(function)
    return again


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, run: str, whole: bool) -> None:
        super().__init__(file)
        self.classes: list[type] = []  # those that went by value
        self.named: list[object] = []  # what went by value, though its module has it under its name
        self._run = run
        self._whole = whole

    def reducer_override(self, value: Any) -> Any:
        if self._whole and (own := own_reduction(value)):
            return own
        if not isinstance(value, type | FunctionType):
            return NotImplemented
        reduced = self._by_value(value) if self._whole else super().reducer_override(value)
        if reduced is NotImplemented or len(reduced) == 2:  # it goes by name
            return reduced
        if getattr(sys.modules.get(value.__module__), value.__name__, None) is value:
            self.named.append(value)
        if isinstance(value, type):
            # cloudpickle gives each class an id. Loading that id here would overwrite the user's own class, whose
            # methods would then keep today's globals for ever. With an id of the run's, it makes a copy.
            make, (*arguments, tracked, extra), *rest = reduced
            reduced = (make, (*arguments, f"{self._run} {tracked}", extra), *rest)
            self.classes.append(value)
        return reduced

    def _by_value(self, value: type | FunctionType) -> Any:
        module = sys.modules.get(value.__module__)
        registered = module and module.__name__ in cloudpickle.list_registry_pickle_by_value()
        if not module or registered or is_installed(module.__name__) or is_compiled(module):
            return super().reducer_override(value)
        cloudpickle.register_pickle_by_value(module)
        try:
            return super().reducer_override(value)
        finally:
            cloudpickle.unregister_pickle_by_value(module)


def pickled(functions: Mapping[str, object], run: str, whole: bool = True) -> tuple[bytes, list[type]]:
    """The pickle, and the classes of which it makes copies. Unless `whole`, a worker imports the user's modules."""
    pickler = _Pickler(file := io.BytesIO(), run, whole)
    pickler.dump(dict(functions))
    pickler.dump((os.getpid(), list(pickler.named)))
    return file.getvalue(), pickler.classes


def write(path: Path, content: bytes, digest: str) -> None:
    """A Python file that has the pickle's functions. A cache key counts that file, and so `digest`."""
    path.with_suffix(".pickle").write_bytes(content)
    path.write_text(f"# {digest}\nfrom {__name__} import read\n\nglobals().update(read(__file__))\n")


def read(file: str) -> dict[str, Any]:
    """The functions of a file that `write` made.

    An external model's code may pickle objects of the user's classes, and a method may load them. So where a study
    has such code, a worker also gives each class and function its name in the user's module, where pickle looks.
    """
    path = Path(file).with_suffix(".pickle")
    external = sorted(path.parent.glob(f"*{EXTERNAL}.pickle"))
    for other in external:
        if other != path and other not in _PUBLISHED:
            _loaded(other, publish=True)
    return _loaded(path, publish=bool(external))


def _loaded(path: Path, publish: bool) -> dict[str, Any]:
    with path.open("rb") as file:
        unpickler = pickle.Unpickler(file)
        functions: dict[str, Any] = unpickler.load()
        sender, named = unpickler.load()
    if publish and sender != os.getpid():  # the user's own process keeps the originals
        _PUBLISHED.add(path)
        for each in named:
            with suppress(ImportError):
                setattr(import_module(each.__module__), each.__name__, each)
    return functions
