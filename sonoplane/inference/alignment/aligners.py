"""Selection of the aligner that a model set was trained for."""

from typing import Protocol

from sonoplane.core.alignment import Alignment
from sonoplane.core.anatomy import Anatomy
from sonoplane.core.errors import InputError
from sonoplane.core.model_directory import DENSE_POSE_ALIGNER, MANIFEST_FILE_NAME, SEGMENTATION_ALIGNER
from sonoplane.core.volume import Volume
from sonoplane.inference.alignment import dense_pose, segmentation
from sonoplane.inference.runtime import ModelSet


class Aligner(Protocol):
    """The signature of each aligner's `align_volume`."""

    def __call__(self, volume: Volume, anatomy: Anatomy, model_set: ModelSet) -> Alignment | None:
        """Register the atlas of `anatomy` to `volume`, or return None if the organ is not in it."""


ALIGNERS: dict[str, Aligner] = {
    DENSE_POSE_ALIGNER: dense_pose.align_volume,
    SEGMENTATION_ALIGNER: segmentation.align_volume,
}


def align_volume(volume: Volume, anatomy: Anatomy, model_set: ModelSet) -> Alignment | None:
    """Register the atlas of `anatomy` to `volume`. Returns None if the organ is not in the volume.

    Raises:
        InputError: If the `aligner` setting of `model_set` differs from the aligner of `anatomy`.
    """
    if model_set.aligner != anatomy.aligner:
        raise InputError(
            f"{model_set.directory / MANIFEST_FILE_NAME}: aligner is {model_set.aligner!r}, "
            f"but the definition of {anatomy.name} needs {anatomy.aligner!r}"
        )
    return ALIGNERS[model_set.aligner](volume, anatomy, model_set)
