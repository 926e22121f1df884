"""Writes the manual's reference from the code: `python docs/_generate/reference.py`.

Each page keeps its own text above MARK. With `--check`, nothing is written, and a page that is out of date fails.
"""

import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import commands
from keys import docstring, key_table, kind_of, sections, table

from unlearnlab import presets
from unlearnlab.audit import whole_class
from unlearnlab.audit.attack import ANY_MODEL, Attack, Comparison, MembershipAttack
from unlearnlab.audit.catalog import ATTACKS
from unlearnlab.audit.metric_settings import BuiltIn, CustomMetric, Fairness
from unlearnlab.audit.metrics import METRICS
from unlearnlab.audit.relearning import Relearning
from unlearnlab.cli import _parser
from unlearnlab.cli.methods import range_in_words
from unlearnlab.erasure.pipeline_settings import PipelineService
from unlearnlab.erasure.settings import Service
from unlearnlab.methods.catalog import METHODS
from unlearnlab.methods.method import Method, Range
from unlearnlab.study.document import parse
from unlearnlab.study.schema import study_schema
from unlearnlab.study.settings import Study

FOLDER = Path(__file__).parents[1] / "reference"
MARK = "<!-- docs/_generate/reference.py writes all that follows. -->"

_METRIC_SETTINGS = (BuiltIn, Relearning, Fairness, CustomMetric)
_MODELS = {"classifier": "classifiers", "regression": "regressions", "external": "external models"}
_COMES = {"accuracies": "always", "groups": "with `groups`"}


def study_keys() -> Iterator[str]:
    yield f"## The top level\n\n{key_table(Study)}"
    yield from sections("", Study, _on_other_pages())


def service_keys() -> Iterator[str]:
    seen = _on_other_pages()
    list(sections("", Study, seen))
    for title, settings in (("A service with data and a model", Service), ("A service with neither", PipelineService)):
        yield f"## {title}\n\n{docstring(settings)}\n\n{key_table(settings)}"
        yield from sections("", settings, seen, level=3)


def _on_other_pages() -> set[type]:
    return {*METHODS.values(), *ATTACKS.values(), *_METRIC_SETTINGS, Range}


def methods() -> Iterator[str]:
    yield table(["Method", "What it does"], ([_link(kind), _summary(each)] for kind, each in METHODS.items()))
    yield f"## Keys of every method\n\n{key_table(Method, without=['kind'])}"
    yield f"Each of `ranges` has these keys.\n\n{key_table(Range)}"
    for kind, method in METHODS.items():
        source = "" if kind == "chain" else f"\n\nIt follows {method.citation}."
        reads = " It reads no row of the forget set." * method.retain_only
        tuned = {name: range_in_words(each) for name, each in method.declared.items()}
        yield f"## `{kind}`\n\n{docstring(method)}{source}{reads}\n\n{key_table(method, Method.model_fields, tuned)}"


def attacks() -> Iterator[str]:
    rows = (
        [_link(kind), each.sees if issubclass(each, MembershipAttack) else "", _role(each), _suits(each)]
        for kind, each in ATTACKS.items()
    )
    yield table(["Attack", "Sees", "Its result", "Works on"], rows)
    for kind, attack in ATTACKS.items():
        yield f"## `{kind}`\n\n{docstring(attack)}\n\nIt follows {attack.citation}.\n\n{key_table(attack)}"
    yield "## Attacks on a forgotten class"
    yield "An audit runs these when `split.forget_classes` is set. They have no keys."
    yield table(
        ["Attack", "Sees", "Measures"], ([f"`{each.kind}`", each.sees, each.meaning] for each in whole_class.ATTACKS)
    )


def _role(attack: type) -> str:
    if issubclass(attack, MembershipAttack):
        return "Decides the verdict"
    return "A measure in the view `audits`" if issubclass(attack, Comparison) else "A metric for each seed"


def _suits(attack: type[Attack]) -> str:
    kinds = [each for each in ANY_MODEL if attack.model_validate({}).applies_to(each)]
    return "any model" if len(kinds) == len(_MODELS) else ", ".join(_MODELS[each] for each in kinds)


def metrics() -> Iterator[str]:
    rows = (
        [f"`{name}`", each.description.definition, each.description.ideal, _COMES.get(each.needs, "if asked for")]
        for name, each in METRICS.items()
    )
    yield table(["Metric", "Definition", "Ideal", "Measured"], rows)
    for settings in _METRIC_SETTINGS:
        yield f"## `kind: {kind_of(settings)}`\n\n{docstring(settings)}\n\n{key_table(settings)}"


def ready_studies() -> Iterator[str]:
    rows = ([f"`{name}`", parse(presets.text(name), name)["description"]] for name in presets.names())
    yield table(["Preset", "What it studies"], rows)


def _link(kind: str) -> str:
    return f"[`{kind}`](#{kind})"


def _summary(thing: type) -> str:
    return docstring(thing).partition("\n\n")[0]


PAGES: dict[str, Callable[[], Iterator[str]]] = {
    "study-keys.md": study_keys,
    "service-keys.md": service_keys,
    "methods.md": methods,
    "attacks.md": attacks,
    "metrics.md": metrics,
    "presets.md": ready_studies,
    "commands.md": lambda: commands.sections(_parser()),
}


def texts() -> Iterator[tuple[Path, str]]:
    for name, parts in PAGES.items():
        own = (FOLDER / name).read_text("utf-8").partition(MARK)[0].strip()
        yield FOLDER / name, "\n\n".join([own, MARK, *parts()]) + "\n"
    yield FOLDER / "study.schema.json", json.dumps(study_schema(), indent=1) + "\n"


def main() -> None:
    stale = {path: text for path, text in texts() if not path.exists() or path.read_text("utf-8") != text}
    if stale and "--check" in sys.argv:
        sys.exit(f"Out of date: {', '.join(path.name for path in stale)}. Run python docs/_generate/reference.py")
    for path, text in stale.items():
        path.write_text(text, "utf-8")


if __name__ == "__main__":
    main()
