"""The layout of a model directory: a subdirectory per model set, with ONNX networks and a manifest."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

from sonoplane.core.json_files import read_json

SHIPPED_MODEL_DIRECTORY = Path(__file__).parents[1] / "data" / "models"
MANIFEST_FILE_NAME = "model.json"
DEFINITION_FILE_NAME = "anatomy.json"  # optional; adds an anatomy or replaces a shipped definition
DENSE_POSE_ALIGNER, SEGMENTATION_ALIGNER = "dense_pose", "segmentation"  # the values of the setting `aligner`

ModelDirectory: TypeAlias = str | os.PathLike[str] | None  # None selects the shipped models


def resolve_model_directory(models: ModelDirectory) -> Path:
    """Return the absolute path of `models`, or the shipped model directory for None."""
    return SHIPPED_MODEL_DIRECTORY if models is None else Path(models).resolve()


def get_aligner(settings: Mapping[str, Any]) -> str:
    """Return the aligner that the `settings` of a manifest select."""
    return settings.get("aligner", DENSE_POSE_ALIGNER)


def read_aligner(model_set_directory: Path) -> str:
    """Read the aligner of a model set. The manifest is validated only when its networks are loaded."""
    settings = read_json(model_set_directory / MANIFEST_FILE_NAME).get("settings")
    return get_aligner(settings if isinstance(settings, dict) else {})
