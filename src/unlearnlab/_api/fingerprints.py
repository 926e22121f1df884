"""A digest of a function in memory: its code, and the value of everything that it refers to.

A pickle will not do, since it holds line numbers, the names of a notebook's cells and random ids. The digest covers
what `pickling` sends, so it is the same in a new process, and differs whenever a worker would be given something else.
"""

import dis
import hashlib
import os
import pickle
import random
import stat
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from importlib import metadata
from operator import attrgetter
from pathlib import Path, PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from unlearnlab._api.pickling import is_compiled, is_installed, own_reduction

_ATOMS = (type(None), type(...), bool, int, float, complex, range)
_CODE = ("name", "code", "consts", "names", "varnames", "freevars", "cellvars", "exceptiontable", "flags")
_ARGUMENTS = ("argcount", "posonlyargcount", "kwonlyargcount")
# What Python itself adds to a class, some of it only once an instance has been copied.
_CLASS_BOOKKEEPING = ("__dict__", "__weakref__", "__slotnames__", "__firstlineno__", "_abc_impl")
_HEAP_TYPE = 1 << 9  # the flag of a class that is not compiled into Python or an extension
# With these, what a function reaches cannot be read from its code.
_OPEN_BUILTINS = {"eval", "exec", "globals", "input", "__import__"}
_OPEN_NAMES = {"environ", "getenv", "argv", "import_module", "run_path", "run_module", "spec_from_file_location"}
_USES_OF_GLOBALS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS", "STORE_GLOBAL", "DELETE_GLOBAL")
_LONGEST_PATH = 4096


class UncertainError(Exception):
    """A value does not settle what the function will do. The message says why."""


def fingerprint(value: object) -> str:
    reader = _Reader()
    try:
        reader.add(value)
        reader.add_files()
    except Exception as error:
        known = isinstance(error, UncertainError)
        reason = str(error) if known else f"an object of type {reader.current}, which cannot be read by value"
        through = f" (through {' → '.join(reader.trail[-3:])})" if reader.trail else ""
        raise UncertainError(f"it uses {reason}{through}") from None
    return reader.digest.hexdigest()


class _Reader:
    def __init__(self) -> None:
        self.digest = hashlib.sha256(sys.version.encode())
        self.trail: list[str] = []  # the variables that led to the value being read
        self.current = ""  # its type
        self._seen: dict[int, tuple[int, object]] = {}  # holding each object keeps its id from being used again
        self._packages: set[str] = set()
        self._texts: set[str] = set()  # those that could be a file's name
        self._folders = [Path.cwd()]  # where a file that the code names may lie

    def _write(self, kind: str, content: bytes | str = b"") -> None:
        content = content.encode(errors="surrogatepass") if isinstance(content, str) else content
        self.digest.update(f"{kind} {len(content)} ".encode())
        self.digest.update(content)

    def add(self, value: Any) -> None:
        kind = type(value)
        self.current = kind.__name__
        if kind in _ATOMS:
            self._write(kind.__name__, hex(value) if kind is int else repr(value))
        elif kind in (bytes, str):
            self._write(kind.__name__, value)
            if kind is str:
                self._note_text(value, is_path="/" in value)
        elif kind is tuple:
            self._add_items("tuple", value)
        elif kind in (set, frozenset):
            self._add_items(kind.__name__, sorted(map(self._apart, value)))
        elif kind is CodeType:
            self._add_items("code", [getattr(value, f"co_{part}") for part in (*_CODE, *_ARGUMENTS)])
        elif isinstance(value, np.dtype) and value.isbuiltin == 1:
            self._write("dtype", value.str)
        elif id(value) in self._seen:
            self._write("again", str(self._seen[id(value)][0]))
        else:
            self._seen[id(value)] = (len(self._seen), value)
            self._add_object(value)

    def _apart(self, value: object) -> bytes:
        """The digest of one item of a set, whose order changes from process to process."""
        reader = _Reader()
        reader._folders = self._folders
        reader._texts = self._texts
        reader.add(value)
        return reader.digest.digest()

    def _add_items(self, kind: str, items: Any) -> None:
        self._write(kind, str(len(items)))
        for item in items:
            self.add(item)

    def _add_variables(self, variables: Mapping[str, object]) -> None:
        self._write("variables", str(len(variables)))
        for name, value in variables.items():
            self._write("name", name)
            with self._through(name):
                self.add(value)

    @contextmanager
    def _through(self, name: str) -> Iterator[None]:
        """After an error, the trail stays as it was then."""
        self.trail.append(name)
        yield
        self.trail.pop()

    def _add_object(self, value: Any) -> None:
        torch = sys.modules.get("torch")
        generators = (random.Random, np.random.Generator, np.random.RandomState, *([torch.Generator] if torch else []))
        if isinstance(value, generators):
            raise UncertainError("a random generator, whose draws depend on what was drawn before")
        if value is os.environ:
            raise UncertainError("the environment's variables")
        if type(value) in (list, dict):
            self._add_items(type(value).__name__, list(value.items()) if type(value) is dict else value)
        elif own := own_reduction(value):
            self._add_items("own", own[:2])
            self._add_variables(own[2] if own[2:] else {})
        elif isinstance(value, ModuleType):
            self._add_installed(value.__name__, "")
        elif isinstance(value, type | FunctionType) and _goes_by_name(value):
            self._add_installed(value.__module__, value.__qualname__)
        elif isinstance(value, FunctionType):
            self._add_function(value)
        elif isinstance(value, type):
            self._add_class(value)
        elif torch and type(value) in (torch.Tensor, torch.nn.Parameter):
            values = value.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().tobytes()
            about = (type(value), str(value.dtype), tuple(value.shape), value.device.type, value.requires_grad)
            self._add_items("tensor", [*about, value.stride(), vars(value), values])
        else:
            self._add_reduced(value)

    def _add_reduced(self, value: Any) -> None:
        """Any other object is what pickle would make it again from."""
        if isinstance(value, PurePath):
            self._note_text(str(value), is_path=True)
        reduce = cloudpickle.Pickler.dispatch_table.get(type(value))
        reduced = reduce(value) if reduce else value.__reduce_ex__(4)
        if isinstance(reduced, str):
            module = pickle.whichmodule(value, reduced)  # type: ignore[attr-defined]
            self._add_installed(module, reduced)
        else:
            self._add_items("object", [list(each) if isinstance(each, Iterator) else each for each in reduced])

    def _add_class(self, value: type) -> None:
        if (module := sys.modules.get(value.__module__)) and not is_installed(module.__name__) and is_compiled(module):
            raise UncertainError(f"the compiled module {module.__name__}, which is not installed")
        self._add_items("class", [value.__qualname__, type(value), value.__bases__])
        self._add_variables(_without_bookkeeping(vars(value)))

    def _add_function(self, function: FunctionType) -> None:
        code = function.__code__
        if not is_installed(function.__globals__.get("__name__")) and (file := function.__globals__.get("__file__")):
            self._folders[:] = dict.fromkeys([*self._folders, Path(file).absolute().parent])
        names = self._global_names(code, function.__globals__)
        defaults = (function.__defaults__, function.__kwdefaults__, function.__annotations__)
        self._add_items("function", [function.__name__, code, *defaults, vars(function)])
        enclosed = {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # it has no value yet
                enclosed[name] = cell.cell_contents
        if "__classdict__" in enclosed:  # from Python 3.14, a class's annotations are a function that encloses its body
            enclosed["__classdict__"] = _without_bookkeeping(enclosed["__classdict__"])
        self._add_variables(enclosed)
        self._add_variables({name: function.__globals__[name] for name in names if name in function.__globals__})

    def _global_names(self, code: CodeType, namespace: Mapping[str, object]) -> list[str]:
        """Those that the code and the functions inside it read. What they import is added on the way."""
        names = []
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        for place, step in enumerate(steps):
            if step.opname in _USES_OF_GLOBALS:
                names.append(step.argval)
            elif step.opname == "IMPORT_NAME":
                relative = steps[place - 2].argval != 0  # an import first loads its level, then its list of names
                module = str(namespace.get("__package__")) if relative else step.argval
                if not is_installed(module):
                    raise UncertainError(
                        f"an import of {step.argval or '.'} inside {code.co_name}; if that module is your own, "
                        "import it outside the function"
                    )
                self._add_installed(module, "")
        opened = (_OPEN_BUILTINS.intersection(names) - namespace.keys()) | _OPEN_NAMES.intersection(code.co_names)
        if opened:
            raise UncertainError(f"`{min(opened)}` in {code.co_name}, which may give something else each time")
        for inner in code.co_consts:
            if isinstance(inner, CodeType):
                names += self._global_names(inner, namespace)
        return list(dict.fromkeys(names))

    def _add_installed(self, module: str, name: str) -> None:
        """A package counts by its list of files with their digests, which changes even where its version does not."""
        if not is_installed(module):
            raise UncertainError(f"{module}.{name}".strip(".") + ", which is not installed and cannot be read by value")
        self._write("installed", f"{module}:{name}")
        package = module.partition(".")[0]
        if package in self._packages or package in sys.stdlib_module_names:
            return
        self._packages.add(package)
        if package == "unlearnlab":
            self._write("version", metadata.version(package))
            return
        if not (found := _distributions(package)):
            raise UncertainError(f"the package {package}, whose version is unknown")
        for each in found:
            self._write("files", each.read_text("RECORD") or each.version)

    def _note_text(self, text: str, is_path: bool) -> None:
        """A plain word, such as `train`, may match a folder by chance. A path does not."""
        if len(text) > _LONGEST_PATH or not text.strip("./~ "):
            return
        self._texts.add(text)
        if is_path and any(_kind_of(folder, text) == "folder" for folder in self._folders):
            raise UncertainError("the path of a folder, whose files may change; pass it in `params`")

    def add_files(self) -> None:
        """A file counts by its bytes, as one in `params` does, if a text names it, or several joined together do."""
        folders = list(self._folders)
        texts = sorted(self._texts)
        seen = {folder.resolve() for folder in folders}
        for folder in folders:
            for text in texts:
                if not (kind := _kind_of(folder, text)):
                    continue
                path = folder / Path(text).expanduser()
                if kind == "file":
                    with path.open("rb") as file:
                        self._write("name", text)
                        self._write("file", hashlib.file_digest(file, "sha256").digest())
                elif path.resolve() not in seen:
                    seen.add(path.resolve())
                    folders.append(path)


def _without_bookkeeping(attributes: Mapping[str, object]) -> dict[str, object]:
    return {name: each for name, each in attributes.items() if name not in _CLASS_BOOKKEEPING}


def _kind_of(folder: Path, text: str) -> str | None:
    try:
        mode = (folder / Path(text).expanduser()).stat().st_mode
    except (OSError, ValueError, RuntimeError):  # any text may be tried
        return None
    return "file" if stat.S_ISREG(mode) else "folder" if stat.S_ISDIR(mode) else None


def _goes_by_name(value: type | FunctionType) -> bool:
    if not is_installed(value.__module__):
        return False
    if isinstance(value, type) and not value.__flags__ & _HEAP_TYPE:
        return True
    try:
        return attrgetter(value.__qualname__)(sys.modules[value.__module__]) is value
    except (AttributeError, KeyError):
        return False


def _distributions(package: str) -> list[metadata.Distribution]:
    try:
        return [metadata.distribution(package)]
    except metadata.PackageNotFoundError:
        return [metadata.distribution(name) for name in sorted(set(_distribution_names().get(package, ())))]


@cache
def _distribution_names() -> Mapping[str, list[str]]:
    """This reads every installed package's list of files, so it is left for those that go by another name."""
    return metadata.packages_distributions()
