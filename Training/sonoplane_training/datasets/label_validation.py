"""Checks that the labels of a volume are consistent with the volume and with the anatomy."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from sonoplane.core.anatomy import Anatomy
from sonoplane.core.anatomy_loading import list_anatomies, load_anatomy
from sonoplane.core.atlas import fit_label_pose
from sonoplane.core.errors import InputError
from sonoplane.core.geometry import TO_LPS, build_affine, compute_scale_factor, transform_points
from sonoplane.core.labels import Labels
from sonoplane.core.plane_errors import compute_angle_deg
from sonoplane.core.volume import Volume
from sonoplane.inference.alignment.aligners import align_volume
from sonoplane.inference.alignment.pose import detect_landmarks
from sonoplane.inference.runtime import ModelSet, load_model_set
from sonoplane_training.network_names import ALIGNER_NETWORK_NAMES, list_missing_networks

MAX_LANDMARK_RESIDUAL = 0.35  # in organ radii, beyond three standard deviations of the landmark
MAX_PLANE_ANGLE_DEG = 50.0
MAX_PLANE_OFFSET = 0.6  # in organ radii
MIN_MASK_SIGNAL_FRACTION = 0.5
MAX_MASK_DISTANCE = 0.2  # from the landmarks, in organ radii
DECISIVE_LOGIT_MARGIN = 4.0
NEUTRAL_LOGIT = 1.0  # for landmarks inside the scan, without further evidence


def load_validation_models(anatomy: Anatomy, model_directory: Path | None) -> ModelSet | None:
    """Load a model set with a trained aligner for the landmarks of `anatomy`, or return None if there is none."""
    if anatomy.name not in list_anatomies(model_directory):
        return None
    trained_anatomy = load_anatomy(anatomy.name, model_directory)
    try:
        model_set = load_model_set(anatomy.name, model_directory)
    except InputError:
        return None
    if trained_anatomy.landmarks.keys() != anatomy.landmarks.keys() or model_set.aligner != anatomy.aligner:
        return None
    return None if list_missing_networks(model_set.directory, ALIGNER_NETWORK_NAMES[anatomy.aligner]) else model_set


def find_label_errors(
    volume: Volume, labels: Labels, coordinate_system: str, anatomy: Anatomy, model_set: ModelSet | None
) -> Iterator[str]:
    """Yield a message for each inconsistency in the labels of one volume.

    Args:
        volume: The labelled volume.
        labels: Its labels, in LPS.
        coordinate_system: "LPS" or "RAS", as the label file declares it.
        anatomy: The reference landmarks and planes.
        model_set: From `load_validation_models`. Without it, a wrong `coordinate_system` is detected less often.
    """
    if labels.segmentation and volume.has_signal(labels.segmentation.points).mean() < MIN_MASK_SIGNAL_FRACTION:
        yield "its mask lies outside the scan"
        return
    if not labels.landmarks:
        return
    score_landmarks = _score_against_segmentation if anatomy.structures else _score_with_dense_pose
    declared_logit, flipped_logit = score_landmarks(volume, labels, anatomy, model_set)
    if flipped_logit > max(declared_logit + DECISIVE_LOGIT_MARGIN, 0):
        likely_system = "LPS" if coordinate_system == "RAS" else "RAS"
        yield (
            f"its points fit the scan as {likely_system}, not as {coordinate_system}; "
            f'set "coordinate_system": "{likely_system}"'
        )
        return
    if declared_logit == -np.inf:
        yield (
            "its landmarks are far from its mask or outside the scan"
            if anatomy.structures
            else "a landmark lies outside the scan"
        )
    if set(anatomy.required_landmarks) <= labels.landmarks.keys():
        yield from _find_shape_errors(labels, anatomy)


def _find_shape_errors(labels: Labels, anatomy: Anatomy) -> Iterator[str]:
    """Compare the labelled landmarks and planes with those of the atlas."""
    landmarks = labels.landmarks
    excess_residuals_mm = anatomy.compute_residuals_mm(landmarks) - 3 * anatomy.get_landmark_stds_mm(landmarks)
    if excess_residuals_mm.max() > MAX_LANDMARK_RESIDUAL * anatomy.radius_mm:
        yield "its landmarks do not fit the atlas; a landmark is misplaced, or two are swapped"
        return
    to_atlas = np.linalg.inv(anatomy.fit_pose(landmarks))
    for name, plane in labels.planes.items():
        reference, labelled = anatomy.planes[name], plane.transform(to_atlas)
        if (
            compute_angle_deg(labelled, reference) > MAX_PLANE_ANGLE_DEG
            or abs(labelled.compute_signed_distance(reference.center)) > MAX_PLANE_OFFSET * anatomy.radius_mm
        ):
            yield f"its plane {name} is far from the position that its landmarks imply"


def _score_against_segmentation(
    volume: Volume, labels: Labels, anatomy: Anatomy, model_set: ModelSet | None
) -> tuple[float, float]:
    """Return the logits of the landmarks as declared and with x and y flipped. Some may be outside the scan."""
    required_points = [labels.landmarks[name] for name in anatomy.required_landmarks if name in labels.landmarks]
    if not required_points:
        return NEUTRAL_LOGIT, NEUTRAL_LOGIT
    segmentation = labels.segmentation
    if segmentation is None and model_set and (alignment := align_volume(volume, anatomy, model_set)):
        segmentation = alignment.segmentation

    def compute_logit(points: np.ndarray) -> float:
        if segmentation:
            distances_mm = np.linalg.norm(segmentation.points[:, None] - points, axis=2).min(axis=0)
            if np.median(distances_mm) < MAX_MASK_DISTANCE * anatomy.radius_mm:
                return 2 * DECISIVE_LOGIT_MARGIN
        return NEUTRAL_LOGIT if labels.segmentation is None and volume.has_signal(points).any() else -np.inf

    return compute_logit(np.array(required_points)), compute_logit(transform_points(TO_LPS["RAS"], required_points))


def _score_with_dense_pose(
    volume: Volume, labels: Labels, anatomy: Anatomy, model_set: ModelSet | None
) -> tuple[float, float]:
    """Return the logits of the organ at the landmarks as declared and with x and y flipped."""

    def compute_logit(candidate: Labels) -> float:
        pose = fit_label_pose(candidate, anatomy)
        grid_axes = np.eye(3) * 0.1 * anatomy.radius_mm * compute_scale_factor(pose)
        if not all(volume.sample_grid(build_affine(grid_axes, point), (5, 5, 5)).any() for point in candidate.points):
            return -np.inf
        return detect_landmarks(volume, anatomy, model_set, pose)[0].logit if model_set else NEUTRAL_LOGIT

    return compute_logit(labels), compute_logit(labels.transform(TO_LPS["RAS"]))
