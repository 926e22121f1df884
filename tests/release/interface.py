"""Describe the public interface of the installed unlearnlab. `interface.json` is what commit 73ec74e printed.

python tests/release/interface.py

Each subject has `offers`, which may grow, and `requires` and `limits`, which may only ease.
"""

import argparse
import contextlib
import dataclasses
import inspect
import io
import json
import tempfile
import typing

import unlearnlab
import unlearnlab.audit
from unlearnlab import presets
from unlearnlab.cli import _parser
from unlearnlab.deployments.register import DEPLOYMENTS
from unlearnlab.erasure.settings import Service
from unlearnlab.store.views import VIEWS
from unlearnlab.study.settings import Study
from unlearnlab.synthesis import Truth

LIMITS = (
    "minimum",
    "exclusiveMinimum",
    "minLength",
    "minItems",
    "maximum",
    "exclusiveMaximum",
    "maxLength",
    "maxItems",
)
# These take the same settings as a study's `methods`, `data` and `model`, so only their kinds are listed.
REPEATED = ("study.methods(chain).steps", "service.method", "service.data", "service.model")


def signature(function):
    offers = []
    requires = []
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            offers.append("*" if each.kind == each.VAR_POSITIONAL else "**")
            continue
        if each.kind != each.KEYWORD_ONLY:
            offers.append(f"{each.name} at {place}")
        if each.kind != each.POSITIONAL_ONLY:
            offers.append(f"{each.name}=")
        if each.default is each.empty:
            requires.append(each.name)
        else:
            offers.append(f"{each.name}={each.default!r}")
    return {"offers": offers, "requires": requires}


def python():
    for module in (unlearnlab, unlearnlab.audit):
        for name in module.__all__:
            if inspect.isfunction(found := getattr(module, name)):
                yield f"{module.__name__}.{name}", signature(found)
    yield "InputError", {"offers": [base.__name__ for base in unlearnlab.InputError.__mro__]}
    yield "ErasureService", signature(unlearnlab.ErasureService)
    for owner in (unlearnlab.ErasureService, Truth):
        for name, method in inspect.getmembers(owner, inspect.isroutine):
            if not name.startswith("_"):
                yield f"{owner.__name__}.{name}", signature(method)
    for result in (unlearnlab.Result, Truth, typing.get_type_hints(unlearnlab.inspect)["return"]):
        yield from attributes(result.__name__, result)


def attributes(name, result):
    public = {name: kind for name, kind in typing.get_type_hints(result).items() if not name.startswith("_")}
    yield name, {"offers": [*public, *(each for each in dir(result) if not each.startswith("_"))]}
    for attribute, kind in public.items():
        for item in filter(dataclasses.is_dataclass, typing.get_args(kind)):
            yield from attributes(f"{name}.{attribute}", item)


def commands(root, parser, words=()):
    name = " ".join(["unlearnlab", *words])
    options = [each for each in parser._actions if not isinstance(each, argparse._SubParsersAction)]
    positional = [each for each in options if not each.option_strings]
    required = [each for each in options if each.required and each.nargs not in ("?", "*")]
    offers = [f"argument {place} takes {each.nargs or 1}" for place, each in enumerate(positional)]
    offers += [f"argument {place} takes 1" for place, each in enumerate(positional) if each.nargs == "?"]
    requires = [each.option_strings[-1] if each.option_strings else positional.index(each) for each in required]
    yield f"$ {name}", {"offers": offers, "requires": requires}
    below = next((each.choices for each in parser._actions if each not in options), {})
    needed = [word for each in required for word in (*each.option_strings[-1:], *value_for(each))]
    after = ["methods"] if below else []  # a flag that stands before a command needs some command
    for option in options:
        for flag in (each for each in option.option_strings if each not in ("-h", "--help")):
            meant = parsed(root, [*words, *needed, flag, *value_for(option), *after])
            short = [flag[:end] for end in range(3, len(flag))]
            same = [
                each for each in short if parsed(root, [*words, *needed, each, *value_for(option), *after]) == meant
            ]
            offers = [f"takes {len(value_for(option))}", *(f"choice {each}" for each in option.choices or ()), *same]
            default = [] if option.default in (None, argparse.SUPPRESS) else [f"default {option.default}"]
            yield f"$ {name} {flag}", {"offers": offers + default}
    for word, command in below.items():
        yield from commands(root, command, (*words, word))


def value_for(option):
    if option.nargs == 0:
        return []
    return [list(option.choices)[-1] if option.choices else "20200101"]  # a number, a day and a name


def parsed(parser, words):
    with contextlib.redirect_stderr(io.StringIO()), contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            return vars(parser.parse_args(words))
        except SystemExit as stop:
            return stop.code, printed.getvalue()


def forms(schema, definitions):
    """Every form that a value may take."""
    if "$ref" in schema:
        yield from forms(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    elif choices := schema.get("anyOf") or schema.get("oneOf"):
        for each in choices:
            yield from forms(each, definitions)
    else:
        yield schema


def keys(path, schema, definitions):
    found = {"offers": [], "requires": [], "limits": {}}
    if "default" in schema and not isinstance(schema["default"], dict | list):
        found["offers"].append(f"default {schema['default']!r}")
    waiting = [("", each) for each in forms(schema, definitions)]
    for within, form in waiting:
        values = form.get("enum", [form["const"]] if "const" in form else [])
        found["offers"] += [f"{within}{each!r}" for each in values] or [within + form.get("type", "any")]
        found["limits"] |= {f"{within}{form.get('type')} {name}": form[name] for name in LIMITS if name in form}
        if isinstance(items := form.get("items") or form.get("additionalProperties"), dict) and len(within) < 20:
            waiting += [(f"{within}each ", each) for each in forms(items, definitions)]
        kind = form.get("properties", {}).get("kind", {}).get("const")
        label = f"{path}({kind})" if kind else path
        found["offers"] += [f"kind {kind}"] if kind else []
        if "properties" in form and path not in REPEATED:
            yield f"{label}.", {"requires": form.get("required", [])}
            for name, each in form["properties"].items():
                yield from keys(f"{label}.{name}", each, definitions)
    yield path, found | {"offers": list(dict.fromkeys(found["offers"]))}


def settings():
    for name, model in (("study", Study), ("service", Service)):
        schema = model.model_json_schema()
        yield from keys(name, schema, schema["$defs"])
    defaults = Study(name="name", data={})
    for name in ("methods", "attacks"):
        yield f"default {name}", {"offers": [" ".join(each.kind for each in getattr(defaults, name))]}
    yield "presets", {"offers": list(presets.names())}


def deployments():
    for each in DEPLOYMENTS:
        function = each.flow.fn
        found = signature(function)
        places = [f"pool {each.pool}", f"queue {each.queue}", f"entry {function.__module__}.{function.__name__}"]
        schedules = [f"schedule {' '.join(each.schedule)}"] if each.schedule else []
        named = [offer for offer in found["offers"] if "=" in offer]  # Prefect passes parameters by name
        yield f"deployment {each.title}", found | {"offers": named + places + schedules}


def views():
    with tempfile.TemporaryDirectory() as home:
        for view in VIEWS:
            columns = enumerate(unlearnlab.query(f"describe {view}", home=home).to_pylist())
            yield (
                f"view {view}",
                {"offers": ["{} {column_name} {column_type}".format(i, **each) for i, each in columns]},
            )


def described():
    parser = _parser()
    subjects = (*python(), *commands(parser, parser), *settings(), *deployments(), *views())
    return {name: {part: each for part, each in parts.items() if each} for name, parts in subjects}


if __name__ == "__main__":
    print("{\n" + ",\n".join(f"{json.dumps(name)}: {json.dumps(each)}" for name, each in described().items()) + "\n}")
