"""The networks that a model set needs. A run with `--stages` can leave a set incomplete."""

from collections.abc import Iterable
from pathlib import Path

from sonoplane.core.model_directory import DENSE_POSE_ALIGNER, SEGMENTATION_ALIGNER

ALIGNER_NETWORK_NAMES = {
    DENSE_POSE_ALIGNER: ("finder", "pose", "landmarks"),
    SEGMENTATION_ALIGNER: ("localizer", "segmenter"),
}


def list_missing_networks(model_set_directory: Path, names: Iterable[str]) -> list[str]:
    """Return those of `names` that have no ONNX file in the model set."""
    return [name for name in names if not (model_set_directory / f"{name}.onnx").exists()]
