"""The operations that an export substitutes agree with torch's own, and its mask with the geometry's."""

import math

import numpy as np
import pytest
import torch

from pinn_priors.api.export.complex_pairs import COMPLEX_FUNCTIONS, ComplexPair
from pinn_priors.api.export.description import ModelDescription
from pinn_priors.api.export.domain_mask import find_points_in_shape
from pinn_priors.api.export.float64_functions import FLOAT64_FUNCTIONS, compute_atan2, count_lower_boundaries
from pinn_priors.api.export.onnx_model import encode_model, evaluate_model
from pinn_priors.api.export.torch_program import record_program
from pinn_priors.problems.geometry.shapes import BoxShape, Ellipsoid, Polygon

aten = torch.ops.aten

UNARY_OPERATORS = [operator for operator in FLOAT64_FUNCTIONS if operator not in (aten.atan2, aten.bucketize)]
ARGUMENTS = torch.from_numpy(np.r_[np.linspace(-8, 8, 641), 1e-200, -1e-9, 30, -300])

SQUARE = BoxShape(("x", "y"), (0.0, 0.0), (1.0, 1.0))
SHAPES = {
    "hole": SQUARE - Ellipsoid(("x", "y"), (0.5, 0.5), (0.2, 0.3)),
    "notch": SQUARE - BoxShape(("x", "y"), (0.4, 0.7), (0.6, 1.0)),
    "wedge": SQUARE & Polygon(("x", "y"), ((0.0, 0.0), (1.0, 0.2), (0.5, 0.2), (1.0, 0.6))),
    "union": SQUARE & (BoxShape(("x",), (0.0,), (0.5,)) + BoxShape(("x", "y"), (0.5, 0.0), (1.0, 0.3))),
}


def assert_close(actual, expected):
    """Allow a few roundings of arguments up to 8."""
    torch.testing.assert_close(actual, expected, rtol=1e-13, atol=1e-14, equal_nan=True)


@pytest.mark.parametrize("operator", UNARY_OPERATORS, ids=str)
def test_a_replacement_has_float64_precision(operator):
    assert_close(FLOAT64_FUNCTIONS[operator](ARGUMENTS), operator(ARGUMENTS))


def test_the_angle_is_right_on_the_axes_and_on_both_sides_of_the_cut():
    values = torch.tensor([-1e200, -2, -1e-30, -0.0, 0.0, 1e-30, 3, 1e200], dtype=torch.float64)
    y, x = torch.cartesian_prod(values, values[values != 0]).T
    assert_close(compute_atan2(y, x), torch.atan2(y, x))
    assert_close(compute_atan2(values, values.abs() * 0), torch.atan2(values, values.abs() * 0))


@pytest.mark.parametrize("boundary_count", [0, 1, 2, 7, 8])
def test_the_binary_search_equals_bucketize(boundary_count):
    boundaries = torch.arange(boundary_count, dtype=torch.float64) - 3
    assert torch.equal(count_lower_boundaries(ARGUMENTS, boundaries), torch.bucketize(ARGUMENTS, boundaries))


@pytest.mark.parametrize(
    ("name", "operand_count"),
    [
        *((name, 1) for name in ("conj", "_conj", "neg", "abs", "angle", "reciprocal", "exp", "log")),
        *((name, 2) for name in ("add", "sub", "rsub", "mul", "div")),
        ("addcmul", 3),
    ],
)
def test_pairs_follow_complex_arithmetic(name, operand_count):
    operator = getattr(aten, name)
    generator = torch.Generator().manual_seed(0)
    operands = torch.randn(operand_count, 50, dtype=torch.complex128, generator=generator)
    value = COMPLEX_FUNCTIONS[operator](*(ComplexPair(z.real, z.imag) for z in operands))
    actual = torch.complex(value.real, value.imag) if isinstance(value, ComplexPair) else value
    assert_close(actual, operator(*operands))


@pytest.mark.parametrize("name", SHAPES)
def test_the_mask_equals_the_geometrys_on_surfaces_and_corners_too(name):
    x, y = np.mgrid[-2:23, -2:23].reshape(2, -1) / 20
    mask = find_points_in_shape(SHAPES[name], {"x": torch.from_numpy(x), "y": torch.from_numpy(y)})
    assert np.array_equal(mask, SHAPES[name].contains({"x": x, "y": y}))


class PrecisionCases(torch.nn.Module):
    """Has a column per replaced function, and per constant that an exporter or a runtime would round."""

    def forward(self, points):
        x = points.tanh()
        columns = [
            *(operator(points) for operator in UNARY_OPERATORS),
            torch.nn.functional.gelu(points, approximate="tanh"),
            (x * (1 + 1e-9)).sin(),
            (x / x.new_tensor(1 - 1e-9)).sin(),
            (x * 1e-60 + 1e-60).sin() * 1e60,
            0.1 - x.clamp(min=0.1),
            torch.where(x > 0.1, x, math.pi),
            (0.1 * x) @ x.new_tensor([[0.3]]),
            (x @ x.new_tensor([[0.3]])) / 3,
            x + torch.full_like(x, 0.1),
        ]
        return torch.cat(columns, 1)


@pytest.mark.slow
def test_onnx_runtime_keeps_float64_precision():
    points = ARGUMENTS[:, None]
    program = record_program(PrecisionCases(), points[:2].clone())
    content = encode_model(program, ModelDescription([], [], {}, "unverified", "untrained"))
    assert_close(torch.from_numpy(evaluate_model(content, points.numpy())), PrecisionCases()(points))
