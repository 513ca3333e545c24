"""Problems as the report typesets them."""

import json

import pytest
import typst
from cases import ROOT

from pinn_priors.io.yaml import open_yaml_document
from pinn_priors.problems.schema import define_problem
from pinn_priors.reporting.text.problem_statement import build_problem_statement
from pinn_priors.reporting.text.typst_printer import Typesetter, typeset_symbol


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("u_t + u*u_x = nu*u_xx", "u_(t) + u u_(x) = ν u_(x x)"),
        ("a - (b - c) = -(a + b)*c", "a - (b - c) = -(a + b) c"),
        ("a/b/c >= a/(b*c)", "frac(frac(a, b), c) >= frac(a, b c)"),
        ("(-a)^2 <= -a**2", "(-a)^(2) <= -a^(2)"),
        ("(a^b)^c = a^b^-c", "(a^(b))^(c) = a^(b^(-c))"),
        ("(a/b)^2 = 2*3*a*-b", "(frac(a, b))^(2) = 2 dot 3 a (-b)"),
        ("2.50e-7*k1 = omega_0", "2.5 times 10^(-7) k_(1) = ω_(0)"),
        ("diff(u^2, x, 2) = sqrt(abs(x))", "partial_(x)^2 (u^(2)) = sqrt(abs(x))"),
        ("pagebreak = max(0, Lambda)", 'italic("pagebreak") = op("max")(0, Λ)'),
    ],
)
def test_terms_keep_their_order_and_their_meaning(text, expected):
    assert Typesetter(text, ["u"], ["x", "t"]).typeset_relation() == expected


def is_valid_typst(formulas, directory):
    """Return True if Typst, run in `directory`, compiles all `formulas` to a PDF."""
    (directory / "formulas.json").write_text(json.dumps(formulas))
    (directory / "all.typ").write_text('#for text in json("formulas.json") [#eval(text, mode: "math") ]')
    return typst.compile(str(directory / "all.typ"), ignore_system_fonts=True).startswith(b"%PDF")


def test_any_name_can_be_set(tmp_path):
    assert is_valid_typst(
        list(map(typeset_symbol, ["_", "_a", "a_", "a__b", "x1_y2", "π", "温度", "µ", "ϵ", "dif", "é"])),
        tmp_path,
    )


def test_every_example_is_stated_in_full(tmp_path):
    formulas = []
    for file in ROOT.glob("examples/**/*.yaml"):
        with open_yaml_document(file) as content:
            if "experiments" in content:
                continue
            lines = dict(build_problem_statement(define_problem(content, file.parent).definition))
        assert len(lines["Equations"]) == len(content.get("equations") or content.get("dynamics") or "p")
        assert ("Unknowns" in lines, "Bounds" in lines) == ("unknowns" in content, "bounds" in content)
        assert len(lines.get("Parameters", ())) == len(content.get("parameters", ()))
        assert len(lines.get("Unknown fields", ())) == len(content.get("unknown_fields", ()))
        formulas += [text for texts in lines.values() for text in texts]
    assert is_valid_typst(formulas, tmp_path)


def test_shapes_operators_and_quantities_are_stated(tmp_path):
    problem = define_problem(
        {
            "domain": {"x": [0, 1], "y": [0, 1]},
            "shapes": {
                "hole": {"center": [0.5, 0.5], "radius": [0.1, 0.2]},
                "tip": {"polygon": [[0, 0], [0.1, 0], [0, 0.1]]},
                "layer": {"box": {"y": [0.8, None]}},
            },
            "geometry": "domain - (hole + tip)",
            "fields": "u",
            "definitions": {"k": "where(0.1 < x < 0.2 and y > 0, 2, 1) + inside(layer)"},
            "equations": "div(k*grad(u)) = dot([1, y], grad(u)) + delta(x - 0.9)",
            "conditions": ["u = 0 at hole or tip", "diff(u, normal) = 1 at domain and 0 <= x <= 1"],
            "quantities": {"a": "integral(u, x, 0, 0.3) at y = 0.5", "b": "maximum(laplacian(u)) at hole"},
        }
    )
    lines = dict(build_problem_statement(problem.definition))
    assert lines["Equations"] == ["nabla dot (k nabla u) = (vec(1, y) dot nabla u) + delta(x - 0.9)"]
    assert lines["Geometry"] == ['italic("domain") without ( italic("hole") union italic("tip") )']
    assert lines["Conditions"][1].endswith('"at" italic("domain"), 0 <= x <= 1')
    assert lines["Quantities"][0] == 'a = (integral_(0)^(0.3) u dif x) "at" y = 0.5'
    assert is_valid_typst([text for texts in lines.values() for text in texts], tmp_path)
