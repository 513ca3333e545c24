"""The `recipes` of `params.yaml`: their schema, and their resolution for a particular problem."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Annotated, Any

from pydantic import Field, create_model

from pinn_priors.errors import InvalidValueError, format_suggestion, prefix_error_path
from pinn_priors.problems.analysis.energy.model import NoEnergy
from pinn_priors.problems.analysis.structured_forms import detect_structure
from pinn_priors.problems.loss import ENERGY, WEIGHTS, build_loss_terms
from pinn_priors.problems.model import TIME, Problem
from pinn_priors.problems.parsing.base_schema import Block
from pinn_priors.problems.parsing.translation import translate_definition
from pinn_priors.registry import EXTERNAL_OPTIMIZER, OPTIMIZERS
from pinn_priors.study.config.import_paths import check_import_path
from pinn_priors.training.loss.energy_form import build_energy_form
from pinn_priors.training.settings import SAMPLINGS, Loss, Recipe, Solver, Stage

MAX_TRANSFORM_POINTS = 10_000
"""The limit on the points of the `bandwidth` and `spectrum` terms, which hold a [point, point] matrix."""


def _create_schema(*dataclass_types: Any, exclude: tuple[str, ...] = (), **extra_fields: Any) -> type[Block]:
    """Return a pydantic model class with the fields, defaults and limits of `dataclass_types`.

    The field names in `exclude` are omitted. `extra_fields`, each as (type, default), add fields or replace
    those of the same name.
    """
    definitions: dict[str, Any] = {
        definition.name: (definition.type, Field(definition.default, **definition.metadata))
        for dataclass_type in dataclass_types
        for definition in fields(dataclass_type)
        if definition.name not in exclude and definition.name not in extra_fields
    }
    return create_model("Block", __base__=Block, **definitions | extra_fields)


StageBlock = _create_schema(Stage, exclude=("plugin",), options=(dict[str, Any], {}))
"""The schema of an entry in a recipe's `then`."""

SolverBlock = _create_schema(Solver, method=(Solver.__annotations__["method"], ...))
"""The schema of a recipe whose `method` is a solver."""

RecipeBlock = _create_schema(
    Stage,
    Recipe,
    exclude=("stages", "plugin"),
    options=(dict[str, Any], {}),
    then=(list[Any], []),
    weights=(dict[str, Any], {}),
    scaled=(bool | None, None),
)
"""The schema of a training recipe, which includes the keys of its first stage."""

_WEIGHT_FIELDS: dict[str, Any] = {
    name: (Annotated[float, Field(ge=0)], weight) for name, weight in WEIGHTS.items()
}
"""The type and the default of each built-in loss term's weight."""

WeightsBlock = _create_schema(**_WEIGHT_FIELDS)
"""The schema of a recipe's `weights` without plug-in terms."""


@dataclass(frozen=True)
class UnresolvedRecipe(Recipe):
    """A recipe before `resolve_recipe`. The fields whose defaults depend on the problem may be None."""

    scaled: bool | None = field(default=None)  # type: ignore[assignment]
    sampling: str | None = field(default=None)  # type: ignore[assignment]


def _build_stage(values: Mapping[str, Any]) -> Stage:
    """Validate `values`, one optimizer's settings by field name, and return them as a training `Stage`.

    Settings that the optimizer ignores are reset, so that they change no run's cache key.
    """
    names = [definition.name for definition in fields(Stage) if definition.name != "plugin"]
    stage = Stage(**{name: values[name] for name in names})
    if ":" in stage.optimizer:
        check_import_path(("optimizer",), stage.optimizer)
        if "lr" in stage.options:
            raise InvalidValueError(
                ("options", "lr"),
                f"is {stage.options['lr']}, but the recipe sets the rate. Move it to `learning_rate`.",
            )
        return replace(stage, optimizer=EXTERNAL_OPTIMIZER, plugin=stage.optimizer, precision="float64")
    if stage.options:
        raise InvalidValueError(
            ("options",),
            f"are for an optimizer such as torch.optim:RMSprop, not for {stage.optimizer[:60]}. Remove them.",
        )
    if stage.optimizer not in OPTIMIZERS:
        raise InvalidValueError(
            ("optimizer",), f"is {stage.optimizer[:60]}. {format_suggestion(stage.optimizer, OPTIMIZERS)}"
        )
    if stage.optimizer == "adam":
        return stage
    if stage.optimizer == "soap":
        return replace(stage, precision="float64")
    return Stage(optimizer=stage.optimizer, steps=stage.steps, tolerance=stage.tolerance, precision="float64")


def _read_weights(block: Mapping[str, Any]) -> dict[str, Any]:
    """Validate `block`, the user's loss weights by term name, and return them with the defaults filled in.

    The result has every built-in term, and each plug-in term that `block` names by import path.
    """
    import_paths = [name for name in block if ":" in name]
    for import_path in import_paths:
        check_import_path((import_path,), import_path)
    schema = WeightsBlock
    if import_paths:
        schema = _create_schema(**_WEIGHT_FIELDS, **dict.fromkeys(import_paths, _WEIGHT_FIELDS["dynamics"]))
    weights = schema.read(block).model_dump()
    if block.get("bounds") is None:
        weights["bounds"] = weights["terminal"]
    return weights


def _check_sampling(sampling: str) -> None:
    """Raise InvalidValueError unless `sampling` names a built-in point sampler or an existing plug-in."""
    if ":" in sampling:
        check_import_path(("sampling",), sampling)
    elif sampling not in SAMPLINGS:
        raise InvalidValueError(
            ("sampling",), f"is {sampling[:60]}. {format_suggestion(sampling, SAMPLINGS)}"
        )


def read_recipe(block: Any) -> UnresolvedRecipe | Solver:
    """Validate the mapping `block`, and return training settings, or solver settings for another `method`.

    The defaults that depend on the problem are not resolved yet.
    """
    if isinstance(block, Mapping) and block.get("method") not in (None, "train"):
        return Solver(**SolverBlock.read(block).model_dump())
    values = RecipeBlock.read(block or {}).model_dump()
    stages = [_build_stage(values)]
    for index, stage_block in enumerate(values["then"]):
        with prefix_error_path("then", index):
            stages.append(_build_stage(StageBlock.read(stage_block).model_dump()))
    with prefix_error_path("weights"):
        weights = _read_weights(values["weights"])
    _check_sampling(values["sampling"])
    if (block or {}).get("sampling") is None:
        values["sampling"] = None
    values |= {"stages": tuple(stages), "weights": weights}
    return UnresolvedRecipe(**{definition.name: values[definition.name] for definition in fields(Recipe)})


def resolve_recipe(recipe: UnresolvedRecipe | Solver, problem: Problem) -> Recipe | Solver:
    """Return `recipe`, the training or solver settings, validated for `problem` and with its defaults set.

    Loss weights and settings without effect on `problem` are dropped or reset, so that they change no run's
    cache key.
    """
    if isinstance(recipe, Solver):
        if recipe.method == "elements" and problem.parameters:
            raise InvalidValueError(
                ("method",), "is elements, which cannot solve for parameters. Use network."
            )
        if recipe.method == "elements" and not detect_structure(problem):
            raise InvalidValueError(
                ("method",), "is elements, which needs an ode or fokker_planck problem. Use network."
            )
        return recipe
    recipe = replace(recipe, sampling=recipe.sampling or _select_default_sampling(recipe, problem))
    terms = build_loss_terms(problem)
    term_names = {term.name for term in terms}
    is_energy = recipe.form == "energy"
    if is_energy:
        _check_energy_form(problem)
        term_names = {ENERGY}
    weights = {
        name: weight
        for name, weight in recipe.weights.items()
        if weight > 0 and (":" in name or name in term_names)
    }
    _check_recipe_compatibility(replace(recipe, weights=weights), problem)
    has_multiple_inputs = len(problem.inputs) > 1
    has_faces = any(not term.region.is_whole_section or set(term.region.at) - {TIME} for term in terms)
    is_unused = {
        "cutoff": "bandwidth" not in weights,
        "causality": problem.time is None or "dynamics" not in weights,
        "multipliers": "cost" not in weights,
        "balanced": is_energy,
        "built_in": is_energy,
        "features": is_energy,
        "initial_points": not (has_multiple_inputs and problem.time),
        "boundary_points": not (has_multiple_inputs and has_faces),
        "derive_states": problem.time is None or len(problem.states) == 1,
    }
    scaled = problem.is_general_form if recipe.scaled is None else recipe.scaled
    defaults: dict[str, Any] = {key: getattr(Loss, key) for key in is_unused if is_unused[key]}
    return replace(Recipe(**vars(recipe)), weights=weights, scaled=scaled, **defaults)


def _select_default_sampling(recipe: Recipe, problem: Problem) -> str:
    """Return the sampling of `recipe` on `problem`, if the user names none."""
    if problem.parameters:
        return "uniform"
    # The energy does not vanish pointwise at the solution, so the rule's error moves its minimizer.
    return "gauss" if recipe.form == "energy" else Loss.sampling


def _check_energy_form(problem: Problem) -> None:
    """Raise InvalidValueError unless `problem` has an energy form over the ranges of all its parameters."""
    try:
        build_energy_form(translate_definition(problem.definition, symbolic=True))
    except NoEnergy as reason:
        message = f"is energy, but the problem has no energy to train on: {reason}. Use strong."
        raise InvalidValueError(("form",), message) from None


def _check_parametric_recipe(recipe: Recipe, problem: Problem) -> None:
    """Raise InvalidValueError unless `recipe` can train one network for all parameters of `problem`."""
    if problem.controls:
        raise InvalidValueError(
            ("method",), "is train, which cannot combine parameters with controls. Use a sweep."
        )
    if not recipe.resampled or recipe.sampling == "importance":
        raise InvalidValueError(
            ("sampling",), f"is {recipe.sampling}, but parameters need random points. Use uniform."
        )
    for term in ("mass", "spectrum"):
        if term in recipe.weights:
            raise InvalidValueError(("weights", term), "is a term of a single design. Set it to 0.")


def _check_recipe_compatibility(recipe: Recipe, problem: Problem) -> None:
    """Raise InvalidValueError unless the sampling, weights and point counts of `recipe` suit `problem`."""
    if recipe.sampling == "importance" and not problem.is_conservation_law:
        raise InvalidValueError(
            ("sampling",), "is importance, which needs a fokker_planck problem. Use uniform."
        )
    if ":" in recipe.sampling and recipe.weights.keys() & {"mass", "spectrum"}:
        raise InvalidValueError(
            ("sampling",),
            f"is the plug-in {recipe.sampling}, but mass and spectrum draw their own points. Use uniform.",
        )
    if problem.parameters:
        _check_parametric_recipe(recipe, problem)
    if recipe.multipliers and recipe.resampled:
        raise InvalidValueError(
            ("multipliers",), f"need fixed points, but sampling is {recipe.sampling}. Use grid or gauss."
        )
    if not recipe.weights:
        raise InvalidValueError(
            ("weights",), "is 0 for every term of the problem's loss. Give a term a positive weight."
        )
    for term, key in (("bandwidth", "points"), ("spectrum", "initial_points")):
        if term in recipe.weights and getattr(recipe, key) > MAX_TRANSFORM_POINTS:
            raise InvalidValueError(
                (key,),
                f"is {getattr(recipe, key)}, above the limit of {MAX_TRANSFORM_POINTS} for the {term} term. "
                "Use fewer points.",
            )
