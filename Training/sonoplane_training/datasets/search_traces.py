"""Recorded searches of the exported agent, on which the termination networks train."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from tqdm import trange

from sonoplane.core.geometry import Plane, build_affine, compute_scale_factor, sample_rotation
from sonoplane.core.plane_errors import compute_angle_deg, compute_distance_mm, compute_improvement
from sonoplane.core.volume import Volume
from sonoplane.inference.alignment.aligners import align_volume
from sonoplane.inference.runtime import ModelSet
from sonoplane.inference.search.agent import search_all_steps
from sonoplane.inference.search.episode import create_warm_episodes
from sonoplane_training.datasets.episodes import draw_episode
from sonoplane_training.datasets.volume_cases import CaseSampler, VolumeCase
from sonoplane_training.loop import to_tensor


@dataclass(frozen=True)
class SearchTraces:
    """Searches that ran to the step limit."""

    q_values: Tensor  # (search, step, action)
    improvements: Tensor  # (search, step): Yang 2021's ADI, in degrees plus atlas millimetres
    is_warm_start: Tensor  # (search,)

    def draw_batch(self, batch_size: int, device: str, rng: np.random.Generator) -> "SearchTraces":
        """Draw searches with replacement, and move them to `device`."""
        indices = torch.from_numpy(rng.integers(len(self.q_values), size=batch_size))
        tensors = self.q_values, self.improvements, self.is_warm_start
        return SearchTraces(*(tensor[indices].to(device) for tensor in tensors))


def record_search_traces(
    sampler: CaseSampler, model_set: ModelSet, volume_count: int, rng: np.random.Generator, warm_start_interval: int = 2
) -> SearchTraces:
    """Search every plane of `volume_count` randomly rotated cases.

    Every `warm_start_interval`-th case starts from the aligner's planes, and the others from random initial planes.
    """
    anatomy, q_values, improvements, warm_start_flags = sampler.anatomy, [], [], []
    atlases = model_set.load_atlases(anatomy)
    for index in trange(volume_count, desc="searches", mininterval=10):
        case = _rotate_case(sampler.draw_case(rng), rng)
        alignment = align_volume(case.volume, anatomy, model_set) if index % warm_start_interval == 0 else None
        if alignment is None:
            episodes = {name: draw_episode(case, name, anatomy, rng) for name in anatomy.planes}
        else:
            episodes = create_warm_episodes(case.volume, anatomy, atlases, alignment.landmarks, alignment.planes)
        for name, search in search_all_steps(episodes, model_set).items():
            q_values.append(search.q_values)
            improvements.append(_compute_improvements(search.planes, case.get_plane(name, anatomy), case.pose))
            warm_start_flags.append(alignment is not None)
    return SearchTraces(*(to_tensor(values, "cpu") for values in (q_values, improvements, warm_start_flags)))


def _compute_improvements(planes: Sequence[Plane], true_plane: Plane, pose: np.ndarray) -> np.ndarray:
    angles_deg = np.array([compute_angle_deg(plane, true_plane) for plane in planes])
    distances_mm = np.array([compute_distance_mm(plane, true_plane, pose[:3, 3]) for plane in planes])
    return compute_improvement(angles_deg, distances_mm / compute_scale_factor(pose))


def _rotate_case(case: VolumeCase, rng: np.random.Generator) -> VolumeCase:
    rotation = build_affine(sample_rotation(rng))
    volume = Volume(case.volume.voxels, rotation @ case.volume.index_to_world, case.volume.background)
    return VolumeCase(volume, case.labels.transform(rotation), rotation @ case.pose)
