"""The designs at which a study scores a problem with parameters: a random sample, and then the corners."""

import itertools

import numpy as np

from pinn_priors.problems.model import Problem

CURVE_SAMPLE_COUNT = 32
"""The number of sampled designs for a problem in one coordinate."""

FIELD_SAMPLE_COUNT = 8
"""The number for a problem in several coordinates, whose references cost more."""

MAX_CORNER_COUNT = 64
"""All corners of up to six parameters. Their number doubles with each one, and each needs a reference."""


def count_sampled_designs(problem: Problem) -> int:
    """Return at how many random values of the parameters of `problem` a run is scored.

    There are fewer if `problem` has several coordinates, since each reference then costs more.
    """
    return FIELD_SAMPLE_COUNT if len(problem.coordinates) > 1 else CURVE_SAMPLE_COUNT


def sample_designs(problem: Problem) -> np.ndarray:
    """Return [design, parameter]: uniform random values of the parameters of `problem`, from a fixed seed."""
    low, high = np.transpose([(axis.low, axis.high) for axis in problem.parameters])
    return np.random.default_rng(0).uniform(low, high, (count_sampled_designs(problem), len(low)))


def list_corners(problem: Problem) -> np.ndarray:
    """Return [corner, parameter]: the corners of the ranges of the parameters of `problem`.

    Beyond `MAX_CORNER_COUNT` corners, return a subset: the lowest, the highest and random others.
    """
    ranges = [(axis.low, axis.high) for axis in problem.parameters]
    if 2 ** len(ranges) <= MAX_CORNER_COUNT:
        return np.array(list(itertools.product(*ranges)), float)
    low, high = np.transpose(ranges)
    is_high = np.random.default_rng(0).integers(2, size=(MAX_CORNER_COUNT - 2, len(ranges)), dtype=bool)
    return np.unique([low, high, *np.where(is_high, high, low)], axis=0)
