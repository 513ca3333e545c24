"""Solve at two degrees, and refine the mesh until the two solutions agree."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce

import numpy as np

from pinn_priors.classical.fields.basis import Basis, Mesh
from pinn_priors.classical.fields.consistency_checks import check_nontrivial, check_unimposed_conditions
from pinn_priors.classical.fields.error_indicators import ErrorIndicators
from pinn_priors.classical.fields.errors import NoReference, ResourcesExhausted, SolveFailed, format_timeout
from pinn_priors.classical.fields.layout import Layout
from pinn_priors.classical.fields.layout_builder import list_layouts
from pinn_priors.classical.fields.level_solution import (
    Level,
    compare_levels,
    join_levels,
    solve_evolution_level,
    solve_steady_level,
)
from pinn_priors.classical.fields.linear_solvers import check_basis_size
from pinn_priors.classical.fields.newton import TINY
from pinn_priors.classical.fields.piecewise import Piecewise
from pinn_priors.classical.fields.pinned_levels import find_offsetting_point, grade_towards_point
from pinn_priors.classical.fields.radau import RadauStepper
from pinn_priors.classical.fields.refinement_loop import MAX_FAILED_REFINEMENTS, run_refinement
from pinn_priors.classical.fields.uniqueness_checks import check_free_constants, check_null_functions
from pinn_priors.classical.fields.well_posedness import check_blow_up, check_growth_rates, check_inflow
from pinn_priors.numerics.interval_mesh import refine_to_cell_count, subdivide_cells
from pinn_priors.problems.model import Problem
from pinn_priors.progress import Deadline

MIN_CELL_COUNTS = (1, 8, 2, 2, 1)
"""The minimum number of cells along each axis of the initial mesh, by the number of meshed coordinates."""
SAFETY_FACTOR = 3
"""The difference times this bounds the finer solution's error, even where a jump makes it fall slowly."""
SMOOTH_DECAY_RATIO = 0.05
"""Where two more degrees shrink the tail of a series to this fraction, there is no jump."""
MAX_UNCERTAINTY = 0.05
"""With a larger uncertainty there is no reference."""
INITIAL_STEP_ACCURACY = 1e-4
"""The accuracy of the time steps while the mesh is still far too coarse."""
FINE_ACCURACY_GAIN = 10
"""At the higher degree, the tolerances of the time steps and of Newton's method are divided by this."""
STEP_ERROR_FRACTION = 1 / 300
"""Until the mesh is fine enough, the steps need be no more accurate than this fraction of the uncertainty."""
UNRESOLVED_FAILURE_WEIGHT = 0.5
"""A mesh without improvement counts this much while the solution is unresolved, which may take several."""
IMPROVEMENT_RATIO = 0.8
"""A mesh is an improvement if its uncertainty is below this fraction of the best so far."""
HIGH_DEGREE_TOLERANCE = 1e-8
"""Below this tolerance, higher degrees cost less than finer meshes."""
DEGREE_PAIRS = ((8, 12), (8, 12), (9, 12), (8, 10), (6, 8))
"""The two degrees that are compared, by the number of meshed coordinates."""
HIGH_DEGREE_PAIR = (12, 16)
"""The degrees below HIGH_DEGREE_TOLERANCE, for up to two meshed coordinates."""


@dataclass(frozen=True)
class RefinedSolution:
    """The `fields` of `layout` at the polynomial `degree`, and the worst one's relative L2 `uncertainty`."""

    layout: Layout
    fields: Mapping[str, Piecewise]
    coarse_fields: Mapping[str, Piecewise]
    """At the lower degree, from which the uncertainty was estimated."""
    degree: int
    uncertainty: float
    accuracy: float
    """The tolerance of its time steps and of Newton's method."""

    @property
    def mesh(self) -> Mesh:
        """Coordinate -> the edges of the cells or of the time steps."""
        spaces = next(iter(self.fields.values())).spaces
        return {name: spaces[name].edges for name in self.layout.problem.domain}


class _Refiner:
    """A `MeshRefiner` of `mesh` and the time steps, until the solution of `layout` meets `tolerance`."""

    def __init__(self, layout: Layout, mesh: Mesh, tolerance: float, deadline: Deadline) -> None:
        self.layout = layout
        self.tolerance = tolerance
        self.deadline = deadline
        self.axes = [axis.name for axis in layout.axes]
        degrees = DEGREE_PAIRS[len(self.axes)]
        self.low_degree, self.high_degree = (
            HIGH_DEGREE_PAIR if tolerance < HIGH_DEGREE_TOLERANCE and len(self.axes) < 3 else degrees
        )
        self.mesh: Mesh = {
            name: refine_to_cell_count(edges, MIN_CELL_COUNTS[len(self.axes)]) if name in self.axes else edges
            for name, edges in mesh.items()
        }
        self.cell_tolerance = tolerance / SAFETY_FACTOR / 2
        self.step_tolerance = tolerance
        self.accuracy = max(tolerance, INITIAL_STEP_ACCURACY) if layout.time_span and self.axes else tolerance
        """The current tolerance of the time steps and of Newton's method."""
        self.previous_level: Level | None = None
        self.best: RefinedSolution | None = None
        self.failures = list[SolveFailed]()
        self.failed_meshes = list[Mesh]()
        self.is_finished = False
        self.worst_field = ""
        """The field that differed most."""

    def _check_deadline(self) -> None:
        """Report the progress, and raise ResourcesExhausted if the deadline has passed."""
        uncertainty = min(self.best.uncertainty, 1) if self.best else 1
        message = f"classical reference, within {uncertainty:.0e}" if self.best else "classical reference"
        completed_fraction = min(abs(np.log(uncertainty) / np.log(min(self.tolerance, 0.5))), 1)
        if not self.deadline.should_continue(message, completed_fraction):
            raise ResourcesExhausted(format_timeout("the solution converged"))

    @property
    def _is_resolved(self) -> bool:
        """Whether a solution so far has a relative uncertainty below `MAX_UNCERTAINTY`."""
        return self.best is not None and self.best.uncertainty < MAX_UNCERTAINTY

    def _solve_level(self, degree: int, previous_level: Level | None) -> Level:
        """Return the finite-element solution at the polynomial `degree` on the current mesh.

        `previous_level` is an earlier solution, or None. It supplies Newton's initial guess in a steady
        problem, and step lengths in time stepping.
        """
        is_high_degree = degree == self.high_degree
        accuracy = self.accuracy / (FINE_ACCURACY_GAIN if is_high_degree else 1)
        # On a fine mesh a regular matrix is ill-conditioned too, so only the first ones are checked.
        if not self.layout.time_span:
            return solve_steady_level(
                Basis(self.layout, self.mesh, degree),
                previous_level,
                accuracy,
                self._check_deadline,
                not self._is_resolved,
            )
        breakpoints = self.mesh[self.layout.time_axis]
        levels = []
        for layout in self.layout.split_directions():
            stepper = RadauStepper(
                Basis(layout, self.mesh, degree), accuracy, self._check_deadline, not previous_level
            )
            levels.append(solve_evolution_level(stepper, breakpoints, previous_level, is_high_degree))
        return reduce(join_levels, levels)

    def _build_indicators(self, level: Level, amplitudes: np.ndarray, degree: int) -> ErrorIndicators:
        """Return each mesh cell's error, from the Legendre terms above `degree` of the solution `level`.

        Each field's error is relative to its entry in `amplitudes`.
        """
        named_amplitudes = zip(self.layout.problem.names, amplitudes, strict=True)
        fields = [
            (level.fields[name], self.layout.get_degree(name, degree), amplitude)
            for name, amplitude in named_amplitudes
        ]
        return ErrorIndicators(self.mesh, self.axes, fields)

    def _choose_safety_factor(self, level: Level, amplitudes: np.ndarray) -> float:
        """Return the factor from the difference between two polynomial degrees to an error bound.

        It is SAFETY_FACTOR, or half of it if several coordinates are meshed and the Legendre series of the
        solution `level` decay quickly. Each field's terms are relative to its entry in `amplitudes`.
        """
        if len(self.axes) < 2:
            return SAFETY_FACTOR
        end_errors = (
            self._build_indicators(level, amplitudes, self.high_degree - k).end_errors for k in (2, 4)
        )
        last_two, last_four = (max(errors.max() for errors in tails.values()) for tails in end_errors)
        return SAFETY_FACTOR / 2 if last_two < SMOOTH_DECAY_RATIO * last_four else SAFETY_FACTOR

    def solve_and_refine(self) -> float:
        """Solve at two polynomial degrees on the current mesh, keep the best solution, and refine the mesh.

        Return the number of failed refinements that this counts as: 0 if the uncertainty improved, and
        otherwise 1, or less while no solution is usable yet.
        """
        layout = self.layout
        best_uncertainty = self.best.uncertainty if self.best else np.inf
        check_basis_size(Basis(layout, self.mesh, self.high_degree))
        coarse = self._solve_level(self.low_degree, self.previous_level)
        fine = self._solve_level(self.high_degree, coarse)
        self.previous_level = fine
        fields, differences, amplitudes = compare_levels(coarse, fine, layout.problem.names)
        uncertainty = self._choose_safety_factor(fine, amplitudes) * float((differences / amplitudes).max())
        self.worst_field = layout.problem.names[(differences / amplitudes).argmax()]
        if uncertainty < MAX_UNCERTAINTY:
            check_unimposed_conditions(layout, fine.fields, coarse.fields, uncertainty)
        if uncertainty < best_uncertainty:
            self.best = RefinedSolution(
                layout,
                fields,
                coarse.fields,
                self.high_degree,
                uncertainty,
                self.accuracy / FINE_ACCURACY_GAIN,
            )
            self.is_finished = uncertainty <= self.tolerance
        has_improved = uncertainty < IMPROVEMENT_RATIO * best_uncertainty
        if has_improved and (point := find_offsetting_point(layout, self.worst_field, fields, coarse.fields)):
            self.mesh = grade_towards_point(self.mesh, point)
        else:
            indicators = self._build_indicators(fine, amplitudes, self.low_degree)
            self._update_mesh_and_tolerances(indicators, uncertainty, has_improved)
        if has_improved:
            return 0
        return 1 if self._is_resolved else UNRESOLVED_FAILURE_WEIGHT

    def bisect_mesh(self, failure: SolveFailed) -> None:
        """Record the `failure` on the current mesh, and bisect every cell along the coordinates in `axes`."""
        self.failures.append(failure)
        self.failed_meshes.append(self.mesh)
        self.mesh = {**self.mesh, **{name: subdivide_cells(self.mesh[name], 2) for name in self.axes}}

    def _update_mesh_and_tolerances(
        self, indicators: ErrorIndicators, uncertainty: float, has_improved: bool
    ) -> None:
        """Refine the mesh by the cells' error `indicators`, and update the cell and time step tolerances.

        They are lowered according to the solution's relative `uncertainty` if all local errors already meet
        them. `has_improved` says whether the last refinement lowered that uncertainty. If it did not, or
        without time stepping, the cell tolerance then falls enough to split a cell.
        """
        steps_in_time = bool(self.layout.time_span)
        if indicators.max_error <= self.cell_tolerance and self.accuracy <= self.step_tolerance:
            # Each cell and step meets its tolerance, so the local errors are amplified globally.
            reduction = np.clip(self.tolerance / (3 * uncertainty + TINY), 1e-3, 0.1)
            self.step_tolerance = reduction * self.step_tolerance
            self.cell_tolerance = reduction * self.cell_tolerance
            if not (steps_in_time and has_improved):
                self.cell_tolerance = (
                    min(self.cell_tolerance, indicators.max_error / 3) or self.cell_tolerance
                )
        is_mesh_coarse = steps_in_time and indicators.max_error > self.cell_tolerance
        self.accuracy = max(
            self.step_tolerance,
            min(self.accuracy, STEP_ERROR_FRACTION * uncertainty) if is_mesh_coarse else 0,
        )
        self.mesh = indicators.refine_mesh(self.cell_tolerance)

    def run(self) -> RefinedSolution:
        """Refine the mesh until the tolerance is met or progress ends, and return the most accurate solution.

        Raises NoReference if none is accurate enough to use.
        """
        # Without a meshed coordinate, bisection changes nothing.
        failure = run_refinement(self, 1 if self.axes else MAX_FAILED_REFINEMENTS)
        max_uncertainty = max(MAX_UNCERTAINTY, self.tolerance)
        if self.best and self.best.uncertainty <= max_uncertainty:
            return self.best
        if isinstance(failure, SolveFailed):
            check_blow_up(self.layout, self.failures)
            check_null_functions(self.layout, self.failed_meshes, self.high_degree)
            if self.deadline.has_passed:
                raise NoReference(f"{failure}, and {format_timeout('a finer mesh was solved')}")
            raise failure
        reason = str(failure or "the solution does not converge as the mesh is refined")
        if self.best:
            reason += (
                f". The field {self.worst_field} has the uncertainty {self.best.uncertainty:.0e}, above "
                f"{max_uncertainty:g}"
            )
        raise NoReference(reason)


def _solve_layout(layout: Layout, mesh: Mesh, tolerance: float, deadline: Deadline) -> RefinedSolution:
    """Return the checked solution with one `layout`, refined from `mesh` to `tolerance` until `deadline`."""
    best = _Refiner(layout, mesh, tolerance, deadline).run()
    for direction in layout.split_directions():
        check_inflow(direction, best.fields)
    check_nontrivial(layout, best.fields)
    return best


def refine_to_tolerance(
    problem: Problem, mesh: Mesh, tolerance: float, deadline: Deadline
) -> RefinedSolution:
    """Solve `problem` by adaptive finite elements, and return the fields, degree and uncertainty.

    `mesh`, coordinate -> cell edges, is refined until the relative L2 uncertainty meets `tolerance` or
    stagnates, or until `deadline`. Raises NoReference if the problem is ill-posed or no solution is accurate
    enough to use.
    """
    layouts = list_layouts(problem)
    check_free_constants(problem)
    for direction in layouts[0].split_directions():
        check_growth_rates(direction)
    failures = []
    for layout in layouts:
        try:
            return _solve_layout(layout, mesh, tolerance, deadline)
        except NoReference as failure:
            failures.append(failure)
    raise failures[0]
