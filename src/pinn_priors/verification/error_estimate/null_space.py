"""Find the functions that can be added to a solution at almost no residual.

The *gain* is the norm of the linear map from residuals to corrections, in units of the fields' sizes. Random
weights whose covariance is the inverse of J'J are the corrections for random residuals, and so measure it.
"""

import math

import numpy as np
import torch
from torch import Tensor

from pinn_priors.training.loss.field_model import FieldModel
from pinn_priors.verification.error_estimate.linearized_loss import DampedFactorization, compute_scaled_change

MAX_GAIN = 3e4
"""With a larger gain, the equations have a null space, or nearly so."""

PROBE_COUNT = 3
"""The random corrections by which the gain is measured. One may be nearly orthogonal to a null space."""

MAX_MULTIPLICITY = 6
"""The number of random corrections for an eigenproblem, which limits the multiplicity of its eigenvalue."""


def _draw_probes(
    fields: FieldModel, weights: Tensor, factorization: DampedFactorization, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return `count` random corrections by `factorization`, as [probe, weight] and as [probe, value].

    The values are the scaled changes of `fields` from the flat `weights`, over the square root of `count`.
    """
    rng = np.random.default_rng(0)
    probes = [factorization.draw_weights(rng) / math.sqrt(count) for _ in range(count)]
    return np.array(probes), np.array(
        [compute_scaled_change(fields, weights, weights + probe) for probe in probes]
    )


def measure_gain(fields: FieldModel, weights: Tensor, factorization: DampedFactorization) -> float:
    """Return the gain of `fields` at the flat `weights`, a Frobenius norm, from the `factorization` of J'J.

    The weights of `fields` are overwritten.
    """
    return float(np.linalg.norm(_draw_probes(fields, weights, factorization, PROBE_COUNT)[1]))


class Eigenspace:
    """The other modes of a multiple eigenvalue. Adding them to a mode is no error, and no correction."""

    def __init__(self, fields: FieldModel, weights: Tensor, factorization: DampedFactorization) -> None:
        """Find the null space of `fields` at the flat `weights`, from the `factorization` of J'J."""
        self._fields = fields
        self._weights = weights
        probes, changes = _draw_probes(fields, weights, factorization, MAX_MULTIPLICITY)
        left, gains, right = np.linalg.svd(changes, full_matrices=False)
        # The last direction is kept, so that a larger null space still shows in the gain.
        count = int(np.sum(gains[:-1] > MAX_GAIN / MAX_MULTIPLICITY))
        self._modes = right[:count]
        self._mode_weights = (left[:, :count] / gains[:count]).T @ probes
        self.gain = float(np.linalg.norm(gains[count:]))
        """That of the corrections that are orthogonal to the other modes."""

    def remove_from_step(self, step: Tensor) -> Tensor:
        """Return the change `step` of the flat weights, without its components along the other modes."""
        components = self._modes @ compute_scaled_change(self._fields, self._weights, self._weights + step)
        return step - torch.from_numpy(components @ self._mode_weights)
