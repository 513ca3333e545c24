"""Solve a steady weak form: by damped Newton steps, or else by continuation from strong diffusion."""

import numpy as np

from pinn_priors.classical.fields.errors import SingularEquations, SolveFailed
from pinn_priors.classical.finite_elements.assembly import Assembler, CompiledForm
from pinn_priors.classical.finite_elements.coefficients import Projector
from pinn_priors.classical.finite_elements.forms.derivation import derive_weak_form
from pinn_priors.classical.finite_elements.forms.model import EXTRA_DIFFUSION
from pinn_priors.classical.finite_elements.forms.probe import Probe
from pinn_priors.classical.finite_elements.forms.reduction import ReducedProblem
from pinn_priors.classical.finite_elements.linear_solver import Factors, factorize_matrix, solve_system
from pinn_priors.classical.finite_elements.solution import DiscreteResult, FiniteElementSolution
from pinn_priors.classical.finite_elements.spaces import Space
from pinn_priors.classical.finite_elements.trajectory import Trajectory
from pinn_priors.numerics.newton import Correction, iterate_newton, search_step_length
from pinn_priors.problems.partials import Partial
from pinn_priors.progress import Deadline

NEWTON_TOLERANCE = 1e-10
"""The last correction over the solution, both without units."""
ROUNDING_MARGIN = 30.0
"""A correction within this multiple of the estimated rounding error is as small as it can be."""
CONTINUATION_TOLERANCE = 1e-3
"""The same as `NEWTON_TOLERANCE`, for an intermediate problem of the continuation."""
MAX_NOISE_FRACTION = 1e-4
"""A solution with larger rounding errors has an arbitrary part, such as a rigid motion."""
MAX_ITERATIONS = 40
"""Corrections for one problem, including those that reuse a factorization."""
MAX_DAMPING_TRIALS = 8
"""A Newton step is halved fewer times than this."""
REUSE_CONTRACTION = 0.15
"""The factors are kept while each correction is at most this fraction of the one before."""
INITIAL_DIFFUSION = 1e4
"""The multiple of each equation's own diffusion with which the continuation starts."""
FINAL_DIFFUSION = 0.05
"""A smaller multiple is followed by none."""
MAX_CONTINUATION_STEPS = 40
"""The problems that a continuation may attempt."""
MIN_CONTINUATION_RATIO = 1.1
"""The continuation fails if even this small a reduction of the diffusion does not converge."""
START_PERTURBATION = 1e-8
"""Added at random to the constants from which a continuation starts, where a norm may have no derivative."""


class _NewtonSolver:
    """Solves the weak form of `assembler` until `deadline`."""

    def __init__(self, assembler: Assembler, deadline: Deadline) -> None:
        self._assembler = assembler
        self._deadline = deadline
        self._factors: Factors | None = None
        self._next_step: np.ndarray | None = None
        self._tolerance = NEWTON_TOLERANCE

    @property
    def factors(self) -> Factors:
        """The factors of the latest Jacobian."""
        assert self._factors is not None
        return self._factors

    def _compute_norm(self, vector: np.ndarray) -> float:
        """Return the norm of the coefficients `vector`, in the units that equilibrate the Jacobian."""
        with np.errstate(all="ignore"):
            return float(np.linalg.norm(vector / self.factors.column_scales))

    def _compute_step(self, values: np.ndarray) -> np.ndarray:
        """Return the correction of the coefficients `values` by the latest factors."""
        with np.errstate(all="ignore"):
            return solve_system(self.factors, self._assembler.compute_residual([values]))

    def _compute_correction(self, values: np.ndarray) -> Correction:
        """Return Newton's correction of `values`, with new factors unless the last step contracted enough."""
        step = self._next_step
        if step is None:
            self._factors = None
            jacobian = self._assembler.compute_jacobian([values])
            self._factors = factorize_matrix(jacobian, self._assembler, self._deadline)
            step = self._compute_step(values)
        noise = self.factors.estimate_rounding_error(values[:, None])[:, 0]
        size = self._compute_norm(values)
        allowed = self._tolerance * size + min(
            ROUNDING_MARGIN * self._compute_norm(noise), CONTINUATION_TOLERANCE * size
        )
        norm = self._compute_norm(step)
        return Correction(step, norm / allowed if allowed else norm and np.inf)

    def _apply_correction(self, values: np.ndarray, correction: Correction) -> np.ndarray | None:
        """Return `values` minus the longest fraction of `correction` after which the next one is shorter."""
        norm = self._compute_norm(correction.step)

        def try_length(length: float) -> np.ndarray | None:
            candidate = values - length * correction.step
            next_step = self._compute_step(candidate)
            contraction = self._compute_norm(next_step) / norm
            self._next_step = next_step if contraction <= REUSE_CONTRACTION else None
            return candidate if contraction < 1 - length / 4 else None

        was_reused = self._next_step is not None
        result = search_step_length(try_length, 1 if was_reused else MAX_DAMPING_TRIALS)
        if result is None:
            return values if was_reused else None
        return result[0]

    def solve(self, guess: np.ndarray, extra_diffusion: float = 0.0) -> np.ndarray | None:
        """Return the solution near `guess` with the multiple `extra_diffusion`, or None on failure."""
        self._assembler.set_parameter(EXTRA_DIFFUSION.name, extra_diffusion)
        self._tolerance = CONTINUATION_TOLERANCE if extra_diffusion else NEWTON_TOLERANCE
        self._next_step = None
        try:
            outcome = iterate_newton(self._compute_correction, guess, MAX_ITERATIONS, self._apply_correction)
        except SolveFailed:
            return None
        if not outcome.is_converged:
            return None
        noise = self.factors.estimate_rounding_error(outcome.values[:, None])[:, 0]
        is_singular = self._compute_norm(noise) > MAX_NOISE_FRACTION * self._compute_norm(outcome.values)
        return None if is_singular else outcome.values

    def continue_from_diffusion(self, guess: np.ndarray) -> np.ndarray | None:
        """Return the solution that is reached from `guess` by reducing an extra diffusion to zero, if any."""
        diffusion = INITIAL_DIFFUSION
        ratio = 10.0
        values = self.solve(
            guess + START_PERTURBATION * np.random.default_rng(0).normal(size=len(guess)), diffusion
        )
        for _ in range(MAX_CONTINUATION_STEPS):
            if values is None or not diffusion or ratio < MIN_CONTINUATION_RATIO:
                break
            target = diffusion / ratio if diffusion > FINAL_DIFFUSION else 0.0
            candidate = self.solve(values, target)
            if candidate is not None:
                values = candidate
                diffusion = target
            elif target:
                ratio **= 0.5
            else:
                break
        return None if diffusion else values


def _transfer_solution(solution: FiniteElementSolution, space: Space) -> np.ndarray:
    """Return the coefficients in `space` that approximate the steady `solution`, of any mesh."""
    source = solution.trajectory.evaluate(0.0)
    vector = np.empty(space.size)
    projector = Projector(space.mesh, min(space.degree, solution.space.degree))
    mesh_points = solution.space.mesh.locate_points(projector.positions)
    for name, variable in space.variables.items():
        if variable.is_scalar:
            vector[space.slices[name]] = source[solution.space.slices[name]]
        else:
            projection = projector.project_values(solution.space.evaluate(source, Partial(name), mesh_points))
            vector[space.slices[name]] = space.interpolate_field(name, projection)
    return vector


class SteadySolver:
    """Solves the steady problem `reduced`, whose structure `probe` reveals, on any space."""

    def __init__(self, reduced: ReducedProblem, probe: Probe) -> None:
        self._reduced = reduced
        self.form = derive_weak_form(probe)
        self._compiled = CompiledForm(self.form)
        self.needs_pilot = not self._compiled.is_linear

    def solve(
        self, space: Space, previous: DiscreteResult | None, tolerance: float, deadline: Deadline
    ) -> DiscreteResult:
        """Return the solution in `space`, starting from any `previous` one. `tolerance` has no effect.

        Raises SolveFailed, or ResourcesExhausted after `deadline`.
        """
        solver = _NewtonSolver(Assembler(space, self._compiled), deadline)
        constants = space.build_constant_vector(
            {name: variable.initial_value for name, variable in space.variables.items()}
        )
        is_linear = self._compiled.is_linear
        if self._reduced.problem.unknowns and not is_linear:
            # A normalization has no derivative at zero, which solves a nonlinear eigenproblem.
            constants += space.build_constant_vector(
                {
                    name: float(not variable.initial_value and not variable.is_scalar)
                    for name, variable in space.variables.items()
                }
            )
        values = solver.solve(
            _transfer_solution(previous.solution, space) if previous and not is_linear else constants
        )
        if values is None and is_linear:
            raise SingularEquations(
                "the discrete equations are singular, so the conditions may not determine the fields"
            )
        if values is None:
            values = solver.continue_from_diffusion(constants)
        if values is None:
            raise SolveFailed("Newton's method does not converge, even from strong diffusion")
        unknowns = {name: float(values[space.slices[name]][0]) for name in self._reduced.original.guesses}
        solution = FiniteElementSolution(self._reduced, space, Trajectory.from_vector(values), unknowns)
        return DiscreteResult([solution], solver.factors.estimate_rounding_error(values[:, None])[:, 0])
