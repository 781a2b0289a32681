"""The dense pose aligner: the localizer, the pose search, the landmark detector and the midline fit, in sequence."""

import numpy as np

from sonoplane.core.alignment import Alignment, DensePoseEvidence
from sonoplane.core.anatomy import DEFAULT_LANDMARK_STD, Anatomy
from sonoplane.core.geometry import compute_rotation_angle_deg, transform_points
from sonoplane.core.volume import Volume
from sonoplane.inference.alignment.localizer import localize_organ
from sonoplane.inference.alignment.midline import fit_midline
from sonoplane.inference.alignment.pose import detect_landmarks, search_pose
from sonoplane.inference.runtime import ModelSet

PEAK_STD = DEFAULT_LANDMARK_STD  # the error of a heatmap peak, in organ radii
MAX_PEAK_DISTANCE = 5  # from the atlas position, in standard deviations of the landmark; further peaks are outliers


def align_volume(volume: Volume, anatomy: Anatomy, model_set: ModelSet) -> Alignment | None:
    """Register the atlas of `anatomy` to `volume`. Returns None if the organ is not in the volume."""
    initial_pose = localize_organ(volume, anatomy, model_set)
    if initial_pose is None:
        return None
    coarse = search_pose(volume, anatomy, model_set, initial_pose)
    fine, _ = detect_landmarks(volume, anatomy, model_set, coarse.pose)
    fine, peaks = detect_landmarks(volume, anatomy, model_set, fine.pose)
    logit = (coarse.logit + fine.logit) / 2
    # Real tissue outside the training distribution can give a positive logit, though far below that of the organ.
    if not logit > max(0, model_set.get_setting("found_fraction") * model_set.reference_fit["logit"]):
        return None

    pose, symmetry = fit_midline(volume, anatomy, fine.pose) if anatomy.midline else (fine.pose, None)
    disagreement_deg = max(
        compute_rotation_angle_deg(coarse.pose, fine.pose), compute_rotation_angle_deg(fine.pose, pose)
    )
    evidence = DensePoseEvidence(logit, fine.error_mm, disagreement_deg, symmetry)
    return Alignment(pose, _fuse_landmarks(anatomy, pose, peaks), evidence)


def _fuse_landmarks(anatomy: Anatomy, pose: np.ndarray, peaks: np.ndarray) -> dict[str, np.ndarray]:
    """Average each LPS peak with its atlas position. The more a landmark varies, the more weight its peak has."""
    atlas_peaks = transform_points(np.linalg.inv(pose), peaks)
    if anatomy.midline:
        # Midline landmarks constrain the lateral tilt only weakly, so they are projected onto the fitted midline.
        atlas_peaks[anatomy.points[:, 0] == 0, 0] = 0
    offsets, stds_mm = atlas_peaks - anatomy.points, anatomy.landmark_stds_mm
    weights = 1 / (1 + (PEAK_STD * anatomy.radius_mm / stds_mm) ** 2)
    weights *= np.exp(-((np.linalg.norm(offsets, axis=1) / (MAX_PEAK_DISTANCE * stds_mm)) ** 4))
    landmarks = transform_points(pose, anatomy.points + weights[:, None] * offsets)
    return dict(zip(anatomy.landmarks, landmarks, strict=True))
