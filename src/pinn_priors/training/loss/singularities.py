"""Jumps and kinks in a field's prescribed values, as formulas that the networks need not learn.

At such a point the residual of every smooth function is unbounded, and dominates the loss.
But locally the field solves an equation with constant coefficients that has a closed form: either
u_t + c u_x = D u_xx + r u, or Laplace's.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
import sympy

from pinn_priors.problems.formula_trees import parse_formula, serialize_formula
from pinn_priors.problems.functions import Exponential, Magnitude
from pinn_priors.problems.model import TIME, Problem

MIN_FRONT_WIDTH = 1e-13
"""The width of a front on its face, as a fraction of the range."""

Coefficient: TypeAlias = float | sympy.Expr
"""A number, or a formula in the problem's parameters."""

COEFFICIENT_NAMES = ("step", "ramp", "spread", "velocity", "rate")
"""The attributes of a `Singularity` that may depend on the parameters."""


@dataclass(frozen=True)
class Singularity:
    """Where `across` = `face`, `field` has the part step sign(d) + ramp abs(d), d = `along` - `place`."""

    field: str
    along: str
    place: float
    across: str
    face: float
    step: Coefficient
    ramp: Coefficient
    spread: Coefficient
    """The diffusivity D, which is negative if time runs backwards. Without time, k in u_yy = -k u_xx."""
    velocity: Coefficient = 0.0
    """The advection speed c."""
    rate: Coefficient = 0.0
    """The reaction rate r."""
    bend: float = 0.0
    """The factor of a further part, d abs(d). It is only for a face in time."""
    trained: bool = False
    """If True, a trained amplitude multiplies all parts, since their true sizes depend on a control."""

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes as JSON data, in which a formula is a nested list or a parameter's name."""
        return {
            name: serialize_formula(value) if isinstance(value, sympy.Expr) else value
            for name, value in vars(self).items()
        }

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Return the singularity that `to_dict` serialized as `data`."""
        formula_names = (name for name in COEFFICIENT_NAMES if isinstance(data.get(name), list | str))
        return cls(**{**data, **{name: parse_formula(data[name]) for name in formula_names}})

    def build_formula(self, problem: Problem) -> sympy.Expr:
        """Return a SymPy formula, in `problem`'s coordinates, for the solution near this jump or kink.

        It is an erf front for a face in time, and an arctangent, which solves Laplace's equation, for one in
        space.
        """
        axis = problem.domain[self.along]
        face_offset = sympy.Symbol(self.across) - self.face
        distance = sympy.Symbol(self.along) - self.place - self.velocity * face_offset
        side = sympy.S.One
        if axis.periodic:
            angle = np.pi / axis.length * distance
            distance = axis.length / np.pi * sympy.sin(angle)
            side = sympy.cos(angle)
        depth = face_offset if self.face == problem.domain[self.across].low else -face_offset
        if self.across == TIME:
            width = sympy.sqrt(
                Magnitude(4 * self.spread * face_offset) + (MIN_FRONT_WIDTH * axis.length) ** 2
            )
            front = sympy.erf(distance / width)
            smoothing = width * Exponential(-((distance / width) ** 2)) / np.sqrt(np.pi)
        else:
            width = sympy.sqrt(self.spread) * depth + MIN_FRONT_WIDTH * axis.length
            front = 2 / np.pi * sympy.atan(distance / width)
            smoothing = -width * sympy.log((distance**2 + width**2) / axis.length**2) / np.pi
        shape = self.step * side * front + self.ramp * (distance * front + smoothing)
        if self.bend:
            shape += self.bend * ((distance**2 + width**2 / 2) * front + distance * smoothing)
        return Exponential(self.rate * face_offset) * shape


def build_grading_factor(problem: Problem, singularities: Sequence[Singularity]) -> sympy.Expr:
    """Return a SymPy factor on `problem`'s residuals that vanishes on faces with jumps in `singularities`.

    It is the product of the square roots of the relative distances from them, or 1. Any term beyond the
    closed form's equation leaves a residual that grows towards a jump.
    """
    faces = dict.fromkeys(
        (singularity.across, singularity.face)
        for singularity in singularities
        if singularity.step and not singularity.trained
    )
    distances = (Magnitude(sympy.Symbol(name) - face) / problem.domain[name].length for name, face in faces)
    return sympy.Mul(*map(sympy.sqrt, distances))
