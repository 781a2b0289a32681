"""A synthetic anatomy that SonoPlane does not ship: an ellipsoid with three bright landmarks."""

import json

import numpy as np
import SimpleITK as sitk

from sonoplane.core.geometry import Plane, build_affine, sample_rotation, transform_points

PEAR_LANDMARKS = {"stalk": [0, 0, 14], "left_pip": [-9, 0, -4], "right_pip": [8, 5, -4]}
PEAR_DEFINITION = {
    "semi_axes_mm": [16, 16, 20],
    "landmarks": {name: {} for name in PEAR_LANDMARKS},
    "planes": {"waist": {}},
    "measurements": {"core": "waist"},
}


def write_pear_scan(path, seed, **fields):
    """Write a scan at a random pose and its label file, which also gets `fields`. Return the label without them."""
    rng = np.random.default_rng(seed)
    pose = build_affine(rng.uniform(0.9, 1.1) * sample_rotation(rng), rng.uniform(25, 35, 3))
    grid = transform_points(np.linalg.inv(pose), 1.5 * np.moveaxis(np.indices((40, 40, 40))[::-1], 0, -1))
    is_inside = np.linalg.norm(grid / PEAR_DEFINITION["semi_axes_mm"], axis=-1) < 1
    voxels = 80.0 * is_inside + rng.uniform(5, 20, grid.shape[:3])
    voxels += sum(120 * (np.linalg.norm(grid - position, axis=-1) < 3) for position in PEAR_LANDMARKS.values())
    image = sitk.GetImageFromArray(voxels.astype(np.uint8))
    image.SetSpacing((1.5, 1.5, 1.5))
    sitk.WriteImage(image, str(path))
    label = {
        "landmarks": {name: transform_points(pose, position).tolist() for name, position in PEAR_LANDMARKS.items()},
        "planes": {"waist": Plane.from_frame(pose).to_dict()},
        "measurements": {"core": {"points": transform_points(pose, [[-5, 0, 0], [5, 0, 0]]).tolist()}},
    }
    path.with_suffix(".json").write_text(json.dumps(label | fields))
    return label
