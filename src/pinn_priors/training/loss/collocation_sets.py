"""A set of collocation points, the loss terms evaluated there, and the derivatives that they need."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
import sympy
import torch
from torch import Tensor

from pinn_priors.networks.autodiff.jet_algebra import JetLayout, RecordedCall
from pinn_priors.problems.loss import Term
from pinn_priors.problems.model import MEASURED, Rows, get_normal_symbol
from pinn_priors.training.acceleration.quadrature import Interpolation, interpolate_columns
from pinn_priors.training.loss.field_model import FieldModel, extract_symbol_values
from pinn_priors.training.loss.torch_expressions import TorchExpressions
from pinn_priors.training.loss.transforms import TRANSFORMS
from pinn_priors.training.sampling.sampler import Sample, TermLocation
from pinn_priors.training.settings import Settings

Batch = dict[str, Tensor]
"""One step's data, flat so that a compiled step can take it. A key starts with its collocation set's name."""

WeightFactor = Callable[[Term, np.ndarray], np.ndarray | float]
"""Maps a term and its points to the factor on their weights."""

MIN_ROWS_PER_CHUNK = 4
"""A collocation set with fewer rows per chunk is repeated in every chunk, and not split."""


class PointwiseValues(NamedTuple):
    """A term's weighted roots, each [point], and the weighted sum of its remainder."""

    roots: list[Tensor]
    remainder: Tensor | float


@dataclass(frozen=True)
class CompiledTerm:
    """A loss term on its points. `batch[key]` has the square roots of the weights, then known columns."""

    key: str
    term: Term
    location: TermLocation
    expressions: TorchExpressions
    """The remainder, then the roots."""
    normal_names: Sequence[str] = ()
    """The components of the region's normal that follow the inputs of `expressions`."""

    @property
    def shift_key(self) -> str:
        """The batch key of the optional Lagrange-multiplier shifts, [point, residual], of this loss term."""
        return f"{self.key}.shift"

    def build_table(self, sample: Sample, weight_factor: WeightFactor) -> np.ndarray:
        """Return this loss term's per-point data for the collocation points `sample`, as [point, column].

        Column 0 has the square roots of the quadrature weights times `weight_factor(term, points)`. The
        others are the subexpressions that no network affects.
        """
        points = sample.points[self.location.rows]
        if self.location.has_all_rows:
            weights = sample.integral_weights if self.term.integral else sample.mean_weights
        else:
            weights = np.full(len(points), 1 / len(points))
        inputs = points if sample.observations is None else np.column_stack([points, sample.observations])
        inputs = _append_normals(inputs, sample, self.normal_names)
        root_weights = np.sqrt(self.term.multiplier * weight_factor(self.term, points) * weights)
        table = np.column_stack([root_weights, self.expressions.compute_columns(inputs)])
        # An equation may be singular at an end of its range, as 1/r is.
        if self.expressions.has_columns and len(table) > 2:
            for end in (0, -1):
                if not np.isfinite(table[end]).all():
                    table[end] = 0
        return table

    def evaluate_pointwise(
        self, values: Mapping[str, Tensor], numbers: Tensor, batch: Batch
    ) -> PointwiseValues:
        """Return this loss term's weighted residuals, each [point], and the sum of its non-square part.

        `values` maps network outputs and derivatives to [point] tensors, and `numbers` is the vector of
        constant subexpressions. `batch` has the quadrature weights and the other per-point data.
        """
        weight, *columns = batch[self.key].unbind(1)
        variables = {name: values[name][self.location.rows] for name in self.expressions.variable_names}
        remainder, *roots = self.expressions(columns, numbers, variables)
        if self.shift_key in batch:
            roots = list(map(torch.add, batch[self.shift_key].unbind(1), roots))
        if self.term.name == "bounds":
            roots = [root.clamp(min=0) for root in roots]
        weighted_roots = [weight * root for root in roots]
        remainder_sum = (weight * weight * remainder).sum() if self.term.remainder else 0.0
        return PointwiseValues(weighted_roots, remainder_sum)

    def apply_transform(self, residuals: Tensor, batch: Batch) -> Tensor:
        """Return `residuals`, [point, ...], times this loss term's matrix in `batch`, as [residual, ...].

        Only a nonlocal term, such as a filter or an integral, has a matrix. Others return `residuals`
        unchanged.
        """
        return batch[f"{self.key}.transform"] @ residuals if self.term.name in TRANSFORMS else residuals


class CollocationSet:
    """The `terms` that share the points called `name`, compiled for the networks of `fields`.

    `numbers` is shared between the sets, and receives their constant subexpressions.
    """

    def __init__(
        self,
        name: str,
        terms: Sequence[tuple[Term, TermLocation]],
        fields: FieldModel,
        numbers: dict[sympy.Expr, int],
    ) -> None:
        inputs = list(fields.ansatz.inputs)
        if isinstance(terms[0][0].region, Rows):
            inputs.append(MEASURED.name)
        expressions = [expression for term, _ in terms for expression in (term.remainder, *term.roots)]
        normals = [get_normal_symbol(axis.name) for axis in fields.ansatz.problem.space]
        self.normal_names = [normal.name for normal in normals if sympy.Tuple(*expressions).has(normal)]
        """The components of the region's normal that the terms use."""
        inputs += self.normal_names

        def compile_expressions(expressions: Sequence[sympy.Expr]) -> TorchExpressions:
            return TorchExpressions(expressions, inputs, fields.ansatz.constants, numbers)

        self.name = name
        self.input_transform = fields.ansatz.compute_input_transform()
        remaining, self.derivative_plans = fields.plan_derivatives(expressions)
        self.compiled_terms: list[CompiledTerm] = []
        for index, (term, location) in enumerate(terms):
            count = 1 + len(term.roots)
            # Applied after folding, a weight leaves an operator's coefficients constant.
            factors = zip_longest(remaining[:count], (1, *term.root_weights), fillvalue=1)
            compiled = compile_expressions([expression * weight for expression, weight in factors])
            remaining = remaining[count:]
            self.compiled_terms.append(
                CompiledTerm(f"{name}.{index}", term, location, compiled, self.normal_names)
            )
        self.coefficients = {
            network: compile_expressions([value for operator in plan.operators for _, value in operator])
            for network, plan in self.derivative_plans.items()
        }
        """Per network, the coefficients of the linear operators in its jet."""

    @property
    def component_count(self) -> int:
        """The most tensors (value and derivatives) that any one network computes at these points."""
        plans = self.derivative_plans.values()
        return max((len(plan.indices) + len(plan.operators) for plan in plans), default=0)

    def build_entries(
        self, sample: Sample, settings: Settings, weight_factor: WeightFactor
    ) -> dict[str, np.ndarray]:
        """Return the arrays, by batch key, with which the loss is evaluated on the points `sample`.

        They are the networks' inputs, any interpolation rule, the operators' coefficients and each loss
        term's data. `weight_factor(term, points)` multiplies the quadrature weights. The run's `settings`
        define the matrices of nonlocal terms.
        """
        points = sample.points if sample.nodes is None else sample.nodes
        entries = {self.name: (points - self.input_transform.centres) * self.input_transform.scales}
        if sample.interpolation:
            for field, values in sample.interpolation._asdict().items():
                entries[f"{self.name}.{field}"] = values
        for network, coefficients in self.coefficients.items():
            if coefficients.has_columns:
                columns = coefficients.compute_columns(_append_normals(points, sample, self.normal_names))
                entries[f"{self.name}.{network}"] = np.nan_to_num(columns, posinf=0, neginf=0)
        for compiled in self.compiled_terms:
            entries[compiled.key] = compiled.build_table(sample, weight_factor)
            if compiled.term.name in TRANSFORMS:
                entries[f"{compiled.key}.transform"] = TRANSFORMS[compiled.term.name](sample, settings)
        return entries

    def build_jet_layout(
        self, network: str, numbers: Tensor, batch: Batch, linear_calls: list[RecordedCall] | None = None
    ) -> JetLayout:
        """Return the `JetLayout` of the derivatives and operators that the named `network` must compute.

        The operators' coefficients come from `numbers`, the vector of constant subexpressions, and the
        per-point data in `batch`. The list `linear_calls`, if given, collects the linear layers' inputs and
        outputs during the pass.
        """
        plan = self.derivative_plans[network]
        coefficients = self.coefficients[network]
        columns = batch[f"{self.name}.{network}"].unbind(1) if coefficients.has_columns else ()
        values = iter(coefficients(columns, numbers, {}))
        operators = tuple(
            {index: _ensure_tensor(next(values), numbers) for index, _ in operator}
            for operator in plan.operators
        )
        return JetLayout(plan.indices, operators, linear_calls)

    def compute_symbol_values(self, jets: Mapping[str, Sequence[Tensor]], batch: Batch) -> dict[str, Tensor]:
        """Return the network outputs and derivatives that the loss terms use, as symbol name -> [point].

        `jets` maps each network to its value and derivatives, each [point, output]. If `batch` has an
        interpolation rule, they are given at its nodes and are interpolated to the points.
        """
        values: dict[str, Tensor] = {}
        for network, jet in jets.items():
            if f"{self.name}.knots" in batch:
                rule = [batch[f"{self.name}.{field}"] for field in Interpolation._fields]
                jet = interpolate_columns(torch.cat(list(jet), 1), *rule).chunk(len(jet), 1)
            values |= extract_symbol_values(self.derivative_plans[network], jet)
        return values

    def split_entries(self, batch: Batch, count: int) -> Iterator[Batch]:
        """Yield `count` smaller batches that divide this set's collocation points in `batch` among them.

        All have one shape, so that one step compiles. Points that every chunk needs are weighted by 1 /
        `count`, and padding points by 0.
        """
        entries = {key: value for key, value in batch.items() if key.partition(".")[0] == self.name}
        if f"{self.name}.targets" in entries:
            per_point_keys = [f"{self.name}.targets"]
        else:
            per_point_keys = [self.name, *(f"{self.name}.{network}" for network in self.derivative_plans)]
        per_point_keys += [key for key in entries if key.startswith(f"{self.name}.rows.")]
        rows = torch.arange(len(entries[per_point_keys[0]]))
        has_transform = any(key.endswith(".transform") for key in entries)
        is_split = torch.full(rows.shape, len(rows) >= MIN_ROWS_PER_CHUNK * count and not has_transform)
        for compiled in self.compiled_terms:
            is_split[compiled.location.rows] &= compiled.location.has_all_rows
        shared_rows = rows[~is_split]
        split_rows = rows[is_split]
        shared_factor = count**-0.5
        for slots in torch.arange(math.ceil(len(split_rows) / count) * count).reshape(-1, count).T:
            selected, order = torch.cat([shared_rows, split_rows[slots % len(split_rows)]]).sort()
            shared_factors = torch.full(shared_rows.shape, shared_factor, dtype=torch.float64)
            factors = torch.cat([shared_factors, slots < len(split_rows)])
            chunk = entries | {key: entries[key][selected] for key in per_point_keys if key in entries}
            for compiled in self.compiled_terms:
                if compiled.location.has_all_rows:
                    table = entries[compiled.key][selected]
                    table[:, 0] *= factors[order].to(table)
                    if compiled.shift_key in entries:
                        chunk[compiled.shift_key] = entries[compiled.shift_key][selected]
                else:
                    table = entries[compiled.key].clone()
                    table[:, 0] *= shared_factor
                chunk[compiled.key] = table
            yield chunk


def _append_normals(points: np.ndarray, sample: Sample, names: Sequence[str]) -> np.ndarray:
    """Return `points`, [point, input], with a column for each component `names` of the normals of `sample`.

    The points are those of `sample`, or interpolation nodes on a face, where the normal is constant.
    """
    if not names:
        return points
    return np.column_stack([points, *(np.resize(sample.normals[name], len(points)) for name in names)])


def _ensure_tensor(value: Tensor | float, like: Tensor) -> Tensor:
    """Return `value` as a tensor. A number becomes a scalar with the dtype and device of `like`."""
    return value if isinstance(value, Tensor) else like.new_full((), value)
