"""Mining of the wrong poses that a trained `pose` network accepts."""

import numpy as np
from tqdm import tqdm

from sonoplane.core.anatomy import Anatomy
from sonoplane.core.geometry import build_affine, compute_rotation_angle_deg, sample_rotation
from sonoplane.core.labels import Labels
from sonoplane.core.volume import Volume
from sonoplane.inference.alignment.localizer import localize_organ
from sonoplane.inference.alignment.pose import refine_poses
from sonoplane.inference.runtime import ModelSet
from sonoplane_training.datasets.pose_batches import POSE_CROPS
from sonoplane_training.datasets.volume_cases import CaseSampler, VolumeCase

INITIAL_POSE_COUNT, ITERATION_COUNT = 12, 4
MIN_LOGIT = -3.0


def mine_hard_negatives(
    sampler: CaseSampler, model_set: ModelSet, volume_count: int, rng: np.random.Generator
) -> list[VolumeCase]:
    """Find wrong poses to which refinement converges: in other organs, or with a cavity's corners exchanged.

    It searches `volume_count` drawn cases and every scan without the organ.
    """
    anatomy, cases = sampler.anatomy, [sampler.draw_case(rng) for _ in range(volume_count)]
    scans = [(case.volume, [case.pose @ symmetry for symmetry in anatomy.rotational_symmetries]) for case in cases]
    scans += [(volume, []) for volume in sampler.negative_volumes]
    return [
        VolumeCase(volume, Labels(), pose)
        for volume, true_poses in tqdm(scans, "hard negatives", mininterval=10)
        for pose in _find_false_poses(volume, anatomy, model_set, true_poses, rng)
    ]


def _find_false_poses(
    volume: Volume, anatomy: Anatomy, model_set: ModelSet, true_poses: list[np.ndarray], rng: np.random.Generator
) -> list[np.ndarray]:
    def is_false_pose(pose: np.ndarray) -> bool:
        angles_deg = (compute_rotation_angle_deg(pose, true_pose) for true_pose in true_poses)
        return all(angle_deg > POSE_CROPS.min_negative_rotation_deg for angle_deg in angles_deg)

    coarse_pose = localize_organ(volume, anatomy, model_set)
    if coarse_pose is None:
        return []
    poses = [coarse_pose @ build_affine(sample_rotation(rng)) for _ in range(INITIAL_POSE_COUNT)]
    for _ in range(ITERATION_COUNT):
        if poses:
            fits = refine_poses(volume, anatomy, model_set, poses)
            poses = [fit.pose for fit in fits if fit.logit > MIN_LOGIT and is_false_pose(fit.pose)]
    return poses
