"""Synthetic people: Gaussians fitted to a chosen divergence, and identities drawn from them."""

from unlearnlab.synthesis.attributes import Attribute, Favored
from unlearnlab.synthesis.constraints import Constraints, CovarianceConstraint, MeanConstraint
from unlearnlab.synthesis.settings import SyntheticData, TemperatureLevel
from unlearnlab.synthesis.truth import Truth

__all__ = [
    "Attribute",
    "Constraints",
    "CovarianceConstraint",
    "Favored",
    "MeanConstraint",
    "SyntheticData",
    "TemperatureLevel",
    "Truth",
]
