"""Exceptions that explain why there is no classical reference."""

from collections.abc import Mapping


def format_timeout(unfinished_work: str) -> str:
    """Return the error message that the time limit was reached before `unfinished_work`.

    `unfinished_work` is a clause, such as "the solution converged".
    """
    return f"the time limit was reached before {unfinished_work}; raise `time_limit`"


class NoReference(RuntimeError):
    """No reference can be computed. The message gives the reason, and is shown to the user."""


class IllPosedProblem(NoReference):
    """The problem has no solution, or not exactly one. No error estimate can then replace a reference."""


class TrivialSolution(IllPosedProblem):
    """The solver found only the constants `values`, by field, which the user seldom intends."""

    def __init__(self, message: str, values: Mapping[str, float]) -> None:
        super().__init__(message)
        self.values = values


class SolveFailed(NoReference):
    """The discrete equations were not solved on this mesh. Those on a finer one may be."""


class SingularEquations(SolveFailed, IllPosedProblem):
    """The discrete equations of a linear problem have no solution on this mesh, or many."""


class SingularSystem(SolveFailed):
    """The matrix of the discrete equations is singular to within rounding, as bad scaling can make it."""

    def __str__(self) -> str:
        return "the discrete equations are too ill-conditioned for double precision"


class SteppingFailed(SolveFailed):
    """No step converges beyond `time` along the coordinate `axis`.

    `growth` is the largest factor by which a field's norm grew shortly before.
    """

    def __init__(self, axis: str, time: float, growth: float) -> None:
        super().__init__(f"no step beyond {axis} = {time:.6g} converges, however short")
        self.time = time
        self.growth = growth


class ResourcesExhausted(NoReference):
    """The time limit or the memory limit allows no further work."""


class MemoryLimitExceeded(ResourcesExhausted):
    """The discretization exceeds a size limit that bounds the memory use."""

    def __str__(self) -> str:
        return "the mesh or the time steps that it needs exceed the reference solver's memory limit"
