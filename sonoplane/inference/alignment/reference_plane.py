"""An estimate of a standard plane from the surrounding tissue, against which the agent's plane is checked."""

import numpy as np

from sonoplane.core.alignment import Alignment
from sonoplane.core.anatomy import Anatomy
from sonoplane.core.geometry import Plane, build_affine
from sonoplane.core.volume import Volume
from sonoplane.inference.alignment.midline import fit_midline
from sonoplane.inference.alignment.pose import detect_landmarks
from sonoplane.inference.runtime import ModelSet


def estimate_reference_plane(
    volume: Volume,
    anatomy: Anatomy,
    model_set: ModelSet,
    name: str,
    plane: Plane,
    alignment: Alignment,
    center: np.ndarray,
    scale_factor: float,
) -> Plane:
    """Map the anatomy's definition of a standard plane into the volume.

    Args:
        volume: The scan.
        anatomy: Its definition.
        model_set: The networks of `anatomy`.
        name: The name of the standard plane.
        plane: The agent's LPS plane. Without a segmentation, the pose that it implies starts a new dense pose fit.
        alignment: With a segmentation, its pose is used as it is.
        center: The organ's LPS centre, shape (3,).
        scale_factor: The organ's size relative to the atlas.

    Returns:
        The plane in LPS.
    """
    atlas_plane, pose = anatomy.planes[name], alignment.pose
    if alignment.segmentation is None:
        linear = (plane.to_frame(scale_factor) @ np.linalg.inv(atlas_plane.to_frame()))[:3, :3]
        pose = detect_landmarks(volume, anatomy, model_set, build_affine(linear, center))[0].pose
    return atlas_plane.transform(fit_midline(volume, anatomy, pose)[0] if anatomy.midline else pose)
