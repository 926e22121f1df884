"""SCORES.csv: a line for each method, model and row, in any order. Each score is placed by those names alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from unlearnlab._errors import InputError
from unlearnlab._words import counted, quoted
from unlearnlab.audit.arrays import Floats, Ints
from unlearnlab.audit.given_scores import NOT_FINITE
from unlearnlab.audit.ids import STRANGER, candidates_of_rows, rank_of, without_point
from unlearnlab.audit.judging import CONTROLS, require_method_name
from unlearnlab.audit.settings import ONE_RUN_MODELS
from unlearnlab.data.tables.named_columns import NamedColumns
from unlearnlab.study.design_file import NumberedDesign, model_numbers


@dataclass(frozen=True)
class ScoreFile:
    identity: Ints  # [rows]: places among the design's candidates
    scores: dict[str, Floats]  # by method, with full and any gold: [models, rows]
    notes: list[str]


def read_scores(path: Path, numbered: NumberedDesign, options: Mapping[str, str]) -> ScoreFile:
    table = NamedColumns.read(path, "score", options)
    candidates = numbered.design.candidates.tolist()
    score = table.numbers("score")
    methods, method = _methods(table)
    model = model_numbers(table)
    person, notes = candidates_of_rows(*table.filled(table.ids("identity")), candidates, str(path))
    row_names, row_name = _rows(table)
    kept = np.flatnonzero(person != STRANGER)
    keys, row = np.unique((person * len(row_names) + row_name)[kept], return_inverse=True)
    identity, own_name = np.divmod(keys, len(row_names))
    rows = [
        f"identity {candidates[who]!r}" + f", row {row_names[name]!r}" * table.has("row")
        for who, name in zip(identity, own_name, strict=True)
    ]
    scores = {}
    repeats = 0
    for code, name in enumerate(methods):
        own = method[kept] == code
        lines = _Lines(table, name, kept[own], model[kept[own]], row[own], score[kept[own]], rows)
        # In one run Gold is a reference, of any number of models.
        is_reference = name == "gold" and len(numbered.models) in ONE_RUN_MODELS and own.any()
        scores[name] = lines.placed(np.unique(lines.model).tolist() if is_reference else numbered.models)
        repeats += len(lines.places) - scores[name].size
    if repeats:
        notes.append(f"{counted(repeats, 'line repeats', 'lines repeat')} an earlier score exactly, which counts once.")
    return ScoreFile(identity, scores, [*table.cells.notes, *notes])


def _methods(table: NamedColumns) -> tuple[list[str], Ints]:
    """The names, sorted so that the order of the lines does not matter, and each line's place among them."""
    values, codes = table.filled(table.text("method"))
    spelt = [each.lower() if each.lower() in CONTROLS else each for each in values]
    if "full" not in spelt:
        raise InputError(
            f"{table.spec.path} has no method 'full', only {quoted(values)}; add the scores of the models before "
            "unlearning under that name, since they show whether the audit can find a leak at all"
        )
    names = sorted(set(spelt))
    for name in set(names) - set(CONTROLS):
        require_method_name(name)
    return names, np.array(list(map(names.index, spelt)))[codes]


def _rows(table: NamedColumns) -> tuple[list[str], Ints]:
    """The column may be left out where each person has one row."""
    if not table.has("row"):
        return [""], np.zeros(len(table.cells.places), np.int64)
    values, codes = table.filled(table.text("row"))
    spelt = list(map(without_point, values))
    places = {name: place for place, name in enumerate(sorted(set(spelt), key=rank_of))}
    return list(places), np.array([places[name] for name in spelt])[codes]


@dataclass(frozen=True)
class _Lines:
    """Those of one method that score a candidate."""

    table: NamedColumns
    method: str
    places: Ints  # among the file's lines
    model: Ints
    row: Ints  # places in `rows`
    score: Floats
    rows: Sequence[str]  # in words

    def placed(self, models: Sequence[int]) -> Floats:  # [models, rows]
        path = self.table.spec.path
        for line in np.flatnonzero(~np.isin(self.model, models))[:1]:
            raise InputError(
                f"{self._where(line)} of {path} scores model {self.model[line]}, which the design lacks; number the "
                f"models as it does, from {models[0]} to {models[-1]}"
            )
        if len(bad := np.flatnonzero(~np.isfinite(self.score))):
            raise InputError(
                f"{path} has {counted(len(bad), 'missing or non-finite score')}, first on {self._where(bad[0])}: "
                f"{self._subject(self.model[bad[0]], self.row[bad[0]])}. {NOT_FINITE}"
            )
        cell = np.searchsorted(models, self.model) * len(self.rows) + self.row
        cells, first, which = np.unique(cell, return_index=True, return_inverse=True)
        for line in np.flatnonzero(self.score != self.score[first[which]])[:1]:
            fix = "keep one" if self.table.has("row") else "add a column 'row' that tells a person's rows apart"
            raise InputError(
                f"{path} has two different scores for {self._subject(self.model[line], self.row[line])}, on "
                f"{self._where(first[which[line]])} and {self._where(line)}; {fix}"
            )
        if missing := len(models) * len(self.rows) - len(cells):
            gap = int(np.argmax(np.append(cells, -1) != np.arange(len(cells) + 1)))
            raise InputError(
                f"{path} lacks {missing:,} of {missing + len(cells):,} scores, first for "
                f"{self._subject(models[gap // len(self.rows)], gap % len(self.rows))}. Score every candidate's rows "
                "under every model, whether or not it trained on them, and give a row the same name each time."
            )
        return self.score[first].reshape(len(models), len(self.rows))

    def _where(self, line: int) -> str:
        return self.table.where(self.places[line])

    def _subject(self, model: int, row: int) -> str:
        return f"method {self.method!r}, model {model}, {self.rows[row]}"
