"""`verified` implies correct, and `solve` returns within its time limit."""

import numpy as np
import pytest
from cases import ROOT
from disguises import draw_case
from scipy.special import erf

from pinn_priors import Result, build_problem, load_problem, solve
from pinn_priors.api import elements_method
from pinn_priors.classical.ode.integration import integrate_radau
from pinn_priors.classical.optimal_control.dispatch import solve_optimal_control
from pinn_priors.classical.optimal_control.result import NoOptimum
from pinn_priors.methods.elements.solution import shift_start_time
from pinn_priors.problems.analysis.structured_forms import detect_structure
from pinn_priors.progress import Deadline
from pinn_priors.verification import optimal_control_verifier
from pinn_priors.verification.ode_verifier import OdeVerifier

HARD = ROOT / "tests/problems/hard"


def compute_final_mean(result):
    x = np.linspace(-10, 10, 2001)
    return np.trapezoid(x * result(x=x, t=1)["p"], x)


@pytest.mark.parametrize(
    ("name", "measure", "expected"),
    [
        ("far_from_zero", lambda result: result.figures["cost"], 12),
        ("mixed_sizes", lambda result: result(10)["p"], np.sin(400)),
        ("pulse", lambda result: result(100)["x"], np.exp(-1) + np.sqrt(np.pi) * np.exp(-0.5)),
        ("pulse_control", lambda result: result.figures["cost"], (1 + 0.1 * np.sqrt(np.pi)) ** 2 / 10),
        ("pulse_density", compute_final_mean, 1),
    ],
)
def test_a_feature_that_solver_and_verifier_could_both_miss_is_resolved(name, measure, expected):
    result = solve(HARD / f"{name}.yaml")
    assert result.verified, result.reason
    assert measure(result) == pytest.approx(expected, rel=1e-5)


def find_unverified_cases(kind, seeds):
    """Solve the case of `kind` for each of `seeds`. Yield its name if unverified, or else check its error."""
    for seed in seeds:
        name, problem, compute_error, tolerance = draw_case(kind, seed)
        result = solve(problem, time_limit=20)
        if result.verified:
            # The true error is in canonical units, and the tolerance relative to a range of up to 3.
            assert compute_error(result) < 3 * tolerance, (seed, name)
        else:
            yield name


@pytest.mark.parametrize(
    ("kind", "count"),
    [
        ("initial_value", 4),
        ("control", 3),
        ("density", 1),
        pytest.param("initial_value", 16, marks=pytest.mark.slow),
        pytest.param("control", 6, marks=pytest.mark.slow),
        pytest.param("density", 3, marks=pytest.mark.slow),
    ],
)
def test_a_transformed_problem_is_verified_and_correct(kind, count):
    assert not list(find_unverified_cases(kind, range(count)))


@pytest.mark.parametrize(("kind", "seed"), [("initial_value", 108), ("control", 29), ("control", 133)])
@pytest.mark.slow
def test_difficult_seeds_are_verified(kind, seed):
    assert not list(find_unverified_cases(kind, [seed]))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["initial_value", "control", "density"])
def test_verified_implies_correct(kind):
    assert set(find_unverified_cases(kind, range(100, 200))) <= {"bump in the cost"}


@pytest.mark.parametrize(
    "rate", ["exp(-((t - 0.37)/1e-6)^2)/1e-6/sqrt(pi)", "step(x - 0.37)*step(0.370001 - x)/1e-6"]
)
def test_the_reference_and_the_verifier_see_a_feature_that_the_answer_lacks(rate):
    def build_forced_problem(forcing):
        return build_problem(dynamics={"x": 1, "y": f"1 + {forcing}"}, time=[0, 1], initial={"x": 0, "y": 0})

    ode = detect_structure(build_forced_problem(rate))
    assert integrate_radau(ode, np.array([0.0, 1]))[-1] == pytest.approx([1, 2], rel=1e-7)
    assert OdeVerifier(1e-5, True)(shift_start_time(solve(build_forced_problem(0)).solution, ode)).failures


@pytest.mark.slow
def test_a_narrow_patch_of_drag_slows_what_crosses_it():
    drag = {"x": "v", "v": "-30*v*exp(-((x - 3.3)/1e-3)^2)"}
    result = solve(build_problem(dynamics=drag, time=[0, 10], initial={"x": 0, "v": 1}))
    assert result.verified, result.reason
    assert result(10)["v"] == pytest.approx(1 - 0.03 * np.sqrt(np.pi), rel=1e-6)


@pytest.mark.slow
def test_a_narrow_bump_in_the_drift_makes_a_step_in_the_density():
    fields = {"diffusion": 0.5, "drift": "3000*exp(-((x - 0.37)/1e-4)^2)", "initial": "exp(-2*x^2)"}
    result = solve(build_problem(kind="fokker_planck", space=[-5, 5], time=[0, 1], **fields))
    before, after = result(t=1, x=[0.3695, 0.3705])["p"]
    assert result.verified, result.reason
    assert after / before == pytest.approx(np.exp(0.6 * np.sqrt(np.pi) * erf(5)), rel=5e-3)


def test_states_that_stay_constant_or_cancel_are_verified():
    dynamics = {
        "a": "b",
        "b": "-sin(a)",
        "c": "d",
        "d": "-sin(c)",
        "gap": "abs(a - c)",
        "T": "0.3*(293.15 - T)",
    }
    start = {"a": 1, "b": 0, "c": 1, "d": 0, "gap": 0, "T": 293.15}
    result = solve(build_problem(dynamics=dynamics, time=[0, 10], initial=start))
    assert result.verified, result.reason
    assert (result(10)["gap"], result(10)["T"]) == pytest.approx((0, 293.15), abs=1e-12)


@pytest.mark.parametrize("terminal_cost", ["1e7", "1e12*(x - 1)^2"])
@pytest.mark.slow
def test_neither_a_constant_nor_a_heavy_penalty_hides_a_costlier_control(terminal_cost):
    def build_transfer_problem(**costs):
        return build_problem(
            dynamics={"x": "u"}, controls="u", time=[0, 1], initial={"x": 0}, target={"x": 1}, **costs
        )

    suboptimal = solve(build_transfer_problem(running_cost="(1 + t)*u^2")).solution
    report = OdeVerifier(1e-5, True)(
        shift_start_time(suboptimal, detect_structure(build_transfer_problem(terminal_cost=terminal_cost)))
    )
    assert (
        [failure for failure in report.failures if "distance from the optimum" in failure]
        == report.failures
        != []
    )


@pytest.mark.slow
def test_a_reference_that_gains_by_zigzags_does_not_reject_the_hanging_chain(monkeypatch):
    def fail_to_solve(*_):
        raise NoOptimum("its starts take long to fail")

    monkeypatch.setattr(optimal_control_verifier, "solve_optimal_control", fail_to_solve)
    result = solve(HARD / "chain.yaml")
    assert result.verified, result.reason
    assert result.figures["reference_cost"] == pytest.approx(5.068480, abs=1e-6)


@pytest.mark.slow
def test_a_cost_without_a_lower_limit_is_named():
    assert "no lower limit" in solve(HARD / "unbounded.yaml").reason


def build_chain_problem(count):
    names = ["u", *(f"x{k}" for k in range(count)), "0"]
    dynamics = {b: f"{a} - 2*{b} + {c} - {b}^3" for a, b, c in zip(names, names[1:], names[2:], strict=False)}
    cost = " + ".join(f"{name}^2" for name in names)
    return build_problem(
        dynamics=dynamics, controls="u", time=[0, 2], initial=dict.fromkeys(dynamics, 1), running_cost=cost
    )


@pytest.mark.parametrize(
    "name", ["no_diffusion", "slow_reference", pytest.param("200 states", marks=pytest.mark.slow)]
)
def test_the_time_limit_ends_everything_with_progress_and_files(name, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(elements_method, "PROGRESS_INTERVAL_SECONDS", 0)
    problem = build_chain_problem(200) if name == "200 states" else load_problem(HARD / f"{name}.yaml")
    solve(problem, time_limit=1).save(tmp_path)
    assert "time limit" in Result.load(tmp_path).reason
    assert "solve: " in capsys.readouterr().err


def test_the_reference_reports_each_iteration_and_stops_at_its_deadline():
    messages = []

    class DeadlineAfterTwentyMessages(Deadline):
        has_passed = property(lambda _: len(messages) >= 20)

    with pytest.raises(NoOptimum, match="time limit"):
        solve_optimal_control(
            detect_structure(load_problem(HARD / "slow_reference.yaml")),
            1e-5,
            DeadlineAfterTwentyMessages(report_status=messages.append),
        )
    assert len(messages) == 20
