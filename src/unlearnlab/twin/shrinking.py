"""Taking the sampling noise out of a table's moments.

Whatever a twin is fitted to is true of its people. A difference that chance made among the real people would let a
model tell the classes of new ones, and the twin would be easier than the table.
"""

from dataclasses import replace

import numpy as np

from unlearnlab.twin._stored import Floats, Mask
from unlearnlab.twin.moments import Analysis, Moments, Spread

_CLEAR = 4  # by which a square must exceed the largest that noise is expected to make, in units of noise
_DOUBT = 0.1  # the share by which the noise may be greater than its formula says
_SLACK = 1e-3  # of an eigenvalue
_FEWEST = 6  # people of a class that gets a covariance of its own


def shrunk(found: Moments, analysis: Analysis, scores: Floats, varies: Mask, binary: Mask) -> Moments:
    """Some latent columns are seen to vary within a person. A `binary` one's variance follows from its mean."""
    layout = analysis.layout
    freedom = analysis.freedom
    rows = len(layout.person)
    person = found.total + found.in_person
    cell = person + found.in_cell
    kurtosis = np.maximum(((scores**2) ** 2).mean(axis=0) - 1, 2)

    def of_spread(values: Spread, around: Spread, noise: Floats, scales: Mask, correlates: Mask) -> Spread:
        """`noise` [latents, latents] is 1 over the number of independent rows that the values rest on."""
        pairs = np.triu(np.outer(correlates, correlates), 1)
        upper = values.correlations * kept(values.correlations**2, noise * (1 - around.correlations**2) ** 2, pairs)
        return Spread(values.logs * kept(values.logs**2, noise.diagonal() * kurtosis, scales), upper + upper.T)

    def of_subset(values: Spread, around: Spread, fewer: int, more: int) -> Spread:
        noise = 1 / fewer - 1 / more if 0 < fewer < more else np.inf
        return of_spread(values, around, np.full(found.total.correlations.shape, noise), varies, varies)

    def clustered(sizes: Floats, inside: Spread) -> Floats:
        """Rows of one person count for less, the more alike they are."""
        alike = (1 - np.exp(inside.logs - found.total.logs)).clip(0, 1)
        return np.asarray((sizes.sum() + sizes @ (sizes - 1) * np.outer(alike, alike)) / sizes.sum() ** 2, np.float64)

    everywhere = np.ones_like(varies)
    total = of_spread(
        found.total, found.total, clustered(layout.sizes.astype(np.float64), person), everywhere, everywhere
    )
    apart = Spread(found.total.logs, 0 * total.correlations)
    total = apart + _tempered(replace(total, logs=0 * total.logs), found.total - apart, apart)
    classes = []
    for label, sizes in enumerate(layout.counts.T * 1.0):
        able = everywhere & (np.count_nonzero(sizes) >= _FEWEST)
        noise = clustered(sizes + 1e-9, cell) * (1 - sizes.sum() / rows)
        own = of_spread(found.in_class[label], found.total, noise, able & ~binary, able)
        classes.append(_tempered(own, found.in_class[label], total))
    by_class, by_trait = _effects(found, analysis, varies)
    return Moments(
        by_class,
        by_trait,
        total,
        of_subset(found.in_person, person, freedom.in_person, rows - 1 - analysis.class_rank - analysis.trait_rank),
        of_subset(found.in_cell, cell, freedom.in_cell, freedom.in_person),
        Spread(np.array([each.logs for each in classes]), np.array([each.correlations for each in classes])),
    )


def _tempered(difference: Spread, measured: Spread, base: Spread) -> Spread:
    """As much of a shrunk difference as leaves every direction half the variance that linear shrinkage would.

    Entries that were shrunk one by one can make a covariance singular, in which a class would be told without fail.
    """
    if not difference.correlations.any():
        return difference
    least = (1 - np.linalg.norm(difference.correlations) / np.linalg.norm(measured.correlations)) / 2
    for share in np.linspace(1, 0, 41):
        tried = Spread(difference.logs, share * difference.correlations)
        if np.linalg.eigvalsh((base + tried).correlations - least * base.correlations)[0] >= least - 1 - _SLACK:
            break
    return tried


def _effects(found: Moments, analysis: Analysis, varies: Mask) -> tuple[Floats, Floats]:
    """Each is judged against the mean square of its own level of the analysis."""
    freedom = analysis.freedom
    total = np.exp(found.total.logs)
    person = total * np.exp(found.in_person.logs)
    cell = person * np.exp(found.in_cell.logs)
    of_cells = person
    if (cells := freedom.in_person - freedom.in_cell) > 0:
        of_cells = np.maximum((freedom.in_person * person - freedom.in_cell * cell) / cells, cell)
    squares = (found.by_class * (analysis.class_gram @ found.by_class)).sum(axis=0)
    by_class = found.by_class * kept(squares, analysis.class_rank * of_cells, varies)
    by_trait = found.by_trait + analysis.on_traits(analysis.shares @ (found.by_class - by_class))
    squares = (by_trait * (analysis.trait_gram @ by_trait)).sum(axis=0)
    noise = analysis.leverages @ analysis.layout.sizes * (total - person).clip(min=0) + analysis.trait_rank * person
    return by_class, by_trait * kept(squares, noise, np.ones_like(varies))


def kept(squares: Floats, noise: Floats, among: Mask) -> Floats:
    """A factor for each estimate, given its square and the part of that which noise is expected to add.

    Those that stand out from all that chance would make among so many lose their own noise. The others share one
    factor, which leaves them together as large as the truth is expected to be, or 0 if chance explains them.
    """
    ratios = np.where(among, squares / (noise + 1e-12), 0)
    clear = ratios > 2 * np.log(among.sum() + 1) + _CLEAR
    count = (among & ~clear).sum()
    signal = ratios[~clear].sum() - count
    shared = signal / (signal + count) if signal > 2 * np.sqrt(2 * count) + _DOUBT * count else 0
    return np.asarray(np.sqrt(np.where(clear, 1 - 1 / ratios.clip(min=1), shared * among)), np.float64)
