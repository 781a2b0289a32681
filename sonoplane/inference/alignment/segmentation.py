"""The segmentation aligner: a localizer U-Net on the whole volume, then a segmenter U-Net on aligned crops.

Both networks predict masks and landmark heatmaps. The landmarks register the atlas, and the mask refines the pose.
"""

import numpy as np

from sonoplane.core.alignment import Alignment, SegmentationEvidence
from sonoplane.core.anatomy import Anatomy
from sonoplane.core.geometry import compute_rotation_angle_deg, compute_scale_factor
from sonoplane.core.segmentation import MIN_POINT_COUNT, rasterize_masks
from sonoplane.core.volume import Volume
from sonoplane.inference.alignment.segmentation_geometry import MASK_THRESHOLD, Estimate, estimate_geometry
from sonoplane.inference.alignment.segmentation_prediction import Prediction, average_predictions, run_segmenter
from sonoplane.inference.alignment.segmentation_search import SearchOutcome, search_organ
from sonoplane.inference.runtime import ModelSet

DETECTION_LOGIT = 5.0
# A bright, flat structure of another organ can pass the logit, but has unclear corners.
DETECTION_PEAK_PROBABILITY = 0.3
OPTIONAL_PEAK_PROBABILITY = 0.5


def align_volume(volume: Volume, anatomy: Anatomy, model_set: ModelSet) -> Alignment | None:
    """Segment `volume` and register the atlas of `anatomy` to it. Returns None if the organ is not in the volume."""
    outcome = search_organ(volume, anatomy, model_set)
    if outcome is None:
        return None
    passes = run_segmenter(volume, model_set, outcome.refined.crop_frame, anatomy.rotational_symmetries)
    mean = average_predictions(passes)
    final = estimate_geometry(mean, anatomy) if mean.presence_logit > DETECTION_LOGIT else None
    if final is None or final.peak_probability < DETECTION_PEAK_PROBABILITY:
        return None

    # Background voxels keep their sub-threshold probabilities, which interpolation needs at the boundary.
    masks = np.where((mean.masks > MASK_THRESHOLD) & ~final.foreground, np.float32(0), mean.masks)
    soft_masks = {name: Volume(mask, mean.index_to_world) for name, mask in zip(anatomy.structures, masks, strict=True)}
    segmentation = rasterize_masks(soft_masks, MASK_THRESHOLD, volume)
    if len(segmentation.points) < MIN_POINT_COUNT:
        return None
    optional = {
        name: peak.position
        for name, peak in outcome.coarse.peaks.items()
        if name in anatomy.optional_landmarks and peak.probability > OPTIONAL_PEAK_PROBABILITY
    }
    landmarks = anatomy.order_landmarks(final.landmarks | optional)
    evidence = _collect_evidence(anatomy, passes, mean, final, outcome)
    return Alignment(final.pose, landmarks, evidence, anatomy.fit_planes(final.pose), segmentation)


def _collect_evidence(
    anatomy: Anatomy, passes: list[Prediction], mean: Prediction, final: Estimate, outcome: SearchOutcome
) -> SegmentationEvidence:
    """Compare the final estimate with each pass."""

    def compute_rotation_deg(estimate: Estimate | None) -> float:
        if estimate is None:
            return 180.0
        return min(
            compute_rotation_angle_deg(estimate.pose @ symmetry, final.pose)
            for symmetry in anatomy.rotational_symmetries
        )

    estimates = [estimate_geometry(prediction, anatomy) for prediction in passes]
    overlaps = [
        2 * np.count_nonzero(estimate.foreground & final.foreground) / (len(estimate.points) + len(final.points))
        for estimate in estimates
        if estimate
    ]
    landmarks = np.array(list(final.landmarks.values()))
    peaks = [final.peaks[name] for name in final.landmarks]
    distances = [np.linalg.norm(landmarks - peak.position, axis=1).min() for peak in peaks]
    return SegmentationEvidence(
        presence_logit=mean.presence_logit,
        pass_dice=min(overlaps) if len(overlaps) == len(passes) else 0.0,
        pass_disagreement_deg=max(map(compute_rotation_deg, estimates)),
        corner_margin=outcome.corner_margin,
        candidate_index=outcome.candidate_index,
        peak_probability=min(peak.probability for peak in peaks),
        peak_distance_mm=float(max(distances)) / compute_scale_factor(final.pose),
    )
