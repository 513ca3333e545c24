"""The metrics of a run, whose error estimate is computed only if it is looked up."""

from collections.abc import Mapping
from typing import Any, Protocol

from pinn_priors.metrics.schema import ESTIMATE_METRIC


class EstimableRun(Protocol):
    """A run that can estimate its error."""

    @property
    def estimated_error(self) -> float | None: ...


class RunFigures(dict[str, float]):
    """The `metrics` of `run` by name. Its `estimated_error`, which takes seconds, is computed on lookup."""

    def __init__(self, metrics: Mapping[str, float], run: EstimableRun) -> None:
        super().__init__(metrics)
        self._run = run

    def __missing__(self, name: str) -> float:
        """Return the run's estimated error if `name` is its key and it is trusted, or else raise KeyError."""
        value = self._run.estimated_error if name == ESTIMATE_METRIC else None
        if value is None:
            raise KeyError(name)
        return value

    def get(self, name: str, default: Any = None) -> Any:
        """Return the metric `name`, or `default` if the run has none."""
        try:
            return self[name]
        except KeyError:
            return default
