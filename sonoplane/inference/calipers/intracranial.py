"""The calipers of structures inside the head: detected on the whole head, then refined on a detail crop of each."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sonoplane.core.detection import ContourDetection, IntracranialDetection
from sonoplane.core.ellipse import build_rotation_2d
from sonoplane.core.views import QUANTITIES
from sonoplane.inference.calipers.heatmaps import ALL_FLIPS, predict_heatmaps
from sonoplane.inference.calipers.sampling import ImageCrop, SamplingGrid
from sonoplane.inference.runtime import ModelSet

REFINEMENT_COUNT = 2


def detect_intracranial_candidates(
    model_set: ModelSet, image_crop: ImageCrop, head: ContourDetection, names: Sequence[str]
) -> dict[str, IntracranialDetection]:
    """Return the highest heatmap peaks on the whole `head` for each caliper of `names`, however low they are."""
    grid = SamplingGrid.from_head(head.contour, head.angle)
    heatmaps = predict_heatmaps(model_set, "overview", image_crop, grid, ALL_FLIPS)
    row_count = heatmaps.grid.shape[0]
    is_upper_half, candidates = np.arange(row_count)[:, None] < row_count / 2, {}
    for name in names:
        # Both endpoints on a paired structure must lie in the same hemisphere: that with the higher peaks.
        search_masks: list[np.ndarray | bool] = (
            [is_upper_half, ~is_upper_half] if QUANTITIES[name].is_paired else [True]
        )
        peaks = (heatmaps.find_separate_endpoints(name, search_mask) for search_mask in search_masks)
        endpoints, peak_height = max(peaks, key=lambda peak: peak[1])
        reference_direction = build_rotation_2d(head.angle) @ model_set.get_setting("overview", "pairs", name)
        candidates[name] = IntracranialDetection(endpoints, peak_height, reference_direction)
    return candidates


def refine_intracranial_caliper(
    model_set: ModelSet, image_crop: ImageCrop, head: ContourDetection, name: str, candidate: IntracranialDetection
) -> IntracranialDetection:
    """Refine the `candidate` for the caliper `name` on detail crops that are centred on it."""
    endpoints = candidate.endpoints
    for _ in range(REFINEMENT_COUNT):
        grid = SamplingGrid.from_caliper(endpoints, head.contour.radius)
        heatmaps = predict_heatmaps(model_set, "detail", image_crop, grid, ALL_FLIPS)
        endpoints, peak_height = heatmaps.find_separate_endpoints(name)
    return replace(candidate, endpoints=endpoints, peak_height=np.sqrt(candidate.peak_height * peak_height))
