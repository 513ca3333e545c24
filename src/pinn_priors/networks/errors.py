"""The error of a network that cannot be trained. This module loads no torch."""

from pinn_priors import plugins
from pinn_priors.errors import InputError


class UntrainableNetworkError(InputError):
    """The network that `builder` names has no correct gradient, for the reason `defect`."""

    def __init__(self, builder: str, defect: str) -> None:
        super().__init__(f"The network {plugins.get_display_name(builder)} {defect}")
        self.builder = builder
        self.defect = defect
