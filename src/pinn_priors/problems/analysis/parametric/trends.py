"""How the characteristic scales of a parametric problem change from its nominal design to any other."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import sympy
from scipy.optimize import least_squares

from pinn_priors.problems.analysis.parametric.designs import select_nominal_design
from pinn_priors.problems.designs import Design
from pinn_priors.problems.functions import Exponential, compile_vectorized
from pinn_priors.problems.model import Coordinate, CoordinateArrays

Slopes = Mapping[str, float]
"""Parameter name -> coefficient. A parameter without an effect is omitted."""

Bend = tuple[int, Slopes]
"""The sign s and the exponents of the power law P, in the factor exp(s log(P)^2)."""

MAX_POWER_LAW_RATIO = 2.0
"""A power law that is within this factor of the values at every design needs no `Bend`."""

MAX_BEND_ERROR_FRACTION = 0.6
"""A `Bend` is kept if it leaves less than this fraction of the power law's error."""

SLOPE_DIGITS = 6
"""A trend keeps this many decimals of its change over a range, so that rounding errors add no parameter."""


def _build_power_law_variable(parameter: Coordinate, nominal_value: float) -> sympy.Expr:
    """Return the logarithm of `parameter` over `nominal_value`, or their difference if the range has zero.

    The difference is in units of the range.
    """
    symbol = sympy.Symbol(parameter.name)
    if parameter.low * parameter.high > 0:
        return sympy.log(symbol / nominal_value)
    return (symbol - nominal_value) / parameter.length


def _compute_variables(parameters: Sequence[Coordinate], designs: CoordinateArrays) -> np.ndarray:
    """Return [design, parameter]: the variables at `designs` in which a power law's logarithm is linear."""
    formulas = [_build_power_law_variable(parameter, parameter.high) for parameter in parameters]
    return compile_vectorized(formulas, list(designs))(*designs.values())


def _fit_linear_model(variables: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the slopes and the errors of the affine fit of `values` to `variables`, [design, variable]."""
    matrix = np.column_stack([np.ones(len(values)), variables])
    coefficients = np.linalg.lstsq(matrix, values)[0]
    return coefficients[1:], values - matrix @ coefficients


def _name_slopes(parameters: Sequence[Coordinate], slopes: np.ndarray) -> Slopes:
    """Return those of `slopes`, [parameter], that do not round to zero, by the names of `parameters`."""
    pairs = zip(parameters, slopes.round(SLOPE_DIGITS).tolist(), strict=True)
    return {parameter.name: slope for parameter, slope in pairs if slope}


def fit_power_law(parameters: Sequence[Coordinate], designs: CoordinateArrays, values: np.ndarray) -> Slopes:
    """Return the exponents of the power law in `parameters` that best fits the positive `values`, [design].

    `designs` maps each parameter's name to its values, [design]. The law is exponential in a parameter whose
    range has zero, and its constant factor is dropped.
    """
    variables = _compute_variables(parameters, designs)
    return _name_slopes(parameters, _fit_linear_model(variables, np.log(values))[0])


def fit_bend(parameters: Sequence[Coordinate], designs: CoordinateArrays, values: np.ndarray) -> Bend | None:
    """Return the factor by which the positive `values`, [design], depart from a power law in `parameters`.

    It is for a response that saturates in one dimensionless group. `designs` maps each parameter's name to
    its values, [design]. The result is None unless the factor removes most of the power law's error.
    """
    variables = _compute_variables(parameters, designs)
    logarithms = np.log(values)
    linear_errors = _fit_linear_model(variables, logarithms)[1]
    if not parameters or abs(linear_errors).max() < math.log(MAX_POWER_LAW_RATIO):
        return None

    variables = variables - variables.mean(0)

    def compute_errors(direction: np.ndarray, sign: int) -> np.ndarray:
        return _fit_linear_model(variables, logarithms - sign * (variables @ direction) ** 2)[1]

    fits = {
        sign: least_squares(compute_errors, 1 / np.ptp(variables, axis=0), args=(sign,)) for sign in (-1, 1)
    }
    sign = min(fits, key=lambda key: fits[key].cost)
    if np.linalg.norm(fits[sign].fun) > MAX_BEND_ERROR_FRACTION * np.linalg.norm(linear_errors):
        return None
    return sign, _name_slopes(parameters, fits[sign].x)


@dataclass(frozen=True)
class DesignTrends:
    """The changes of a problem's `Scales` with its `parameters`, from those of the nominal design."""

    parameters: tuple[Coordinate, ...]
    offset_slopes: Mapping[str, Slopes] = field(default_factory=dict)
    """Field -> the derivatives of its offset, which is affine in the parameters."""
    size_exponents: Mapping[str, Slopes] = field(default_factory=dict)
    """Field -> the exponents of the power law that multiplies its size."""
    wavenumber_exponents: Mapping[str, Slopes] = field(default_factory=dict)
    """Coordinate -> the exponents of the power law that multiplies its wavenumber."""
    amplitudes: Sequence[Slopes] = ()
    """The slopes of affine factors of all sizes, nominally 1, at whose zeros the fields are at rest."""
    size_bends: Mapping[str, Bend | None] = field(default_factory=dict)
    """Field -> a further factor on its size."""
    scaled_out: Sequence[str] = ()
    """The parameters whose whole effect on the solution is in these trends."""
    start_time: float = 0.0
    """The initial time of the whole horizon, from which phases count in every window."""

    @property
    def nominal_design(self) -> Design:
        """The design at which every factor is 1 and every shift is 0."""
        return select_nominal_design(self.parameters)

    @property
    def input_parameters(self) -> list[Coordinate]:
        """The parameters that the networks receive: all that are not `scaled_out`."""
        return [parameter for parameter in self.parameters if parameter.name not in self.scaled_out]

    def build_power_law(self, exponents: Slopes) -> sympy.Expr:
        """Return the power law with `exponents`, as `fit_power_law` defines it. It is nominally 1."""
        return Exponential(self._build_logarithm(exponents)) if exponents else sympy.S.One

    def _build_logarithm(self, exponents: Slopes) -> sympy.Expr:
        """Return the logarithm of the power law with `exponents`, as a formula in the parameters."""
        nominal = self.nominal_design
        terms = (
            exponents[axis.name] * _build_power_law_variable(axis, nominal[axis.name])
            for axis in self.parameters
            if axis.name in exponents
        )
        return sympy.Add(*terms)

    def replace_size_law(self, name: str, exponents: Slopes, bend: Bend | None) -> Self:
        """Return a copy in which the size of the field `name` has the power law `exponents` and `bend`."""
        size_exponents = {**self.size_exponents, name: exponents}
        return replace(self, size_exponents=size_exponents, size_bends={**self.size_bends, name: bend})

    def build_size_law(self, name: str) -> sympy.Expr:
        """Return the positive factor, nominally 1, on the size of the field `name` besides `amplitudes`."""
        law = self.build_power_law(self.size_exponents.get(name, {}))
        bend = self.size_bends.get(name)
        if not bend:
            return law
        sign, exponents = bend
        return law * Exponential(sign * self._build_logarithm(exponents) ** 2)

    def build_offset_shift(self, name: str) -> sympy.Expr:
        """Return the offset of the field `name` minus its nominal one, as a formula in the parameters."""
        return self._build_linear_change(self.offset_slopes.get(name, {}))

    def _build_linear_change(self, slopes: Slopes) -> sympy.Expr:
        """Return the affine formula with `slopes` in the parameters that is zero at the nominal design."""
        nominal = self.nominal_design
        return sympy.Add(*(slope * (sympy.Symbol(key) - nominal[key]) for key, slope in slopes.items()))

    def build_amplitude_factor(self) -> sympy.Expr:
        """Return the product of `amplitudes`, as a formula in the parameters."""
        return sympy.Mul(*(1 + self._build_linear_change(slopes) for slopes in self.amplitudes))

    def build_size_factor(self, name: str) -> sympy.Expr:
        """Return the size of the field `name` over its nominal one, as a formula in the parameters."""
        return self.build_amplitude_factor() * self.build_size_law(name)

    def build_wavenumber_factor(self, name: str) -> sympy.Expr:
        """Return the wavenumber along the coordinate `name` over its nominal one, as a formula."""
        return self.build_power_law(self.wavenumber_exponents.get(name, {}))

    def to_dict(self) -> dict[str, Any]:
        """Return all attributes but `parameters` as plain data."""
        return {key: value for key, value in vars(self).items() if key != "parameters"}

    @classmethod
    def from_dict(cls, parameters: tuple[Coordinate, ...], data: Mapping[str, Any]) -> Self:
        """Return the trends in `parameters` that `to_dict` serialized as `data`."""
        return cls(parameters, **data)
