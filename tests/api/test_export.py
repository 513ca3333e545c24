"""An exported file gives the values of its result, describes its columns, and replaces no other file."""

import json
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from cases import ROOT, TINY
from doc_blocks import list_commands, read_code_blocks
from export_cases import (
    CASES,
    FREE_HORIZON,
    HEAT,
    build_run_result,
    build_windowed_result,
    evaluate_result,
    sample_points,
)
from typer.testing import CliRunner

import pinn_priors as pp
from pinn_priors.api.export import torch_program
from pinn_priors.api.export.description import ModelDescription
from pinn_priors.api.export.domain_mask import MaskedNetworks
from pinn_priors.api.export.onnx_model import is_exported_model
from pinn_priors.cli import app
from pinn_priors.errors import InputError, StoreError

RELEASED = ROOT / "tests/released"
RELEASED_RUN = RELEASED / "runs/rlc-fourier_kan-siren-s0-f57d22e5bb093e76"


def load_model(path):
    """Return the model in the file `path`, as a function of NumPy arrays."""
    if path.suffix == ".onnx":
        session = onnxruntime.InferenceSession(path)
        return lambda points: session.run(["values"], {"points": points})[0]
    module = torch.export.load(path).module()
    return lambda points: module(torch.from_numpy(points)).numpy()


def assert_same_values(path, result):
    """Compare the file `path` with `result` inside and outside its domain, and at one point and at none."""
    model = load_model(path)
    points = sample_points(result)
    expected = evaluate_result(result, points)
    assert 0 < np.isnan(expected).mean() < 0.7
    for count in (len(points), 1, 0):
        np.testing.assert_allclose(
            model(points[:count]),
            expected[:count],
            rtol=0,
            atol=1e-13 * np.nanmax(abs(expected)),
            strict=True,
        )


def run_command(*arguments):
    """Run `pinn-priors` with `arguments` in this process, and return what it printed."""
    outcome = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert outcome.exit_code == 0, outcome.output
    return outcome.output


def run_with_only(packages, code, directory):
    """Run the Python `code` in `directory`, where only the distributions `packages` can be imported."""
    site_directory = directory / "-".join(packages)
    site_directory.mkdir()
    for package in map(distribution, packages):
        for name in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            (site_directory / name).symlink_to(package.locate_file(name))
    preamble = (
        f"import importlib.util, sys; sys.path.append({str(site_directory)!r})\n"
        "assert not importlib.util.find_spec('pinn_priors')\n"
    )
    subprocess.run([sys.executable, "-I", "-S", "-c", preamble + code], cwd=directory, check=True)


@pytest.fixture(scope="module")
def small_result():
    return build_run_result(HEAT, TINY | {"depth": 1})


def test_an_onnx_model_has_the_same_values_and_names_its_columns(small_result, tmp_path):
    path = tmp_path / "new" / "model.onnx"
    small_result.export(path)
    assert_same_values(path, small_result)
    onnx.checker.check_model(path, full_check=True)
    assert is_exported_model(path)
    assert str(ROOT).encode() not in path.read_bytes()
    session = onnxruntime.InferenceSession(path)
    assert [value.shape for value in (*session.get_inputs(), *session.get_outputs())] == [
        ["point", 2],
        ["point", 1],
    ]
    metadata = {key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()}
    assert metadata["inputs"] == [
        {"name": "x", "low": -0.3, "high": 0.7, "periodic": False},
        {"name": "t", "low": 0.1, "high": 2.3, "periodic": False},
    ]
    assert metadata["outputs"] == [{"name": "u"}]
    assert metadata["status"] == "unverified"


def test_a_periodic_cell_with_a_hole_repeats_beyond_its_range():
    problem = {
        "domain": {"x": [0, 1], "y": [0, 1]},
        "periodic": ["x"],
        "shapes": {"hole": {"center": {"x": 0.5, "y": 0.5}, "radius": 0.2}},
        "geometry": "domain - hole",
        "fields": ["u"],
        "equations": ["laplacian(u) = 1"],
        "conditions": ["u = 0 at boundary"],
    }
    result = build_run_result(problem, TINY | {"depth": 1})
    points = np.array([[0.1, 0.5], [2.1, 0.5], [-0.9, 0.5], [0.5, 0.5], [1.5, 0.5]])
    values = evaluate_result(result, points)[:, 0]
    assert values[1:3] == pytest.approx([values[0]] * 2)
    assert np.isnan(values[3:]).all()
    masked = MaskedNetworks(result.solution, result.module())
    np.testing.assert_allclose(masked(torch.from_numpy(points))[:, 0], values)


def test_a_program_with_windows_replaces_an_earlier_export(small_result, tmp_path):
    path = tmp_path / "model.pt2"
    small_result.export(path)
    result = build_windowed_result(HEAT, [0.1, 1.2, 2.3], depth=1)
    result.export(path)
    assert_same_values(path, result)
    assert list(tmp_path.iterdir()) == [path]
    assert str(ROOT).encode() not in path.read_bytes()


def test_a_range_follows_its_parameter():
    result = CASES["varying_range"]()
    metadata = ModelDescription.from_networks(result.solution, result.status, result.reason).to_dict()
    ranges = [(column["name"], column["low"], column["high"]) for column in metadata["inputs"]]
    assert ranges == [("x", 0, 4), ("L", 0.5, 2), ("m", 1, 30)]
    assert (metadata["parameters"], metadata["varying_ranges"]) == (["L", "m"], {"x": ["0.0", "2*L"]})
    points = np.array([[3, 1.5, 5], [3, 1.4, 5], [3, 1.5, 31]])
    values = MaskedNetworks(result.solution, result.module())(torch.from_numpy(points))
    assert values.isnan().ravel().tolist() == [False, True, True]
    np.testing.assert_allclose(values, evaluate_result(result, points))


def test_a_free_range_ends_at_its_fitted_value():
    result = build_run_result(FREE_HORIZON)
    metadata = ModelDescription.from_networks(result.solution, result.status, result.reason).to_dict()
    assert metadata["unknowns"] == result.unknowns
    assert metadata["inputs"][0]["high"] == pytest.approx(result.unknowns["T"])
    assert result.unknowns["T"] != pytest.approx(FREE_HORIZON["unknowns"]["T"])
    assert [column["name"] for column in metadata["outputs"]] == ["x", "v", "a"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("model.pt", "End the name with .onnx or .pt2"),
        ("notes.onnx", "is not an earlier export"),
        ("notes.pt2", "is not an earlier export"),
        ("directory.onnx", "is not an earlier export"),
        ("notes.pt2/model.onnx", "notes.pt2 is a file"),
    ],
)
def test_an_unsuitable_path_is_refused(small_result, tmp_path, name, message):
    files = [tmp_path / "notes.onnx", tmp_path / "notes.pt2"]
    for file in files:
        file.write_text("the user's text")
    (tmp_path / "directory.onnx").mkdir()
    with pytest.raises(InputError, match=message):
        small_result.export(tmp_path / name)
    assert len(list(tmp_path.rglob("*"))) == 3
    assert {file.read_text() for file in files} == {"the user's text"}


@pytest.mark.parametrize(
    ("directory", "message"),
    [(RELEASED / "solve/control", "Solve with method network"), (RELEASED / "absent", "has no result.json")],
)
def test_the_command_needs_a_result_with_networks(tmp_path, directory, message):
    with pytest.raises(InputError, match=message):
        run_command("export", directory, "--to", tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_a_model_with_other_values_is_not_written(small_result, tmp_path, monkeypatch):
    def evaluate_in_float32(_content, points):
        return evaluate_result(small_result, points).astype(np.float32)

    monkeypatch.setattr(torch_program, "evaluate_program", evaluate_in_float32)
    with pytest.raises(StoreError, match="where the result has"):
        small_result.export(tmp_path / "model.pt2")
    assert not list(tmp_path.iterdir())


class BranchingNetwork(torch.nn.Linear):
    """A network whose Python code branches on its input's values, which no graph can record."""

    def __init__(self, domain, outputs):
        super().__init__(len(domain), outputs)

    def forward(self, x):
        return super().forward(x if x.abs().max() < 1e6 else x.tanh())


@pytest.mark.slow
def test_a_network_that_cannot_be_recorded_is_refused(tmp_path):
    run = pp.train(pp.build_problem(**HEAT), state=BranchingNetwork, recipe={"steps": 1, "points": 8})
    with pytest.raises(StoreError, match="an operation that cannot be exported"):
        run.export(tmp_path / "model.pt2")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".onnx", ".pt2"])
@pytest.mark.parametrize("name", CASES)
def test_every_kind_of_network_keeps_its_values(tmp_path, name, suffix):
    result = CASES[name]()
    path = tmp_path / f"model{suffix}"
    result.export(path)
    assert_same_values(path, result)


@pytest.mark.slow
def test_the_command_exports_a_released_run_without_scoring_it(tmp_path, monkeypatch):
    monkeypatch.delattr("pinn_priors.api.train.run_scoring_steps")
    output = run_command("export", RELEASED_RUN, "--to", tmp_path / "model.onnx")
    assert "the columns t in [0, " in output
    assert_same_values(tmp_path / "model.onnx", pp.Result.load(RELEASED_RUN))


@pytest.mark.slow
def test_the_manuals_example_runs_without_this_package(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("rod.yaml").write_text(read_code_blocks("docs/export.md", "yaml")[0])
    for arguments in list_commands("docs/export.md"):
        run_command(*arguments)
    onnx_code, torch_code = read_code_blocks("docs/export.md", "python")

    run_with_only(["onnxruntime", "numpy"], onnx_code + "np.save('values', values[:, 0])", tmp_path)
    values = np.load("values.npy")
    np.testing.assert_allclose(values, pp.Result.load("rod")(x=[0.25, 0.5, 0.6])["T"], rtol=1e-13)
    np.testing.assert_allclose(values, [337.5, 350, np.nan], rtol=1e-5)

    torch_packages = ["torch", "numpy", "sympy", "mpmath", "typing_extensions", "filelock", "networkx"]
    run_with_only(torch_packages, torch_code + "torch.save(gradient, 'gradient.pt')", tmp_path)
    assert torch.load("gradient.pt").item() == pytest.approx(100, rel=1e-4)
