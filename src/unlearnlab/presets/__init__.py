"""Ready studies, as YAML files beside this one."""

from importlib.resources import files

from unlearnlab._errors import InputError
from unlearnlab._settings import suggestion


def names() -> list[str]:
    found = (each.name for each in files(__name__).iterdir())
    return sorted(name.removesuffix(".yaml") for name in found if name.endswith(".yaml"))


def text(name: str) -> str:
    if name not in names():
        raise InputError(f"there is no preset {name!r}; {suggestion(name, names())}")
    return files(__name__).joinpath(f"{name}.yaml").read_text("utf-8")
