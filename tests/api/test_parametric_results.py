"""The result of a problem with parameters, and its files."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from doc_blocks import list_commands, read_code_blocks
from export_cases import build_solver_result
from typer.testing import CliRunner

import pinn_priors as pp
from pinn_priors.api import network_method
from pinn_priors.api.mesh_files import list_optional_file_names
from pinn_priors.cli import app
from pinn_priors.io.output_directory import DESIGNS_FILE, OutputDirectoryError, check_output_directory
from pinn_priors.io.vtk_files import read_vtk_files
from pinn_priors.verification.convergence_monitor import ConvergenceMonitor

PLATE = {
    "parameters": {"L": [1, 3]},
    "domain": {"x": [0, "L"], "y": [0, 1]},
    "fields": "T",
    "definitions": {"slope": "T_x"},
    "equations": "laplacian(T) = 0",
    "conditions": "T = x*y at boundary",
    "exact": {"T": "x*y"},
    "quantities": {"tip": "T at x = L and y = 1"},
}


def solve_untrained(**options):
    """Return the result of `solve` on `PLATE` with `options`, if its only pass gives random networks."""
    networks = build_solver_result(PLATE).solution
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(network_method, "generate_passes", lambda *_: iter([networks]))
        patch.setattr(ConvergenceMonitor, "estimate_errors", lambda *_: None)
        patch.setattr(ConvergenceMonitor, "observe_pass", lambda *_: None)
        return pp.solve(pp.build_problem(**PLATE), **options)


@pytest.fixture(scope="module")
def result():
    return solve_untrained()


def test_a_solve_that_fails_reports_the_worst_of_all_designs(result):
    assert (result.status, result.tolerance) == ("unverified", 1e-3)
    assert {1, 3} <= set(result.designs.query("is_held_out")["L"])
    length = result.worst_design["L"]
    assert f"the worst design is L = {length:.6g}" in result.reason
    x, y = np.meshgrid(np.linspace(0, length, 200), np.linspace(0, 1, 200))
    error = np.linalg.norm(result(x=x, y=y, L=length)["T"] - x * y) / np.linalg.norm(x * y)
    assert result.figures["relative_l2"] == pytest.approx(error, rel=0.02)


def test_quantities_are_functions_of_the_parameters(result):
    lengths = np.array([1.5, 2, 3, 4])
    expected = result(x=lengths, y=1, L=lengths)["T"]
    assert np.isnan(expected).tolist() == [False, False, False, True]
    assert result.evaluate_quantities(L=lengths)["tip"] == pytest.approx(expected, nan_ok=True)
    assert result.quantities["tip"] == pytest.approx(expected[1])
    assert result.reference_quantities == pytest.approx({"tip": 2})


def test_without_a_reference_the_table_has_the_central_design(result):
    unreferenced = solve_untrained(reference=False)
    x, y, length, values = unreferenced.table.to_numpy().T
    assert (x.max(), set(length), unreferenced.worst_design) == (2, {2}, None)
    assert values == pytest.approx(result(x=x, y=y, L=2)["T"])
    assert unreferenced.quantities == result.quantities


def test_the_files_keep_the_designs(result, tmp_path):
    result.save(tmp_path)
    summary = json.loads((tmp_path / "result.json").read_text())
    assert summary["worst_design"] == result.worst_design
    assert {DESIGNS_FILE, "solution.png", "solution.vtu"} <= set(summary["files"])
    loaded = pp.Result.load(tmp_path)
    pd.testing.assert_frame_equal(loaded.designs, result.designs)
    assert list(loaded.table) == ["x", "y", "L", "T"]
    assert loaded.figures == pytest.approx(result.figures, nan_ok=True)

    mesh = read_vtk_files(tmp_path, is_steady=True)
    x, y, _ = mesh.nodes.T
    assert x.max() == 2
    assert mesh.point_data["slope"][0] == pytest.approx(result.evaluate("T_x", x=x, y=y, L=2), abs=1e-5)


def test_a_users_table_of_designs_is_not_replaced(result, tmp_path):
    (tmp_path / DESIGNS_FILE).write_text("mine")
    with pytest.raises(OutputDirectoryError, match=DESIGNS_FILE):
        check_output_directory(tmp_path, list_optional_file_names(result.get_problem()))


@pytest.mark.slow
def test_the_manuals_fin_matches_its_closed_form(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = "docs/parameters.md"
    Path("fin.yaml").write_text(read_code_blocks(page, "yaml")[0])
    (arguments,) = list_commands(page)
    assert CliRunner().invoke(app, [*arguments, "--check"]).exit_code == 0
    outcome = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert outcome.exit_code == 0 and "verified: " in outcome.output
    namespace = {}
    exec(read_code_blocks(page, "python")[0], namespace)

    h, length, fraction = np.random.default_rng(0).uniform([10, 0.02, 0], [200, 0.1, 1], (500, 3)).T
    m = np.sqrt(4 * h / (200 * 0.005))
    expected = 293 + 80 * np.cosh(m * length * (1 - fraction)) / np.cosh(m * length)
    assert namespace["result"](x=fraction * length, h=h, L=length)["T"] == pytest.approx(expected, abs=0.05)
    conductance = 200 * np.pi * 0.005**2 / 4 * 20
    assert namespace["shortest"] == pytest.approx(np.arctanh(4 / (80 * conductance)) / 20, abs=2e-4)
