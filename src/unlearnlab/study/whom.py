"""Finding the people and classes that a study names in its data, and refusing a way to forget that cannot work."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from unlearnlab._errors import InputError
from unlearnlab._settings import suggestion
from unlearnlab._words import quoted
from unlearnlab.audit.ids import text_of, without_point
from unlearnlab.audit.settings import MIN_MODELS
from unlearnlab.data.split import MAX_NAMED
from unlearnlab.data.tables.settings import TableData
from unlearnlab.study.settings import Study
from unlearnlab.study.sources import Source
from unlearnlab.twin.settings import TwinData


def resolved(study: Study, source: Source) -> Study:
    """The study with its ids and classes spelt as the data spells them, and each listed once."""
    if study.split.forget_ids:
        found = {"forget_ids": _people(study, source)}
    elif study.split.forget_classes:
        _check_classes(study)
        found = {"forget_classes": _classes(study.split.forget_classes, source)}
    else:
        return study
    return study.model_copy(update={"split": study.split.model_copy(update=found)})


def _people(study: Study, source: Source) -> tuple[str, ...]:
    people = _by_spelling(source)
    given = study.split.forget_ids
    if isinstance(given, Path):
        given = _listed_in(given, getattr(study.data, "identity", None) or "identity", people)
    names = [text_of(each) for each in given or ()]
    if strangers := [name for name in names if without_point(name) not in people]:
        raise InputError(f"split.forget_ids: {_why_unknown(strangers, study, source)}")
    for name in names:
        if name not in (fitting := people[without_point(name)]) and len(fitting) > 1:
            raise InputError(f"split.forget_ids: {name!r} could be any of {quoted(fitting)}; spell it exactly")
    return tuple(dict.fromkeys(name if name in (own := people[without_point(name)]) else own[0] for name in names))


@lru_cache(maxsize=1)
def _by_spelling(source: Source) -> dict[str, list[str]]:
    """Programs differ in whether they write 7 or 7.0. Letter case and leading zeros count."""
    people = defaultdict(list)
    for name in source.names():
        people[without_point(text_of(name))].append(name)
    return dict(people)


def _listed_in(path: Path, column: str, people: dict[str, list[str]]) -> tuple[str, ...]:
    from unlearnlab.data.tables.id_lists import ids_in  # the readers are slow to import

    if not path.is_file():
        raise InputError(
            f"split.forget_ids: there is no file {path}; give a file of ids, or a list, as in [{path.name}]"
        )
    names = ids_in(path, column, lambda name: text_of(name) in people, "split.forget_ids")
    if not 0 < len(names) <= MAX_NAMED:
        raise InputError(f"split.forget_ids: {path} has {len(names):,} ids; list from 1 to {MAX_NAMED:,}")
    return tuple(names)


def _why_unknown(strangers: list[str], study: Study, source: Source) -> str:
    known = source.names()
    problem = f"no one in the {'training file' if source.held_out else 'data'} has the id {quoted(strangers)}"
    data = study.data
    if isinstance(data, TwinData):
        return f"{problem}; a twin's people are new ones, named {known[0]} to {known[-1]}"
    if isinstance(data, TableData) and data.identity_pattern and data.person(strangers[0]) in known:
        return f"{problem}; give the part that data.identity_pattern takes"
    if close := [name for name in known if _loose(name) == _loose(strangers[0])]:
        return f"{problem}; did you mean {close[0]!r}? Letter case and leading zeros count, so put ids in quotes"
    return f"{problem}; its ids are such as {quoted(known[:3])}"


def _loose(name: str) -> str:
    return re.sub(r"^0+", "", name).casefold()


def _classes(given: Sequence[str], source: Source) -> tuple[str, ...]:
    found = []
    for name in map(text_of, given):
        alike = {label for each, label in source.classes.items() if _folded(each) == _folded(name)}
        if name not in source.classes and len(alike) != 1:
            raise InputError(f"split.forget_classes: there is no class {name!r}; {suggestion(name, source.classes)}")
        found.append(source.classes[name] if name in source.classes else alike.pop())
    if set(found) == set(source.classes.values()):
        raise InputError("split.forget_classes: it lists every class, which leaves nothing to retain; list fewer")
    return tuple(dict.fromkeys(found))


def _folded(name: str) -> str:
    return without_point(name).casefold()


def _check_classes(study: Study) -> None:
    key = "split.forget_classes"
    if study.model_kind == "regression":
        raise InputError(f"{key}: a regression has no classes; make some with data.bins, or forget people")
    if study.data.kind == "table" and not study.data.label:
        raise InputError(f"{key}: it needs data.label, to know each row's class; add it")
    if study.audit and study.audit.retained:
        raise InputError("audit.retained: it needs a forget set of people, and this study forgets classes; remove it")
    if study.audited:
        raise InputError(
            f"attacks: {study.audited[0].kind} asks who was in training, and a forgotten class has no members to tell "
            "from others; remove it. With `audit`, the class is judged against Gold by relearning and probes"
        )
    if not (audit := study.audit):
        return
    if study.model_kind == "external":
        raise InputError(
            "audit: a forgotten class is judged by relearning and probes, which need a built-in model's weights; "
            "remove audit, and compare each method's utility_forget with Gold's"
        )
    if audit.one_run or audit.canaries:
        raise InputError(
            f"audit: a forgotten class is judged by comparing many models with as many of Gold's; use at least "
            f"{MIN_MODELS} models, and no canaries"
        )
