"""The reference solver of one design, of which a surrogate's verification needs dozens."""

from dataclasses import dataclass, replace

import numpy as np
import sympy

from pinn_priors.classical.fields.errors import TrivialSolution
from pinn_priors.classical.ode.integration import integrate_lsoda
from pinn_priors.numerics.norms import compute_relative_l2
from pinn_priors.problems.analysis.structured_forms import Ode
from pinn_priors.problems.model import TIME, Problem
from pinn_priors.progress import Deadline
from pinn_priors.verification.point_sets import PointSet
from pinn_priors.verification.reference_grid import Tabulation
from pinn_priors.verification.reference_selection import select_reference_solver
from pinn_priors.verification.references.exact import ExactSolver
from pinn_priors.verification.references.initial_value import InitialValueSolver
from pinn_priors.verification.references.interface import Reference, ReferenceSolver

LSODA_TOLERANCES = (1e-8, 1e-11)
"""The step errors of two integrations. Their difference overestimates the error of the second one."""


@dataclass(frozen=True)
class _LsodaReference(Reference):
    """Integrates an initial-value problem by LSODA until `deadline`, in a fraction of the time of Radau."""

    tolerance: float
    deadline: Deadline
    fallback: Reference
    """Is tabulated instead if LSODA fails, or does not reach the relative error `tolerance`."""

    def compute_table(self, point_set: PointSet) -> Tabulation:
        """Return a table of the states at the times in `point_set`, with their estimated relative error."""
        ode = Ode.from_problem(self.problem)
        assert ode is not None
        times = point_set.points[TIME]
        coarse, fine = (integrate_lsoda(ode, times, step, self.deadline) for step in LSODA_TOLERANCES)
        table = Tabulation(self.problem, point_set, fine[None], "LSODA")
        uncertainty = float(np.max(compute_relative_l2(coarse, fine, table.compute_weights())))
        if not uncertainty <= self.tolerance:
            return self.fallback.compute_table(point_set)
        return replace(table, uncertainty=uncertainty)


class DesignSolver(ReferenceSolver):
    """Solves a problem whose parameters were fixed, by the registered solver that supports it."""

    def supports(self, problem: Problem) -> bool:
        """Return True if a registered solver supports `problem`."""
        return select_reference_solver(problem).supports(problem)

    def solve(self, problem: Problem, tolerance: float, deadline: Deadline) -> Reference:
        """Return the reference of `problem`, refined to the relative `tolerance` until `deadline`.

        A constant solution is accepted, since a load or a temperature difference is often 0 at one design.
        """
        solver = select_reference_solver(problem)
        try:
            reference = solver.solve(problem, tolerance, deadline)
        except TrivialSolution as solution:
            constants = {name: sympy.Float(value) for name, value in solution.values.items()}
            return ExactSolver().solve(replace(problem, exact=constants), tolerance, deadline)
        if isinstance(solver, InitialValueSolver):
            return _LsodaReference(problem, tolerance, deadline, reference)
        return reference
