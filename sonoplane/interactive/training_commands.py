"""The shell commands that fine-tune the models on a directory of labels, for the user to paste into a terminal."""

import os
import shlex
from itertools import chain, count
from pathlib import Path

from sonoplane.core.model_directory import ModelDirectory, resolve_model_directory

INSTALL_COMMAND = "python -m pip install . ./Training"
_POWERSHELL_SINGLE_QUOTES = "'\u2018\u2019\u201a\u201b"


def build_training_arguments(label_directory: Path, anatomy_name: str | None, models: ModelDirectory) -> list[str]:
    """Return the arguments of `sonoplane-train`. Its output is an unused directory beside `label_directory`.

    Args:
        label_directory: The labels to train on.
        anatomy_name: The anatomy whose plane models are trained, or None for the models of 2D images.
        models: The models to start from.
    """
    model_directory = str(resolve_model_directory(models))
    output_arguments = ["--out", str(_find_unused_directory(label_directory.parent))]
    if anatomy_name is None:
        return ["calipers", str(label_directory), "--models", model_directory, *output_arguments]
    plane_arguments = ["--anatomy", anatomy_name, "--start-from", model_directory]
    return ["planes", str(label_directory), *plane_arguments, *output_arguments]


def format_training_commands(label_directory: Path, anatomy_name: str | None, models: ModelDirectory) -> str:
    """Return the installation and training commands, for PowerShell on Windows and for a POSIX shell elsewhere."""
    quote_argument = _quote_for_powershell if os.name == "nt" else shlex.quote
    arguments = build_training_arguments(label_directory, anatomy_name, models)
    return f"{INSTALL_COMMAND}\nsonoplane-train {' '.join(map(quote_argument, arguments))}"


def _find_unused_directory(parent: Path) -> Path:
    """Return a path that does not exist, because training refuses the output directory of a run on other labels."""
    names = chain(["models"], (f"models-{number}" for number in count(2)))
    return next(parent / name for name in names if not os.path.lexists(parent / name))


def _quote_for_powershell(text: str) -> str:
    escaped = "".join(2 * character if character in _POWERSHELL_SINGLE_QUOTES else character for character in text)
    return f"'{escaped}'"
