import numpy as np
import pytest

from sonoplane.core.image import Image, UltrasoundRegion
from sonoplane.core.measurement import Measurement

LEFT_REGION = UltrasoundRegion(0, 0, 160, 200, (0.2, 0.2))
RIGHT_REGION = UltrasoundRegion(160, 0, 320, 200, (0.4, 0.4))


@pytest.mark.parametrize(
    ("points", "expected"),
    [
        pytest.param([[10, 50], [150, 50]], LEFT_REGION, id="caliper in the first region"),
        pytest.param([[170, 50], [300, 50]], RIGHT_REGION, id="caliper in the second region"),
        pytest.param([[100, 50], [200, 50]], None, id="caliper across regions"),
        pytest.param([[50, 100], [50, 220]], None, id="caliper beyond its region"),
        pytest.param([[20, 170], [140, 170], [80, 120], [80, 220]], LEFT_REGION, id="ellipse beyond its region"),
        pytest.param([[60, 100], [180, 100], [120, 50], [120, 150]], None, id="ellipse across regions"),
        pytest.param([[20, 210], [140, 210], [80, 180], [80, 240]], None, id="ellipse centre outside"),
    ],
)
def test_find_region_returns_the_containing_region(points, expected):
    image = Image([np.zeros((250, 320), np.uint8)], [LEFT_REGION, RIGHT_REGION])
    assert image.find_region(Measurement.from_points(points, None)) == expected
