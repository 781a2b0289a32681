"""The unrolled band along a contour, in which a network locates the skull. Points are in image coordinates."""

import numpy as np

from sonoplane.core.ellipse import Ellipse, fit_ellipse, sample_unit_circle
from sonoplane.inference.calipers.sampling import ImageCrop
from sonoplane.inference.runtime import ModelSet

BAND_SHAPE = (128, 48)  # the numbers of samples along and across the contour
BAND_STEP = 0.008  # between the samples across the contour, as a fraction of its radius
REFINEMENT_COUNT = 2
SHADOW_INTENSITY = 0.2  # as a fraction of the intensity of the contour's brightest segments


def compute_band_points(contour: Ellipse, offsets: np.ndarray) -> np.ndarray:
    """Displace equally spaced points of `contour` along its outward normals.

    Args:
        contour: The centre line of the band.
        offsets: Shape (n, m), in units of `BAND_STEP`. Row i holds the displacements of contour point i.

    Returns:
        Points of shape (n, m, 2).
    """
    normals = sample_unit_circle(len(offsets)) @ np.linalg.inv(contour.axes)
    normals *= BAND_STEP * contour.radius / np.linalg.norm(normals, axis=1, keepdims=True)
    return contour.sample_contour(len(offsets))[:, None] + offsets[..., None] * normals[:, None]


def sample_band(image_crop: ImageCrop, contour: Ellipse) -> np.ndarray:
    """Sample the band, shape `BAND_SHAPE`. Each row crosses `contour` from inside to outside."""
    row_count, column_count = BAND_SHAPE
    # Rows lie further apart than columns, so each row is the mean of two.
    offsets = np.broadcast_to(np.arange(column_count) - (column_count - 1) / 2, (2 * row_count, column_count))
    band = image_crop.sample_points(compute_band_points(contour, offsets), BAND_STEP * contour.radius)
    return (band[::2] + band[1::2]) / 2


def refine_contour(
    model_set: ModelSet, network_name: str, image_crop: ImageCrop, contour: Ellipse
) -> tuple[Ellipse, float]:
    """Fit `contour` to the edge that a network locates in its band.

    Returns:
        The refined contour, and the expected error of a point on it as a fraction of its radius. The error is infinite
        if no ellipse fits.
    """
    for _ in range(REFINEMENT_COUNT):
        # Three initial scales, each traversed in both directions, average out the bias of the initialization.
        initial_contours = [Ellipse.from_axes(contour.center, contour.axes * scale) for scale in (0.975, 1.0, 1.025)]
        bands = np.array([sample_band(image_crop, initial) for initial in initial_contours])[:, None]
        outputs = model_set.run_network(network_name, np.concatenate([bands, bands[:, :, ::-1]]))
        offsets, log_errors = ((values[: len(bands)] + values[len(bands) :, ::-1]) / 2 for values in outputs)
        edges = [
            compute_band_points(initial, edge_offsets[:, None])[:, 0]
            for initial, edge_offsets in zip(initial_contours, offsets, strict=True)
        ]
        points, errors = np.mean(edges, axis=0), np.exp(log_errors.mean(axis=0))
        fitted_contour = fit_ellipse(points, errors**-0.5)
        if fitted_contour is None:
            return contour, np.inf
        contour = fitted_contour
    return contour, float(BAND_STEP * errors.mean() + np.abs(contour.compute_relative_radius(points) - 1).mean())


def compute_shadow_fraction(image_crop: ImageCrop, contour: Ellipse) -> float:
    """Compute the fraction of `contour` that lies in shadow or outside the fan, where its edge is not visible."""
    band = sample_band(image_crop, contour)
    margin = band.shape[1] // 4
    segment_intensities = band[:, margin:-margin].reshape(32, -1, 2 * margin).mean(axis=1).max(axis=1)
    return float(np.mean(segment_intensities < SHADOW_INTENSITY * np.percentile(segment_intensities, 90)))
