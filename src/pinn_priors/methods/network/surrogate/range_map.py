"""The torch module that maps coordinates whose ranges depend on parameters or unknowns to fixed ranges."""

from collections.abc import Mapping

import sympy
import torch
from torch import Tensor, nn

from pinn_priors.problems.functions import compile_evaluator
from pinn_priors.problems.model import Problem
from pinn_priors.training.loss.torch_expressions import TORCH_FUNCTIONS


class FixedRangeMap(nn.Module):
    """The map that `Problem.from_actual` computes, on [point, input]."""

    def __init__(self, problem: Problem, unknowns: Mapping[str, float]) -> None:
        """Invert the affine formulas of `problem.actual`, at the values `unknowns` of its constants."""
        super().__init__()
        self.input_names = list(problem.inputs)
        values = {sympy.Symbol(name): sympy.Float(value) for name, value in unknowns.items()}
        self.formulas = []
        for name, axis in problem.inputs.items():
            symbol = sympy.Symbol(name)
            if name in problem.actual:
                actual = problem.actual[name].xreplace(values)
                low = actual.xreplace({symbol: sympy.Float(axis.low)})
                self.formulas.append(axis.low + (symbol - low) / actual.diff(symbol))
            else:
                self.formulas.append(symbol)

    def forward(self, points: Tensor) -> Tensor:
        """Return `points`, [point, input] in the user's coordinates, in those with fixed ranges."""
        evaluate = compile_evaluator(self.formulas, self.input_names, TORCH_FUNCTIONS)
        return torch.stack(evaluate(*points.unbind(1)), 1)
