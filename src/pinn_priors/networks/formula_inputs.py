"""Extra inputs that are formulas in the coordinates and the parameters, such as a dimensionless time."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from pinn_priors.networks.spatial_features import PointColumns, SpatialFeature
from pinn_priors.problems.formula_trees import parse_formula
from pinn_priors.problems.functions import build_operation_table, compile_evaluator

MAX_COMPILED_FORMULA_LISTS = 64
"""This many lists of formulas stay compiled, which covers the windows of a long horizon."""


@lru_cache(maxsize=MAX_COMPILED_FORMULA_LISTS)
def _compile_formulas(serialized: str, names: tuple[str, ...]) -> Callable[..., list[Tensor]]:
    """Return a torch function from the inputs `names` to the formulas in the JSON text `serialized`."""
    operations = build_operation_table(torch, torch.erf, torch.abs, torch.maximum)
    return compile_evaluator(list(map(parse_formula, json.loads(serialized))), names, operations)


@dataclass(frozen=True)
class FormulaInputs(SpatialFeature):
    """One extra input for each of `formulas`."""

    formulas: Sequence[Any]
    """Smooth functions of the inputs in the user's units, as `serialize_formula` stores them."""
    rescaled_parameters: Sequence[str] = ()
    """If each formula only changes the scale of one parameter, the names of those parameters."""

    @property
    def column_count(self) -> int:
        """The number of extra inputs: one per formula."""
        return len(self.formulas)

    @property
    def rescaled_inputs(self) -> Sequence[str]:
        """The names of the parameters that the extra inputs represent on another scale, or none."""
        return self.rescaled_parameters

    def is_in_subdomain(self, index: int | None) -> bool:
        """Return True for any subdomain `index`, and for None if the formulas only rescale parameters."""
        return index is not None or bool(self.rescaled_parameters)

    def compute_columns(self, points: PointColumns) -> Tensor:
        """Return the formulas at `points`, as [point, formula]."""
        return torch.cat(_compile_formulas(json.dumps(self.formulas), tuple(points))(*points.values()), 1)
