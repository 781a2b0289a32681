"""Hypothesis settings and strategies for the geometry tests."""

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st

from sonoplane.core.ellipse import Ellipse
from sonoplane.core.geometry import build_rotation

PROPERTY_SETTINGS = settings(derandomize=True, max_examples=30, deadline=None, database=None)


def generate_floats(minimum, maximum):
    return st.floats(minimum, maximum, allow_subnormal=False)


def generate_vectors(minimum, maximum, size=3):
    return st.tuples(*[generate_floats(minimum, maximum)] * size).map(np.array)


ROTATIONS = generate_vectors(-np.pi, np.pi).map(build_rotation)
ELLIPSES = st.builds(
    Ellipse, generate_vectors(-50, 50, 2), generate_floats(45, 60), generate_floats(25, 44), generate_floats(-1.5, 1.5)
)
