from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from pydantic import TypeAdapter
from scipy.special import softmax

from unlearnlab.methods.catalog import AnyMethod
from unlearnlab.methods.method import Request
from unlearnlab.models.ensemble import Ensemble
from unlearnlab.models.rows import Examples, Rows
from unlearnlab.models.settings import Mlp
from unlearnlab.models.trainer import fit

TRAINING = Mlp(hidden=[16, 16], epochs=6, lr=0.01, batch_size=64)


@dataclass
class Lab:
    """Rows 0 to 299 are for training, 300 to 349 for validation, and the rest are test rows."""

    data: object
    network: object

    def parts(self, seed):
        """Each seed forgets other identities, and has another number of rows."""
        forget = np.arange(10 * seed, 40 + 20 * seed)
        return np.setdiff1d(np.arange(300 - 30 * seed), forget), forget, np.arange(300, 350)

    def tensors(self, part, seed=0):
        rows = self.parts(seed)[("retain", "forget", "validation").index(part)]
        return torch.from_numpy(self.data.numeric[rows]), torch.from_numpy(self.data.label[rows])

    def request(self, seeds, poisoned=()):
        """`poisoned` rows hold NaN and another label, so whatever reads one is changed by it."""
        numeric, label = self.data.numeric.copy(), self.data.label.copy()
        numeric[list(poisoned)], label[list(poisoned)] = np.nan, (label[list(poisoned)] + 1) % 3
        examples = Examples([replace(self.data, numeric=numeric, label=label)])
        rows = (Rows.of(examples, part) for part in zip(*map(self.parts, seeds), strict=True))
        return Request(*rows, self.network, TRAINING, [self.attack] * len(seeds))

    @staticmethod
    def attack(logits, labels):
        """Calls a row in if its class has over half of the probability."""
        return softmax(logits, axis=1)[np.arange(len(labels)), labels] - 0.5

    def method(self, kind, **settings):
        return TypeAdapter(AnyMethod).validate_python({"kind": kind, **settings})

    def full(self, seeds=(0,), method=None):
        ensemble, request = Ensemble.fresh(self.network, list(seeds)), self.request(seeds)
        if method and method.kind == "sisa":
            method.train(ensemble, request)
        else:
            fit(ensemble, request.retain + request.forget, TRAINING.epochs, TRAINING)
        ensemble.processed[:] = 0
        return ensemble

    def unlearned(self, method, seeds=(0,), poisoned=()):
        ensemble = self.full(seeds, method)
        method.unlearn(ensemble, self.request(seeds, poisoned))
        return ensemble


@pytest.fixture(scope="session")
def lab(blobs):
    return Lab(blobs(), TRAINING.network(5, 3))
