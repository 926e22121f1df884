"""The study of speed.py as a researcher would write it by hand: one model at a time, with DataLoaders.

It takes its people from `unlearnlab.generate`, and prints each method's mean test accuracy and attack accuracy.
"""

import copy
import itertools
from collections import defaultdict

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset

import unlearnlab

KLS = (1, 5, 10, 20.8, 50, 100)
SEEDS = 3


def parts_of(table, rng):
    x = np.column_stack([table[f"x{i}"] for i in range(6)]).astype(np.float32)
    y = np.array(table["label"])
    person = np.array(table["identity"])
    forget = rng.choice(np.unique(person[np.array(table["temperature"]) == 0.01]), 5, replace=False)
    others = rng.permutation(np.setdiff1d(person, forget))
    chosen = {"forget": forget, "test": others[:4], "retain": others[8:]}  # four are left for validation
    masks = {name: np.isin(person, people) for name, people in chosen.items()}
    x = (x - x[masks["retain"]].mean(0)) / x[masks["retain"]].std(0)
    return {name: (torch.from_numpy(x[mask]), torch.from_numpy(y[mask]).long()) for name, mask in masks.items()}


def batches(part, epochs):
    for _ in range(epochs):
        yield from DataLoader(TensorDataset(*part), batch_size=128, shuffle=True)


def descend(model, lr, losses):
    optimizer = torch.optim.Adam(model.parameters(), lr=lr)
    for loss in losses:
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return model


def losses(model, part, epochs):
    return (cross_entropy(model(x), y) for x, y in batches(part, epochs))


def trained(part):
    layers = [each for a, b in itertools.pairwise([6, *[32] * 8, 3]) for each in (nn.Linear(a, b), nn.ReLU())]
    return descend(model := nn.Sequential(*layers[:-1]), 1e-3, losses(model, part, 30))


@torch.no_grad()
def accuracy(model, x, y):
    return float((model(x).argmax(1) == y).float().mean())


def unlearned(full, retain, forget):
    model = copy.deepcopy(full)
    yield "finetune", descend(model, 1e-2, losses(model, retain, 5))
    model = copy.deepcopy(full)
    watched = [each[:: len(each) // 512] for each in retain]
    floor = accuracy(model, *watched) - 0.1
    ascent = (-loss for loss in losses(model, forget, 50))
    steps = itertools.takewhile(lambda _: accuracy(model, *watched) >= floor, itertools.islice(ascent, 50))
    yield "neggrad", descend(model, 1e-3, steps)
    model = copy.deepcopy(full)
    pairs = zip(losses(model, retain, 3), losses(model, forget, 1000), strict=False)
    yield "neggrad_plus", descend(model, 3e-3, (0.95 * kept - 0.05 * forgotten for kept, forgotten in pairs))


@torch.no_grad()
def attacked(model, forget, test):
    rows = min(len(forget[0]), len(test[0]))
    loss = torch.cat([cross_entropy(model(x[:rows]), y[:rows], reduction="none") for x, y in (forget, test)])
    return cross_val_score(LogisticRegression(), loss[:, None].numpy(), np.repeat([1, 0], rows)).mean()


def main():
    torch.set_num_threads(1)  # threads do not pay at this size
    found = defaultdict(list)
    for kl in KLS:
        table, _ = unlearnlab.generate({"kl": kl})
        for seed in range(SEEDS):
            torch.manual_seed(seed)
            forget, test, retain = parts_of(table, np.random.default_rng(seed)).values()
            full = trained([torch.cat(pair) for pair in zip(retain, forget, strict=True)])
            for name, model in [("full", full), ("gold", trained(retain)), *unlearned(full, retain, forget)]:
                found[name].append((accuracy(model, *test), attacked(model, forget, test)))
    for name, values in found.items():
        print(name, np.mean(values, 0).round(3))


if __name__ == "__main__":
    main()
