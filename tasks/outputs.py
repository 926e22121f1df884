"""A model's artifact: its weights, its accuracies, and the logits that every attack reads."""

from collections.abc import Sequence

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
from numpy.typing import NDArray

from unlearnlab.audit.shadow import ShadowAttack
from unlearnlab.audit.zhao import entanglement
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.network import State
from unlearnlab.store.artifacts import Store
from unlearnlab.tasks.made import Made
from unlearnlab.tasks.stack import Stack

WEIGHTS, OUTPUTS = "weights.safetensors", "outputs.safetensors"
DIVERGED = "it diverged, leaving weights or logits that are not finite; lower its learning rate or its steps"
Arrays = dict[str, NDArray[np.float32]]

_ATTACKED = ("forget", "peers", "test")
_SCORED = {"retain": "retain", "forget": "members", "test": "test", "population": "population"}


def observed(stack: Stack, ensemble: Ensemble, seconds: float, attacks: Sequence[ShadowAttack] = ()) -> list[Made]:
    """`attacks` are those that the method stopped on, if it did."""
    processed, settings = ensemble.processed.copy(), stack.recipes[0].settings
    shares = processed / processed.sum() if processed.any() else np.full(len(ensemble), 1 / len(ensemble))
    parts = (*_ATTACKED, "population", "retain", "retain_probe", "members")
    rows = {part: stack.rows(part) for part in parts}
    logits = {part: ensemble.logits(rows[part]) for part in parts}
    # Only a model of the study's own architecture can be built again from its weights, if an attack asks.
    rebuilt = ensemble.network is stack.network
    asked = not rebuilt and not all(recipe.settings["audited"] for recipe in stack.recipes)
    embeddings = {part: ensemble.embeddings(rows[part]) for part in _ATTACKED if asked}
    knotted = _entanglements(stack, ensemble) if "method" not in settings else {}
    made = []
    for i, recipe in enumerate(stack.recipes):
        if not (ensemble.weights[i].isfinite().all() and all(np.isfinite(each[i]).all() for each in logits.values())):
            made.append(Made(seconds=seconds * shares[i], failure=DIVERGED))
            continue
        forget = "members" if rows["members"].sizes[i] else "forget"  # Gold is scored on the rows it never saw
        accuracy = {
            name: float(np.mean(logits[part][i].argmax(1) == rows[part].labels[i]))
            for name, part in (_SCORED | {"forget": forget}).items()
            if rows[part].sizes[i]
        }
        audited = recipe.settings["audited"]
        kept = {part: logits[part][i] for part in (*_ATTACKED, *(("population", "retain_probe") if audited else ()))}
        kept |= {} if audited else {f"embedding_{part}": each[i] for part, each in embeddings.items()}
        state = {name: value.cpu().contiguous() for name, value in ensemble.state(i).items()}
        facts = {"accuracy": accuracy, "processed": int(processed[i]), "entanglement": knotted.get(i)}
        if attacks:
            facts["redacted"] = float(np.mean(attacks[i](logits["members"][i], rows["members"].labels[i]) < 0))
        files = {WEIGHTS: safetensors.torch.save(state), OUTPUTS: safetensors.numpy.save(kept)}
        made.append(Made(facts, files, seconds * shares[i]))
    return made


def _entanglements(stack: Stack, ensemble: Ensemble) -> dict[int, float]:
    retain, members = stack.rows("retain"), stack.rows("members")
    if not members.sizes.any():
        return {}
    sample = retain.sample(20_000, ensemble.streams("entanglement"))  # bounds the memory of a large table
    pairs = enumerate(zip(ensemble.embeddings(sample), ensemble.embeddings(members), strict=True))
    return {
        i: entanglement(kept, forgotten, retained=int(retain.sizes[i]))
        for i, (kept, forgotten) in pairs
        if len(forgotten) and np.isfinite(kept).all() and np.isfinite(forgotten).all()
    }


def outputs_of(store: Store, model: str) -> Arrays:
    return safetensors.numpy.load(store.read(model, OUTPUTS))


def weights_of(store: Store, model: str, device: str) -> State:
    loaded: dict[str, torch.Tensor] = safetensors.torch.load(store.read(model, WEIGHTS))
    return {name: value.to(device) for name, value in loaded.items()}
