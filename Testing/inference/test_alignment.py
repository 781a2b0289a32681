"""The geometric steps of the dense pose aligner."""

import numpy as np

from sonoplane.core.atlas import fit_label_pose
from sonoplane.core.geometry import build_affine, build_rotation
from sonoplane.core.plane_errors import compute_angle_deg
from sonoplane.inference.alignment.midline import fit_midline
from sonoplane.inference.alignment.pose import RIGHT_ANGLE_ROTATIONS, rotate_crop


def test_rotating_a_crop_equals_sampling_a_rotated_frame(phantom):
    frame = build_affine(np.eye(3) * 2, phantom.volume.center)
    crop = phantom.volume.sample_grid(frame, (8, 8, 8))
    assert len(RIGHT_ANGLE_ROTATIONS) == 24
    for rotation in RIGHT_ANGLE_ROTATIONS:
        expected = phantom.volume.sample_grid(frame @ build_affine(rotation), (8, 8, 8))
        np.testing.assert_allclose(rotate_crop(crop, rotation), expected, atol=1e-3)


def test_midline_fit_removes_a_lateral_tilt(phantom, phantom_labels, brain_anatomy):
    perturbation = build_affine(build_rotation([0, 0.08, -0.05]), [1.5, 0, 0])
    pose, _ = fit_midline(phantom.volume, brain_anatomy, fit_label_pose(phantom_labels, brain_anatomy) @ perturbation)
    midline = brain_anatomy.planes["MSP"].transform(pose)
    assert compute_angle_deg(midline, phantom_labels.planes["MSP"]) < 1
    assert abs(midline.compute_signed_distance(phantom_labels.planes["MSP"].center)) < 0.3
