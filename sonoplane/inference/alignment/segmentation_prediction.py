"""Running the localizer and the segmenter on a grid."""

from dataclasses import dataclass

import numpy as np

from sonoplane.core.geometry import build_affine
from sonoplane.core.volume import Volume
from sonoplane.inference.alignment.grids import (
    CROP_SHAPE,
    normalize_intensities,
)
from sonoplane.inference.arrays import compute_sigmoid
from sonoplane.inference.runtime import ModelSet


@dataclass(frozen=True)
class Prediction:
    """Network outputs for a grid that is centred on the origin of `frame`."""

    frame: np.ndarray
    masks: np.ndarray  # probabilities, shape (structure, z, y, x)
    heatmaps: np.ndarray  # probabilities at half resolution
    presence_logit: float

    @property
    def index_to_world(self) -> np.ndarray:
        return self.frame @ build_affine(np.eye(3), -(np.array(self.masks.shape[:0:-1]) - 1) / 2)


def predict_grid(
    model_set: ModelSet, network: str, frame: np.ndarray, intensities: np.ndarray, flip_axes: tuple[int, ...] = ()
) -> Prediction:
    """Run a network on a grid, flipped along `flip_axes`."""
    inputs = np.ascontiguousarray(normalize_intensities(np.flip(intensities, flip_axes)[None]), np.float32)
    masks, heatmaps, logits = model_set.run_network(network, inputs)
    masks, heatmaps = (np.flip(compute_sigmoid(values[0]), flip_axes) for values in (masks, heatmaps))
    return Prediction(frame, masks, heatmaps, float(logits[0]))


def run_segmenter(
    volume: Volume, model_set: ModelSet, frame: np.ndarray, mirrors: list[np.ndarray]
) -> list[Prediction]:
    """Segment a crop under each of `mirrors`, and mirror the outputs back."""
    crop = volume.sample_grid(frame, CROP_SHAPE)
    flip_axes = [tuple(-1 - int(axis) for axis in np.flatnonzero(np.diag(mirror) < 0)) for mirror in mirrors]
    return [predict_grid(model_set, "segmenter", frame, crop, axes) for axes in flip_axes]


def average_predictions(passes: list[Prediction]) -> Prediction:
    """Average predictions that share a frame."""
    return Prediction(
        passes[0].frame,
        np.mean([prediction.masks for prediction in passes], axis=0),
        np.mean([prediction.heatmaps for prediction in passes], axis=0),
        float(np.mean([prediction.presence_logit for prediction in passes])),
    )
