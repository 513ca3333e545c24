"""Find where expressions jump, kink or vary within a short interval, so that every mesh resolves it.

Sums and products of slowly varying functions vary slowly, so every such feature belongs to one function call
or power. Each of those is examined on its own scale, by interval bounds, however small its contribution is.
Bounds over a geometry's bounding box enclose those over the geometry, so no feature in it is missed.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import sympy

from pinn_priors.errors import InputError
from pinn_priors.problems.analysis.interval_arithmetic import Box, Interval, compile_enclosure
from pinn_priors.problems.data.signals import Signal
from pinn_priors.problems.functions import Larger, Magnitude, NumericFunction, Sign
from pinn_priors.problems.geometry.indicator import Inside

KINKS = (Larger, Magnitude, Sign)
"""The functions that switch between two branches."""
SUBCELL_COUNT = 16
"""A cell is examined in this many equal subcells."""
SPLIT_CONTRAST = 8
"""A cell is split if the change in one subcell is this many times more than the median slope explains.

A Gaussian then ends in cells of at most about ten standard deviations, where any quadrature detects it.
"""
NEGLIGIBLE_CHANGE = 1e-9
"""A change below this fraction of a function's amplitude is no feature. It ends the refinement of tails."""
MIN_CELL_FRACTION = 1e-12
"""The width of the narrowest cell, as a fraction of the whole range."""
SLOPE_STEP_FRACTION = 1e-3
"""Slopes are estimated over this fraction of a subcell."""
ROUNDING_WIDTH_IN_CELLS = 1e5
"""Rounding in the other symbols may smear a switch over this many of the narrowest cells."""
CANCELLATION_THRESHOLD = 1e-2
"""A switching function whose values stay below this fraction of its bounds' width is taken to be zero."""
MAX_SMOOTH_DEGREE = 8
"""An integer power up to this degree has no narrower feature than its base."""
MAX_CELLS = 40_000
"""The maximum number of cells under examination at once."""

RangeFunction = Callable[[np.ndarray, np.ndarray], Box]
"""Gives the ranges of symbols while the coordinate runs from each low to each high value."""

_SUBCELL_EDGES = np.linspace(-1, 1, SUBCELL_COUNT + 1)
"""The edges of the subcells of the reference cell [-1, 1]."""
_SLOPE_OFFSETS = (0.5 + np.arange(SUBCELL_COUNT) * (np.sqrt(5) - 1) / 2) % 1
"""A fraction of each subcell. Steps of the golden ratio avoid aliasing with a periodic expression."""
_SLOPE_POINTS = -1 + 2 * (np.arange(SUBCELL_COUNT) + _SLOPE_OFFSETS) / SUBCELL_COUNT
"""The points of the reference cell at which slopes are estimated."""


class TooManyFeatures(InputError):
    """The expressions have more features than MAX_CELLS cells can hold, or cannot be bounded."""


@dataclass(frozen=True)
class Features:
    """The values of one coordinate at which a mesh needs an edge."""

    switches: np.ndarray
    """Where an expression jumps or kinks."""
    cuts: np.ndarray
    """Additional edges, which give every narrow feature cells of about its own width."""

    @property
    def locations(self) -> np.ndarray:
        """The sorted positions that need a mesh edge: jumps, kinks, and cuts around narrow peaks."""
        return np.union1d(self.switches, self.cuts)


class _Variation(NamedTuple):
    """How much functions vary around some points. Each array has the shape [cell, point, function]."""

    change: np.ndarray
    centre_bounds: Interval


def get_switching_function(kink: sympy.Expr) -> sympy.Expr:
    """Return the expression whose sign selects the branch of `kink`, a call of max, abs or sign.

    It is a - b for max(a, b), and otherwise the argument.
    """
    return kink.args[0] - kink.args[1] if isinstance(kink, Larger) else kink.args[0]


def _can_be_narrow(node: sympy.Expr) -> bool:
    """Return True if the SymPy call or power `node` can turn slow arguments into a narrow peak or front.

    That is False for low integer powers, sin, cos, max, abs, sign, indicators and tabulated functions.
    """
    if node.is_Pow:
        return not (node.exp.is_Integer and 0 <= node.exp <= MAX_SMOOTH_DEGREE)
    return not isinstance(node, (*KINKS, Signal, Inside, sympy.sin, sympy.cos))


def list_feature_nodes(expressions: Iterable[sympy.Expr]) -> list[sympy.Expr]:
    """Return the non-constant calls and powers in `expressions` that may jump, kink or vary sharply.

    The result is a list of distinct SymPy subexpressions, sorted by their text. A function that is known only
    by its values has no bounds, and is skipped.
    """
    nodes = {node for expression in expressions for node in expression.atoms(sympy.Function, sympy.Pow)}
    candidates = (node for node in nodes if isinstance(node, (*KINKS, Signal)) or _can_be_narrow(node))
    return sorted(
        (node for node in candidates if node.free_symbols and not node.has(NumericFunction)), key=str
    )


class FeatureFinder:
    """Finds the features of `nodes`, from `list_feature_nodes`, along `coordinate` between its two `ends`."""

    def __init__(self, nodes: Sequence[sympy.Expr], coordinate: str, ends: Sequence[float]) -> None:
        """Prepare to locate the jumps, kinks and narrow peaks or fronts of the SymPy calls `nodes`.

        The search is along the symbol named `coordinate`, whose range is `ends`, (low, high).
        """
        kinks = [node for node in nodes if isinstance(node, KINKS)]
        smooth_nodes = [node for node in nodes if _can_be_narrow(node)]
        signals = [node for node in nodes if isinstance(node, Signal)]
        self.coordinate = coordinate
        self.has_kinks = bool(kinks)
        self.has_smooth = bool(smooth_nodes)
        self.knots = np.concatenate([[], *(signal.locate_kinks(coordinate) for signal in signals)])
        self.rounding_error = 4 * float(np.spacing(np.abs(ends).max()))
        self.min_width = max(MIN_CELL_FRACTION * (ends[1] - ends[0]), self.rounding_error * SUBCELL_COUNT)
        self.bound_switching = compile_enclosure([get_switching_function(kink) for kink in kinks])
        self.bound_smooth = compile_enclosure(smooth_nodes)
        unbounded_box = {
            symbol.name: (-np.inf, np.inf) for node in smooth_nodes for symbol in node.free_symbols
        }
        # A bump or a front has a global amplitude. That of an unbounded function grows with its samples.
        self.amplitudes = np.nan_to_num(np.abs(self.bound_smooth(unbounded_box)).max(0), posinf=0)

    @np.errstate(all="ignore")
    def __call__(self, edges: np.ndarray, get_other_ranges: RangeFunction) -> Features:
        """Return `Features`: the positions of jumps and kinks, and mesh cuts that resolve narrow peaks.

        The search starts from the cells between the ascending `edges`. `get_other_ranges(low, high)` gives
        symbol -> (minimum, maximum) for the other symbols while the coordinate runs from `low` to `high`.
        Raises TooManyFeatures if that takes too many cells.
        """

        def get_ranges(low: np.ndarray, high: np.ndarray) -> Box:
            """Return symbol -> (minimum, maximum) while the coordinate runs from `low` to `high`."""
            return {**get_other_ranges(low, high), self.coordinate: (low, high)}

        switches = self._find_switches(edges, get_ranges) if self.has_kinks else np.empty(0)
        is_inside = (edges[0] + self.min_width < self.knots) & (self.knots < edges[-1] - self.min_width)
        self._check_cell_count(is_inside.sum(), len(edges))
        switches = np.union1d(switches, self.knots[is_inside])
        cuts = self._find_cuts(np.union1d(edges, switches), get_ranges) if self.has_smooth else np.empty(0)
        return Features(switches, cuts)

    def _find_switches(self, edges: np.ndarray, get_ranges: RangeFunction) -> np.ndarray:
        """Return the sorted positions at which a max, abs or sign changes its branch.

        The cells between `edges` are subdivided until they are as narrow as rounding errors. `get_ranges(low,
        high)` gives symbol -> (minimum, maximum) on those intervals of the coordinate.
        """
        low = edges[:-1]
        high = edges[1:]
        batches = [np.empty(0)]
        while len(low):
            self._check_cell_count(len(low), len(edges))
            subcell_edges = np.linspace(low, high, SUBCELL_COUNT + 1, axis=1)
            may_switch = self._flag_switching_subcells(subcell_edges, get_ranges)
            # Where rounding smears a switch, most subcells of a tiny cell seem to contain it.
            is_smeared = (may_switch.mean(1) > 0.5) & (high - low < ROUNDING_WIDTH_IN_CELLS * self.min_width)
            batches.append(subcell_edges[is_smeared, SUBCELL_COUNT // 2])
            may_switch[is_smeared] = False
            low = subcell_edges[:, :-1][may_switch]
            high = subcell_edges[:, 1:][may_switch]
            is_converged = high - low <= self.rounding_error / 4
            batches.append(high[is_converged])
            low = low[~is_converged]
            high = high[~is_converged]
        switches = np.sort(np.concatenate(batches))
        switches = switches[np.diff(switches, prepend=edges[0]) > self.min_width]
        return switches[switches < edges[-1] - self.min_width]

    def _flag_switching_subcells(self, subcell_edges: np.ndarray, get_ranges: RangeFunction) -> np.ndarray:
        """Return a mask, [cell, subcell], of where a max, abs or sign may change its branch.

        `subcell_edges` has the shape [cell, subcell + 1]. `get_ranges(low, high)` gives symbol -> (minimum,
        maximum) on those intervals of the coordinate.
        """
        subcell_bounds = self.bound_switching(get_ranges(subcell_edges[:, :-1], subcell_edges[:, 1:]))
        edge_bounds = self.bound_switching(get_ranges(subcell_edges, subcell_edges))
        # A bound that keeps its sign throughout a subcell changes no branch there.
        all_positive = edge_bounds.low > 0
        any_positive = edge_bounds.high > 0
        changes_sign = (subcell_bounds.low <= 0) & (all_positive[:, :-1] | all_positive[:, 1:])
        changes_sign |= (subcell_bounds.high > 0) & ~(any_positive[:, :-1] & any_positive[:, 1:])
        # Terms that cancel, as in abs(x - y) while x follows y, leave bounds that never exclude zero.
        bound_widths = np.nan_to_num(subcell_bounds.high - subcell_bounds.low, posinf=0).min(1)
        is_cancelled = np.abs(edge_bounds).max((0, 2)) < CANCELLATION_THRESHOLD * bound_widths
        return (changes_sign & ~is_cancelled[:, None]).any(-1)

    def _find_cuts(self, edges: np.ndarray, get_ranges: RangeFunction) -> np.ndarray:
        """Return the sorted extra mesh edges that resolve the narrow peaks and fronts of smooth functions.

        The cells between `edges` are bisected while a function's change is concentrated in a few subcells.
        `get_ranges(low, high)` gives symbol -> (minimum, maximum) on those intervals of the coordinate.
        """
        low = edges[:-1]
        high = edges[1:]
        batches = [np.empty(0)]
        while True:
            is_divisible = high - low > 4 * self.min_width
            if not is_divisible.any():
                return np.sort(np.concatenate(batches))
            low = low[is_divisible]
            high = high[is_divisible]
            self._check_cell_count(len(low), len(edges))
            needs_split = self._flag_unresolved_cells(low, high, get_ranges)
            midpoints = ((low + high) / 2)[needs_split]
            batches.append(midpoints)
            low = np.r_[low[needs_split], midpoints]
            high = np.r_[midpoints, high[needs_split]]

    def _flag_unresolved_cells(
        self, low: np.ndarray, high: np.ndarray, get_ranges: RangeFunction
    ) -> np.ndarray:
        """Return a mask of the cells in which a function changes far more than its median slope explains.

        `low` and `high`, both [cell], are the cells' ends, and `get_ranges(low, high)` gives symbol ->
        (minimum, maximum) on them. It also updates `amplitudes`, each function's largest magnitude so far.
        """
        # The margin excludes a jump on an edge.
        half_width = ((high - low) / 2 - self.min_width)[:, None]
        midpoints = ((low + high) / 2)[:, None]
        subcell_radius = half_width / SUBCELL_COUNT
        subcell_centres = midpoints + half_width * (_SUBCELL_EDGES[1:] + _SUBCELL_EDGES[:-1]) / 2
        change, centre_bounds = self._measure_variation(subcell_centres, subcell_radius, get_ranges)
        slope_radius = np.maximum(SLOPE_STEP_FRACTION * subcell_radius, self.rounding_error)
        slope_points = midpoints + half_width * _SLOPE_POINTS
        slopes = (
            self._measure_variation(slope_points, slope_radius, get_ranges).change / slope_radius[..., None]
        )
        sampled_amplitudes = np.nan_to_num(np.abs(centre_bounds), posinf=0).max((0, 1, 2))
        self.amplitudes = np.maximum(self.amplitudes, sampled_amplitudes)
        overflows = np.isinf(centre_bounds).any((0, 2))
        explained_change = SPLIT_CONTRAST * np.median(slopes, 1) * subcell_radius
        threshold = np.maximum(explained_change, NEGLIGIBLE_CHANGE * self.amplitudes)
        return (change.max(1) > threshold).any(1, where=~overflows)

    def _measure_variation(
        self, centres: np.ndarray, radius: np.ndarray, get_ranges: RangeFunction
    ) -> _Variation:
        """Return each smooth function's change within `radius` of `centres`, and its bounds at `centres`.

        `centres` is [cell, point] and the results are [cell, point, function]. `get_ranges(low, high)` gives
        symbol -> (minimum, maximum). The change is by how much the bounds over the interval exceed the
        tightest at its centre and ends. The ends count because a centre on a bump would show no widening
        while other symbols range.
        """
        interval_bounds = self.bound_smooth(get_ranges(centres - radius, centres + radius))
        point_bounds = [
            self.bound_smooth(get_ranges(x, x)) for x in (centres, centres - radius, centres + radius)
        ]
        lows, highs = zip(*point_bounds, strict=True)
        change = (interval_bounds.high - np.min(highs, 0)) + (np.max(lows, 0) - interval_bounds.low)
        return _Variation(np.nan_to_num(change, posinf=np.inf), point_bounds[0])

    def _check_cell_count(self, cell_count: int, initial_edge_count: int) -> None:
        """Raise TooManyFeatures if `cell_count` exceeds `initial_edge_count` by more than `MAX_CELLS`."""
        if cell_count > MAX_CELLS + initial_edge_count:
            raise TooManyFeatures(
                f"The expressions have more jumps or narrow features in {self.coordinate} than the limit "
                f"of {MAX_CELLS}. Shorten its range, or smooth them."
            )


def find_features(
    expressions: Iterable[sympy.Expr], coordinate: str, ends: Sequence[float], box: Box | None = None
) -> Features:
    """Return where `expressions` jump or kink along `coordinate`, and cuts that resolve narrow peaks.

    The result, `Features`, has both as sorted arrays, strictly between `ends`, (low, high). `box` maps other
    symbols to their ranges. A call with a symbol outside `box` is skipped, but not the calls in its
    arguments.
    """
    other_ranges = box or {}
    symbol = sympy.Symbol(coordinate)
    known_symbols = {symbol, *map(sympy.Symbol, other_ranges)}
    nodes = [
        node
        for node in list_feature_nodes(expressions)
        if symbol in node.free_symbols and node.free_symbols <= known_symbols
    ]
    return FeatureFinder(nodes, coordinate, ends)(np.array(ends, float), lambda low, high: other_ranges)


def build_path_ranges(path: Callable[[np.ndarray], np.ndarray], names: Sequence[str]) -> RangeFunction:
    """Return a function that estimates the ranges of a smooth trajectory on intervals of its parameter.

    `path` maps parameter values, [point], to the values of the symbols `names`, [point, name]. The result
    takes arrays of interval ends, (low, high), and returns name -> (minimum, maximum).
    """

    def compute_ranges(low: np.ndarray, high: np.ndarray) -> Box:
        """Return symbol -> (minimum, maximum) of the trajectory on each interval from `low` to `high`."""
        points = low[None] if low is high else np.stack([low, (low + high) / 2, high])
        values = path(points.ravel()).reshape(*points.shape, -1)
        # A parabola exceeds its three values by at most an eighth of their second difference.
        margin = abs(np.diff(values, 2, 0)).sum(0) / 4
        minimum = values.min(0) - margin
        maximum = values.max(0) + margin
        return {name: (minimum[..., column], maximum[..., column]) for column, name in enumerate(names)}

    return compute_ranges
