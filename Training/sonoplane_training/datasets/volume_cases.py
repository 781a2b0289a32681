"""The cases that a run draws from: labelled volumes, warped copies, rehearsal phantoms and negatives."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from tqdm import tqdm

from sonoplane.core.anatomy import Anatomy
from sonoplane.core.atlas import fit_label_pose
from sonoplane.core.geometry import Plane, build_affine
from sonoplane.core.labels import Labels
from sonoplane.core.volume import Volume
from sonoplane.readers.reference_labels import read_reference_labels
from sonoplane.simulation.phantom import simulate_phantom
from sonoplane_training.datasets.synthetic_volumes import synthesize_negative, synthesize_warped_copy
from sonoplane_training.datasets.volume_dataset import VolumeDataset

TARGET_DOMAIN_FRACTION = 0.4  # of the samples, when there are auxiliary cases too
MAX_WARPED_SCAN_COUNT = 50  # more scans than this vary enough without warped copies
REHEARSAL_SEED = 3_000_000


@dataclass(frozen=True)
class VolumeCase:
    """A volume, its labels in LPS, and its pose: the 4 x 4 matrix from atlas space to LPS."""

    volume: Volume
    labels: Labels
    pose: np.ndarray
    _plane_equations: list[list[float]] = field(default_factory=list)

    def get_plane(self, name: str, anatomy: Anatomy) -> Plane:
        """Return the labelled plane, or the atlas plane if it has no label, in canonical orientation."""
        reference = anatomy.planes[name].transform(self.pose)
        labelled = self.labels.planes.get(name, reference).orient_towards(reference.normal)
        return Plane.from_vectors(labelled.center, labelled.normal, reference.x_axis)

    def get_plane_equations(self, anatomy: Anatomy) -> np.ndarray:
        """Return a row (a, b, c, d) for each plane, with a x + b y + c z + d = 0 in LPS."""
        if not self._plane_equations:
            planes = (self.get_plane(name, anatomy) for name in anatomy.planes)
            self._plane_equations.extend([*plane.normal, -plane.normal @ plane.center] for plane in planes)
        return np.array(self._plane_equations)


class CaseSampler:
    """Draws cases from the target domain (the real scans and their warped copies) and from auxiliary phantoms.

    With rehearsal, the whole dataset is the target domain, and the rehearsal phantoms are the auxiliary cases.

    Attributes:
        real: The real scans that have all required landmarks.
        simulated: The simulated scans that have them.
        negative_volumes: The scans without the organ.
    """

    def __init__(self, dataset: VolumeDataset, seed: int, warped_copy_count: int, rehearsal_count: int = 0) -> None:
        """Classify the entries of `dataset`. Synthetic volumes are generated on first use.

        Args:
            dataset: The labelled volumes.
            seed: Seeds the synthetic volumes.
            warped_copy_count: The number of warped copies. There are half as many synthetic negatives.
            rehearsal_count: The number of phantoms to mix in, against catastrophic forgetting on a small dataset.
        """
        self.anatomy, self.rehearsal_count = dataset.anatomy, rehearsal_count
        self._seed, self._warped_copy_count = seed, warped_copy_count
        self.real: list[VolumeCase] = []
        self.simulated: list[VolumeCase] = []
        self.negative_volumes: list[Volume] = []
        for entry in dataset.entries:
            if set(self.anatomy.required_landmarks) <= entry.labels.landmarks.keys():
                case = self._build_case(entry.volume, entry.labels)
                (self.simulated if entry.scan.is_simulated else self.real).append(case)
            elif not entry.labels.has_organ:
                self.negative_volumes.append(entry.volume)
        self.labelled = self.real + self.simulated
        self._target_cases = self.labelled if rehearsal_count else self.real

    def draw_case(self, rng: np.random.Generator) -> VolumeCase:
        """Draw a case that contains the organ."""
        is_target = bool(self._target_cases) and (not self._auxiliary_cases or rng.random() < TARGET_DOMAIN_FRACTION)
        cases = self._augmented_target_cases if is_target else self._auxiliary_cases
        return cases[rng.integers(len(cases))]

    def draw_negative_case(self, rng: np.random.Generator) -> VolumeCase:
        """Draw a case without the organ, with a pose at which the `finder` network might detect one."""
        return self._negative_cases[rng.integers(len(self._negative_cases))]

    @cached_property
    def rehearsal_cases(self) -> list[VolumeCase]:
        """The `rehearsal_count` phantoms."""
        cases = []
        for index in tqdm(range(self.rehearsal_count), "phantoms", mininterval=10):
            phantom = simulate_phantom(self.anatomy.name, REHEARSAL_SEED + index, voxels_across=90)
            labels = read_reference_labels(phantom.ground_truth, Path("phantom"), self.anatomy)
            cases.append(self._build_case(phantom.volume, labels))
        return cases

    @cached_property
    def _auxiliary_cases(self) -> list[VolumeCase]:
        return self.rehearsal_cases or self.simulated

    @cached_property
    def _augmented_target_cases(self) -> list[VolumeCase]:
        rng, cases = np.random.default_rng([self._seed, 1]), list(self._target_cases)
        copy_count = self._warped_copy_count if len(cases) < MAX_WARPED_SCAN_COUNT else 0
        for index in tqdm(range(copy_count), "warping", mininterval=10):
            case = self._target_cases[index % len(self._target_cases)]
            background = self.labelled[rng.integers(len(self.labelled))]
            atlas_labels = case.labels.transform(np.linalg.inv(case.pose))
            volume, labels = synthesize_warped_copy(
                case.volume, case.pose, atlas_labels, background.volume, background.pose, self.anatomy, rng
            )
            cases.append(self._build_case(volume, labels))
        return cases

    @cached_property
    def _negative_cases(self) -> list[VolumeCase]:
        rng, cases = np.random.default_rng([self._seed, 2]), []
        for volume in self.negative_volumes:
            center, side_mm = volume.bounding_cube
            pose = build_affine(np.eye(3) * side_mm / (3.5 * self.anatomy.radius_mm), center)
            cases.append(VolumeCase(volume, Labels(), pose))
        for _ in range(max(3, self._warped_copy_count // 2)):
            source = self.draw_case(rng)
            volume = synthesize_negative(source.volume, source.pose, self.anatomy, rng)
            cases.append(VolumeCase(volume, Labels(), np.eye(4)))
        return cases

    def _build_case(self, volume: Volume, labels: Labels) -> VolumeCase:
        return VolumeCase(volume, labels, fit_label_pose(labels, self.anatomy))
