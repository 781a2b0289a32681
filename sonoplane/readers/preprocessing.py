"""Conversion of voxels of any type and padding to finite grayscale values whose minimum represents no signal."""

import numpy as np
import SimpleITK as sitk

from sonoplane.core.errors import InputError

_MIN_PADDED_CORNER_COUNT = 4  # a value that this many of the eight corners have is padding


def preprocess_voxels(voxels: np.ndarray, source: str) -> tuple[np.ndarray, float]:
    """Convert to grayscale, and replace non-finite values and padding with the background.

    Args:
        voxels: Indexed [k, j, i] or [k, j, i, channel].
        source: The name with which an error message starts.

    Returns:
        The voxels, indexed [k, j, i] and copied only if they change, and the value that represents no signal.

    Raises:
        InputError: If `voxels` are complex, or their channel count is not 1, 3 or 4.
    """
    channel_count = voxels.shape[3] if voxels.ndim == 4 else 1
    if voxels.dtype.kind == "c" or channel_count not in (1, 3, 4):
        raise InputError(
            f"{source}: voxels of {channel_count} {voxels.dtype} component(s) are neither grayscale nor colour"
        )
    if voxels.ndim == 4:
        voxels = voxels[..., :3].max(axis=3)  # with a tinted colour map, the strongest channel is the intensity
    if voxels.dtype.itemsize > 2:
        voxels = voxels.astype(np.float32, copy=False)
    minimum, maximum = float(voxels.min()), float(voxels.max())
    if not np.isfinite(minimum + maximum):
        is_finite = np.isfinite(voxels)
        minimum = float(voxels.min(where=is_finite, initial=np.inf)) if is_finite.any() else 0.0
        voxels = np.where(is_finite, voxels, np.float32(minimum))

    corner_values, counts = np.unique(voxels[np.ix_([0, -1], [0, -1], [0, -1])], return_counts=True)
    if counts.max() < _MIN_PADDED_CORNER_COUNT:
        return voxels, minimum
    padding = corner_values[np.argmax(counts)]
    if padding > minimum:
        return _replace_bright_padding(voxels, float(padding), minimum), minimum
    # Padding far below the scan's black level, such as -1024, would dominate the intensity range.
    subsample = voxels[::3, ::3, ::3]
    intensities = subsample[subsample > padding]
    if intensities.size:
        black_level = float(intensities.min())
        if black_level - minimum > 0.1 * (float(intensities.max()) - black_level) > 0:
            return np.maximum(voxels, intensities.min()), black_level
    return voxels, minimum


def _replace_bright_padding(voxels: np.ndarray, padding: float, background: float) -> np.ndarray:
    """Replace only the `padding` voxels that are connected to a corner, so that tissue of that value remains."""
    last_index = np.array(voxels.shape[::-1]) - 1
    seeds = [(last_index * corner).tolist() for corner in np.ndindex(2, 2, 2)]
    padding_mask = sitk.ConnectedThreshold(sitk.GetImageFromArray(voxels), seeds, padding, padding)
    return np.where(sitk.GetArrayViewFromImage(padding_mask), voxels.dtype.type(background), voxels)
