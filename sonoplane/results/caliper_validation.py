"""Validation of the arguments of `edited`."""

from collections.abc import Collection

from numpy.typing import ArrayLike

from sonoplane.core.errors import InputError
from sonoplane.core.measurement import Measurement
from sonoplane.core.names import normalize_name
from sonoplane.core.views import ORGANS

_CIRCUMFERENCE_NAMES = {organ.circumference for organ in ORGANS.values()}


def resolve_measurement_name(name: str, known_names: Collection[str]) -> str:
    """Return the entry of `known_names` that equals `name` apart from case and separators.

    Raises:
        InputError: If there is none.
    """
    for known_name in known_names:
        if normalize_name(known_name) == normalize_name(str(name)):
            return known_name
    raise InputError(f"name is {name!r}; expected one of {', '.join(known_names)}")


def parse_caliper(name: str, points: ArrayLike, dimension: int, *, is_view_measurement: bool = True) -> Measurement:
    """Create a manual measurement without a scale.

    Args:
        name: A resolved measurement name.
        points: Two endpoints, or the four endpoints of a circumference's axes.
        dimension: 2 for (column, row) or 3 for LPS.
        is_view_measurement: False for a length that an anatomy defines, which is never a circumference.

    Raises:
        InputError: If `points` does not have the shape that `name` needs.
    """
    measurement = Measurement.from_points(points, None)
    expected_shape = (4 if is_view_measurement and name in _CIRCUMFERENCE_NAMES else 2, dimension)
    if measurement.points.shape != expected_shape:
        raise InputError(f"points of {name} has shape {measurement.points.shape}; expected {expected_shape}")
    return measurement
