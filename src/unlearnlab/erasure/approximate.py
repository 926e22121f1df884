"""The model of an approximate release: the one in production, after the service's method has run on it."""

from collections import Counter
from dataclasses import replace

import pyarrow as pa

from unlearnlab._words import counted
from unlearnlab.data.dataset import levels_of
from unlearnlab.erasure import gates
from unlearnlab.erasure.attacks import Attacks
from unlearnlab.erasure.deployed import Deployed, Member
from unlearnlab.erasure.own_model import OwnModel
from unlearnlab.erasure.people import among, has_every_part, in_parts, of_classes, people_in
from unlearnlab.erasure.release import IDLE, HeldError, Proposal, Start
from unlearnlab.erasure.suppressing import Suppressor

_HELD_OUT = "Their rows were held out of training, so no method ran for them."
_NO_ROWS = "The service no longer held a row of theirs, so no method ran for them."


def proposal(start: Start) -> Proposal:
    if not has_every_part(start.kept):
        raise HeldError("no one would be left in training, validation or test; run `erasure retrain`, or add data")
    old = start.model
    rows = pa.concat_tables([start.kept, start.seen])
    attacks = start.attacks
    if not attacks or attacks.judges != start.policy.attacks:
        pool = people_in(in_parts(start.kept, "train", "validation"))
        attacks = Attacks.trained(old, rows, pool, start.policy.attacks, start.seed)
    made = _by_own_code(start, old, attacks) if isinstance(old, OwnModel) else _by_suppressor(start, old, rows, attacks)
    steps = dict(made.steps)
    with_rows = people_in(start.quarantined)
    for person in start.taken - with_rows:  # they asked while an exact release was deleting what left the source
        steps[person] = [_NO_ROWS]
    for person in start.taken & with_rows:
        steps[person] = [*steps.get(person, [_HELD_OUT]), "Their rows were quarantined."]
    return replace(made, steps=steps)


def _by_suppressor(start: Start, old: Deployed, rows: pa.Table, attacks: Attacks) -> Proposal:
    assert attacks.stop
    baseline = gates.accuracy_of(start.baseline, of_classes(in_parts(start.kept, "validation"), old.classes))
    rows = of_classes(rows, old.classes)  # a new class waits for a retraining
    member = old.members[0]
    ensemble, encoded = old.loaded(member, rows, start.seed)
    suppressor = Suppressor(ensemble, encoded, rows, old.training, people_in(start.seen), attacks.stop)
    weights = suppressor.run(start.taken, start.policy, baseline).state(0)
    notes = [IDLE] * suppressor.idle
    if suppressor.recoveries:
        notes.append(f"Accuracy fell, so the model trained on retained rows {counted(suppressor.recoveries, 'time')}.")
    if lost := len(set(old.classes) - set(levels_of(in_parts(start.kept, "train")["label"]))):
        classes = counted(lost, "class has", "classes have")
        notes.append(f"{classes} no retained training row, and will go at the next retraining.")
    model = replace(old, members={0: Member(member.encoder, [weights])})
    return Proposal(model, start.kept, attacks, suppressor.steps, notes, suppressor.idle)


def _by_own_code(start: Start, old: OwnModel, attacks: Attacks) -> Proposal:
    """The method runs once. Nothing of ours can train such a model, so there is no recovery."""
    if not len(forget := start.seen.filter(among(start.seen, "person", start.taken))):
        return Proposal(old, start.kept, attacks, {}, [])
    method = start.policy.method
    model = old.unlearned(method, in_parts(start.kept, "train"), forget, start.seed)
    idle = model.saved == old.saved
    changed = "no file of the model" if idle else "the model's files"
    steps = {
        person: [f"{method.label} ran on a batch with their {counted(count, 'row')}, and changed {changed}."]
        for person, count in Counter(forget["person"].to_pylist()).items()
    }
    return Proposal(model, start.kept, attacks, steps, [IDLE] * idle, idle)
