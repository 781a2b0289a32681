"""The Python packages that Slicer does not bundle. They are installed on first use, after confirmation."""

import importlib
import tempfile
from importlib import metadata, util
from pathlib import Path

import slicer

from sonoplane.core.errors import InputError

TEMPLATE_PACKAGE = "jinja2"  # the only requirement of reports and growth charts
# The pip requirement for each import name.
REQUIREMENTS = {
    "onnxruntime": "onnxruntime>=1.18",
    "filelock": "filelock>=3.12",
    TEMPLATE_PACKAGE: "Jinja2>=3.1",
    "tabulate": "tabulate>=0.9",
    "tqdm": "tqdm>=4.66",
}


def isInstalled(importName: str) -> bool:
    """Return whether the top-level module `importName` can be imported."""
    return util.find_spec(importName) is not None


def listMissingRequirements() -> list[str]:
    """Return the pip requirements that are not installed."""
    return [requirement for importName, requirement in REQUIREMENTS.items() if not isInstalled(importName)]


def ensureInstalled() -> None:
    """Install the missing requirements. Installed packages are pinned, so pip fails instead of replacing any.

    Raises:
        InputError: If the user declines, there is no main window to ask in, or pip fails.
    """
    requirements = listMissingRequirements()
    if not requirements:
        return
    names = ", ".join(requirements)
    question = f"SonoPlane needs to download and install {names}. Slicer's packages keep their versions. Continue?"
    if slicer.util.mainWindow() is None or not slicer.util.confirmOkCancelDisplay(question, "SonoPlane"):
        raise InputError(
            f"Required packages are not installed: {names}. Press Apply in the panel to install them. "
            "Landmarks and calipers can be placed manually without them."
        )
    installedNames = {distribution.name for distribution in metadata.distributions() if distribution.name}
    constraints = "".join(f"{name}==={metadata.version(name)}\n" for name in installedNames)
    with tempfile.TemporaryDirectory() as directory:
        constraintsPath = Path(directory) / "constraints.txt"
        constraintsPath.write_text(constraints, encoding="utf-8")
        try:
            slicer.util.pip_install([*requirements, "--constraint", str(constraintsPath)])
        except Exception as error:
            raise InputError(f"Installing {names} failed. Slicer's Python console has pip's output.") from error
    importlib.invalidate_caches()
