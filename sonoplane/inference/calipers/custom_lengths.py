"""The two-point lengths that an anatomy's `lengths` network detects on its standard planes."""

from collections.abc import Mapping

import numpy as np

from sonoplane.core.anatomy import Anatomy
from sonoplane.core.detection import LengthDetection
from sonoplane.core.geometry import Plane, transform_points
from sonoplane.core.views import VIEWS
from sonoplane.core.volume import Volume
from sonoplane.inference.arrays import compute_softmax, standardize_crops
from sonoplane.inference.runtime import ModelSet

SLICE_SHAPE = (1, 96, 96)
SLICE_WIDTH = 2.0  # in organ radii
HEATMAP_SIDE = 48
_HEATMAP_OFFSETS = (np.arange(HEATMAP_SIDE) - (HEATMAP_SIDE - 1) / 2) * SLICE_SHAPE[1] / HEATMAP_SIDE
HEATMAP_POINTS = np.array([[x, y, 0] for y in _HEATMAP_OFFSETS for x in _HEATMAP_OFFSETS])  # pixels from the centre


def list_custom_lengths(anatomy: Anatomy) -> list[str]:
    """List the measurements that neither a 2D view nor the mask provides, in the order of the network's outputs."""
    view_measurements = {plane_name: VIEWS[view_name].measurements for plane_name, view_name in anatomy.views.items()}
    mask_measurements = anatomy.cavity.measurements if anatomy.cavity else ()
    return [
        name
        for name, plane_name in anatomy.measurements.items()
        if name not in (*view_measurements.get(plane_name, ()), *mask_measurements)
    ]


def build_slice_frame(plane: Plane, anatomy: Anatomy, scale_factor: float) -> np.ndarray:
    """Build the 4 x 4 map from pixels about the centre of the network's input on `plane` to LPS."""
    return plane.to_frame(scale_factor * SLICE_WIDTH * anatomy.radius_mm / SLICE_SHAPE[1])


def sample_slices(volume: Volume, frames: list[np.ndarray], detail_mm: float | None = None) -> np.ndarray:
    """Sample a slice in each of `frames`. The result has shape (n, *SLICE_SHAPE)."""
    return np.stack([volume.sample_grid(frame, SLICE_SHAPE, detail_mm) for frame in frames])


def detect_custom_lengths(
    volume: Volume, anatomy: Anatomy, model_set: ModelSet, planes: Mapping[str, Plane], scale_factor: float
) -> dict[str, LengthDetection]:
    """Detect each custom length whose plane is among the LPS `planes`, which must be in canonical orientation."""
    detections = {}
    for index, name in enumerate(list_custom_lengths(anatomy)):
        if (plane_name := anatomy.measurements[name]) not in planes:
            continue
        frame = build_slice_frame(planes[plane_name], anatomy, scale_factor)
        logits = model_set.run_network("lengths", standardize_crops(sample_slices(volume, [frame])))[0][0]
        probabilities = compute_softmax(logits[2 * index : 2 * index + 2])
        endpoints = probabilities @ HEATMAP_POINTS
        variances = probabilities @ (HEATMAP_POINTS**2).sum(axis=1) - (endpoints**2).sum(axis=1)  # summed over x and y
        detections[name] = LengthDetection(transform_points(frame, endpoints), float(np.sqrt(variances.max() / 2)))
    return detections
