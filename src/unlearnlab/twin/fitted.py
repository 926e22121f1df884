"""The `people` generator's fit to a table, and the file in which it is saved."""

import json
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import ValidationError, model_validator
from threadpoolctl import threadpool_limits

from unlearnlab._errors import InputError
from unlearnlab._seeds import stream
from unlearnlab.data.tables.table import CleanTable
from unlearnlab.twin._stored import Floats, Ints, Mask
from unlearnlab.twin.columns import latents_of, steps_of
from unlearnlab.twin.difficulty import TRIED_ROWS, separation
from unlearnlab.twin.gaussians import Gaussians
from unlearnlab.twin.layout import Layout
from unlearnlab.twin.matching import matched, scores_of
from unlearnlab.twin.moments import Analysis
from unlearnlab.twin.outline import Outline, layout_of
from unlearnlab.twin.settings import NOT_PRIVATE
from unlearnlab.twin.shrinking import shrunk

FORMAT_VERSION = 1
MEASURED_ROWS = 150_000  # a larger table's moments are those of a sample of its people
_SAMPLED_PEOPLE = 200  # a sample keeps at least about so many people
_SAMPLED_ROWS = 30  # and at least about so many rows of each class
_CHANCE = 0.01  # a column is fixed if its being the same within every person would be less likely than this
STABLE = 0.9  # the least intraclass correlation of a stable column


class Fitted(Outline):
    format_version: Literal[1] = 1
    warning: str = NOT_PRIVATE
    gaussians: Gaussians
    separation: float  # by which `gaussians` were moved apart, to be as hard as the table
    intraclass: Floats  # [latents]: the correlation of one person's normal scores, besides what their classes explain
    notes: tuple[str, ...]

    def to_json(self) -> bytes:
        return self.model_dump_json().encode() + b"\n"

    @classmethod
    def read(cls, path: Path) -> Self:
        if not path.is_file():
            raise InputError(f"data.path: there is no file {path}; a saved twin belongs beside its study")
        try:
            content = json.loads(path.read_bytes())
            if (version := content["format_version"]) != FORMAT_VERSION:
                raise ValueError(f"its format is {version}, and this release reads {FORMAT_VERSION}")
            return cls.model_validate(content)
        except ValidationError as error:
            first = error.errors()[0]
            problem = ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
        except (KeyError, TypeError):
            problem = "it has no format_version"
        except (ValueError, RecursionError) as error:
            problem = str(error)
        raise InputError(f"data.path: {path} is not a saved twin ({problem}); make it again with `unlearnlab twin`")

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        shape = (len(self.classes), len(latents_of(self.columns)))
        sizes = (self.profiles.counts.shape[1], *self.intraclass.shape)
        if self.gaussians.by_class.shape != shape or sizes != shape:
            raise ValueError("its Gaussians were fitted for other columns or classes")
        return self


def fit(real: CleanTable) -> Fitted:
    """BLAS has one thread, so that the twin never depends on threads."""
    outline = Outline.of(real)
    layout = layout_of(real)[1]
    latents = latents_of(outline.columns)
    rows, layout = _sample(layout, MEASURED_ROWS)
    steps = steps_of(outline.columns, real.features.filter(rows))
    varies, fixed = _within_people(steps, layout.person)
    with threadpool_limits(1):
        scores = scores_of(latents, steps)
        analysis = Analysis(layout)
        binary = np.array([len(latent.rows) == 2 for latent in latents])
        target = shrunk(analysis.moments(scores), analysis, scores, varies, binary)
        intraclass = np.where(fixed, 1, (1 - np.exp(target.in_person.logs)).clip(0, 1 - 1e-9))
        stable = np.flatnonzero((intraclass >= STABLE) & ~fixed)
        gaussians = matched(target, analysis.directions, outline, np.flatnonzero(fixed), stable)
        rows, layout = _sample(layout, TRIED_ROWS)
        factor = separation(gaussians, outline.columns, layout, scores[rows], rows.sum() / len(real.label))
        gaussians = gaussians.apart(factor)
    return Fitted(**dict(outline), gaussians=gaussians, separation=factor, intraclass=intraclass, notes=real.notes)


def _sample(layout: Layout, rows: int) -> tuple[Mask, Layout]:
    """About so many rows: those of whole people, with some of each class. Few people give a part of their rows each."""
    rng = stream("sample of people")
    people = len(layout.sizes)
    share = rows / len(layout.person)
    chance = np.full(people, max(share, _SAMPLED_PEOPLE / people))
    of_rows = share / min(chance[0], 1)
    scarce = (_SAMPLED_ROWS / np.bincount(layout.label).clip(min=1))[layout.label]
    np.maximum.at(chance, layout.person, np.where(scarce > share, scarce, 0))
    kept = (rng.random(people) < chance)[layout.person] & (rng.random(len(scarce)) < np.maximum(of_rows, scarce))
    return kept, Layout(np.unique(layout.person[kept], return_inverse=True)[1], layout.label[kept], layout.classes)


def _within_people(steps: Ints, person: Ints) -> tuple[Mask, Mask]:
    """Which latent columns vary within a person, and which never do in more pairs of rows than chance explains."""
    order = person.argsort(kind="stable")
    varies = []
    chances = []
    for column in steps.T:
        rows = order[column[order] >= 0]
        again = np.diff(person[rows]) == 0
        varies.append(np.diff(column[rows])[again].any())
        chances.append(((np.bincount(column[rows]) / len(rows)) ** 2).sum() ** again.sum())
    return np.array(varies), ~np.array(varies) & (np.array(chances) < _CHANCE)
