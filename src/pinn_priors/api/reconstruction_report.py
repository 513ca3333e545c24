"""What `result.json` and the command say about a reconstruction."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from pinn_priors.io.files import replace_nonfinite

if TYPE_CHECKING:
    from pinn_priors.methods.network.inversion.reconstruction import PriorDescription, Reconstruction

RECONSTRUCTION_KEYS = ("regularization", "noise_levels", "held_out_misfits")
"""The keys that a reconstruction adds to `result.json`. A loaded result has them from its weights' file."""


def compute_held_out_rms(reconstruction: "Reconstruction") -> dict[str, float]:
    """Return measured field -> the RMS misfit of `reconstruction` on rows that its fit did not see."""
    misfits = reconstruction.held_out_misfits
    return {name: float(np.sqrt(np.mean(values**2))) for name, values in misfits.items()}


def summarize_reconstruction(reconstruction: "Reconstruction") -> dict[str, Any]:
    """Return the entries `RECONSTRUCTION_KEYS` of `result.json` for `reconstruction`."""
    return {
        "regularization": asdict(reconstruction.regularization),
        "noise_levels": replace_nonfinite(reconstruction.noise_levels),
        "held_out_misfits": replace_nonfinite(compute_held_out_rms(reconstruction)),
    }


def format_reconstruction(reconstruction: "Reconstruction") -> list[str]:
    """Return the lines that state the noise levels, held-out misfits and priors of `reconstruction`."""
    lines = [f"Noise level of {name}: {level:.4g}" for name, level in reconstruction.noise_levels.items()]
    for name, misfit in compute_held_out_rms(reconstruction).items():
        lines.append(f"Held-out RMS misfit of {name}: {misfit:.4g}")
    regularization = reconstruction.regularization
    lines.append(
        f"Regularization by {regularization.criterion}, "
        f"with {regularization.effective_parameter_count:.1f} effective parameters"
    )
    return lines + [_format_prior(prior) for prior in regularization.priors]


def _format_prior(prior: "PriorDescription") -> str:
    """Return a line with the amplitude, the smoothness and the length scales of `prior`."""
    subject = prior.field if prior.transform == "identity" else f"{prior.transform}({prior.field})"
    lengths = "".join(f", length {length:.3g} in {name}" for name, length in prior.length_scales.items())
    return f"Prior of {subject}: amplitude {prior.amplitude:.3g}, smoothness {prior.smoothness:g}{lengths}"
