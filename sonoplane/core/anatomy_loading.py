"""Discovery and loading of anatomy definitions, from the package data and from a model directory."""

from pathlib import Path

from sonoplane.core.anatomy import Anatomy
from sonoplane.core.anatomy_parsing import parse_anatomy
from sonoplane.core.errors import InputError
from sonoplane.core.json_files import read_json
from sonoplane.core.model_directory import (
    DEFINITION_FILE_NAME,
    DENSE_POSE_ALIGNER,
    MANIFEST_FILE_NAME,
    ModelDirectory,
    read_aligner,
)
from sonoplane.core.names import normalize_name

SHIPPED_DEFINITION_DIRECTORY = Path(__file__).parents[1] / "data" / "anatomies"
# Variants of the segmented anatomies, for model sets that are trained on landmarks alone.
_DENSE_POSE_DEFINITION_DIRECTORY = SHIPPED_DEFINITION_DIRECTORY / DENSE_POSE_ALIGNER


def list_anatomies(models: ModelDirectory = None) -> dict[str, Path]:
    """Return the definition file of each anatomy. Definitions in `models` extend or replace the shipped ones."""
    shipped_paths = sorted(SHIPPED_DEFINITION_DIRECTORY.glob("*.json"))
    custom_paths = [] if models is None else sorted(Path(models).glob(f"*/{DEFINITION_FILE_NAME}"))
    return {path.stem: path for path in shipped_paths} | {path.parent.name: path for path in custom_paths}


def resolve_anatomy_name(text: str, models: ModelDirectory = None) -> str:
    """Return the name of the anatomy that matches `text`, ignoring case and separators, or raise an InputError."""
    names = list_anatomies(models)
    for name in names:
        if normalize_name(name) == normalize_name(str(text)):
            return name
    raise InputError(f"unknown anatomy {text!r}: choose from {', '.join(names)}")


def load_anatomy(name: str, models: ModelDirectory = None) -> Anatomy:
    """Load the definition of an anatomy that matches its model set in `models`.

    Raises:
        InputError: If `name` is unknown or its definition is invalid.
    """
    name = resolve_anatomy_name(name, models)
    path = list_anatomies(models)[name]
    if path.parent == SHIPPED_DEFINITION_DIRECTORY and models is not None and _is_dense_pose_set(Path(models) / name):
        return load_dense_pose_anatomy(name)
    return parse_anatomy(name, read_json(path), path)


def load_dense_pose_anatomy(name: str) -> Anatomy:
    """Load the shipped definition of `name` for a model set that does not segment."""
    path = _DENSE_POSE_DEFINITION_DIRECTORY / f"{name}.json"
    return parse_anatomy(name, read_json(path), path) if path.exists() else load_anatomy(name)


def _is_dense_pose_set(directory: Path) -> bool:
    return (directory / MANIFEST_FILE_NAME).exists() and read_aligner(directory) == DENSE_POSE_ALIGNER
