"""The model of an exact release, which is built without anyone who has asked."""

import time
from collections.abc import Iterator
from functools import partial

import pyarrow as pa

from unlearnlab._words import counted
from unlearnlab.data.dataset import levels_of
from unlearnlab.erasure import advice, building
from unlearnlab.erasure.deployed import Deployed
from unlearnlab.erasure.own_model import OwnModel
from unlearnlab.erasure.people import drawn_parts, has_every_part, in_parts
from unlearnlab.erasure.release import HeldError, Proposal, Start, StoredModel
from unlearnlab.erasure.settings import HeldOut
from unlearnlab.methods.sisa import Sisa

_REBUILT = "A model and its encoders were built from other people's rows alone."
_REBUILT_ON_TOP = (
    "A model and its encoders were trained on other people's rows alone. Its frozen layers, and the files that its "
    "factory reads, were kept with whatever they had learnt."
)
_TRAINED = "The service's own code trained a new model on other people's rows alone, starting from an empty folder."
_TRAINED_ON_TOP = f"{_TRAINED} The files that the code reads were kept with whatever they had learnt."


def proposal(start: Start) -> Proposal:
    kept = start.kept
    notes = []
    if redrawn := not has_every_part(kept):
        parts = drawn_parts(kept, HeldOut(**start.state.created["split"]), start.seed, at_least=1)
        kept = kept.set_column(kept.column_names.index("part"), "part", pa.array(parts))
        notes.append("A part had no one left, so people were dealt anew to training, validation and test.")
    rows = in_parts(kept, "train")
    if isinstance(start.model, Deployed) and len(levels_of(rows["label"])) < 2:
        raise HeldError("fewer than two classes would be left to train on; add data, or retire the model")
    if not len(rows):
        raise HeldError("no one would be left to train on; add data, or retire the model")
    if start.command == "init":
        model, note = _first(start, rows)
        notes.append(note)
    elif start.command == "process" and not (redrawn or start.left or start.state.restoring):
        model = _patched(start, rows) or _built(start, rows)
    else:
        model = _built(start, rows)
    if start.left:
        notes.append(f"The release deleted {counted(start.left, 'row')} that the source no longer has.")
    if isinstance(model, OwnModel):
        step = _TRAINED_ON_TOP if model.settings.get("files") else _TRAINED
    else:
        notes += _losses(start.model, model)
        step = _REBUILT_ON_TOP if model.is_pretrained(rows) else _REBUILT
    return Proposal(model, kept, start.attacks, {person: [step] for person in start.taken}, notes)


def _first(start: Start, rows: pa.Table) -> tuple[StoredModel, str]:
    """The adopted model or a new one, with a note on what retraining costs."""
    adopted = start.model
    if not (adopted.saved if isinstance(adopted, OwnModel) else adopted.members):
        began = time.perf_counter()
        model = _built(start, rows)
        return model, advice.advice(time.perf_counter() - began, False, start.policy)
    try:
        return adopted, advice.advice(advice.estimated_seconds(partial(_built, start), rows), True, start.policy)
    except (Exception, SystemExit) as error:  # the adopted model serves all the same
        return adopted, f"Retraining could not be timed, since training on a sample raised {type(error).__name__}."


def _built(start: Start, rows: pa.Table) -> StoredModel:
    if isinstance(start.model, OwnModel):
        return start.model.trained(rows, start.seed)
    method = start.policy.method
    seed = start.state.created["seed"] if isinstance(method, Sisa) else start.seed
    return building.built(start.model, rows, method, seed)


def _patched(start: Start, rows: pa.Table) -> Deployed | None:
    """None, unless only some of SISA's shards need training."""
    old = start.model
    method = start.policy.method
    if not (isinstance(old, Deployed) and isinstance(method, Sisa) and building.can_patch(old, rows, method)):
        return None
    return building.patched(old, rows, in_parts(start.quarantined, "train"), method, start.state.created["seed"])


def _losses(old: StoredModel, new: Deployed) -> Iterator[str]:
    if isinstance(old, Deployed) and old.members and (lost := len(set(old.classes) - set(new.classes))):
        yield f"The model no longer predicts {counted(lost, 'class', 'classes')} that had no training row left."
    if new.sisa and (empty := new.sisa["shards"] - len(new.members)):
        yield f"{empty} of {new.sisa['shards']} shards have no rows, and do not vote."
