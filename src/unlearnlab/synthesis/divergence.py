"""The KL divergence between every pair of Gaussians, and its gradient."""

import numpy as np

from unlearnlab.synthesis.truth import Floats


class Divergences:
    """KL(p‖q) = ½ [tr(Σq⁻¹ Σp) + (μp − μq)ᵀ Σq⁻¹ (μp − μq) − d + ln|Σq| − ln|Σp|].

    Built from means [classes, d] and Cholesky factors [classes, d, d]. Nothing costs d³ per pair.
    """

    def __init__(self, means: Floats, factors: Floats) -> None:
        classes, size = means.shape
        inverses = np.linalg.inv(factors)
        self.covariances = factors @ factors.mT
        self._precisions = inverses.mT @ inverses
        gaps = means[None] - means[:, None]  # [q, p, d]
        self._pulls = gaps @ self._precisions  # [q, p, d]
        traces = self.covariances.reshape(classes, -1) @ self._precisions.reshape(classes, -1).T
        half_logdets = np.log(factors.diagonal(axis1=1, axis2=2)).sum(axis=1)
        distances = (gaps * self._pulls).sum(axis=2).T
        self.kl: Floats = (traces + distances - size) / 2 + half_logdets[None] - half_logdets[:, None]
        np.fill_diagonal(self.kl, 0)

    def gradients(self, weights: Floats) -> tuple[Floats, Floats]:
        """The gradients of Σ weights[p, q] · KL(p‖q), by the means and by the covariances."""
        precisions = self._precisions
        pulls = weights.T[:, :, None] * self._pulls
        by_means = pulls.sum(axis=0) - pulls.sum(axis=1)
        as_p = _mix(weights, precisions)
        as_q = precisions @ _mix(weights.T, self.covariances) @ precisions + pulls.mT @ self._pulls
        by_logdets = (weights.sum(axis=0) - weights.sum(axis=1))[:, None, None] * precisions
        return by_means, (as_p - as_q + by_logdets) / 2


def _mix(weights: Floats, matrices: Floats) -> Floats:
    return (weights @ matrices.reshape(len(matrices), -1)).reshape(matrices.shape)
