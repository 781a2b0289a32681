"""The measured anatomy of a 2D image, with its calipers."""

import numpy as np
from PIL import Image

from sonoplane.export.images.anatomy_crop import compute_crop_box, crop_anatomy
from sonoplane.export.images.calipers import REFERENCE_SIDE_PX, draw_calipers
from sonoplane.results.image import ImageResult


def render_overlay(result: ImageResult) -> Image.Image:
    """Render the cropped anatomy with square pixels, and draw its calipers. `result` must have at least one."""
    left, top, right, bottom = compute_crop_box(result)
    crop_size = np.array([right - left, bottom - top])
    physical_size = crop_size * np.array(result.mm_per_pixel or (1, result.image.pixel_aspect))
    width, height = np.ceil(physical_size * REFERENCE_SIDE_PX / physical_size.max()).astype(int).tolist()
    overlay = Image.fromarray(crop_anatomy(result)).resize((width, height), Image.Resampling.BICUBIC).convert("RGB")
    draw_calipers(
        overlay, result.measurements, lambda points: (points - (left, top) + 0.5) * (width, height) / crop_size - 0.5
    )
    return overlay
