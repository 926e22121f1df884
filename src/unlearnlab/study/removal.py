"""Which artifacts may be removed, and in what order.

An artifact goes before those that it was made from. So wherever a removal stops, no result is left beside inputs
that a later run would make anew.
"""

import time
from dataclasses import dataclass

from unlearnlab._errors import InputError
from unlearnlab.study.inventory import Inventory, StoredStudy

RECENT = 3_600  # seconds


@dataclass(frozen=True)
class Choice:
    keys: list[str]  # in the order of their removal
    spared: set[str]  # recent work that no record lists, and what it is made from


def choose(inventory: Inventory, study: StoredStudy | None, unused: bool) -> Choice:
    """What only `study` uses, with whatever unfinished runs made from it; and if `unused`, all that no study uses."""
    if other := next((each for each in inventory.studies.values() if each.damaged and each is not study), None):
        if study and study.damaged:  # or two such studies would each stand in the other's way
            return Choice([], set())
        raise InputError(
            f"{inventory.store.address}/{other.damaged[0]} is damaged, so what the study {other.name!r} uses is not "
            "known; restore that record's files, or remove that study first"
        )
    own = inventory.own(study) if study else set()
    loose = inventory.unused()
    inputs = inventory.inputs(own | loose)
    since = time.time() - RECENT
    chosen = own | loose if unused else set(own)
    for key, needs in inputs.items():
        if chosen.intersection(needs):
            chosen.add(key)
    # A run that has lost its claim, on a machine that sleeps, can be told only by what it wrote last.
    kept = {key for key in loose if any(file.modified > since for file in inventory.files[key])}
    for key in reversed(inputs):
        if key in kept:
            kept.update(inputs[key])
    return Choice([key for key in reversed(inputs) if key in chosen and key not in kept], chosen & kept)
