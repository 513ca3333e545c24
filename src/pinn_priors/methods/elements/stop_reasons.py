"""The reasons for stopping that other code acts on. Each completes "the solver stopped because"."""

from pinn_priors import progress

CONVERGED = "converged"
STALLED = "the optimizer stalled close to a minimum"
INFEASIBLE = "no control was found that meets the dynamics, the target and the bounds together"
UNFIT = "no unknowns were found that meet the dynamics, the conditions and the bounds together"
OUT_OF_TIME = progress.OUT_OF_TIME
UNDEFINED = "the equations are undefined at the starting guess"
UNBOUNDED = "the cost seems to have no lower limit, so a bound or a target may be missing"
