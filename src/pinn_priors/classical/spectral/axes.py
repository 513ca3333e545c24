"""The nodes and modes of one coordinate: Fourier modes, or those of the second derivative between faces."""

from abc import ABC, abstractmethod

import numpy as np
import scipy.fft
from scipy.interpolate import BarycentricInterpolator
from scipy.special import eval_legendre, roots_jacobi

from pinn_priors.classical.spectral.form import FaceCondition
from pinn_priors.problems.model import Coordinate


def apply_along_axis(matrix: np.ndarray, values: np.ndarray, index: int) -> np.ndarray:
    """Return the product of `matrix`, [row, node], with `values`, whose axis `index` runs over the nodes."""
    return np.moveaxis(np.tensordot(matrix, values, (1, index)), 0, index)


class SpectralAxis(ABC):
    """Converts between values at `nodes` and coefficients of modes, along the axis `index` of an array."""

    name: str
    index: int
    nodes: np.ndarray
    weights: np.ndarray
    """The quadrature weights of the nodes, which sum to 1."""

    @abstractmethod
    def analyze_values(self, values: np.ndarray) -> np.ndarray:
        """Return the coefficients of the modes that interpolate `values` at the nodes."""

    @abstractmethod
    def synthesize_values(self, coefficients: np.ndarray, order: int) -> np.ndarray:
        """Return the derivative of `order` at the nodes, of the sum of the modes times `coefficients`."""

    @abstractmethod
    def compute_eigenvalues(self, order: int) -> np.ndarray:
        """Return [mode]: the factor by which the derivative of `order` multiplies each mode."""

    @abstractmethod
    def build_interpolation(self, points: np.ndarray) -> np.ndarray:
        """Return the matrix, [point, node], from values at the nodes to their interpolant at `points`."""


class FourierAxis(SpectralAxis):
    """`node_count` evenly spaced nodes of the periodic `coordinate`, which is the axis `index` of an array.

    If `is_real`, the values are real, and only the modes of nonnegative wavenumbers are stored.
    """

    def __init__(self, coordinate: Coordinate, index: int, node_count: int, is_real: bool) -> None:
        self.name = coordinate.name
        self.index = index
        self.nodes = np.linspace(coordinate.low, coordinate.high, node_count, endpoint=False)
        self.weights = np.full(node_count, 1 / node_count)
        self._is_real = is_real
        self._spacing = coordinate.length / node_count
        compute_frequencies = scipy.fft.rfftfreq if is_real else scipy.fft.fftfreq
        self._wavenumbers = 2 * np.pi * compute_frequencies(node_count, self._spacing)

    def analyze_values(self, values: np.ndarray) -> np.ndarray:
        """Return the discrete Fourier transform of `values`."""
        transform = scipy.fft.rfft if self._is_real else scipy.fft.fft
        return transform(values, axis=self.index)

    def synthesize_values(self, coefficients: np.ndarray, order: int) -> np.ndarray:
        """Return the derivative of `order` at the nodes, of the Fourier series with `coefficients`."""
        if order:
            trailing_axes = (1,) * (coefficients.ndim - self.index - 1)
            coefficients = coefficients * self.compute_eigenvalues(order).reshape(-1, *trailing_axes)
        transform = scipy.fft.irfft if self._is_real else scipy.fft.ifft
        return transform(coefficients, len(self.nodes), self.index)

    def compute_eigenvalues(self, order: int) -> np.ndarray:
        """Return (i k)^`order` for each wavenumber k. It is real for an even `order`."""
        eigenvalues = (1j * self._wavenumbers) ** order
        return eigenvalues if order % 2 else eigenvalues.real

    def build_interpolation(self, points: np.ndarray) -> np.ndarray:
        """Return the matrix, [point, node], of trigonometric interpolation at `points`."""
        wavenumbers = 2 * np.pi * scipy.fft.fftfreq(len(self.nodes), self._spacing)
        modes = np.exp(1j * np.outer(points - self.nodes[0], wavenumbers))
        return scipy.fft.fft(modes, norm="forward").real


class LegendreAxis(SpectralAxis):
    """`node_count` Gauss-Lobatto nodes of `coordinate`, which is the axis `index` of an array.

    The modes are the eigenvectors of the second derivative in weak form, under the conditions `faces` at
    the low and the high end. The mass matrix is the diagonal one of the Gauss-Lobatto rule.
    """

    def __init__(
        self, coordinate: Coordinate, index: int, node_count: int, faces: tuple[FaceCondition, FaceCondition]
    ) -> None:
        self.name = coordinate.name
        self.index = index
        degree = node_count - 1
        unit_nodes = np.r_[-1, roots_jacobi(degree - 1, 1, 1)[0], 1]
        legendre_values = eval_legendre(degree, unit_nodes)
        self.nodes = coordinate.low + coordinate.length * (unit_nodes + 1) / 2
        self.weights = 1 / (degree * node_count * legendre_values**2)
        self._interpolator = BarycentricInterpolator(self.nodes, np.eye(node_count), wi=1 / legendre_values)
        differentiation = _build_differentiation_matrix(self.nodes, legendre_values)
        masses = coordinate.length * self.weights
        self._second_derivatives, modes = _compute_modes(differentiation, masses, faces)
        self._analysis = modes.T * masses
        self._syntheses = (modes, differentiation @ modes)

    def analyze_values(self, values: np.ndarray) -> np.ndarray:
        """Return the projection of `values` onto the modes. It ignores a face with a prescribed value."""
        return apply_along_axis(self._analysis, values, self.index)

    def synthesize_values(self, coefficients: np.ndarray, order: int) -> np.ndarray:
        """Return the derivative of `order`, 0 or 1, at the nodes, of the modes times `coefficients`."""
        return apply_along_axis(self._syntheses[order], coefficients, self.index)

    def compute_eigenvalues(self, order: int) -> np.ndarray:
        """Return [mode]: the eigenvalues of the derivative of `order`, which is 0 or 2."""
        return self._second_derivatives ** (order // 2)

    def build_interpolation(self, points: np.ndarray) -> np.ndarray:
        """Return the matrix, [point, node], of polynomial interpolation at `points`."""
        return self._interpolator(points)


def _build_differentiation_matrix(nodes: np.ndarray, legendre_values: np.ndarray) -> np.ndarray:
    """Return the matrix from values at the Gauss-Lobatto `nodes` to the derivative of their interpolant.

    `legendre_values` are those of the Legendre polynomial of the interpolant's degree, at the nodes.
    """
    distances = np.subtract.outer(nodes, nodes)
    np.fill_diagonal(distances, np.inf)
    off_diagonal = np.divide.outer(legendre_values, legendre_values) / distances
    return off_diagonal - np.diag(off_diagonal.sum(1))


def _compute_modes(
    differentiation: np.ndarray, masses: np.ndarray, faces: tuple[FaceCondition, FaceCondition]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the eigenvalues, [mode], and eigenvectors, [node, mode], of the weak second derivative.

    `differentiation` gives first derivatives at the nodes, and `faces` are the conditions at both ends. The
    eigenvectors are orthonormal under the quadrature weights `masses`.
    """
    stiffness = differentiation.T @ (masses[:, None] * differentiation)
    is_free = np.ones(len(masses), bool)
    for node, outward_sign, face in zip((0, -1), (-1, 1), faces, strict=True):
        if face.slope_factor:
            stiffness[node, node] += outward_sign * face.value_factor / face.slope_factor
        else:
            is_free[node] = False
    roots = np.sqrt(masses[is_free])
    eigenvalues, eigenvectors = np.linalg.eigh(stiffness[np.ix_(is_free, is_free)] / np.outer(roots, roots))
    modes = np.zeros((len(masses), len(eigenvalues)))
    modes[is_free] = eigenvectors / roots[:, None]
    return -eigenvalues, modes
