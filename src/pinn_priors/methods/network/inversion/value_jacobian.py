"""The derivatives of the fields' values at points by the networks' weights."""

from collections.abc import Iterator

import numpy as np
import sympy
import torch
from torch import Tensor, nn

from pinn_priors.networks.tangent_network import TangentNetwork
from pinn_priors.training.loss.field_model import FieldModel, get_trainable_weights

CHUNK_ENTRIES = 2_000_000
"""The entries of the Jacobian that are computed at a time, which bounds the memory."""


class _SingleField(nn.Module):
    """The field `name` of the networks `fields`. It evaluates only those networks that the field needs."""

    def __init__(self, fields: FieldModel, name: str) -> None:
        super().__init__()
        self.fields = fields
        self.planned = fields.plan_derivatives(
            [fields.ansatz.rewrite_expression(sympy.Symbol(name))], fold=False
        )
        weights = _select_linearized_weights(self)
        used_ids = {
            id(weight) for network in self.planned.plans for weight in fields.networks[network].parameters()
        }
        self.weights = {key: weight.detach() for key, weight in weights.items() if id(weight) in used_ids}
        """The linearized weights on which the field depends, by name."""
        self.is_used = np.concatenate(
            [np.full(weight.numel(), key in self.weights) for key, weight in weights.items()]
        )
        """Their mask among all flat linearized weights."""

    def forward(self, point: Tensor) -> Tensor:
        """Return the field's value at one `point`, [input]."""
        return self.fields.evaluate_formulas(*self.planned, point[None])[0, 0]

    @torch.enable_grad()
    def compute_jacobian(self, points: Tensor) -> np.ndarray:
        """Return [point, weight]: the derivatives of the values at `points`, [point, input], by `weights`.

        Each point gets a view of the weights of its own, so that one backward pass gives all rows.
        """
        views = {
            key: weight.expand(len(points), *weight.shape).requires_grad_()
            for key, weight in self.weights.items()
        }
        values = torch.vmap(lambda weights, point: torch.func.functional_call(self, weights, (point,)))(
            views, points
        )
        gradients = torch.autograd.grad(values.sum(), list(views.values()), materialize_grads=True)
        return torch.cat([gradient.flatten(1) for gradient in gradients], 1).numpy()

    def iterate_jacobians(self, points: np.ndarray) -> Iterator[np.ndarray]:
        """Yield the Jacobian by `weights`, [point, weight], per chunk of `points`, [point, input]."""
        chunk_size = max(1, CHUNK_ENTRIES // int(self.is_used.sum()))
        return map(self.compute_jacobian, torch.tensor(points, dtype=torch.float64).split(chunk_size))


def _select_linearized_weights(module: nn.Module) -> dict[str, Tensor]:
    """Return the trainable weights of `module` by name, without the `base` of any `TangentNetwork`.

    Its `change` stands for that, so they have the layout of the weights of the uncorrected networks.
    """
    networks = (network for network in module.modules() if isinstance(network, TangentNetwork))
    base_ids = {id(weight) for network in networks for weight in network.base.parameters()}
    return {
        name: weight for name, weight in get_trainable_weights(module).items() if id(weight) not in base_ids
    }


def iterate_value_jacobians(fields: FieldModel, name: str, points: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the Jacobian, [point, weight], of the field `name` of `fields`, per chunk of `points`.

    `points` is [point, input]. The weights are the flat ones of the networks without their correction.
    """
    field = _SingleField(fields, name)
    for used_columns in field.iterate_jacobians(points):
        jacobian = np.zeros((len(used_columns), len(field.is_used)))
        jacobian[:, field.is_used] = used_columns
        yield jacobian


def iterate_value_changes(
    fields: FieldModel, name: str, points: np.ndarray, directions: np.ndarray
) -> Iterator[np.ndarray]:
    """Yield [point, direction]: the derivatives of the field `name` of `fields`, per chunk of `points`.

    `points` is [point, input]. `directions`, [weight, direction], are changes of the flat weights of the
    networks without their correction.
    """
    field = _SingleField(fields, name)
    used_rows = directions[field.is_used]
    return (jacobian @ used_rows for jacobian in field.iterate_jacobians(points))
