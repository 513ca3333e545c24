"""Load a stored run as a solution in float64, whichever method produced it."""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pinn_priors.io.npz import read_archive
from pinn_priors.methods.elements.solution import load_solution
from pinn_priors.methods.elements.stop_reasons import CONVERGED
from pinn_priors.methods.network.solution import Networks
from pinn_priors.problems.model import TIME, CoordinateArrays, Solution
from pinn_priors.problems.partials import Partial
from pinn_priors.problems.quantities.solutions import DifferentiableSolution
from pinn_priors.training.loss.objective import Objective
from pinn_priors.training.settings import Recipe, Settings
from pinn_priors.training.state import TrainingState

VALIDATION_POINT_COUNT = 20_000
"""The number of newly sampled points on which `fresh_residual` is evaluated."""


class StoredModel:
    """The interface through which metrics evaluate a stored run."""

    settings: Settings
    solution: Solution
    status: str
    history: np.ndarray = np.empty((0, 2))
    """One row per logged step: the step, followed by the terms of the loss."""

    def at(self, points: CoordinateArrays) -> dict[str, np.ndarray]:
        """Return the run's fields by name at `points`, coordinate name -> array.

        `points` lie in the problem's fixed box, which is rescaled if a range is free, such as a final time.
        """
        return self.solution.at(self.settings.problem.to_actual(points, self.get_unknowns()))

    def get_unknowns(self) -> dict[str, float]:
        """Return the run's estimate of each unknown constant, by name."""
        raise NotImplementedError

    def get_differentiable_solution(self) -> DifferentiableSolution:
        """Return the run's solution with its partial derivatives, from which quantities are computed."""
        raise NotImplementedError

    def build_derivative(self, partial: Partial) -> Callable[[CoordinateArrays], np.ndarray]:
        """Return a function that evaluates the derivative `partial` at points."""
        raise NotImplementedError

    def evaluate_trajectory(self, t: np.ndarray) -> np.ndarray:
        """Return an ODE's states, unknown constants and controls at the times `t`, as [time, variable]."""
        problem = self.settings.problem
        values = self.at({TIME: t}) | self.get_unknowns()
        names = [*problem.states, *problem.guesses, *problem.controls]
        return np.stack(np.broadcast_arrays(*(values[name] for name in names)), -1)

    def get_metadata(self) -> dict[str, Any]:
        """Return the run's stop reason and counts, by their columns in the table of runs."""
        raise NotImplementedError

    def compute_losses(self) -> dict[str, float]:
        """Return the run's losses by metric name. This default has none, and returns an empty dictionary.

        Subclasses return those of `loss`, `residual` and `fresh_residual` that their method has.
        """
        return {}

    def iterate_snapshots(self) -> Iterator[int]:
        """Load each saved set of weights in turn, the final one last, and yield its training step.

        This default has only the final solution, and yields 0 once.
        """
        yield 0

    def get_scored_indices(self) -> list[int]:
        """Return the indices of the fields whose errors are scored. By default these are all fields."""
        return list(range(len(self.settings.problem.fields)))


class TrainedModel(StoredModel):
    """The networks that the training loop stored in `directory` for a run with `settings`."""

    def __init__(self, settings: Settings, directory: Path) -> None:
        self.settings = settings
        self.training_state = TrainingState.load(directory / "run.npz")
        self.objective = Objective(settings)
        self.solution = self.objective.fields
        self.status = self.training_state.status
        self.objective.set_weights(self.training_state.optimizer_state.weights)
        self.history = np.reshape(self.training_state.history, (-1, 1 + len(self.training_state.terms)))

    def at(self, points: CoordinateArrays) -> dict[str, np.ndarray]:
        """Return the networks' fields by name at `points`, coordinate name -> array."""
        return self.solution.at(points)

    def get_unknowns(self) -> dict[str, float]:
        """Return the trained value of each unknown constant, by name."""
        return self.objective.fields.evaluate_unknowns()

    def get_differentiable_solution(self) -> Networks:
        """Return the trained networks as a solution with partial derivatives."""
        return Networks(self.settings.problem, [self.objective.fields])

    def build_derivative(self, partial: Partial) -> Callable[[CoordinateArrays], np.ndarray]:
        """Return a function that evaluates the networks' derivative `partial` at points."""
        return self.objective.fields.build_derivative(partial)

    def get_metadata(self) -> dict[str, Any]:
        """Return the stop reasons and training statistics, such as steps and weight counts, by name."""
        state = self.training_state
        return {
            "stop": "; ".join(state.stops),
            "steps": state.total,
            "nodes": state.nodes,
            "rollbacks": state.rollbacks,
            "shortcut_drift": state.drift,
            **self.objective.fields.count_weights_by_role(),
        }

    def compute_losses(self) -> dict[str, float]:
        """Return the metrics `loss`, `residual` and `fresh_residual` by name, at the current weights.

        The first two are the total loss and the equations' mean squared residual on a full batch, on whose
        points a run that resamples has not trained. The last is that residual on new uniform points.
        """
        objective = self.objective
        step_count = self.training_state.total
        terms = objective.compute_terms(objective.draw_batch(step_count))
        unweighted_terms = dict(
            zip(objective.term_names, (terms / objective.term_weights).tolist(), strict=True)
        )
        validation = objective.build_validation_objective(VALIDATION_POINT_COUNT)
        validation.set_weights(objective.get_flat_weights())
        validation_terms = validation.compute_terms(validation.draw_batch(step_count + 1))
        return {
            "loss": float(terms.sum()),
            "residual": unweighted_terms.get("dynamics", np.nan),
            "fresh_residual": float(validation_terms / validation.term_weights),
        }

    def iterate_snapshots(self) -> Iterator[int]:
        """Load each saved set of weights into the networks, the final one last, and yield its step."""
        state = self.training_state
        weights_by_step = state.snapshots | {state.total: state.optimizer_state.weights}
        for step, weights in weights_by_step.items():
            self.objective.set_weights(weights)
            yield step

    def get_scored_indices(self) -> list[int]:
        """Return the indices of the fields that a network outputs, and that are not time derivatives."""
        names = self.settings.problem.names
        return [names.index(field.name) for field in self.objective.fields.ansatz.outputs]


class ElementsModel(StoredModel):
    """The piecewise polynomials that the `elements` method stored in `directory`, with `settings`."""

    def __init__(self, settings: Settings, directory: Path) -> None:
        self.settings = settings
        self.solver_result = load_solution(directory / "solution.npz")
        self.solution = self.solver_result
        self.status = "finished" if self.solver_result.stop == CONVERGED else "unconverged"

    def get_unknowns(self) -> dict[str, float]:
        """Return the spectral-element solver's estimate of each unknown constant, by name."""
        return self.solver_result.unknowns

    def get_differentiable_solution(self) -> DifferentiableSolution:
        """Return the piecewise polynomials, which have partial derivatives."""
        return self.solver_result

    def get_metadata(self) -> dict[str, Any]:
        """Return a dictionary of the solver's stop reason, `stop`, and number of time elements, `windows`."""
        return {"stop": self.solver_result.stop, "windows": len(self.solver_result.edges) - 1}


class NetworkMethodModel(StoredModel):
    """The networks that the `network` method of `solve` stored in `directory`, with `settings`."""

    def __init__(self, settings: Settings, directory: Path) -> None:
        self.settings = settings
        self.solver_result = Networks.from_archive(*read_archive(directory / "solution.npz"))
        self.solution = self.solver_result
        self.history = self.solver_result.history
        self.status = "finished" if self.solver_result.is_converged else "unconverged"

    def get_unknowns(self) -> dict[str, float]:
        """Return the trained value of each unknown constant, by name."""
        return self.solver_result.unknowns

    def get_differentiable_solution(self) -> Networks:
        """Return the networks of all windows, which have partial derivatives."""
        return self.solver_result

    def build_derivative(self, partial: Partial) -> Callable[[CoordinateArrays], np.ndarray]:
        """Return a function that evaluates the networks' derivative `partial` at points."""
        return self.solver_result.build_derivative(partial)

    def get_metadata(self) -> dict[str, Any]:
        """Return the stop reason and the numbers of steps, time intervals and weights, by column name."""
        result = self.solver_result
        stop_reason = "converged" if result.is_converged else "training got no further"
        weight_counts = sum((window.count_weights_by_role() for window in result.windows), Counter[str]())
        return {"stop": stop_reason, "steps": result.steps, "windows": len(result.windows), **weight_counts}

    def compute_losses(self) -> dict[str, float]:
        """Return {"fresh_residual": the squared relative residual on points that were not trained on}."""
        return {"fresh_residual": self.solver_result.misfit**2}


def load_model(settings: Settings, directory: Path) -> StoredModel:
    """Load the run with `settings` from `directory`, and return an object that evaluates its solution.

    Its class depends on whether training, the network solver or spectral elements produced the run.
    """
    if isinstance(settings.recipe, Recipe):
        return TrainedModel(settings, directory)
    header = read_archive(directory / "solution.npz")[0]
    if "windows" in header:
        return NetworkMethodModel(settings, directory)
    return ElementsModel(settings, directory)
