"""The status rules for the registration of an atlas to a volume, from detected or given landmarks."""

from collections.abc import Mapping

import numpy as np

from sonoplane.core.alignment import Alignment, DensePoseEvidence
from sonoplane.core.anatomy import DEFAULT_LANDMARK_STD, Anatomy
from sonoplane.core.geometry import build_affine, compute_rotation_angle_deg, compute_scale_factor
from sonoplane.core.reasons import LANDMARKS_SUBJECT, Reason, ReasonCode
from sonoplane.core.volume import Volume

# A fit is compared with the model set's reference fit, because organs differ in how closely they follow their atlas.
# A shadow that rotates a head's pose lowers the logit by a quarter. The absolute bounds apply to weak model sets.
MIN_LOGIT_FRACTION, MIN_LOGIT = 0.74, 4.5
EXTRA_FIT_ERROR, MAX_FIT_ERROR = 0.031, 0.07  # in organ radii
MAX_POSE_DISAGREEMENT_DEG = 14.0  # the coarse pose follows the contour, which may tilt 10 degrees against the interior
MIN_SYMMETRY = 0.25
MAX_MISSING_FRACTION = 0.15
MAX_LANDMARK_RESIDUAL = 0.1 / DEFAULT_LANDMARK_STD  # in standard deviations of the landmark
MAX_LANDMARK_ROTATION_DEG = 20.0
MAX_LANDMARK_SHIFT = 0.25  # in organ radii
_COVERAGE_GRID_SIDE = 24


def explain_missing_organ(anatomy: Anatomy, *, is_simulated_only: bool) -> list[Reason]:
    """Return the reasons of a `not-found` volume."""
    reasons = [Reason(ReasonCode.ORGAN_NOT_IN_VOLUME, values={"organ": anatomy.organ})]
    return [*reasons, Reason(ReasonCode.SIMULATED_DETECTOR)] if is_simulated_only else reasons


def check_training_data(anatomy: Anatomy, *, is_simulated_only: bool, uses_detector: bool = True) -> list[Reason]:
    """Return a reason if the model set was trained on simulated scans alone."""
    code = ReasonCode.SIMULATED_MODELS if uses_detector else ReasonCode.SIMULATED_ATLAS
    return [Reason(code, values={"organ": anatomy.organ})] if is_simulated_only else []


def check_dense_pose(evidence: DensePoseEvidence, anatomy: Anatomy, reference_fit: Mapping[str, float]) -> list[Reason]:
    """Return the reasons to review a dense pose fit. `reference_fit` is the model set's `usual_fit` setting."""
    reasons = []
    if evidence.logit < max(MIN_LOGIT_FRACTION * reference_fit["logit"], MIN_LOGIT):
        reasons.append(Reason(ReasonCode.ORGAN_UNCERTAIN, values={"organ": anatomy.organ}))
    if evidence.error_mm / anatomy.radius_mm > min(np.hypot(reference_fit["error"], EXTRA_FIT_ERROR), MAX_FIT_ERROR):
        reasons.append(Reason(ReasonCode.ATLAS_FIT_POOR, values={"organ": anatomy.organ}))
    if evidence.disagreement_deg > MAX_POSE_DISAGREEMENT_DEG:
        reasons.append(Reason(ReasonCode.POSES_DISAGREE, values={"angle_deg": evidence.disagreement_deg}))
    if evidence.symmetry is not None and evidence.symmetry < MIN_SYMMETRY:
        reasons.append(Reason(ReasonCode.MIDLINE_UNCERTAIN))
    return reasons


def check_coverage(volume: Volume, anatomy: Anatomy, pose: np.ndarray) -> list[Reason]:
    """Return a reason if much of the organ's ellipsoid has no signal. `pose` maps atlas space to LPS."""
    side = _COVERAGE_GRID_SIDE
    intensities = volume.sample_grid(pose @ build_affine(np.diag(2 * anatomy.semi_axes_mm / side)), (side,) * 3)
    is_inside = np.linalg.norm(np.indices(intensities.shape) - (side - 1) / 2, axis=0) < side / 2
    if (missing_fraction := float(np.mean(intensities[is_inside] == 0))) > MAX_MISSING_FRACTION:
        return [Reason(ReasonCode.ORGAN_TRUNCATED, values={"percent": 100 * missing_fraction, "organ": anatomy.organ})]
    return []


def check_landmark_shape(anatomy: Anatomy, landmarks: Mapping[str, np.ndarray]) -> list[Reason]:
    """Return a reason if a user's LPS `landmarks` do not have the shape of the atlas's."""
    max_residuals_mm = MAX_LANDMARK_RESIDUAL * anatomy.get_landmark_stds_mm(landmarks)
    is_atypical = np.any(anatomy.compute_residuals_mm(landmarks) > max_residuals_mm)
    return [Reason(ReasonCode.LANDMARKS_ATYPICAL, LANDMARKS_SUBJECT)] if is_atypical else []


def check_landmark_agreement(
    anatomy: Anatomy, landmarks: Mapping[str, np.ndarray], alignment: Alignment | None
) -> list[Reason]:
    """Return a reason unless a user's LPS `landmarks` are near the detected ones, under some symmetry."""
    if alignment is None:
        return [Reason(ReasonCode.LANDMARKS_UNVERIFIED, LANDMARKS_SUBJECT, {"organ": anatomy.organ})]
    names = list(anatomy.landmarks)
    for symmetry in anatomy.rotational_symmetries:
        indices = dict(zip(names, anatomy.match_symmetric_landmarks(symmetry), strict=True))
        points = {name: landmarks[names[indices[name]]] for name in anatomy.required_landmarks}
        pose = anatomy.fit_pose(points)
        shift_mm = max(np.linalg.norm(point - alignment.landmarks[name]) for name, point in points.items())
        is_near = shift_mm <= MAX_LANDMARK_SHIFT * compute_scale_factor(pose) * anatomy.radius_mm
        if is_near and compute_rotation_angle_deg(pose, alignment.pose) <= MAX_LANDMARK_ROTATION_DEG:
            return []
    return [Reason(ReasonCode.LANDMARKS_DISAGREE, LANDMARKS_SUBJECT)]
