"""Attacks, distances to Gold, intervals and verdicts, as pure functions of arrays."""

from unlearnlab.audit.quality import forgetting_quality

__all__ = ["forgetting_quality"]
