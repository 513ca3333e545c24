"""Solve a linearized loss by a QR factorization of its Jacobian J.

Rounding in J'J hides the singular values of J below 1e-8 of the largest. The triangular factor R of J keeps
them, at about three times the cost. Q is not stored, so the memory does not grow with the points.
"""

import math

import numpy as np

from pinn_priors.numerics.parallel_algebra import update_qr_factor
from pinn_priors.numerics.thread_pool import split_range
from pinn_priors.training.optimizers.gram_matrix import CheckDeadline, LinearSolver, build_triangular_solver
from pinn_priors.training.optimizers.least_squares import DenseFactorization

PANEL_ROW_COUNT = 1500
"""Rows are appended up to this many at a time, so that their reflections stay in the processor's cache."""

DAMPING_PART_COUNT = 4
"""The rows of a diagonal damping are appended in parts, each of which skips its leading zero columns."""


def append_rows(factor: np.ndarray, rows: np.ndarray, check_deadline: CheckDeadline) -> None:
    """Overwrite the upper triangular `factor` with the R of the QR factorization of itself above `rows`.

    `check_deadline` is polled, and may raise to abort.
    """
    for part in split_range(0, len(rows), math.ceil(len(rows) / PANEL_ROW_COUNT) or 1):
        check_deadline()
        update_qr_factor(factor, rows[part].astype(np.float64))


def append_damping(factor: np.ndarray, damping: float, count: int, check_deadline: CheckDeadline) -> None:
    """Add `damping` times the first `count` diagonal entries of R'R to these, for R = `factor`, in place.

    A zero entry counts as 1. `check_deadline` is polled, and may raise to abort.
    """
    column_norms = np.sqrt(np.einsum("ij,ij->j", factor, factor))
    column_norms[column_norms == 0] = 1
    for rows in split_range(0, count, DAMPING_PART_COUNT):
        damping_rows = np.eye(rows.stop - rows.start, len(factor) - rows.start)
        damping_rows *= math.sqrt(damping) * column_norms[rows, None]
        append_rows(factor[rows.start :, rows.start :], damping_rows, check_deadline)


class OrthogonalFactorization(DenseFactorization):
    """The solver by a QR factorization of J, which allows a damping down to the square of its rounding."""

    def _build_inverse(self, damping: float) -> LinearSolver:
        """Return the product with the inverse of J'J plus `damping` times its diagonal."""
        factor = np.zeros((self._weight_count, self._weight_count))
        for block in self._iterate_blocks():
            append_rows(factor, block.numpy(), self._check_deadline)
        append_damping(factor, damping, len(factor), self._check_deadline)
        return build_triangular_solver(factor.T)
