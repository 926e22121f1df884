"""Synthetic people: Gaussians fitted to a chosen divergence, and identities drawn from them."""

from unlearnlab.synthesis.truth import Truth

__all__ = ["Truth"]
