"""Standard planes and biometry from ultrasound. For research, not diagnosis."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sonoplane.core.errors import InputError
from sonoplane.core.version import __version__

if TYPE_CHECKING:
    from sonoplane.pipelines.image import measure
    from sonoplane.pipelines.refinement import refine
    from sonoplane.pipelines.volume import locate

__all__ = ["InputError", "__version__", "locate", "measure", "refine"]

# Imported on first use, so that `sonoplane --help` does not load the numerical libraries.
_LAZY_MODULES = {"locate": "pipelines.volume", "refine": "pipelines.refinement", "measure": "pipelines.image"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module 'sonoplane' has no attribute {name!r}")
    return getattr(import_module(f"sonoplane.{_LAZY_MODULES[name]}"), name)
