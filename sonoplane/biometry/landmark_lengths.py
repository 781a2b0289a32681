"""Lengths whose endpoints are two landmarks."""

from collections.abc import Mapping

import numpy as np

from sonoplane.core.anatomy import Anatomy
from sonoplane.core.geometry import Plane
from sonoplane.core.measurement import MILLIMETRE_SCALE, Measurement


def measure_landmark_lengths(
    anatomy: Anatomy, landmarks: Mapping[str, np.ndarray], planes: Mapping[str, Plane]
) -> dict[str, Measurement]:
    """Project LPS `landmarks` onto `planes`, for each length in `anatomy.between_landmarks` whose plane is given."""
    measurements = {}
    for name, landmark_names in anatomy.between_landmarks.items():
        if (plane_name := anatomy.measurements[name]) in planes:
            endpoints = planes[plane_name].project_points([landmarks[key] for key in landmark_names])
            measurements[name] = Measurement(endpoints, MILLIMETRE_SCALE, plane=plane_name)
    return measurements
