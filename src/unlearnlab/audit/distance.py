"""How far a set of unlearned models is from a set of Gold models, for one forget set."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, Literal

import numpy as np

from unlearnlab._seeds import stream
from unlearnlab.audit.arrays import Bools, Floats, Ints, require_finite
from unlearnlab.audit.attack import ANY_MODEL, Comparison, Design, Measure, ModelKind
from unlearnlab.audit.estimate import Estimate
from unlearnlab.audit.evidence import Grouping
from unlearnlab.audit.intervals import Share, effective_identities
from unlearnlab.audit.quality import forgetting_quality
from unlearnlab.audit.questions import PROBE_ROWS, Answers

PARTS = ("forget", "retain", "test")
BINS = 20
CLIP = 100.0
FLOOR = 1e-5
QUANTILE = 0.95
# With fewer, the chance that nobody sampled lies above the 95th percentile, 0.95ⁿ, exceeds 2.5%.
MIN_KLOM_IDENTITIES = 72


class Distance(Comparison):
    """How far a method's models lie from Gold models, by forgetting quality and KLoM. It decides no verdict."""

    citation: ClassVar[str] = "Triantafillou et al. 2024; Georgiev et al. 2024"
    suits: ClassVar[tuple[ModelKind, ...]] = ANY_MODEL
    design: ClassVar[Design] = "fixed"
    bytes_per_output: ClassVar[int] = 10
    table: ClassVar[str] = "distances"
    caption: ClassVar[str] = (
        "Distances to Gold. Gold's row compares it with an independent Gold, and is the best to expect."
    )

    kind: Literal["distance"] = "distance"

    def estimates(self, models: Answers, others: Answers, member: Bools, resamples: int, seed: int) -> list[Estimate]:
        parts = {"forget": "forget", "retain": "retain_probe", "test": "test"}
        unlearned = {name: models.margins(part, PROBE_ROWS) for name, part in parts.items()}
        gold = {name: others.margins(part, PROBE_ROWS) for name, part in parts.items()}
        rows = {name: models.parts[part] for name, part in parts.items()}
        identity = {name: each.identity[each.spread(PROBE_ROWS)] for name, each in rows.items()}
        return distances(unlearned, gold, identity, resamples, seed)

    @classmethod
    def measures(cls) -> Sequence[Measure]:
        ideal = "Gold's against an independent Gold"
        alike = "How alike unlearned and Gold models are on each forget row, from 0 to 1."
        return (
            Measure("distance_row_forgetting_quality", "Forgetting quality", alike, ideal, column="forgetting quality"),
            *(
                Measure(
                    f"distance_row_klom_{part}",
                    f"KLoM on {part}",
                    f"The 95th percentile, over {part} rows, of KL(Gold ‖ unlearned) between the margins' histograms.",
                    ideal,
                    column="KLoM on forget" if part == "forget" else "",
                )
                for part in PARTS
            ),
        )


def distances(
    unlearned: Mapping[str, Floats],
    gold: Mapping[str, Floats],
    identity: Mapping[str, Ints],
    resamples: int,
    seed: int,
) -> list[Estimate]:
    """Forgetting quality and KLoM, from each part's margins [models, rows] and identities [rows].

    The intervals cover the choice of people. They hold both sets of models fixed.
    """
    for part in PARTS:
        if unlearned[part].shape[1:] != identity[part].shape:
            raise ValueError(f"the {part} margins and identities differ in their number of rows")
    estimates = [_quality(unlearned["forget"], gold["forget"], Grouping.of(identity["forget"]))]
    for part in PARTS:
        by_row = klom(unlearned[part], gold[part])
        interval = _bootstrap(by_row, identity[part], resamples, stream(seed, "klom", part))
        estimates.append(Estimate("distance", "row", f"klom_{part}", _percentile(by_row), *interval))
    return estimates


def klom(unlearned: Floats, gold: Floats) -> Floats:
    """[rows]: KL(Gold ‖ unlearned) between histograms of the margins [models, rows], in nats."""
    require_finite(unlearned=unlearned, gold=gold)
    if unlearned.shape[1:] != gold.shape[1:]:
        raise ValueError(f"margins of shapes {unlearned.shape} and {gold.shape} cover different rows")
    low = np.minimum(unlearned.min(axis=0), gold.min(axis=0)).clip(-CLIP, CLIP).astype(np.float64)
    high = np.maximum(unlearned.max(axis=0), gold.max(axis=0)).clip(-CLIP, CLIP)
    span = np.where(high > low, high - low, 1)
    p = _histograms(gold, low, span)
    q = _histograms(unlearned, low, span)
    divergence: Floats = (p * np.log(p / q)).sum(axis=1)
    return divergence


def _histograms(margins: Floats, low: Floats, span: Floats) -> Floats:
    """[rows, bins], floored and normalised again."""
    counts = np.zeros((len(low), BINS))
    rows = np.arange(len(low))
    for model in margins:
        counts[rows, ((model - low) / span * BINS).clip(0, BINS - 1).astype(np.intp)] += 1
    floored = np.maximum(counts / len(margins), FLOOR)
    shares: Floats = floored / floored.sum(axis=1, keepdims=True)
    return shares


def _quality(unlearned: Floats, gold: Floats, grouping: Grouping) -> Estimate:
    quality = forgetting_quality(unlearned, gold)
    if len(grouping.sizes) < 2:
        return Estimate("distance", "row", "forgetting_quality", quality.score)
    share = Share.of(grouping.sums(quality.points[None, grouping.order]), grouping.sizes)
    return Estimate("distance", "row", "forgetting_quality", share.value, *share.interval())


def _percentile(values: Floats) -> float:
    return float(np.quantile(values, QUANTILE))


def _bootstrap(
    values: Floats, identity: Ints, resamples: int, rng: np.random.Generator
) -> tuple[float | None, float | None]:
    _, index, sizes = np.unique(identity, return_inverse=True, return_counts=True)
    if round(effective_identities(sizes)) < MIN_KLOM_IDENTITIES:
        return None, None
    draws = []
    for _ in range(resamples):
        times = np.bincount(rng.integers(len(sizes), size=len(sizes)), minlength=len(sizes))
        draws.append(_percentile(np.repeat(values, times[index])))
    low, high = np.quantile(draws, [0.025, 0.975])
    return float(low), float(high)
