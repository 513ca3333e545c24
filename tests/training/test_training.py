import gc

import autograd_losses
import numpy as np
import pytest
import torch
from cases import CPU, ESSAY_ODE, PLUGIN, SMALL_PDE, TINY, build_run_settings, read_example, train_on_cpu

from pinn_priors.errors import InputError, StoreError
from pinn_priors.study.execution.task import Task
from pinn_priors.study.steps import train as train_step
from pinn_priors.training.acceleration import cuda_graph, decompositions
from pinn_priors.training.acceleration.quadrature_check import TOLERANCE, QuadratureCheck
from pinn_priors.training.loop import create_initial_state, train
from pinn_priors.training.loss.curvature import compute_curvature
from pinn_priors.training.loss.jacobian import Jacobian
from pinn_priors.training.loss.objective import Objective
from pinn_priors.training.optimizers.adam import Adam, compute_learning_rate
from pinn_priors.training.settings import Stage
from pinn_priors.training.state import TrainingState

DECAY = {"dynamics": {"x": "-x"}, "time": [0, 1], "initial": {"x": 1}}


def test_adam_takes_the_steps_of_torchs_own():
    settings = build_run_settings("rlc", TINY, steps=30, shortcut=False, precision="float64")
    objective = Objective(settings)
    optimizer = torch.optim.Adam(objective.parameters(), lr=5e-4)
    for _ in range(30):
        optimizer.zero_grad()
        autograd_losses.compute_rlc_loss(
            *objective.fields.networks.values(), torch.linspace(0, 8, 900, dtype=torch.float64)[:, None]
        ).backward()
        optimizer.step()
    np.testing.assert_allclose(
        train_on_cpu(settings).optimizer_state.weights, objective.get_flat_weights(), atol=1e-10
    )


def test_schedule_warms_up_and_decays():
    stage = Stage(learning_rate=2.0, warmup=10, steps=110, decay="cosine")
    assert [compute_learning_rate(stage, step) for step in (4, 10, 60, 110)] == pytest.approx([1, 2, 1, 0])


@pytest.mark.parametrize(
    ("stage", "loss"),
    [
        ({"steps": 600, "learning_rate": 1e-2}, 1e-2),
        ({"optimizer": "lbfgs", "steps": 200}, 1e-6),
        ({"optimizer": "lm", "steps": 60}, 1e-10),
        ({"optimizer": "broyden", "steps": 300}, 1e-10),
        ({"optimizer": "soap", "steps": 1500, "learning_rate": 1e-2, "decay": "cosine"}, 1e-3),
        (
            {"steps": 50, "then": [{"optimizer": "lbfgs", "steps": 20}, {"optimizer": "lm", "steps": 50}]},
            1e-10,
        ),
    ],
    ids=["adam", "lbfgs", "lm", "broyden", "soap", "stages"],
)
def test_every_optimizer_solves_a_decay(stage, loss):
    settings = build_run_settings(DECAY, TINY, points=40, **stage)
    state = train_on_cpu(settings)
    objective = Objective(settings)
    objective.set_weights(torch.from_numpy(state.optimizer_state.weights))
    assert state.status == "finished"
    assert len(state.stops) == len(settings.training.stages)
    assert objective(objective.draw_batch(0)).sum() < loss
    end = objective.fields.networks["state"](torch.ones(1, 1, dtype=torch.float64)).item()
    assert end == pytest.approx(np.exp(-1), abs=loss**0.5)


@pytest.mark.parametrize(("points", "tolerance"), [(300, 1e-3), (30, 1e-2)])
def test_lm_minimizes_a_cost_that_is_no_sum_of_squares(points, tolerance):
    """On few points the loss has no lower limit, for a network that jumps between them. LM does not."""
    problem = {
        "dynamics": {"x": "u"},
        "controls": "u",
        "time": [0, 1],
        "initial": {"x": 0},
        "terminal_cost": "x",
    }
    weights = {"cost": 0.01, "smoothness": 0}
    state = train_on_cpu(
        build_run_settings(problem, TINY, optimizer="lm", steps=80, points=points, weights=weights)
    )
    assert state.history[-1][1:].sum() == pytest.approx(
        -0.01 / 4 - 0.01**2 * (1 + 1 / 100) / 4, rel=tolerance
    )


SHARED_WEIGHTS_NETWORK = """
import torch
class Net(torch.nn.Module):
    def __init__(self, domain, outputs):
        super().__init__()
        self.first = torch.nn.Linear(len(domain), 4)
        self.last = torch.nn.Linear(4, outputs)
        self.twice = torch.nn.Linear(4, 4)
        self.gain = torch.nn.Parameter(torch.rand(4))
    def forward(self, x):
        return self.last(self.twice(self.twice(self.gain * self.first(x).sin()).tanh()){})
"""


@pytest.mark.parametrize(
    ("problem", "recipe"),
    [
        ("qubit", {"points": 20, "weights": {"bandwidth": 1}}),
        ("van_der_pol", ESSAY_ODE),
        ("heat_spike", SMALL_PDE | {"weights": {"mass": 1, "spectrum": 1}}),
        ("fields/kovasznay", SMALL_PDE),
        ("fields/couette", SMALL_PDE),
    ],
)
@pytest.mark.parametrize("suffix", [None, "", ".atan()"], ids=["mlp", "loose weights", "autograd"])
def test_jacobian_matches_differences(problem, recipe, suffix, tmp_path):
    (tmp_path / "net.py").write_text(SHARED_WEIGHTS_NETWORK.format(suffix))
    objective = Objective(
        build_run_settings(problem, TINY if suffix is None else {"kind": f"{tmp_path}/net.py:Net"}, **recipe)
    )
    batch = objective.draw_batch(0)
    weights = objective.get_flat_weights()
    direction = torch.from_numpy(np.random.default_rng(0).normal(size=len(weights)))

    def compute_residuals(step):
        objective.set_weights(weights + step * direction)
        return objective.compute_residuals(batch)[0].detach()

    expected = (compute_residuals(1e-6) - compute_residuals(-1e-6)) / 2e-6
    torch.testing.assert_close(
        Jacobian(objective)(batch, len(compute_residuals(0))) @ direction, expected, rtol=1e-6, atol=1e-6
    )


def test_a_jacobian_leaves_no_tensor_to_the_cycle_collector():
    objective = Objective(build_run_settings("fields/burgers", TINY, **SMALL_PDE))
    batch = objective.draw_batch(0)
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        Jacobian(objective)(batch, len(objective.compute_residuals(batch)[0]))
        gc.collect()
        assert not any(isinstance(item, torch.Tensor) for item in gc.garbage)
    finally:
        gc.set_debug(0)
        gc.garbage.clear()


@pytest.mark.parametrize("problem", ["qubit", "duffing"])
def test_curvature_completes_the_hessian_along_the_last_layers(problem):
    """The fields are linear in those weights, so the networks add no curvature of their own."""
    objective = Objective(build_run_settings(problem, TINY, points=20))
    batch = objective.draw_batch(0)
    weights = objective.get_flat_weights()
    jacobian = Jacobian(objective)
    direction = torch.randn(len(weights), dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    for name, view in objective.unflatten_weights(direction).items():
        view *= name.split(".")[-2] == list(objective.weight_shapes)[-1].split(".")[-2]
    derivatives = [
        objective.evaluate(weights + step * direction, batch)[1] @ direction for step in (1e-5, -1e-5)
    ]
    change = jacobian(batch, len(objective.compute_residuals(batch)[0])) @ direction
    expected = float((derivatives[0] - derivatives[1]) / 4e-5 - change @ change)
    assert float(direction @ compute_curvature(jacobian, batch) @ direction) == pytest.approx(
        expected, rel=1e-5
    )


@pytest.mark.parametrize("optimizer", ["adam", "lm", "lbfgs"])
@pytest.mark.parametrize(
    ("problem", "recipe"), [("rlc", {"shortcut": False}), ("fields/burgers", {"shortcut": True})]
)
def test_many_points_are_taken_in_parts_with_the_same_result(optimizer, problem, recipe, monkeypatch):
    settings = build_run_settings(problem, TINY, optimizer=optimizer, steps=3, precision="float64", **recipe)
    whole = train_on_cpu(settings)
    monkeypatch.setattr("pinn_priors.training.loss.objective.MAX_CHUNK_ACTIVATIONS", 15_000)
    objective = Objective(settings)
    assert objective.count_chunks(objective.draw_batch(0)) > 2
    np.testing.assert_allclose(
        train_on_cpu(settings).optimizer_state.weights, whole.optimizer_state.weights, atol=1e-6
    )


def test_lm_refuses_a_matrix_past_its_limit():
    with pytest.raises(InputError, match="limit is 10000 weights"):
        train_on_cpu(build_run_settings("rlc", optimizer="lm", points=20_000, shortcut=False))


def test_a_curriculum_starts_from_its_parents_weights(tmp_path):
    settings = build_run_settings(DECAY, TINY, steps=200, learning_rate=1e-2, points=20)
    parent = train_on_cpu(settings)
    objective = Objective(settings)
    parent.save(tmp_path / "run.npz")
    train_step.run(
        [Task(settings.to_dict(), tmp_path / "child", {"parent": tmp_path}, "cpu", lambda *_: None)]
    )
    first = TrainingState.load(tmp_path / "child/run.npz").history[0][1:]
    objective.set_weights(parent.optimizer_state.weights)
    np.testing.assert_allclose(first, objective.compute_terms(objective.draw_batch(0)), rtol=1e-3, atol=1e-8)
    assert first.sum() < 0.01 * parent.history[0][1:].sum()


class Stopped(Exception):
    pass


@pytest.mark.parametrize(
    ("problem", "recipe"),
    [
        ("rlc", {"steps": 60}),
        ("van_der_pol", {"steps": 60, "warmup": 5, "decay": "cosine", **ESSAY_ODE}),
        ("heat_spike", {"steps": 60, **SMALL_PDE}),
        ("rlc", {"optimizer": "lm", "steps": 30, "points": 30}),
        ("rlc", {"optimizer": "lbfgs", "steps": 30, "points": 30}),
        ("rlc", {"optimizer": "broyden", "steps": 30, "points": 30, "sampling": "uniform"}),
        ("rlc", {"optimizer": "soap", "steps": 30, "points": 30}),
        ("rlc", {"optimizer": "lm", "steps": 30, "points": 30, "multipliers": True}),
        (
            "fields/burgers",
            SMALL_PDE | {"steps": 120, "sampling": "residual", "causality": 1, "balanced": True},
        ),
    ],
)
def test_resuming_is_exact(problem, recipe, tmp_path):
    settings = build_run_settings(problem, TINY, snapshots=3, **recipe)

    def save_and_stop(state):
        state.save(tmp_path / "checkpoint.npz")
        raise Stopped

    with pytest.raises(Stopped):
        train(settings, [create_initial_state(settings)], CPU, save_and_stop)
    resumed = TrainingState.load(tmp_path / "checkpoint.npz")
    assert 0 < resumed.total < recipe["steps"]
    train(settings, [resumed], CPU)
    resumed.save(tmp_path / "resumed.npz")
    train_on_cpu(settings).save(tmp_path / "whole.npz")
    assert (tmp_path / "resumed.npz").read_bytes() == (tmp_path / "whole.npz").read_bytes()


def test_a_truncated_record_is_refused(tmp_path):
    file = tmp_path / "run.npz"
    create_initial_state(build_run_settings("rlc", TINY)).save(file)
    file.write_bytes(file.read_bytes()[:-40])
    with pytest.raises(StoreError, match="damaged"):
        TrainingState.load(file)


@pytest.mark.parametrize("rate", [1e3, 1e30])
def test_divergence_is_recorded(rate):
    assert (
        train_on_cpu(build_run_settings("duffing", TINY, steps=20, learning_rate=rate)).status == "diverged"
    )


def test_the_shortcut_corrects_itself():
    settings = build_run_settings("rlc", {"kind": "fourier_kan", "width": 16}, steps=200, learning_rate=2e-2)
    state = train_on_cpu(settings)
    assert state.rollbacks > 0
    assert (
        0
        < QuadratureCheck(Objective(settings), state.optimizer_state.weights).compute_relative_error(
            state.nodes
        )
        <= state.drift
    )
    assert state.drift <= TOLERANCE


DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("problem", "recipe"), [("rlc", {}), ("van_der_pol", ESSAY_ODE), ("heat_spike", SMALL_PDE)]
)
def test_seeds_in_a_batch_do_not_influence_each_other(problem, recipe, device):
    options = {"steps": 20, "precision": "float64", "shortcut": False, **recipe}
    settings = [build_run_settings(problem, TINY, seed=seed, **options) for seed in range(3)]
    states = [create_initial_state(seed_settings) for seed_settings in settings]
    states[1].optimizer_state.weights[0] = np.nan
    train(settings[0], states, torch.device(device))
    assert [state.status for state in states] == ["finished", "diverged", "finished"]
    for k in (0, 2):
        np.testing.assert_allclose(
            states[k].optimizer_state.weights, train_on_cpu(settings[k]).optimizer_state.weights, atol=1e-10
        )


RANDOM_FEATURES_NETWORK = """
import torch
class Net(torch.nn.Module):
    def __init__(self, domain, outputs):
        super().__init__()
        self.last = torch.nn.Linear(8, outputs)
        {}
    def forward(self, x):
        return self.last(({} * self.frequency).sin())
"""
BUFFER = 'self.register_buffer("frequency", torch.randn(8))'


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("frequency", "inputs", "is_batched"),
    [
        (BUFFER, "x", True),
        ("self.frequency = torch.randn(8).tolist()[0]", "x.repeat(1, 8)", False),
        (BUFFER, "(x if x.max() > 0 else -x)", False),
    ],
    ids=["buffer", "attribute", "branch"],
)
def test_each_seed_in_a_batch_has_its_own_random_features(
    frequency, inputs, is_batched, device, tmp_path, caplog
):
    (tmp_path / "net.py").write_text(RANDOM_FEATURES_NETWORK.format(frequency, inputs))
    options = {"steps": 20, "precision": "float64", "shortcut": False}
    settings = [
        build_run_settings(DECAY, {"kind": f"{tmp_path}/net.py:Net"}, seed=seed, **options) for seed in (0, 1)
    ]
    states = [create_initial_state(seed_settings) for seed_settings in settings]
    train(settings[0], states, torch.device(device))
    np.testing.assert_allclose(states[1].history, train_on_cpu(settings[1]).history, atol=1e-9)
    assert ("one after another" not in caplog.text) == is_batched


def test_a_step_that_cannot_be_captured_runs_as_it_is(monkeypatch, caplog):
    def fail_capture(*_):
        raise RuntimeError("operation not permitted when stream is capturing")

    monkeypatch.setattr(cuda_graph, "_capture_graph", fail_capture)
    assert cuda_graph.wrap_in_cuda_graph(lambda x: [2 * x])(torch.ones(1)) == [2]
    assert "without a CUDA graph" in caplog.text


@pytest.mark.parametrize(
    "settings",
    [
        build_run_settings(
            read_example("duffing", bounds={"u": [-0.1, None]}), TINY, {"kind": "fourier_kan", "width": 8}
        ),
        pytest.param(build_run_settings(DECAY, {"kind": PLUGIN, "width": 8}), marks=pytest.mark.slow),
        pytest.param(build_run_settings("van_der_pol", TINY, **ESSAY_ODE), marks=pytest.mark.slow),
        pytest.param(build_run_settings("heat_spike", TINY, **SMALL_PDE), marks=pytest.mark.slow),
        pytest.param(build_run_settings("fields/kovasznay", TINY, points=200), marks=pytest.mark.slow),
    ],
    ids=["control", "plugin", "second order", "density", "system"],
)
def test_compiled_steps_match_uncompiled_ones_at_any_node_count(settings, monkeypatch):
    stage = settings.training.stages[0]
    start = create_initial_state(settings).optimizer_state
    results = []
    counts = [*Objective(settings).sampler.node_counts[:2], None]
    for mode in ("never", "always"):
        monkeypatch.setenv("PINN_PRIORS_COMPILE", mode)
        adam = Adam(Objective(settings), stage, CPU)
        results.append([adam.run_interval(start, range(20), nodes).state.weights for nodes in counts])
        assert adam.compiled == (mode == "always")
    np.testing.assert_allclose(*results, atol=2e-6)


@pytest.mark.parametrize(
    ("problem", "recipe", "nodes"),
    [("rlc", {}, None), ("van_der_pol", ESSAY_ODE, 32), ("fields/burgers", {"points": 101}, 32)],
)
def test_parts_have_one_shape_and_add_up(problem, recipe, nodes):
    objective = Objective(build_run_settings(problem, TINY, **recipe))
    batch = objective.draw_batch(0, nodes)
    chunks = list(objective.split_batch(batch, 7))
    assert len({tuple(entry.shape for entry in chunk.values()) for chunk in chunks}) == 1
    torch.testing.assert_close(sum(map(objective, chunks)), objective(batch), rtol=1e-12, atol=0)


@pytest.mark.slow
def test_compiled_parts_match_the_uncompiled_whole(monkeypatch):
    settings = build_run_settings("fields/burgers", TINY, points=2501, sampling="uniform")
    stage = settings.training.stages[0]
    start = create_initial_state(settings).optimizer_state
    results = []
    for mode, limit in (("never", 10**9), ("always", 1)):
        monkeypatch.setenv("PINN_PRIORS_COMPILE", mode)
        monkeypatch.setattr("pinn_priors.training.optimizers.adam.CPU_CACHE_ACTIVATIONS", limit)
        adam = Adam(Objective(settings), stage, CPU)
        results.append([adam.run_interval(start, range(20), nodes).state.weights for nodes in (32, 64)])
        assert adam.compiled == (mode == "always")
    np.testing.assert_allclose(*results, atol=2e-6)


def test_without_a_compiler_training_runs_and_says_so(monkeypatch, caplog):
    monkeypatch.setenv("PINN_PRIORS_COMPILE", "always")
    monkeypatch.setenv("CXX", "no-such-compiler")
    state = train_on_cpu(build_run_settings("rlc", TINY, steps=5))
    assert (state.status, state.compiled) == ("finished", False)
    assert "uncompiled" in caplog.text


def test_a_network_that_branches_on_its_data_trains_uncompiled(monkeypatch, caplog, tmp_path):
    (tmp_path / "net.py").write_text(
        "import torch\n"
        "class Net(torch.nn.Linear):\n"
        "    def __init__(self, domain, outputs):\n"
        "        super().__init__(len(domain), outputs)\n"
        "    def forward(self, x):\n"
        "        return super().forward(x.sin() if x.max() > 0.5 else x)\n"
    )
    settings = build_run_settings(DECAY, {"kind": f"{tmp_path}/net.py:Net"}, steps=5)
    states = []
    for mode in ("never", "always"):
        monkeypatch.setenv("PINN_PRIORS_COMPILE", mode)
        states.append(train_on_cpu(settings))
    assert (states[1].status, states[1].compiled) == ("finished", False)
    assert "compiling failed" in caplog.text
    np.testing.assert_array_equal(*(state.optimizer_state.weights for state in states))


def test_the_compiled_tanh_is_as_exact_as_float32():
    x = torch.linspace(-20, 20, 100_001)
    assert (decompositions.decompose_tanh(x) - x.double().tanh()).abs().max() < 3e-7


def test_the_compiled_tanh_is_as_exact_as_float64():
    x = torch.linspace(-25, 25, 100_000, dtype=torch.float64)
    torch.testing.assert_close(decompositions.decompose_tanh(x), x.tanh(), rtol=2e-15, atol=0)
