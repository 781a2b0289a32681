"""Size limits of images and volumes, checked from the file header before memory is allocated."""

from collections.abc import Sequence
from math import prod

from sonoplane.core.errors import InputError

MAX_BYTES = 2 * 2**30  # of a file, and of a volume's decompressed voxels
MAX_VOXEL_COUNT = 640**3
MIN_VOLUME_SIDE = 8
MAX_IMAGE_SIDE = 8192
MAX_FRAME_COUNT = 3000
MAX_IMAGE_VALUE_COUNT = 600_000_000  # frames x rows x columns x channels


def check_image_size(
    source: object, column_count: int, row_count: int, frame_count: int = 1, channel_count: int = 1
) -> None:
    """Raise an InputError that starts with `source` if an image or cine is empty or exceeds the limits."""
    size = f"{frame_count} frame(s) of {column_count} x {row_count} pixels"
    if min(column_count, row_count, frame_count) < 1:
        raise InputError(f"{source}: contains no pixels ({size})")
    if (
        max(column_count, row_count) > MAX_IMAGE_SIDE
        or frame_count > MAX_FRAME_COUNT
        or column_count * row_count * frame_count * channel_count > MAX_IMAGE_VALUE_COUNT
    ):
        raise InputError(
            f"{source}: {size} exceed the limits of {MAX_IMAGE_SIDE} pixels per side, "
            f"{MAX_FRAME_COUNT} frames and {MAX_IMAGE_VALUE_COUNT // 10**6} million values"
        )


def check_volume_size(source: object, size: Sequence[int], voxel_bytes: int = 1) -> None:
    """Check that a grid is a single 3D volume within the limits.

    Args:
        source: The name with which an error message starts.
        size: The voxel counts along i, j, k and any further axes.
        voxel_bytes: The decompressed size of a voxel.

    Raises:
        InputError: If the grid is a sequence of volumes, is not 3D or is too large.
    """
    shape = " x ".join(map(str, size))
    if len(size) > 4 or prod(size[3:]) > 1:
        raise InputError(f"{source}: contains a sequence of volumes ({shape}); export a single volume")
    if len(size) < 3 or min(size[:3]) < MIN_VOLUME_SIDE:
        raise InputError(f"{source}: not a 3D volume ({shape} voxels; each axis needs at least {MIN_VOLUME_SIDE})")
    if prod(size) > MAX_VOXEL_COUNT:
        raise InputError(f"{source}: {shape} voxels is over the limit of {MAX_VOXEL_COUNT:,}; crop or resample it")
    if prod(size) * voxel_bytes > MAX_BYTES:
        raise InputError(f"{source}: {shape} voxels of {voxel_bytes} bytes is over the limit of {MAX_BYTES:,} bytes")
