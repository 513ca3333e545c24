"""Report a missing NGSolve as a missing reference."""

from collections.abc import Iterator
from contextlib import contextmanager

from pinn_priors.classical.fields.errors import NoReference


@contextmanager
def require_ngsolve() -> Iterator[None]:
    """Turn a failure to import or load NGSolve within the block into NoReference."""
    try:
        yield
    except (ImportError, OSError) as error:
        raise NoReference(
            f"the finite-element library cannot be loaded ({error}); run `pip install ngsolve`"
        ) from None
