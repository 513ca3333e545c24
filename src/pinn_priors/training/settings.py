"""The settings that determine a run's results. A field's `metadata` holds the bounds on user input."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, Self

from pinn_priors.problems.analysis.released_scaling import RELEASED_SCALING_VERSION, SCALING_VERSION
from pinn_priors.problems.analysis.scaling import Scales
from pinn_priors.problems.exact_removal import remove_exact_solution
from pinn_priors.problems.loss import WEIGHTS
from pinn_priors.problems.model import Problem
from pinn_priors.problems.parsing.translation import translate_definition
from pinn_priors.registry import AUTO_NETWORK, migrate_settings
from pinn_priors.training.loss.singularities import Singularity
from pinn_priors.training.sampling.quadrature import Quadrature

MAX_POINTS = 1_000_000
"""The upper bound on each point count of a recipe."""

MAX_WIDTH = 4096
"""The upper bound on the width of a network's layers."""

ADAPTERS = {
    "residual": "pinn_priors.training.adaptation.residual:ResidualSampling",
    "causal": "pinn_priors.training.adaptation.causal:CausalWeights",
    "balance": "pinn_priors.training.adaptation.gradient_balancing:GradientBalancing",
    "multipliers": "pinn_priors.training.adaptation.multipliers:Multipliers",
    "noise": "pinn_priors.training.adaptation.noise:NoiseWeights",
}
"""The adapters' import paths, so that this module does not import torch."""

SAMPLINGS = ("grid", "uniform", "importance", "residual", "gauss")
"""The built-in values of `Loss.sampling`."""

OUT_OF_STEPS = "all steps taken"
"""The stop reason of a stage that met no other stopping criterion."""


def _define_bounded_field(default: Any, **limits: float) -> Any:
    """Return a dataclass field with `default`, and with the validation `limits` as its metadata."""
    return field(default=default, metadata=limits)


@dataclass(frozen=True)
class Network:
    """A network architecture and its options."""

    builder: str
    """The registry name or import path of what is called as `builder(domain, outputs, **options)`."""
    options: Mapping[str, Any]


AUTO = Network(AUTO_NETWORK, {})
"""The network of `solve`, which chooses its options."""


@dataclass(frozen=True)
class Stage:
    """One optimizer with its step count and learning-rate schedule."""

    optimizer: str = "adam"
    """A name in the registry."""
    steps: int = _define_bounded_field(15_000, ge=1, le=10**9)
    tolerance: float = _define_bounded_field(0.0, ge=0)
    learning_rate: float = _define_bounded_field(5e-4, gt=0)
    warmup: int = _define_bounded_field(0, ge=0)
    decay: Literal["none", "cosine"] = "none"
    precision: Literal["float32", "float64"] = "float32"
    plugin: str | None = None
    """The import path of the torch optimizer that the optimizer `external` runs."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """The keyword arguments of `plugin`."""


@dataclass(frozen=True)
class Loss:
    """The loss that all stages minimize: the collocation points, the terms' weights and the ansatz."""

    form: Literal["strong", "energy"] = "strong"
    """Whether the loss has the squared residuals, or the energy that the solution minimizes."""
    points: int = _define_bounded_field(900, ge=2, le=MAX_POINTS)
    initial_points: int = _define_bounded_field(1000, ge=2, le=MAX_POINTS)
    boundary_points: int = _define_bounded_field(1000, ge=2, le=MAX_POINTS)
    sampling: str = "grid"
    """One of `SAMPLINGS`, or the import path of a plug-in."""
    shortcut: bool = True
    derive_states: bool = False
    scaled: bool = False
    built_in: bool = False
    features: bool = False
    """Whether the state network gets the spatial features that `solve` would derive from the problem."""
    cutoff: float = _define_bounded_field(1.0, gt=0)
    weights: Mapping[str, float] = field(default_factory=WEIGHTS.copy)
    causality: float = _define_bounded_field(0.0, ge=0)
    balanced: bool = False
    multipliers: bool = False

    @property
    def resampled(self) -> bool:
        """Whether every training step draws new collocation points."""
        return self.sampling not in ("grid", "gauss")

    def with_uniform_sampling(self) -> Self:
        """Return a copy with uniform random points, and no causal weights, balancing or multipliers."""
        return replace(self, sampling="uniform", causality=0.0, balanced=False, multipliers=False)

    @property
    def adapters(self) -> list[str]:
        """The import paths of the enabled classes that adapt sampling, weights or multipliers in training."""
        enabled = {
            "residual": self.sampling == "residual",
            "causal": self.causality > 0,
            "balance": self.balanced,
            "multipliers": self.multipliers,
        }
        return [ADAPTERS[name] for name, is_enabled in enabled.items() if is_enabled]


@dataclass(frozen=True)
class Recipe(Loss):
    """A training configuration: the loss, and the stages that minimize it."""

    stages: tuple[Stage, ...] = (Stage(),)
    snapshots: int = _define_bounded_field(0, ge=0, le=200)
    method: Literal["train"] = "train"

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Return the training configuration that `dataclasses.asdict` serialized as `data`."""
        return cls(**{**data, "stages": tuple(Stage(**stage) for stage in data["stages"])})


@dataclass(frozen=True)
class Solver:
    """A recipe that leaves everything but the tolerance to a method of `solve`."""

    method: Literal["solve", "network", "elements"]
    tolerance: float | None = _define_bounded_field(None, gt=0, lt=1)


@dataclass(frozen=True)
class Settings:
    """The complete input of one training run."""

    problem: Problem
    networks: Mapping[str, Network]
    """For the roles `state` and, if the problem has controls, `control`."""
    recipe: Recipe | Solver
    seed: int = 0
    scales: Scales | None = None
    """Set by `solve`, to override the scales that a scaled recipe would estimate."""
    singularities: tuple[Singularity, ...] = ()
    """Closed-form terms that `solve` adds to the networks' outputs."""
    scaling_version: int = SCALING_VERSION
    """Selects the rules by which a scaled recipe estimates the scales, which a run does not store."""
    quadrature: Quadrature | None = None
    """Set by `solve`, to replace the points that the recipe would sample."""
    features: tuple[Mapping[str, Any], ...] = ()
    """The state network's serialized spatial features, which `solve` derives from the problem."""
    variation_ratios: tuple[Mapping[str, float], ...] = ()
    """Per subdomain, field -> how much it varies there, over its size. Set by `solve`, and else estimated."""

    @property
    def adapters(self) -> list[str]:
        """The import paths of the enabled classes that adapt sampling, weights or multipliers in training.

        They include the one that weights data by their noise, if the problem estimates noise levels.
        """
        if self.problem.has_estimated_weights:
            return [*self.training.adapters, ADAPTERS["noise"]]
        return self.training.adapters

    @property
    def training(self) -> Recipe:
        """The training configuration: the loss and its optimizer stages. Asserts that the run has one."""
        assert isinstance(self.recipe, Recipe)
        return self.recipe

    def to_dict(self) -> dict[str, Any]:
        """Return the problem, networks, training configuration and seed as serializable data.

        The problem's exact solution is omitted, since training must not depend on it.
        """
        return {
            "problem": remove_exact_solution(self.problem).definition,
            "networks": {role: dict(vars(network)) for role, network in self.networks.items()},
            "recipe": asdict(self.recipe),
            "seed": self.seed,
            "scaling_version": self.scaling_version,
            **({"features": list(self.features)} if self.features else {}),
            **({"variation_ratios": list(self.variation_ratios)} if self.variation_ratios else {}),
        }

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Return the settings that `to_dict` of this or a released version serialized as `data`."""
        data = migrate_settings(data)
        recipe = data["recipe"]
        return cls(
            translate_definition(data["problem"]),
            {role: Network(**network) for role, network in data["networks"].items()},
            Recipe.from_dict(recipe) if recipe["method"] == "train" else Solver(**recipe),
            data["seed"],
            scaling_version=data.get("scaling_version", RELEASED_SCALING_VERSION),
            features=tuple(data.get("features", ())),
            variation_ratios=tuple(data.get("variation_ratios", ())),
        )
