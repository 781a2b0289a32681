"""Conversion of the data in a Slicer node to an input of the pipelines."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sonoplane.core.volume import Volume
from sonoplane.results.schema import apply_volume_metadata


def create_raw_volume(voxels: np.ndarray, index_to_lps: np.ndarray, metadata: Mapping[str, Any]) -> Volume:
    """Create a volume that refers to `voxels` without a copy. The worker validates and preprocesses it.

    Args:
        voxels: Indexed [k, j, i], or [k, j, i, channel].
        index_to_lps: The 4 x 4 matrix from (i, j, k) to LPS millimetres.
        metadata: The output of `serialize_volume_metadata`, or empty if SonoPlane did not read the file.
    """
    volume = Volume(voxels, index_to_lps, is_preprocessed=False)
    apply_volume_metadata(volume, metadata)
    return volume
