"""Allocate a GPU to a job."""

import itertools
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from filelock import Timeout

from pinn_priors.errors import InputError
from pinn_priors.study.cache import store


def _disable_tf32() -> None:
    """Disable TF32, which keeps 10 of float32's 23 mantissa bits, even if a plug-in requests it."""
    os.environ["NVIDIA_TF32_OVERRIDE"] = "0"
    torch.set_float32_matmul_precision("highest")
    torch.backends.cudnn.allow_tf32 = False


@contextmanager
def acquire_gpu() -> Iterator[None]:
    """Make the first free GPU the `cuda` device inside the block. Surplus jobs are distributed evenly."""
    _disable_tf32()
    if not torch.cuda.is_available():
        raise InputError(
            f"This job was planned for a GPU, but torch finds none on {platform.node()}. "
            "Check the driver and torch's build, or run with --config device=cpu."
        )
    for slot in itertools.count():
        try:
            slot_lock = store.create_store_lock(f"gpu-{platform.node()}-{slot}").acquire(blocking=False)
        except Timeout:
            continue
        with slot_lock:
            torch.cuda.set_device(slot % torch.cuda.device_count())
            yield
        return
