"""The status rules of a segmented result. The thresholds were set on validation cases."""

from collections.abc import Mapping

import numpy as np

from sonoplane.core.alignment import SegmentationEvidence
from sonoplane.core.anatomy import Anatomy
from sonoplane.core.filters import label_components
from sonoplane.core.geometry import build_affine, normalize_vectors
from sonoplane.core.reasons import Reason, ReasonCode
from sonoplane.core.segmentation import Segmentation
from sonoplane.core.volume import Volume

MIN_PRESENCE_LOGIT = 10.0
MIN_PASS_DICE = 0.94
MAX_PASS_DISAGREEMENT_DEG = 4.5
MIN_CORNER_MARGIN = 0.07
MIN_PEAK_PROBABILITY = 0.12
MAX_PEAK_DISTANCE_MM = 3.0  # atlas millimetres
MIN_FLATNESS = 1.45  # the ratio of the mask's two smaller standard deviations; at 1, its plane is undefined
EDGE_RADIUS_MM = 2.0  # atlas millimetres
MAX_OUTSIDE_FRACTION = 0.04  # of the neighbourhood of a point that is not at the edge of the scan
MAX_TRUNCATED_FRACTION = 0.03  # of the mask's voxels that lie at the edge of the scan, for its volume to be given
MAX_FLUID_FRACTION, FLUID_INTENSITY = 0.2, 0.25  # the intensity is a fraction of that of the cavity's brighter voxels
WALL_DISTANCE_RANGE = (0.55, 1.7)  # of an optional landmark from the nearest required one, relative to the atlas
_NEIGHBOUR_DIRECTIONS = normalize_vectors(
    [offset for offset in np.array(list(np.ndindex(3, 3, 3))) - 1 if offset.any()]
)


def check_evidence(evidence: SegmentationEvidence, anatomy: Anatomy) -> list[Reason]:
    """Return the reasons for review that follow from the networks' outputs."""
    structure, reasons = " and ".join(anatomy.structures), []
    if evidence.presence_logit < MIN_PRESENCE_LOGIT or evidence.candidate_index > 0:
        reasons.append(Reason(ReasonCode.ORGAN_UNCERTAIN, values={"organ": anatomy.organ}))
    if evidence.pass_dice < MIN_PASS_DICE:
        reasons.append(Reason(ReasonCode.MASKS_DISAGREE, values={"structure": structure, "dice": evidence.pass_dice}))
    if evidence.pass_disagreement_deg > MAX_PASS_DISAGREEMENT_DEG:
        reasons.append(Reason(ReasonCode.MIRRORED_POSES_DISAGREE, values={"angle_deg": evidence.pass_disagreement_deg}))
    if (
        evidence.corner_margin < MIN_CORNER_MARGIN
        or evidence.peak_probability < MIN_PEAK_PROBABILITY
        or evidence.peak_distance_mm > MAX_PEAK_DISTANCE_MM
    ):
        reasons.append(Reason(ReasonCode.CORNER_UNCERTAIN, values={"structure": structure}))
    return reasons


def check_mask(
    volume: Volume, anatomy: Anatomy, mask: Segmentation, landmarks: Mapping[str, np.ndarray], scale_factor: float
) -> list[Reason]:
    """Return the reasons for review that follow from a cavity's shape and its position in the scan."""
    if anatomy.cavity is None:
        return []
    reasons, variances = [], np.linalg.eigvalsh(np.cov(mask.points.T))
    if variances[1] < MIN_FLATNESS**2 * variances[0]:
        reasons.append(Reason(ReasonCode.CAVITY_NOT_FLAT, values={"plane": anatomy.cavity.coronal_plane}))
    component_sizes = np.sort(np.bincount(label_components(mask.labels > 0).ravel())[1:])
    if component_sizes[:-1].sum() > 0.1 * component_sizes[-1]:
        reasons.append(Reason(ReasonCode.CAVITY_FRAGMENTED))
    if is_at_scan_edge(volume, np.array([landmarks[name] for name in anatomy.cavity.horns]), scale_factor).any():
        reasons.append(Reason(ReasonCode.HORN_TRUNCATED))
    return reasons


def is_at_scan_edge(volume: Volume, points: np.ndarray, scale_factor: float) -> np.ndarray:
    """Return, for LPS `points` of shape (n, 3), whether the scan ends within `EDGE_RADIUS_MM` of each.

    A direction counts only if it has no signal further out too, which tells the edge from a dark speckle.
    """
    offsets = EDGE_RADIUS_MM * scale_factor * np.multiply.outer([1, 1.5, 2, 3, 4], _NEIGHBOUR_DIRECTIONS)
    neighbours = points[:, None, None] + offsets
    has_signal = volume.has_signal(neighbours.reshape(-1, 3)).reshape(neighbours.shape[:3])
    return (~has_signal.any(axis=1)).mean(axis=1) > MAX_OUTSIDE_FRACTION


def find_omission_reason(
    volume: Volume, mask: Segmentation, method: str, points: np.ndarray | None, scale_factor: float
) -> Reason | None:
    """Return why a length of the cavity cannot be given, or None. `points` is its LPS path, shape (n, 3)."""
    if points is None:
        return Reason(ReasonCode.MIDLINE_BROKEN)
    if is_at_scan_edge(volume, points[[0, -1]], scale_factor).any():
        return Reason(ReasonCode.ENDPOINT_TRUNCATED)
    if method == "thickness" and _crosses_fluid(volume, mask, points):
        return Reason(ReasonCode.CAVITY_FLUID)
    return None


def check_volumes(volume: Volume, mask: Segmentation, scale_factor: float) -> dict[str, Reason]:
    """Return, by structure, why its volume cannot be given."""
    points = mask.points[:: max(1, len(mask.points) // 500)]
    if is_at_scan_edge(volume, points, scale_factor).mean() <= MAX_TRUNCATED_FRACTION:
        return {}
    return dict.fromkeys(mask.structures, Reason(ReasonCode.STRUCTURE_TRUNCATED))


def select_visible_landmarks(
    volume: Volume, anatomy: Anatomy, landmarks: Mapping[str, np.ndarray], scale_factor: float
) -> dict[str, np.ndarray]:
    """Drop each optional landmark that is at the edge of the scan, or implausibly far from the other landmarks."""

    def compute_distance(positions: Mapping[str, np.ndarray], name: str) -> float:
        return min(float(np.linalg.norm(positions[name] - positions[other])) for other in anatomy.required_landmarks)

    def is_visible(name: str) -> bool:
        ratio = compute_distance(landmarks, name) / compute_distance(anatomy.landmarks, name) / scale_factor
        is_plausible = WALL_DISTANCE_RANGE[0] <= ratio <= WALL_DISTANCE_RANGE[1]
        return is_plausible and not is_at_scan_edge(volume, landmarks[name][None], 1.5 * scale_factor)[0]

    return {
        name: point for name, point in landmarks.items() if name not in anatomy.optional_landmarks or is_visible(name)
    }


def _crosses_fluid(volume: Volume, mask: Segmentation, endpoints: np.ndarray) -> bool:
    """Return whether much of a line is far darker than the cavity's tissue."""
    span = endpoints[1] - endpoints[0]
    step_mm = float(np.linalg.norm(span)) / 16
    axes = np.linalg.svd(span[None])[2].T * step_mm
    profile = volume.sample_grid(build_affine(axes, endpoints.mean(axis=0)), (5, 5, 16)).mean(axis=(0, 1))
    surroundings = volume.sample_grid(build_affine(axes * 4, mask.points.mean(axis=0)), (12, 12, 12))
    return bool(np.mean(profile < FLUID_INTENSITY * np.percentile(surroundings, 60)) > MAX_FLUID_FRACTION)
