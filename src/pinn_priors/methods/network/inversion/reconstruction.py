"""What the data say about a reconstruction: its posterior, its noise levels and its regularization."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from pinn_priors.methods.network.inversion.value_jacobian import iterate_value_changes
from pinn_priors.training.loss.field_model import FieldModel

ARCHIVE_PREFIX = "reconstruction."
"""Starts the names of a reconstruction's arrays in an archive."""

ROW_ATTRIBUTES = ("held_out_misfits", "held_out_standard_deviations")
"""The attributes of a `Reconstruction` that have one array per measured field."""


@dataclass(frozen=True)
class PriorDescription:
    """The Gaussian prior of the field `field`, with a Matérn spectrum."""

    field: str
    transform: str
    """The function of the field that is Gaussian: `identity` or `log`."""
    amplitude: float
    """The standard deviation of that function about its mean level."""
    length_scales: Mapping[str, float]
    """Coordinate -> the correlation length, in the user's units."""
    smoothness: float
    """Matérn's parameter: about the number of derivatives that the field has."""


@dataclass(frozen=True)
class Regularization:
    """The priors of a reconstruction, and how they were chosen. `dataclasses.asdict` gives JSON."""

    criterion: str
    priors: tuple[PriorDescription, ...]
    effective_parameter_count: float
    """The number of degrees of freedom that the data determine: the trace of the hat matrix."""


@dataclass(frozen=True, eq=False)
class Reconstruction:
    """The Gaussian posterior of the networks `fields`, and how well they predict the data."""

    fields: FieldModel
    covariance_factor: np.ndarray
    """F, [weight, direction]. F F' is the covariance of the flat weights of the uncorrected networks."""
    standard_errors: Mapping[str, float]
    """Unknown constant -> its posterior standard deviation."""
    noise_levels: Mapping[str, float]
    """Measured field -> the RMS over its rows of the noise's standard deviation, in the user's units."""
    regularization: Regularization
    held_out_misfits: Mapping[str, np.ndarray]
    """Measured field -> [row]: predicted minus measured, each by the linearized fit without that row."""
    held_out_standard_deviations: Mapping[str, np.ndarray]
    """Measured field -> [row]: the size that the noise and the posterior predict for each such misfit."""
    undetermined: tuple[str, ...] = ()
    """The fields and constants about which the data say nothing."""

    def evaluate_standard_deviations(
        self, points: Mapping[str, ArrayLike], names: Collection[str] | None = None
    ) -> dict[str, np.ndarray]:
        """Return field name -> its posterior standard deviation at `points`, to first order in the weights.

        `points` maps each input of the networks to arrays that broadcast. `names` defaults to all fields.
        """
        columns = np.broadcast_arrays(
            *(np.asarray(points[name], float) for name in self.fields.ansatz.inputs)
        )
        rows = np.stack(columns, -1).reshape(-1, len(columns))
        names = self.fields.ansatz.problem.names if names is None else names
        return {name: self._evaluate_field(name, rows).reshape(columns[0].shape) for name in names}

    def _evaluate_field(self, name: str, points: np.ndarray) -> np.ndarray:
        """Return [point]: the standard deviation of the field `name` at `points`, [point, input]."""
        if not len(points):
            return np.empty(0)
        ansatz = self.fields.ansatz
        is_argument = [input_name in ansatz.problem.dependence[name] for input_name in ansatz.inputs]
        _, indices, inverse = np.unique(
            points[:, is_argument], axis=0, return_index=True, return_inverse=True
        )
        chunks = iterate_value_changes(self.fields, name, points[indices], self.covariance_factor)
        return np.concatenate([np.linalg.norm(chunk, axis=1) for chunk in chunks])[inverse]

    def to_archive(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Return a JSON header and arrays by name, which have all attributes except the networks."""
        header = {
            "standard_errors": dict(self.standard_errors),
            "noise_levels": dict(self.noise_levels),
            "regularization": asdict(self.regularization),
            "undetermined": list(self.undetermined),
        }
        arrays = {f"{ARCHIVE_PREFIX}covariance_factor": self.covariance_factor}
        for attribute in ROW_ATTRIBUTES:
            for name, values in getattr(self, attribute).items():
                arrays[f"{ARCHIVE_PREFIX}{attribute}.{name}"] = values
        return header, arrays

    @classmethod
    def from_archive(
        cls, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray], fields: FieldModel
    ) -> Self:
        """Return the posterior of the networks `fields` that `to_archive` stored as `header` and `arrays`."""

        def read_rows(attribute: str) -> dict[str, np.ndarray]:
            return {name: arrays[f"{ARCHIVE_PREFIX}{attribute}.{name}"] for name in header["noise_levels"]}

        priors = tuple(PriorDescription(**prior) for prior in header["regularization"]["priors"])
        return cls(
            fields=fields,
            covariance_factor=arrays[f"{ARCHIVE_PREFIX}covariance_factor"],
            standard_errors=header["standard_errors"],
            noise_levels=header["noise_levels"],
            regularization=Regularization(**{**header["regularization"], "priors": priors}),
            undetermined=tuple(header["undetermined"]),
            **{attribute: read_rows(attribute) for attribute in ROW_ATTRIBUTES},
        )
