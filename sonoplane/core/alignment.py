"""The output of an aligner."""

from dataclasses import dataclass, field

import numpy as np

from sonoplane.core.geometry import Plane
from sonoplane.core.segmentation import Segmentation


@dataclass(frozen=True)
class DensePoseEvidence:
    """The evidence of the dense pose aligner."""

    logit: float  # that this is the organ, in this pose
    error_mm: float  # predicted for the dense fit's grid points, in atlas millimetres
    disagreement_deg: float  # the largest rotation between the poses of two consecutive stages
    symmetry: float | None  # the mirror correlation about the midline


@dataclass(frozen=True)
class SegmentationEvidence:
    """The evidence of the segmentation aligner."""

    presence_logit: float  # that the crops show the organ, averaged over the passes
    pass_dice: float  # the lowest Dice between the mask of any pass and the mean mask
    pass_disagreement_deg: float  # the largest rotation between the pose of any pass and the final pose
    candidate_index: int  # above 0 if the segmenter preferred a later candidate to the localizer's first
    corner_margin: float  # the mean heatmap peak, minus that of the best rival assignment of a cavity's corners
    peak_probability: float  # the lowest heatmap peak of a required landmark
    peak_distance_mm: float  # the largest distance from a heatmap peak to its final landmark, in atlas millimetres


@dataclass(frozen=True)
class Alignment:
    """The registration of an atlas to a volume. All coordinates are the volume's LPS millimetres.

    Attributes:
        pose: 4 x 4 similarity transform from atlas space to the volume.
        landmarks: An optional landmark is absent unless it was detected.
        evidence: The numbers from which the status is derived.
        planes: Initial planes that take precedence over those of the atlases.
        segmentation: On the grid of the volume, if the aligner segments.
    """

    pose: np.ndarray
    landmarks: dict[str, np.ndarray]
    evidence: DensePoseEvidence | SegmentationEvidence
    planes: dict[str, Plane] = field(default_factory=dict)
    segmentation: Segmentation | None = None
