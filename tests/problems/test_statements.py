"""The grammar of general problems."""

import random
import re

import numpy as np
import pytest
import sympy
from cases import FIELDS, ROOT, read_example
from hypothesis import given, settings
from hypothesis import strategies as st
from mutations import TOKENS, generate_mutant, is_valid_problem

from pinn_priors import InputError, load_problem
from pinn_priors.problems.partials import substitute_fields
from pinn_priors.problems.schema import define_problem
from pinn_priors.problems.validation.exact_solution import check_exact_solution

BURGERS = (ROOT / "examples/fields/burgers.yaml").read_text()
x, y, t = sympy.symbols("x y t")
U = sympy.sin(x + 2 * y) * sympy.exp(t * x) + 2
Q = sympy.cos(3 * t)


def parse_condition(text):
    """Return a problem with a control q(t) and the condition `text`, and that condition."""
    domain = {"x": [0, "L"], "y": [-1, 1], "t": [0, 1]}
    keys = {"constants": {"L": "0.1*3"}, "fields": "u", "controls": {"q": ["t"]}, "equations": "u_t = q"}
    problem = define_problem({"domain": domain, "conditions": [text], **keys})
    return problem, problem.conditions[1]


def evaluate_residual(text):
    problem, condition = parse_condition(text)
    formula = substitute_fields(condition.residual, {"u": U, "q": Q}, {})
    return problem.evaluate([formula], {"x": 0.2, "y": -0.4, "t": 0.7})[0]


def approximate_at_point(expression):
    return pytest.approx(float(expression.evalf(subs={x: 0.2, y: -0.4, t: 0.7})), rel=1e-9, abs=1e-9)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("u_xt = u_yyyy", U.diff(x, t) - U.diff(y, 4)),
        ("diff(u, x, 2, y) = diff(u_x, t, y)", U.diff(x, 2, y) - U.diff(x, t, y)),
        ("diff(x*u^2*u_x, x) = 1", (x * U**2 * U.diff(x)).diff(x) - 1),
        ("diff(q*u, x) = diff(q*u, t)", Q * U.diff(x) - (Q * U).diff(t)),
        ("diff(abs(y)*u_x, y) = 0", (-y * U.diff(x)).diff(y)),
        ("u_x <= L", U.diff(x) - 0.3),
        ("u_x ≥ q_t", Q.diff(t) - U.diff(x)),
    ],
    ids=lambda case: case if isinstance(case, str) else "",
)
def test_derivatives_are_those_of_calculus(text, expected):
    assert evaluate_residual(text) == approximate_at_point(expected)


def _extend_expressions(operands):
    """Each operand is a pair of a text and the equivalent SymPy expression."""
    return st.one_of(
        st.builds(lambda a, b: (f"({a[0]})*({b[0]})", a[1] * b[1]), operands, operands),
        st.builds(lambda a, b: (f"{a[0]} - ({b[0]})", a[1] - b[1]), operands, operands),
        st.builds(lambda a: (f"sin({a[0]})", sympy.sin(a[1])), operands),
        st.builds(lambda a, by: (f"diff({a[0]}, {by})", a[1].diff(by)), operands, st.sampled_from([x, y, t])),
    )


@settings(max_examples=50)
@given(
    st.recursive(
        st.sampled_from([("u", U), ("q", Q), ("x", x), ("u_y", U.diff(y))]), _extend_expressions, max_leaves=3
    )
)
def test_nested_derivatives_follow_the_chain_rule(pair):
    text, expected = pair
    if text.count("diff") < 4:
        assert evaluate_residual(f"{text} = u_tt") == approximate_at_point(expected - U.diff(t, 2))


@pytest.mark.parametrize(
    ("region_text", "expected"),
    [
        ("", {}),
        ("at x = L/2", {"x": 0.15}),
        ("at t = 1 and y = -1", {"y": -1, "t": 1}),
        ("at x = 0.3", {"x": 0.3}),
    ],
)
def test_regions(region_text, expected):
    assert parse_condition(f"u <= 0 {region_text}")[1].region.at == pytest.approx(expected)


def test_a_value_within_rounding_of_an_end_is_that_end():
    assert parse_condition("u = 0 at x = 0.3")[1].region.at["x"] == 0.1 * 3 != 0.3


LAST_CONDITION = "  - u = 0 at x = 1\n"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            LAST_CONDITION,
            "",
            "7: conditions are too few: the equations need 2 at a fixed x.*Add 1 at x = -1 or",
        ),
        ("u_t +", "u_tt +", "7: conditions are too few.*Add 1 at t = 0"),
        (
            "at x = 1",
            "at x = 2",
            "10: conditions.2 is at x = 2, outside the domain. Use a value from -1 to 1",
        ),
        ("u = 0 at x = 1", "w = 0 at x = 1", "10: .* undefined name 'w'.*define it under fields"),
        ("u*u_x", "u*w_x", "6: equations.0 differentiates w, which is not a field. Choose from: u"),
        ("u_xx", "u_zz", "6: equations.0 differentiates u by 'zz'.*Choose from: x, t"),
        ("u_xx", "diff(u, nu)", "6: .* by 'nu', which is not a coordinate. Choose from: x, t"),
        ("at x = 1", "at z = 1", "10: .* fixes z, which is not a coordinate. Choose from: x, t"),
        (" = nu", " - nu", "6: equations.0 has no = in 'u_t .*'. Write it as left = right"),
        ("[u]", "[u, w]", "4: fields has w, which is in no equation. Add its equation"),
        ("fields:", "kind: heat\nfields:", "4: kind is heat, which is not a kind of problem"),
        ("x: [-1, 1]", "x: [1, -1]", "3: domain.x is empty: it runs from 1 to -1"),
        ("x: [-1, 1]", "x: [0, 1e-300]", "3: domain.x has the length 1e-300, outside the limits"),
        ("x: [-1, 1]", "x: 7", "3: domain.x is 7"),
        ("fields:", "periodic: [z]\nfields:", "4: periodic.z is not one of the problem's coordinates"),
        ("-sin(pi*x)", "log(x)", "8: conditions.0 is not finite at 50% of its region"),
        (
            "[u]",
            f"[u, {', '.join(f'f{k}' for k in range(20))}]",
            "4: fields has 21 names, over the limit",
        ),
        (LAST_CONDITION, LAST_CONDITION * 200, "7: conditions .* at most 200"),
        ("nu*u_xx", "*".join(["u"] * 1100), "6: equations.0 has a product over the limit of 100 factors"),
        ("nu*u_xx", "diff(tan(tan(tan(tan(tan(u*x))))), x, 4)", "6: .* over the limit of 3000 operations"),
    ],
    ids=lambda case: case[:25],
)
def test_an_error_has_file_line_and_hint(old, new, message, tmp_path):
    (tmp_path / "p.yaml").write_text(BURGERS.replace(old, new))
    with pytest.raises(InputError, match=f"p.yaml:{message}"):
        load_problem(tmp_path / "p.yaml")


@pytest.mark.parametrize(
    "changes",
    [
        {"mesh": "disk.msh"},
        {"domain": {"x": "disk"}},
        {"domain": {"x": [0, "inf"], "t": [0, 1]}},
        {"domain": {f"x{index}": (0, 1) for index in range(21)}},
        *(
            {"conditions": f"u = 0 {region_text}"}
            for region_text in ("at x^2 + t^2 = 1", "at x = t", "at u < 0")
        ),
        *(
            {"equations": f"u_t = {term}"}
            for term in (
                "u_xxxxx",
                "diff(u, x, 5)",
                "diff(u, x, 0.5)",
                "integral(u, x, -1, x)",
                "u(t - 1)",
            )
        ),
        {"equations": "u_t = diff(step(x - t)*u_x, x)"},
    ],
    ids=str,
)
def test_what_is_unsupported_is_called_so(changes):
    with pytest.raises(InputError, match="unsupported") as error:
        define_problem(read_example("fields/burgers", **changes))
    assert "Did you mean" not in str(error.value)


@pytest.mark.parametrize(
    "text",
    [
        "a0: &a0 {k: 1}\n" + "".join(f"a{k + 1}: &a{k + 1} {{<<: [*a{k}, *a{k}]}}\n" for k in range(24)),
        "dynamics:\n  x: ((((((x/3)^64)^64)^64)^64)^64)^64\ntime: [0, 1]\ninitial: {x: 1}",
    ],
    ids=["merge keys", "power tower"],
)
def test_a_file_that_would_explode_is_rejected(text, tmp_path):
    (tmp_path / "p.yaml").write_text(text)
    with pytest.raises(InputError, match=r"p.yaml:\d+: .*(exceeds the limit|too small for floating point)"):
        load_problem(tmp_path / "p.yaml")


def build_rod_block(exact, start, equation="u_t = u_xx", ends=("0", "0"), x=(0, 1), t=(0, 1)):
    conditions = [
        f"u = {start} at t = {t[0]}",
        *(f"u = {e} at x = {at}" for e, at in zip(ends, x, strict=True)),
    ]
    return {
        "domain": {"x": x, "t": t},
        "fields": "u",
        "equations": equation,
        "conditions": conditions,
        "exact": exact,
    }


SINE = "exp(-pi^2*t)*sin(pi*x)"
SPIKE = "exp(-x^2/(4*t))/sqrt(t)"
NARROW = {"start": SPIKE, "x": (-9, 9), "t": (1e-6, 1)}
VALID_EXACT_CASES = {
    "singular at the start": build_rod_block("erf(x/sqrt(4*t))", "1", ends=("0", "erf(1/sqrt(4*t))")),
    "a jump at the start": build_rod_block("erf(x/sqrt(4*t))", "sign(x)", ends=("-1", "1"), x=(-9, 9)),
    "a kink": build_rod_block("abs(x - t)", "abs(x)", "u_t + u_x = 0", ("1 + t", "1 - t"), (-1, 1)),
    "SI units": build_rod_block(
        "293 + 5*exp(-1.2e-5*(pi/1e-3)^2*t)*sin(pi*x/1e-3)",
        "293 + 5*sin(pi*x/1e-3)",
        "u_t = 1.2e-5*u_xx",
        ("293", "293"),
        (0, 1e-3),
        (0, 0.02),
    ),
    "six digits": build_rod_block("exp(-9.86960*t)*sin(3.14159*x)", "sin(pi*x)"),
    "a spike": build_rod_block(SPIKE, **NARROW),
    "a constant": build_rod_block("3", "3", ends=("3", "3")),
    "zero": build_rod_block("0", "0"),
}
INVALID_EXACT_CASES = {
    "constant": (build_rod_block(SINE.replace("pi^2", "9.8"), "sin(pi*x)"), "the equation"),
    "start": (build_rod_block(f"1.01*{SINE}", "sin(pi*x)"), "the condition at t = 0"),
    "end": (build_rod_block(SINE, "sin(pi*x)", ends=("0", "t/10")), "the condition at x = 1"),
    "zero": (build_rod_block("0", "sin(pi*x)"), "the condition at t = 0"),
    "beside a spike": (build_rod_block(f"{SPIKE} + 0.01*t*exp(-(x - 4)^2)", **NARROW), "the equation"),
    "start beside a spike": (
        build_rod_block(f"{SPIKE} + 0.01*exp(-(x - 2)^2/(4*t + 1))/sqrt(4*t + 1)", **NARROW),
        "t = 1e-06",
    ),
    "period": (read_example("fields/convection", domain={"x": [0, 5], "t": [0, 1]}), "is not periodic in x"),
    "huge": (build_rod_block("tan(" * 30 + "x*t" + ")" * 30, "0", "u_t = u_xx + u_xxt"), "over the limit"),
    "undefined": (build_rod_block("sqrt(x - 0.5)", "0"), "not finite"),
}


@pytest.mark.parametrize("name", VALID_EXACT_CASES)
def test_a_right_formula_is_accepted(name):
    assert check_exact_solution(define_problem(VALID_EXACT_CASES[name])) < 1e-4


@pytest.mark.parametrize("name", INVALID_EXACT_CASES)
def test_a_wrong_formula_is_rejected(name):
    problem, message = INVALID_EXACT_CASES[name]
    with pytest.raises(InputError, match=f"^exact.*{re.escape(message)}"):
        define_problem(problem)


@pytest.mark.parametrize("name", FIELDS)
def test_the_examples_formulas_hold_to_rounding(name):
    assert check_exact_solution(define_problem(read_example(name))) < 1e-12


@given(st.lists(st.sampled_from(TOKENS), max_size=9).map(" ".join))
def test_any_statement_is_read_or_rejected_cleanly(text):
    try:
        problem, condition = parse_condition(f"u = {text}")
    except InputError as error:
        assert str(error).startswith("conditions") and str(error).endswith((".", "?"))
    else:
        assert problem.find_partials(condition.residual)


@np.errstate(over="ignore")
def test_scales_stay_finite_where_their_products_overflow():
    assert is_valid_problem(build_rod_block({}, "1e200*sin(pi*x)", "u_t + u*u_x = u_xx"))


def test_damaged_problems_are_usable_or_rejected_cleanly():
    with np.errstate(all="ignore"):
        assert 5 < sum(is_valid_problem(generate_mutant(random.Random(seed))) for seed in range(80)) < 75
