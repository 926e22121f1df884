"""What planning needs to know about a twin. Its people's rows, classes and temperatures are known without a fit."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from unlearnlab._errors import InputError
from unlearnlab._settings import suggestion
from unlearnlab.data.tables.settings import TableData
from unlearnlab.data.tables.table import read_table
from unlearnlab.stages.data import digest_of_files
from unlearnlab.stages.groups import MAX_GROUPS
from unlearnlab.study.sources import Size, Source, check_rows
from unlearnlab.twin.fitted import Fitted
from unlearnlab.twin.generators import names_of, profile_of_each
from unlearnlab.twin.outline import Outline
from unlearnlab.twin.settings import TwinData


def twin_source(data: TwinData, raw: bool) -> Source:
    outline = outline_of(data)
    profiles = outline.profiles
    shared = profiles.shared_out(data.people)
    check_rows(rows := int(shared @ profiles.sizes), "lower data.people")
    own = data.generator == "people"
    classes = [name for name, count in zip(outline.classes, shared @ profiles.counts, strict=True) if count or not own]
    if len(classes) < 2:
        raise InputError(f"data.people: {data.people} people would all be of the class {classes[0]!r}; draw more")
    profile = profile_of_each(profiles, data.people)
    texts = [column for column in outline.columns if column.type == "category"]
    numbers = sum(len(column.parts) for column in outline.columns if column.type != "category")
    categories = [[name or "" for part in column.parts for name in part.categories] for column in texts]
    row_bytes = 8 * numbers + sum(4 + sum(map(len, each)) // len(each) for each in categories)
    inputs = (0, 0, 0) if raw else (numbers, len(texts), numbers + sum(map(len, categories)))
    return Source(
        profiles.temperatures()[profile] if own else np.full(len(profile), np.nan),
        rows,
        Size(rows, len(profile), 1 if raw else len(classes), *inputs, row_bytes),
        digest_of_files(data),
        identities=names_of(np.arange(len(profile))),
        classes={label: label for label in classes},
    )


def check_groups(data: TwinData, groups: Sequence[str]) -> None:
    """A twin has only the columns that it was fitted to."""
    outline = outline_of(data)
    steps = {column.name: column.parts for column in outline.columns}
    for name in groups:
        if name not in steps:
            fix = "take it out of data.drop" if name in data.drop else suggestion(name, steps)
            raise InputError(f"groups: the twin has no column {name!r}; {fix}")
        ranged = any(np.diff(part.ranges).any() for part in steps[name] if part.ranges.size)
        if ranged or not 1 < sum(len(part.rows) for part in steps[name]) <= MAX_GROUPS:
            raise InputError(
                f"groups: the twin's column {name!r} cannot be one; name a column of 2 to {MAX_GROUPS} values"
            )


def outline_of(data: TwinData) -> Outline:
    if data.saved:
        return Fitted.read(data.path)
    return _outline(data.table, digest_of_files(data), data.generator == "people")


@lru_cache(maxsize=4)
def _outline(data: TableData, file_digest: str, of_people: bool) -> Outline:
    return Outline.of(read_table(data), of_people)
