"""The built-in networks and optimizers. Stored files hold their names, so their modules are free to move."""

from collections.abc import Mapping
from typing import Any

AUTO_NETWORK = "auto"
"""The network that the network method sizes for itself."""

FEATURE_NETWORK = "auto_with_features"
"""That network with extra inputs, which the network method derives from the problem. Users cannot name it."""

SERIES_NETWORK = "cosine_series"
"""The network of an unknown field in the network method. Users cannot name it."""

EXTERNAL_OPTIMIZER = "external"
"""Runs an optimizer with the interface of `torch.optim`. Users name that optimizer, not this one."""

NETWORKS = {
    "mlp": "pinn_priors.networks.mlp:build",
    "fourier_kan": "pinn_priors.networks.fourier_features:build",
    "series_kan": "pinn_priors.networks.series_kan:build",
    "siren": "pinn_priors.networks.siren:build",
    "random_fourier": "pinn_priors.networks.random_features:build",
    "gated_mlp": "pinn_priors.networks.gated_mlp:build",
    "pirate": "pinn_priors.networks.pirate:build",
    AUTO_NETWORK: "pinn_priors.networks.multiscale_mlp:build",
}

OPTIMIZERS = {
    "adam": "pinn_priors.training.optimizers.adam:Adam",
    "lm": "pinn_priors.training.optimizers.levenberg_marquardt:Marquardt",
    "lbfgs": "pinn_priors.training.optimizers.lbfgs:Lbfgs",
    "broyden": "pinn_priors.training.optimizers.broyden:Broyden",
    "soap": "pinn_priors.training.optimizers.soap:Soap",
}

_IMPORT_PATHS = {
    **NETWORKS,
    **OPTIMIZERS,
    FEATURE_NETWORK: "pinn_priors.networks.input_features:build",
    SERIES_NETWORK: "pinn_priors.networks.cosine_series:build",
    EXTERNAL_OPTIMIZER: "pinn_priors.training.optimizers.external:External",
}

_RELEASED_PREFIX = "pinn_priors."

_RELEASED_PATHS = {
    "networks.mlp:build": "mlp",
    "networks.fourier_features:build": "fourier_kan",
    "networks.series_kan:build": "series_kan",
    "networks.siren:build": "siren",
    "networks.random_features:build": "random_fourier",
    "networks.gated:build": "gated_mlp",
    "networks.pirate:build": "pirate",
    "networks.paced:build": AUTO_NETWORK,
    "training.adam:Adam": "adam",
    "training.marquardt:Marquardt": "lm",
    "training.lbfgs:Lbfgs": "lbfgs",
    "training.optimizers.adam:Adam": "adam",
    "training.optimizers.marquardt:Marquardt": "lm",
    "training.optimizers.lbfgs:Lbfgs": "lbfgs",
    "training.optimizers.broyden:Broyden": "broyden",
    "training.optimizers.soap:Soap": "soap",
    "training.optimizers.external:External": EXTERNAL_OPTIMIZER,
}
"""What releases up to 0.3.0 stored after `_RELEASED_PREFIX`, in place of each name. It never changes."""


def get_import_path(name: str) -> str:
    """Return `module:attribute` for the built-in network or optimizer `name`, or else `name` itself."""
    return _IMPORT_PATHS.get(name, name)


def migrate_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy of a training run's serialized `settings`, converted from any older release.

    The import paths of built-in networks and optimizers are replaced by their names, such as `mlp`. The
    constants whose ranges those releases stored under `family` become the problem's parameters.
    """
    networks = {
        role: {**network, "builder": _migrate_path(network["builder"])}
        for role, network in settings["networks"].items()
    }
    recipe = dict(settings["recipe"])
    if "stages" in recipe:
        recipe["stages"] = [
            {**stage, "optimizer": _migrate_path(stage["optimizer"])} for stage in recipe["stages"]
        ]
    migrated = {**settings, "networks": networks, "recipe": recipe}
    if ranges := migrated.pop("family", None):
        problem = settings["problem"]
        constants = {name: value for name, value in problem["constants"].items() if name not in ranges}
        migrated["problem"] = {**problem, "constants": constants, "parameters": ranges}
    return migrated


def _migrate_path(path: str) -> str:
    """Return the name, such as `mlp`, of the built-in that older releases stored as the import `path`.

    Any other `path` is returned unchanged.
    """
    if not path.startswith(_RELEASED_PREFIX):
        return path
    return _RELEASED_PATHS.get(path.removeprefix(_RELEASED_PREFIX), path)
