import numpy as np
import pytest

from sonoplane.core.geometry import build_affine, sample_rotation
from sonoplane.core.volume import Volume


@pytest.fixture
def small_volume():
    rng = np.random.default_rng(0)
    matrix = build_affine(sample_rotation(rng) * [0.3, 0.4, 0.7], [5, -7, 11])
    return Volume(rng.integers(0, 200, (12, 14, 16), dtype=np.uint8), matrix)
