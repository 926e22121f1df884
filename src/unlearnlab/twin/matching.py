"""Finding the Gaussians whose people, seen through the table's columns, have the table's moments.

Steps hide part of a latent column, so a coin or a count shows weaker correlations than lie behind it. There is no
formula for that with classes and people. So people are drawn and measured as the real ones were, and the Gaussians
move by what they missed: indirect inference, by the stochastic approximation of Robbins and Monro.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from unlearnlab._seeds import stream
from unlearnlab.twin._stored import Floats, Ints
from unlearnlab.twin.columns import Latent, latents_of, on_ladders, reliabilities
from unlearnlab.twin.gaussians import Gaussians
from unlearnlab.twin.layout import Layout
from unlearnlab.twin.moments import FLOOR, Analysis, Moments, Spread
from unlearnlab.twin.outline import Outline

_ROUNDS = 24
_FULL_STEPS = 8  # rounds, after which the steps shorten and so average out the draws
_ROWS = 20_000  # drawn in each round,
_PEOPLE = 200  # or more, up to `_MOST_ROWS`, to have so many people
_MOST_ROWS = 60_000
_DAMPING = 30  # rows, below which a class in one draw hardly moves the Gaussians


def scores_of(latents: Sequence[Latent], steps: Ints) -> Floats:
    """Normal scores [rows, latents], each column with a variance of 1."""
    scores = np.array([latent.scores[own] for latent, own in zip(latents, steps.T, strict=True)])
    scores -= scores.mean(axis=1, keepdims=True)
    return np.ascontiguousarray((scores / (scores.std(axis=1, keepdims=True) + 1e-12)).T)


def drawn_scores(gaussians: Gaussians, latents: Sequence[Latent], layout: Layout, rng: np.random.Generator) -> Floats:
    """Those of new people, found as a real table's are."""
    steps = np.full((len(latents), len(layout.person)), -1)
    for own, (rows, reached, _) in zip(steps, on_ladders(latents, gaussians.rows(layout, rng)), strict=True):
        own[rows] = reached
    return scores_of(latents, steps.T)


def matched(target: Moments, directions: Floats, outline: Outline, fixed: Ints, stable: Ints) -> Gaussians:
    """What is 0 in `target` stays 0. The draws are the same in every fit, so a table has one twin."""
    rng = stream("matching")
    profiles = outline.profiles
    latents = latents_of(outline.columns)
    shown = reliabilities(outline.columns)
    size = np.average(profiles.sizes, weights=profiles.people)
    people = max(round(min(max(_ROWS, _PEOPLE * size), _MOST_ROWS) / size), min(_PEOPLE, profiles.people.sum()))
    moments = target
    for count in range(1, _ROUNDS + 1):
        layout = Layout.of(profiles.counts.repeat(profiles.shared_out(people, rng.random()), axis=0), rng)
        gaussians = Gaussians.of(moments, fixed, stable, shown)
        analysis = Analysis(layout, directions)
        found = analysis.moments(drawn_scores(gaussians, latents, layout, rng))
        moments = _moved(_possible(moments, gaussians), target, found, analysis, min(1, _FULL_STEPS / count))
    return Gaussians.of(moments, fixed, stable, shown)


def _possible(moments: Moments, gaussians: Gaussians) -> Moments:
    """What the Gaussians could take of the moments. One that cannot be met would else be pushed without end."""
    total = Spread.of(gaussians.total)
    person = Spread.of(gaussians.interaction + gaussians.within)
    classes = [gaussians.of_classes.get(label, gaussians.total) for label in range(len(moments.by_class))]
    spreads = (total, person - total, Spread.of(gaussians.within) - person, Spread.of(np.array(classes)) - total)
    return Moments(moments.by_class, moments.by_trait, *spreads)


def _moved(moments: Moments, target: Moments, found: Moments, analysis: Analysis, gain: float) -> Moments:
    def damped(gram: Floats, missed: Floats) -> Floats:
        return np.asarray(gain * np.linalg.solve(gram + _DAMPING * np.eye(len(gram)), gram @ missed), np.float64)

    def spread(own: Spread, wanted: Spread, missed: Spread, weight: Floats) -> Spread:
        logs = own.logs + gain * weight[..., None] * missed.logs.clip(-1, 1)
        correlations = own.correlations + gain * weight[..., None, None] * missed.correlations
        return Spread(logs * (wanted.logs != 0), correlations * (wanted.correlations != 0))

    def variances(own: Spread, wanted: Spread, reached: Spread) -> Spread:
        """The correlations within people differ from the total's as the table's do. Matching them is unstable."""
        logs = own.logs + gain * (wanted - reached).logs.clip(-1, 1)
        return Spread(logs.clip(min=np.log(FLOOR)) * wanted.logs.any(), wanted.correlations)

    missed = target.by_class - found.by_class
    by_class = damped(analysis.class_gram, missed) * target.by_class.any(axis=0)
    left = target.by_trait - found.by_trait + analysis.on_traits(analysis.shares @ (missed - by_class / gain))
    by_trait = damped(analysis.trait_gram, left) * target.by_trait.any(axis=0)
    rows = analysis.layout.counts.sum(axis=0)
    in_class = target.in_class - found.in_class  # What all classes miss alike is the total's to make up.
    in_class -= Spread(*(np.average(each, axis=0, weights=rows) for each in (in_class.logs, in_class.correlations)))
    moved = Moments(
        moments.by_class + by_class,
        moments.by_trait + by_trait,
        spread(moments.total, target.total, target.total - found.total, np.array(0.8)),
        variances(moments.in_person, target.in_person, found.in_person),
        variances(moments.in_cell, target.in_cell, found.in_cell),
        spread(moments.in_class, target.in_class, in_class, rows / (rows + _DAMPING)),
    )
    return _standardised(moved, analysis)


def _standardised(moments: Moments, analysis: Analysis) -> Moments:
    """A latent column has no unit, so its variance is kept at 1."""
    layout = analysis.layout
    means = moments.by_class[layout.label] + (analysis.traits @ moments.by_trait)[layout.person]
    variances = means.var(axis=0) + np.exp(moments.total.logs)
    return replace(
        moments,
        by_class=moments.by_class / np.sqrt(variances),
        by_trait=moments.by_trait / np.sqrt(variances),
        total=replace(moments.total, logs=moments.total.logs - np.log(variances)),
    )
