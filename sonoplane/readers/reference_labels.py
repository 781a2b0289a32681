"""Labels for training and evaluation: a label document, its mask, and the geometry that follows from the mask."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sonoplane.core.anatomy import Anatomy
from sonoplane.core.cavity import compute_opposite_sides, find_corners, fit_plane, match_corners
from sonoplane.core.errors import InputError
from sonoplane.core.label_parsing import parse_labels, parse_vector
from sonoplane.core.labels import Labels
from sonoplane.core.segmentation import MIN_POINT_COUNT, Segmentation
from sonoplane.readers.masks import read_mask

# Without a probe position, the tip is opposite the shortest side if that is shorter than the others by this fraction
# of their mean. On the UterUS masks, the margin of an incorrect corner is at most 0.11.
MIN_SIDE_MARGIN = 0.15


def read_reference_labels(document: Mapping[str, Any], path: Path, anatomy: Anatomy) -> Labels:
    """Read the labels of a scan. For an anatomy that is segmented, any landmark may be missing.

    Args:
        document: The JSON object of a label file.
        path: That file, which error messages name and relative mask paths start from.
        anatomy: The definition of the labelled anatomy.

    Returns:
        Labels in LPS millimetres. The cavity's corners and planes come from the mask where the document has none.
    """
    if not anatomy.structures:
        return parse_labels(document, str(path), anatomy, anatomy.required_landmarks)
    labels = parse_labels(document, str(path), anatomy, required_landmarks=())
    if not document.get("segmentation"):
        if not labels.landmarks and document.get("status") != "not-found":
            raise InputError(f"{path}: has neither a landmark of {anatomy.name} nor a segmentation")
        return labels
    try:
        labels = replace(labels, segmentation=_read_segmentation(document["segmentation"], path.parent, anatomy))
        return _derive_cavity_geometry(labels, document, anatomy)
    except InputError as error:
        raise InputError(str(error) if str(path) in str(error) else f"{path}: {error}") from None


def _read_segmentation(value: Any, directory: Path, anatomy: Anatomy) -> Segmentation:
    """Read the `segmentation` field, which is a path or an embedded mask."""
    try:
        is_path = isinstance(value, str)
        segmentation = read_mask(directory / value, anatomy.structures) if is_path else Segmentation.from_dict(value)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"segmentation must be a file name or an embedded mask ({error!r})") from None
    if len(segmentation.points) < MIN_POINT_COUNT:
        raise InputError(f"the mask has {len(segmentation.points)} voxels; expected at least {MIN_POINT_COUNT}")
    return segmentation


def _derive_cavity_geometry(labels: Labels, document: Mapping[str, Any], anatomy: Anatomy) -> Labels:
    """Add the missing corners and planes. If the corners are ambiguous, add the coronal plane only."""
    cavity = anatomy.cavity
    if cavity is None or labels.segmentation is None:
        return labels
    points = labels.segmentation.points
    corners = _order_corners(find_corners(points), labels, document, anatomy)
    if corners is None:
        return replace(labels, planes={cavity.coronal_plane: fit_plane(points)} | labels.planes)
    landmarks = anatomy.order_landmarks(dict(zip(cavity.corners, corners, strict=True)) | labels.landmarks)
    planes = anatomy.fit_planes(anatomy.fit_pose(landmarks, points))
    planes = {name: plane.center_on(points.mean(axis=0)) for name, plane in planes.items()}
    return replace(labels, landmarks=landmarks, planes=planes | labels.planes)


def _order_corners(
    corners: np.ndarray, labels: Labels, document: Mapping[str, Any], anatomy: Anatomy
) -> np.ndarray | None:
    """Order the mask's corners as two horns and the tip, or return None if that is ambiguous."""
    assert anatomy.cavity
    landmarks = labels.landmarks
    reference = np.array([landmarks.get(name, np.full(3, np.nan)) for name in anatomy.cavity.corners])
    if anatomy.cavity.tip not in landmarks and not set(anatomy.cavity.horns) <= landmarks.keys():
        if not document.get("derive_landmarks", True):
            return None
        costs = compute_opposite_sides(corners)
        if "probe_position" in document:
            costs += np.linalg.norm(corners - parse_vector(document["probe_position"], "probe_position"), axis=1)
        elif np.diff(np.sort(costs))[0] < MIN_SIDE_MARGIN * costs.mean():
            return None
        reference[2] = corners[costs.argmin()]
    return match_corners(corners, reference)
