"""The changes of the weights that nearly preserve the equations: what the missing conditions leave free."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_solve, eigh, qr, solve_triangular

DAMPING = 1e-16
"""Of each weight, relative to its column's squared norm. Less lets modes oscillate between the points."""

VALUE_WEIGHT = 1e-4
"""Of the fields' values beside the residuals. Its squared ratio to `MAX_RESIDUAL` is far above rounding."""

MAX_RESIDUAL = 0.03
"""A change whose residual is more than this times its size is determined by the equations alone."""

MAX_MODE_COUNT = 500
"""The modes with the smallest residuals that are kept, which bounds the cost of choosing the prior."""


@dataclass(frozen=True, eq=False)
class NullSpace:
    """A generalized singular value decomposition of the residuals' Jacobian A, and the values' Jacobian G."""

    jacobian: np.ndarray
    """A, [residual, weight]."""
    factor: np.ndarray
    """The upper triangular R with R'R = A'A + `VALUE_WEIGHT`² G'G, and a little damping."""
    modes: np.ndarray
    """B, [weight, mode]. The columns of G B are orthonormal, and those of A B are orthogonal."""
    squared_residuals: np.ndarray
    """[mode]: the squared norms of the columns of A B."""

    def solve_equations(self, residuals: np.ndarray) -> np.ndarray:
        """Return the change of the weights that removes `residuals` with the least change of the values."""
        return -cho_solve((self.factor, False), residuals @ self.jacobian, check_finite=False)


def compute_null_space(jacobian: np.ndarray, value_jacobian: np.ndarray) -> NullSpace:
    """Return the modes with the smallest residuals for their size.

    `jacobian` is that of the scaled residuals by the weights, and `value_jacobian` that of the scaled values.
    """
    stacked = np.vstack([jacobian, VALUE_WEIGHT * value_jacobian])
    column_norms = np.linalg.norm(stacked, axis=0)
    damping = np.diag(DAMPING**0.5 * np.where(column_norms > 0, column_norms, 1))
    (factor,) = qr(np.vstack([stacked, damping]), overwrite_a=True, mode="r", check_finite=False)
    factor = np.asfortranarray(factor[: len(damping)])
    values = solve_triangular(factor, VALUE_WEIGHT * value_jacobian.T, trans="T", check_finite=False)
    # An eigenvalue is the values' share of the squared norm of its mode's stacked rows.
    shares, vectors = eigh(values @ values.T, driver="evd", check_finite=False)
    count = np.clip(np.sum(shares > (VALUE_WEIGHT / MAX_RESIDUAL) ** 2), 1, MAX_MODE_COUNT)
    shares = shares[-count:].clip(max=1)
    modes = solve_triangular(factor, vectors[:, -count:], check_finite=False) * VALUE_WEIGHT / np.sqrt(shares)
    return NullSpace(jacobian, factor, modes, VALUE_WEIGHT**2 * (1 - shares) / shares)
