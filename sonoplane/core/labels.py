"""The reference annotations of a volume."""

from dataclasses import dataclass, field

import numpy as np

from sonoplane.core.geometry import Plane, transform_points
from sonoplane.core.segmentation import Segmentation


@dataclass(frozen=True)
class Labels:
    """Annotations in LPS millimetres. A volume that is labelled as lacking the organ has no landmarks and no mask.

    Attributes:
        landmarks: The position of each labelled landmark, shape (3,), in the order of the anatomy.
        planes: The labelled planes.
        caliper_endpoints: The endpoints of each labelled length, shape (2, 3).
        segmentation: The labelled structures, if any.
    """

    landmarks: dict[str, np.ndarray] = field(default_factory=dict)
    planes: dict[str, Plane] = field(default_factory=dict)
    caliper_endpoints: dict[str, np.ndarray] = field(default_factory=dict)
    segmentation: Segmentation | None = None

    @property
    def has_organ(self) -> bool:
        return bool(self.landmarks or self.segmentation)

    @property
    def points(self) -> np.ndarray:
        """The landmark positions, shape (n, 3)."""
        return np.array(list(self.landmarks.values()))

    def transform(self, matrix: np.ndarray) -> "Labels":
        """Return the labels mapped by a 4 x 4 affine `matrix`."""
        return Labels(
            {name: transform_points(matrix, point) for name, point in self.landmarks.items()},
            {name: plane.transform(matrix) for name, plane in self.planes.items()},
            {name: transform_points(matrix, endpoints) for name, endpoints in self.caliper_endpoints.items()},
            self.segmentation and self.segmentation.transform(matrix),
        )
