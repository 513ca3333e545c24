"""Tabulate trained networks when no reference is wanted. No classical solver is imported."""

from pinn_priors.methods.network.solution import Networks
from pinn_priors.problems.model import Problem
from pinn_priors.problems.quantities.design_solution import DesignSolution
from pinn_priors.verification.fixed_range import FixedRangeSolution
from pinn_priors.verification.quantity_checks import check_quantities
from pinn_priors.verification.reconstruction.data_checks import check_against_data
from pinn_priors.verification.references.interface import MissingReference
from pinn_priors.verification.report import NO_REFERENCE_REQUESTED, Verification
from pinn_priors.verification.surrogate.field_tables import add_design_columns


class UnreferencedVerifier:
    """Reports on networks for `problem` as `NetworkVerifier` does, but without a reference.

    `tolerance` is the relative error that is allowed in the fields.
    """

    def __init__(self, problem: Problem, tolerance: float) -> None:
        self._problem = problem
        self._tolerance = tolerance
        self._fixed_problem = problem.fix_parameters(problem.central_design)
        self._table = MissingReference(self._fixed_problem, NO_REFERENCE_REQUESTED).tabulate_fields()

    def __call__(self, networks: Networks) -> Verification:
        """Return a report with the table, unknown constants, quantities and residual of `networks`.

        Any parameters have the midpoints of their ranges.
        """
        problem = self._problem
        design = problem.central_design
        solution = DesignSolution(problem, networks, design) if design else networks
        unknowns = networks.unknowns
        values = self._table.evaluate_solution(FixedRangeSolution(self._fixed_problem, solution, unknowns))
        table = add_design_columns(problem, self._table.build_dataframe(values, unknowns), design)
        report = Verification.from_table(table, problem.names)
        report.unknowns = unknowns
        report.figures["residual"] = networks.misfit
        report.record_missing_reference(NO_REFERENCE_REQUESTED)
        if problem.is_reconstruction:
            check_against_data(report, networks, self._tolerance)
        check_quantities(report, self._fixed_problem, solution, self._tolerance)
        return report
