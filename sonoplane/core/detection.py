"""The geometry and numeric evidence that the caliper networks return.

Image coordinates are (x, y) in column spacings from the centre of the first pixel, with y scaled by the pixel aspect.
"""

from dataclasses import dataclass

import numpy as np

from sonoplane.core.ellipse import Ellipse


@dataclass(frozen=True, eq=False)
class ContourDetection:
    """An organ with a circumference and two orthogonal diameters, in image coordinates.

    Attributes:
        points: The `Measurement.points` of the circumference and the diameters, by measurement name.
        organ_probability: That the image shows the organ, by the network that measured it.
        contour: The fitted ellipse.
        angle: The direction of the organ's last diameter, in radians.
        fit_error: With a contour network, the expected error of a contour point as a fraction of the radius.
            Otherwise the fraction of the contour's area in which the predicted mask is uncertain or disagrees.
        shadow_fraction: The fraction of the contour that lies in shadow or outside the fan.
        outside_fraction: The fraction of the contour that lies outside the image.
        heading_strength: The evidence for `angle`; about 1 if the four endpoint peaks are distinct and consistent.
    """

    points: dict[str, np.ndarray]
    organ_probability: float
    contour: Ellipse
    angle: float
    fit_error: float
    shadow_fraction: float
    outside_fraction: float
    heading_strength: float


@dataclass(frozen=True, eq=False)
class BoneDetection:
    """A long bone, in image coordinates.

    Attributes:
        points: The endpoints of its length, shape (2, 2), by measurement name.
        organ_probability: That the image shows the bone, by the network that measured it.
        peak_height: The lower of the two heatmap peaks, from 0 to 1.
        touches_border: Whether an endpoint is at the border of the image, so that the bone may extend beyond it.
    """

    points: dict[str, np.ndarray]
    organ_probability: float
    peak_height: float
    touches_border: bool


OrganDetection = ContourDetection | BoneDetection


@dataclass(frozen=True, eq=False)
class IntracranialDetection:
    """A caliper on a structure inside the head, in image coordinates.

    Attributes:
        endpoints: Shape (2, 2).
        peak_height: The lower of the two heatmap peaks, from 0 to 1. After refinement, the geometric mean of that
            height on the whole head and on the detail crop.
        reference_direction: The unit vector along which this caliper typically runs in this head, shape (2,).
    """

    endpoints: np.ndarray
    peak_height: float
    reference_direction: np.ndarray


@dataclass(frozen=True, eq=False)
class LengthDetection:
    """A two-point length on a standard plane of a volume.

    Attributes:
        endpoints: In LPS millimetres, shape (2, 3).
        heatmap_std: The larger standard deviation of the two endpoint heatmaps, in pixels of the network's input.
    """

    endpoints: np.ndarray
    heatmap_std: float
