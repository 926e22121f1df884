"""What is known of a twin before its Gaussians are fitted: its columns, its classes and its people's profiles."""

from typing import Self

import numpy as np
import pyarrow as pa
from pydantic import model_validator

from unlearnlab._errors import InputError
from unlearnlab.data.dataset import codes_of, levels_of
from unlearnlab.data.tables.table import CleanTable
from unlearnlab.synthesis.attributes import MAX_LATENT_COLUMNS
from unlearnlab.twin._stored import Stored
from unlearnlab.twin.columns import Column, columns_of, latents_of
from unlearnlab.twin.layout import Layout
from unlearnlab.twin.profiles import Profiles

MAX_CLASSES = 100
MIN_PEOPLE = 4


class Outline(Stored):
    label: str  # the table's names for its columns
    identity: str | None
    classes: tuple[str, ...]
    columns: tuple[Column, ...]
    profiles: Profiles

    @staticmethod
    def of(real: CleanTable, of_people: bool = True) -> "Outline":
        """`of_people` refuses a table that the `people` generator cannot fit. The baselines have no such limits."""
        classes, layout = layout_of(real)
        outline = Outline(
            label=real.keys.get("label", "label"),
            identity=None if real.identity is None else real.keys.get("identity", "identity"),
            classes=tuple(classes),
            columns=tuple(columns_of(real, layout.person, layout.label)),
            profiles=Profiles.of(layout.person, layout.label),
        )
        if of_people and (objection := outline.objection):
            raise InputError(objection)
        return outline

    @property
    def objection(self) -> str | None:
        """Why the `people` generator cannot fit this table."""
        if not 1 < (classes := len(self.classes)) <= MAX_CLASSES:
            return (
                f"data.label: it has {classes:,} class{'es' * (classes > 1)}, and the people generator takes 2 to "
                f"{MAX_CLASSES}; name another column, or group its values"
            )
        if (people := self.profiles.people.sum()) < MIN_PEOPLE:
            return (
                f"data.identity: a twin learns how people differ, and needs {MIN_PEOPLE}; this table has {people}. "
                "Name the column that says whose row it is, or leave data.identity out"
            )
        if (width := len(latents_of(self.columns))) > MAX_LATENT_COLUMNS:
            return (
                f"data.drop: the table needs {width:,} latent columns (one for each column that varies, and one more "
                f"for a number with gaps), and the people generator's limit is {MAX_LATENT_COLUMNS}; drop some"
            )
        return None if width else "data.path: every column is the same in all rows, so there is nothing to fit; add one"

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        names = [self.label, self.identity, *(column.name for column in self.columns)]
        if len(set(names)) < len(names) or len(set(self.classes)) < len(self.classes):
            raise ValueError("two columns or classes have one name")
        return self


def layout_of(real: CleanTable) -> tuple[list[str], Layout]:
    """The table's classes, and its layout. Without an identity, each row is a person."""
    labels = pa.chunked_array([real.label])
    classes = levels_of(labels)
    people = np.arange(len(labels)) if real.identity is None else real.identity.dictionary_encode().indices.to_numpy()
    return classes, Layout(people.astype(np.int64), codes_of(labels, classes), len(classes))
