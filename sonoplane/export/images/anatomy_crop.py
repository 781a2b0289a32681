"""Cropping of a 2D image to its measured anatomy, so that no output holds the scanner's patient banner."""

import numpy as np

from sonoplane.results.image import ImageResult

CONTOUR_MARGIN_FACTOR = 1.1  # scales the ellipse that encloses all the measurements to the visible area


def compute_crop_box(result: ImageResult) -> tuple[int, int, int, int]:
    """Compute the (left, top, right, bottom) pixel bounds of the measurements. `result` must have at least one.

    The margin is small, to exclude a banner. The right and bottom bounds are exclusive.
    """
    frame_size = np.array(result.image.frames[result.frame].shape[::-1])
    points = np.concatenate([measurement.sample_path() for measurement in result.measurements.values()])
    extent = np.ptp(points, axis=0)
    margin = np.maximum(0.05 * extent.max(), (0.35 * extent.max() - extent) / 2)
    lower_bounds = np.clip(points.min(axis=0) - margin, 0, frame_size - 1).astype(int)
    upper_bounds = np.clip(points.max(axis=0) + margin + 1, lower_bounds + 1, frame_size).astype(int)
    return (*lower_bounds.tolist(), *upper_bounds.tolist())


def crop_anatomy(result: ImageResult) -> np.ndarray:
    """Return the uint8 pixels in `compute_crop_box`, shape (rows, columns).

    A banner can overlap the box, so pixels are black outside the ultrasound regions and beyond a measured ellipse.
    """
    left, top, right, bottom = compute_crop_box(result)
    rows, columns = np.ogrid[top:bottom, left:right]
    measurements = result.measurements.values()
    is_visible = np.zeros((bottom - top, right - left), dtype=bool)
    for region in result.image.regions:
        is_visible |= (
            (region.left <= columns) & (columns < region.right) & (region.top <= rows) & (rows < region.bottom)
        )
    if ellipse := next((measurement for measurement in measurements if measurement.is_ellipse), None):
        to_unit_circle = np.linalg.inv(ellipse.half_axes)

        def compute_relative_radius(x: np.ndarray, y: np.ndarray) -> np.ndarray:
            x, y = x - ellipse.center[0], y - ellipse.center[1]
            return np.hypot(*(x_weight * x + y_weight * y for x_weight, y_weight in to_unit_circle))

        max_radius = max(compute_relative_radius(*measurement.points.T).max() for measurement in measurements)
        is_visible &= compute_relative_radius(columns, rows) < CONTOUR_MARGIN_FACTOR * max_radius
    return result.image.frames[result.frame][top:bottom, left:right] * is_visible
