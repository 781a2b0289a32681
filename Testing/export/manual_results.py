"""Results with manual measurements, which need no inference."""

import numpy as np

from sonoplane.biometry.measurement_set import Biometry
from sonoplane.core.image import Image
from sonoplane.core.measurement import Measurement
from sonoplane.results.image import ImageResult

SCALE = (0.3, 0.3)
ELLIPSE_POINTS = [[50, 150], [250, 150], [150, 70], [150, 230]]
LINE_POINTS = [[90, 90], [90, 210]]


def build_uniform_image():
    return Image.from_frames([np.full((300, 300), 90, np.uint8)])


def build_manual_result(image, **points_by_name):
    measurements = {name: Measurement.from_points(points, SCALE) for name, points in points_by_name.items()}
    return ImageResult(image=image, view="TT", mm_per_pixel=SCALE, biometry=Biometry(measurements, ga_days=154))
