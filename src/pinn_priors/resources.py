"""Locate the files that are kept at the root of the repository and are also packaged in the wheel."""

from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).parent
_WHEEL_RESOURCES = _PACKAGE_DIRECTORY / "shipped"

RESOURCE_DIRECTORY = _WHEEL_RESOURCES if _WHEEL_RESOURCES.is_dir() else _PACKAGE_DIRECTORY.parent.parent
"""Inside the package if it was installed from a wheel, and otherwise the root of the repository."""

WORKFLOW = RESOURCE_DIRECTORY / "workflow" / "study.smk"
"""The Snakemake workflow. Every study's `Snakefile` imports this name."""
