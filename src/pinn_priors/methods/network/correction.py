"""Correct trained networks by solving the equations, linearized in the weights, without a trust region.

The solution v of that least-squares problem is far too long to be a step: N(w + v) is useless. The function
N(w) + dN/dw v is accurate, however, and is itself a network (`TangentNetwork`), whose weights are w and v.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pinn_priors.networks.jet_cache import enable_jet_cache
from pinn_priors.networks.tangent_network import TangentNetwork
from pinn_priors.numerics.norms import compute_relative_l2
from pinn_priors.problems.analysis.parametric.designs import sample_input_points
from pinn_priors.problems.analysis.scaling import SCALING_POINT_COUNT
from pinn_priors.progress import Deadline, DeadlineExceeded
from pinn_priors.training.loss.collocation_sets import Batch
from pinn_priors.training.loss.field_model import FieldModel
from pinn_priors.training.loss.objective import Objective
from pinn_priors.training.optimizers.block_linearization import BlockFactorization, has_block_jacobian
from pinn_priors.training.optimizers.least_squares import GramFactorization, LeastSquaresSolver
from pinn_priors.training.optimizers.linearization import evaluate_chunks
from pinn_priors.training.optimizers.orthogonal_factorization import OrthogonalFactorization
from pinn_priors.training.settings import Network, Settings
from pinn_priors.training.state import TrainingState

MAX_DAMPING = 1e-18
"""Of each weight, relative to its diagonal entry of J'J. It only suppresses rounding errors."""

DAMPING_PER_LOSS = 1e-6
"""The damping is at most this fraction of the loss, so that it stays far below that of a training step."""

MIN_DAMPING = 1e-28
"""Its square root is near the rounding error of the singular values of J."""

MIN_GRAM_LOSS = 1e-11
"""Above this loss J'J is tried first. It needs more damping than a QR factorization, in a third the time."""

MAX_PENALTY_RATIO = 1.0
"""The QR factorization follows if the penalty of that extra damping exceeds this times the corrected loss."""

SUFFICIENCY_MARGIN = 3.0
"""It is omitted if the residual is this factor below the target, so that a verification should succeed."""

MIN_NEWTON_GAIN = 0.3
"""The chord iteration ends once it lowers the loss by less than this fraction."""


@dataclass(frozen=True)
class Correction:
    """Corrected networks, and the error estimate that follows from the size of their correction."""

    networks: Mapping[str, Network]
    """The settings of the corrected networks, by role."""
    weights: np.ndarray
    """Their flat weights."""
    residual: float
    """The RMS residual of the corrected networks on validation points."""
    uncorrected_residual: float
    """That of the uncorrected networks on the same points."""
    relative_size: float
    """The largest relative L2 change of a field. It estimates the error of the uncorrected networks."""

    @property
    def residual_ratio(self) -> float:
        """The fraction of the residual that the correction left. The estimates hold only if it is small."""
        return self.residual / self.uncorrected_residual if self.uncorrected_residual else 0.0


def _enable_correction(settings: Settings) -> Settings:
    """Return a copy of the training `settings` in which each network is replaced by its `TangentNetwork`."""
    networks = {
        role: replace(network, options={**network.options, "corrected": True})
        for role, network in settings.networks.items()
    }
    return replace(settings, networks=networks)


def _mark_parameters(corrected: FieldModel, attribute: str) -> Tensor:
    """Return a mask over the flat weights of `corrected`: True in each `TangentNetwork`'s `attribute`."""
    networks = (module for module in corrected.modules() if isinstance(module, TangentNetwork))
    marked = {id(weight) for network in networks for weight in getattr(network, attribute).parameters()}
    return torch.cat(
        [torch.full((weight.numel(),), id(weight) in marked) for weight in corrected.parameters()]
    )


def extract_uncorrected_weights(fields: FieldModel) -> np.ndarray:
    """Return the flat weights of the networks `fields`, without those of their correction, if any."""
    return fields.get_flat_weights()[~_mark_parameters(fields, "change")].numpy()


def build_tangent_fields(settings: Settings, weights: Tensor, change: Tensor) -> FieldModel:
    """Return the networks N(w) + dN/dw v of `settings`, for the flat w = `weights` and v = `change`."""
    fields = FieldModel(_enable_correction(settings))
    all_weights = torch.zeros_like(fields.get_flat_weights())
    all_weights[~_mark_parameters(fields, "change")] = weights
    all_weights[~_mark_parameters(fields, "base")] += change
    fields.set_weights(all_weights)
    return fields


class _Fit(NamedTuple):
    """The flat `weights` of tangent networks, and the `penalty` that rounding added to their loss."""

    weights: Tensor
    penalty: float


def _list_solver_types(plain: Objective, loss: float) -> list[type[LeastSquaresSolver]]:
    """Return the solvers that may correct the objective `plain` at its `loss`, the cheapest first."""
    if has_block_jacobian(plain):
        return [BlockFactorization]
    return [GramFactorization, OrthogonalFactorization] if loss > MIN_GRAM_LOSS else [OrthogonalFactorization]


def _solve_for_change(
    plain: Objective, corrected: Objective, factorization: LeastSquaresSolver, deadline: Deadline
) -> _Fit:
    """Return the weights of `corrected`, the loss of tangent networks, that minimize it.

    `plain` is the loss of the uncorrected networks, and `factorization` has its Jacobian. One solve suffices
    for linear equations, and others continue with a chord iteration, until `deadline`.
    """
    start = torch.zeros_like(corrected.get_flat_weights())
    start[~_mark_parameters(corrected.fields, "change")] = plain.get_flat_weights()
    # This includes unknown constants, which are in no tangent network and change directly.
    is_change = ~_mark_parameters(corrected.fields, "base")
    residuals = evaluate_chunks(plain, plain.get_flat_weights(), factorization.chunks).residuals
    weights = start
    # A first Newton step may raise the residual of a nonlinear equation, although it lowers the error.
    loss = math.inf
    is_converging = True
    while is_converging:
        trial_weights = weights.clone()
        trial_weights[is_change] += factorization.solve(residuals)
        trial = evaluate_chunks(corrected, trial_weights, factorization.chunks)
        is_converging = trial.loss < (1 - MIN_NEWTON_GAIN) * loss and not deadline.has_passed
        if trial.loss < loss:
            weights = trial_weights
            residuals = trial.residuals
            loss = trial.loss
    change = (weights - start)[is_change]
    return _Fit(weights, float((factorization.excess_damping * change**2).sum()))


def _generate_fits(
    plain: Objective, corrected: Objective, batch: Batch, loss: float, deadline: Deadline
) -> Iterator[_Fit]:
    """Yield the weights of the tangent networks `corrected` on `batch`, by ever more accurate solvers.

    `plain` is the objective of the uncorrected networks, which have `loss`. The fits end at `deadline`.
    """

    def check_deadline() -> None:
        if deadline.has_passed:
            raise DeadlineExceeded

    damping = float(np.clip(DAMPING_PER_LOSS * loss, MIN_DAMPING, MAX_DAMPING))
    for solver_type in _list_solver_types(plain, loss):
        try:
            with enable_jet_cache(keeps_all=True):
                factorization = solver_type(plain, batch, damping, check_deadline)
                fit = _solve_for_change(plain, corrected, factorization, deadline)
        except np.linalg.LinAlgError:
            continue
        except DeadlineExceeded:
            return
        # Two factors at once would double the memory.
        del factorization
        yield fit


def _measure_relative_change(plain: FieldModel, corrected: FieldModel) -> float:
    """Return the largest relative L2 difference between a field of the networks `plain` and `corrected`."""
    points = sample_input_points(plain.settings.problem, SCALING_POINT_COUNT)
    actual = np.stack(list(plain.at(points).values()), -1)
    expected = np.stack(list(corrected.at(points).values()), -1)
    return float(compute_relative_l2(actual, expected, np.ones(len(actual))).max())


def correct_networks(
    settings: Settings, state: TrainingState, deadline: Deadline, sufficient_residual: float = 0.0
) -> Correction | None:
    """Return the linearized correction of the networks of `settings`, at the weights in the training `state`.

    It is solved on the collocation points of `settings`, and validated on as many others. No costlier solver
    is tried once the RMS residual is well below `sufficient_residual`. The result is None if `deadline`
    passes first.
    """
    plain = Objective(settings)
    plain.adapter_state.update(state.adapter_state)
    plain.set_weights(state.optimizer_state.weights)
    corrected = Objective(_enable_correction(settings))
    validation_batch = plain.draw_batch(state.total + 1)
    uncorrected_loss = float(plain.compute_terms(validation_batch).sum())
    best_weights = None
    best_loss = math.inf
    for fit in _generate_fits(plain, corrected, plain.draw_batch(state.total), uncorrected_loss, deadline):
        corrected.set_weights(fit.weights)
        loss = float(corrected.compute_terms(validation_batch).sum())
        if best_weights is None or loss < best_loss:
            best_weights = fit.weights
            best_loss = loss
        if (
            math.sqrt(loss) <= sufficient_residual / SUFFICIENCY_MARGIN
            or not fit.penalty > MAX_PENALTY_RATIO * loss
        ):
            break
    if best_weights is None:
        return None
    corrected.set_weights(best_weights)
    return Correction(
        networks=corrected.settings.networks,
        weights=best_weights.numpy(),
        residual=math.sqrt(best_loss),
        uncorrected_residual=math.sqrt(uncorrected_loss),
        relative_size=_measure_relative_change(plain.fields, corrected.fields),
    )
