"""One method on one module, without the pipeline."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from unlearnlab._errors import InputError
from unlearnlab._seeds import derive, stream
from unlearnlab._settings import Settings
from unlearnlab.audit.shadow import ShadowAttack, shadow_attacks, shadow_members
from unlearnlab.data.encode import Encoded
from unlearnlab.methods.catalog import AnyMethod
from unlearnlab.methods.method import Request
from unlearnlab.methods.sisa import Sisa
from unlearnlab.models.cuda import deterministic
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.logits import logits_of
from unlearnlab.models.looped import LoopedModule
from unlearnlab.models.modules import checked, copied, state_of, tensors_of
from unlearnlab.models.rows import Examples, Rows
from unlearnlab.models.settings import Training
from unlearnlab.study.damage import damage_warning
from unlearnlab.study.errors import validated

Data = Dataset[Any] | tuple[Any, Any]


class _Arguments(Settings):
    method: AnyMethod
    training: Training


def unlearn(
    model: nn.Module,
    retain: Data,
    forget: Data,
    method: str,
    *,
    validation: Data | None = None,
    training: Mapping[str, Any] | None = None,
    seed: int = 0,
    factory: Callable[[], nn.Module] | None = None,
    **settings: Any,
) -> nn.Module:
    """A copy of `model`, in evaluation mode, after the method of this kind with these `settings`.

    Each data set is a `Dataset` of `(x, y)` or a pair of arrays. `training` holds a study's `model` keys
    (`epochs`, `lr`, ...), for `retrain`, `sisa` and the shadow model of `class_clown`, which take only the
    architecture of `model` and its frozen layers. They reset the other layers, or take them from `factory()`.
    Each row counts as a person. `sisa` returns a committee of such models.
    """
    given = {"method": {"kind": method, **settings}, "training": dict(training or {})}
    arguments = validated(_Arguments, given, Path.cwd())
    named = {"retain": retain, "forget": forget} | ({} if validation is None else {"validation": validation})
    parts = [_tensors(name, data) for name, data in named.items()]
    module = copied(checked(model, "model")).eval()
    with deterministic(next(module.parameters()).is_cuda):
        return _unlearned(module, parts, arguments, seed, factory)


def _unlearned(
    module: nn.Module,
    parts: Sequence[tuple[Tensor, Tensor]],
    arguments: _Arguments,
    seed: int,
    factory: Callable[[], nn.Module] | None,
) -> nn.Module:
    method = arguments.method.kind
    examples = _examples(module, parts)
    bounds = np.cumsum([0, *(len(y) for _, y in parts), 0])  # the last 0 stands for a validation set left out
    retain, forget, validation = (Rows.of(examples, [np.arange(bounds[i], bounds[i + 1])]) for i in range(3))
    network = LoopedModule(module, examples.classes, factory and partial(_built, factory, module))
    network.backbone = network.frozen(state_of(module))
    request = Request(retain, forget, validation, network, arguments.training)
    if arguments.method.attacked:
        request = replace(request, attacks=[_shadow_attack(request, seed)])
    ensemble = Ensemble.of(network, [state_of(module)], [seed], str(examples.device))
    before = ensemble.copy("before")
    if isinstance(arguments.method, Sisa):
        arguments.method.train(ensemble, request)
    arguments.method.unlearn(ensemble, request)
    result = ensemble.module(0).eval()
    if not all(each.isfinite().all() for each in result.parameters()):
        raise FloatingPointError(f"{method} diverged; lower its learning rate or its steps")
    if not ensemble.changed_from([state_of(module)])[0]:
        warnings.warn(f"{method} changed nothing: the result has the model's own weights", stacklevel=3)
    if damage := damage_warning(arguments.method, before, ensemble, request):
        warnings.warn(damage, stacklevel=3)
    for attack in request.attacks:
        if left := int((attack(ensemble.logits(request.forget)[0], request.forget.labels[0]) >= 0).sum()):
            warnings.warn(f"{left} of the forget rows were not redacted; raise max_epochs or lr", stacklevel=3)
    return result


def _built(factory: Callable[[], nn.Module], like: nn.Module) -> nn.Module:
    module = checked(factory(), "the result of factory")
    ours, theirs = ({name: value.shape for name, value in tensors_of(each).items()} for each in (like, module))
    if ours != theirs:
        raise InputError("factory: its module has other parameters or buffers than the model; build the same one")
    return module


def _shadow_attack(request: Request, seed: int) -> ShadowAttack:
    pool = request.retain + request.validation
    member = shadow_members(pool.index[0], stream(seed, "shadow"))
    seed = derive(seed, "shadow")
    shadow = Ensemble.of(
        request.network, [request.network.initial(seed, required=())], [seed], str(pool.examples.device)
    )
    (attack,) = shadow_attacks(shadow, pool, pool.picked([np.flatnonzero(member)]), request.training)
    if attack is None:
        raise FloatingPointError("the shadow model diverged; lower the learning rate in `training`")
    return attack


def _tensors(name: str, data: Data) -> tuple[Tensor, Tensor]:
    if isinstance(data, DataLoader):
        raise InputError(f"{name}: give a data set, not its loader; try {name}.dataset")
    if isinstance(data, tuple):
        x, y = (torch.as_tensor(each) for each in data)
    else:
        batches = [batch[:2] for batch in DataLoader(data, batch_size=1024, generator=torch.Generator())]
        x, y = (torch.cat(each) for each in zip(*batches, strict=True)) if batches else (torch.zeros(0),) * 2
    y = y[:, 0] if y.shape == (len(x), 1) else y  # as a binary cross-entropy takes them
    if not len(x) or y.shape != (len(x),) or (y != y.long()).any():
        raise InputError(f"{name}: it needs at least one row, and one whole class number for each")
    return x.detach().cpu(), y.cpu().long()


def _examples(module: nn.Module, parts: Sequence[tuple[Tensor, Tensor]]) -> Examples:
    x, y = (torch.cat(each) for each in zip(*parts, strict=True))
    x = x.float() if x.is_floating_point() else x
    device = next(module.parameters()).device
    with torch.no_grad():
        classes = logits_of(module, x[:2].to(device), classes=max(int(y.max()) + 1, 2)).shape[1]
    if y.min() < 0 or y.max() >= classes:
        raise InputError(f"the model has {classes} classes, so labels must run from 0 to {classes - 1}")
    features = x.shape[1] if x.ndim == 2 else tuple(x.shape[1:])
    no_text = np.zeros((len(y), 0), np.int64)
    names = np.arange(len(y)).astype(object)
    return Examples([Encoded(x.numpy(), no_text, y.numpy(), names, features, classes)], str(device))
