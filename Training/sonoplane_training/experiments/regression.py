"""Yang 2021's Regression baseline: one network regresses every plane directly from the whole scan."""

import numpy as np
import torch
from torch import Tensor, nn

from sonoplane.core.anatomy import Anatomy
from sonoplane.core.geometry import Plane, build_affine, sample_rotation
from sonoplane.core.volume import Volume
from sonoplane.inference.alignment.crops import CUBE_SHAPE, sample_cubes
from sonoplane.inference.alignment.localizer import build_overview_frame
from sonoplane.inference.arrays import standardize_crops
from sonoplane_training.datasets.volume_cases import CaseSampler
from sonoplane_training.loop import Losses
from sonoplane_training.networks.blocks import build_block_3d, build_downsampling_block_3d

BATCH_SIZE = 12
CENTER_UNIT_VOXELS = CUBE_SHAPE[0] / 4  # the unit of a predicted centre


class PlaneRegressor(nn.Module):
    """Predicts each plane's centre, and the outer product of its normal with itself, since the normal has no sign."""

    def __init__(self, anatomy: Anatomy) -> None:
        super().__init__()
        self.plane_names = list(anatomy.planes)
        self.layers = nn.Sequential(
            build_downsampling_block_3d(1, 16),
            build_downsampling_block_3d(16, 24),
            build_block_3d(24, 24),
            build_downsampling_block_3d(24, 48),
            build_block_3d(48, 48),
            build_downsampling_block_3d(48, 64),
            nn.Flatten(),
            nn.Linear(27 * 64, 128),
            nn.ReLU(),
            nn.Linear(128, 12 * len(self.plane_names)),
        )
        self.to(memory_format=torch.channels_last_3d)

    def forward(self, crops: np.ndarray) -> Tensor:
        """Map crops (n, z, y, x) to (n, plane, 4, 3): the three rows of the outer product, then the centre."""
        inputs = torch.from_numpy(standardize_crops(crops))[:, None].to(next(self.parameters()).device)
        return self.layers(inputs).reshape(len(crops), -1, 4, 3)

    def compute_losses(self, sampler: CaseSampler, rng: np.random.Generator) -> Losses:
        """Compute the mean squared error on a batch of randomly rotated whole scans."""
        crops, targets = [], []
        for _ in range(BATCH_SIZE):
            case = sampler.draw_case(rng)
            frame = build_overview_frame(case.volume) @ build_affine(sample_rotation(rng), rng.normal(0, 1, 3))
            crops.append(sample_cubes(case.volume, [frame]))
            to_crop = np.linalg.inv(frame)
            planes = (case.get_plane(name, sampler.anatomy).transform(to_crop) for name in self.plane_names)
            targets.append(
                [[*np.outer(plane.normal, plane.normal), plane.center / CENTER_UNIT_VOXELS] for plane in planes]
            )
        predictions = self(np.concatenate(crops))
        return {"plane": 10 * (predictions - predictions.new_tensor(np.array(targets))).square().mean()}

    @torch.no_grad()
    def predict_planes(self, volume: Volume) -> dict[str, Plane]:
        """Predict every plane of `volume`, in LPS."""
        frame, planes = build_overview_frame(volume), {}
        for name, rows in zip(self.plane_names, self(sample_cubes(volume, [frame]))[0].cpu().numpy(), strict=True):
            normal = np.linalg.eigh(rows[:3] + rows[:3].T)[1][:, 2]
            planes[name] = Plane.from_vectors(CENTER_UNIT_VOXELS * rows[3], normal).transform(frame)
        return planes
