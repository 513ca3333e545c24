"""Form and factorize the Gram matrix of a Jacobian."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.linalg import LinAlgError
from scipy.linalg import get_blas_funcs
from torch import Tensor

from pinn_priors.numerics.parallel_algebra import add_symmetric_product, factorize_cholesky

GRAM_BLOCK_PRODUCTS = 30_000_000_000
"""The most multiply-adds in one call for a Gram matrix: under a second on one core."""

CONVERTED_ROW_COUNT = 768
"""A Jacobian is converted to the type of its Gram matrix this many rows at a time, which saves memory."""

LinearSolver = Callable[[Tensor], Tensor]
CheckDeadline = Callable[[], None]
"""Called between units of work. It raises to stop them."""


def ignore_deadline() -> None:
    """Do nothing: the `CheckDeadline` of a computation that must finish."""


def allocate_gram_matrix(size: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """Return a square matrix of zeros with `size` rows, of the type `dtype`, on `device`."""
    if device.type != "cpu":
        return torch.zeros((size, size), dtype=dtype, device=device)
    # Unlike torch, NumPy requests huge pages, which are several times faster to fill.
    return torch.from_numpy(np.zeros((size, size), np.float32 if dtype == torch.float32 else np.float64))


def add_gram_matrix(gram: Tensor, matrix: Tensor, check_deadline: CheckDeadline) -> None:
    """Add J'J to `gram`, in its own floating-point type, for J = `matrix`.

    On the CPU only the upper triangle is updated, in blocks. `check_deadline` is called between blocks, and
    may raise to abort.
    """
    if matrix.is_cuda:
        gram.addmm_(matrix.T, matrix)
        return
    row_count = max(1, 2 * GRAM_BLOCK_PRODUCTS // len(gram) ** 2)
    if matrix.dtype != gram.dtype:
        row_count = min(row_count, CONVERTED_ROW_COUNT)
    lower_triangle = gram.numpy().T
    for index, block in enumerate(matrix.split(row_count)):
        if index:
            check_deadline()
        add_symmetric_product(lower_triangle, 1.0, block.numpy().T.astype(lower_triangle.dtype, copy=False))


def compute_gram_matrix(
    matrix: Tensor, is_wide: bool, check_deadline: CheckDeadline, dtype: torch.dtype = torch.float64
) -> Tensor:
    """Return J J' if `is_wide`, else J'J, in the type `dtype`, for the [residual, weight] J = `matrix`.

    On the CPU only the upper triangle is set. `check_deadline` is polled, and may raise to abort.
    """
    tall = matrix.T if is_wide else matrix
    gram = allocate_gram_matrix(tall.shape[1], dtype, matrix.device)
    add_gram_matrix(gram, tall, check_deadline)
    return gram


def factorize_gram_matrix(gram: Tensor, damping: float | Tensor, overwrite: bool = False) -> LinearSolver:
    """Return a function that maps b to the solution x of (`gram` + `damping` I) x = b, by Cholesky.

    `damping` is a number, or one for each row. If `overwrite`, the factor takes the memory of `gram`. Raises
    LinAlgError unless the sum is positive definite.
    """
    shifted = gram if overwrite else gram.clone()
    shifted.diagonal().add_(damping)
    if shifted.is_cuda:
        upper_factor, error_code = torch.linalg.cholesky_ex(shifted, upper=True)
        if error_code:
            raise LinAlgError
        return lambda b: torch.cholesky_solve(b[:, None], upper_factor, upper=True)[:, 0]
    factor = shifted.numpy().T
    factorize_cholesky(factor)
    return build_triangular_solver(factor)


def build_triangular_solver(factor: np.ndarray) -> LinearSolver:
    """Return a function that maps b to (L L')^-1 b, for the lower triangle L of the column-major `factor`."""
    trsv = get_blas_funcs("trsv", dtype=factor.dtype)

    def solve(b: Tensor) -> Tensor:
        forward = trsv(factor, b.numpy(), lower=True)
        return torch.from_numpy(trsv(factor, forward, lower=True, trans=True))

    return solve
