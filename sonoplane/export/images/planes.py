"""Images of a volume's standard planes, cropped to the organ."""

import textwrap
from collections.abc import Sequence
from functools import cache
from itertools import cycle

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from sonoplane.core.geometry import Plane
from sonoplane.core.segmentation import MASK_VALUE, Segmentation
from sonoplane.core.volume import Volume
from sonoplane.export.images.calipers import draw_calipers
from sonoplane.export.images.curved_view import sample_curved_view
from sonoplane.export.segmentation import SEGMENT_COLORS
from sonoplane.results.volume import VolumeResult

IMAGE_SIDE_PX = 560
IMAGE_SIDE_RADII = 2.6  # in radii of the organ
MAX_LANDMARK_DISTANCE_RADII = 0.04  # from a plane on which the landmark is drawn
OVERVIEW_GAP_PX = 4
CURVED_VIEW_NAME = "curved-coronal"
TEXT_COLOR, LANDMARK_COLOR = "#f0f0f0", "#ff8a80"
STATUS_COLORS = {"ok": "#7ddc8a", "review": "#ffc14d", "not-found": "#ff8a80"}


def compute_plane_width_mm(result: VolumeResult) -> float:
    """Compute the side of the square that a plane's image and markup cover."""
    return IMAGE_SIDE_RADII * result.scale_factor * result.anatomy.radius_mm


def compute_pixel_spacing_mm(result: VolumeResult) -> float:
    """Compute the pixel spacing of the plane images."""
    return compute_plane_width_mm(result) / IMAGE_SIDE_PX


def sample_plane_pixels(result: VolumeResult, volume: Volume, plane_name: str) -> np.ndarray:
    """Sample a plane without annotations, as uint8 of shape (IMAGE_SIDE_PX, IMAGE_SIDE_PX).

    The plane's x axis points right: a head faces left, with its crown up or towards the viewer.
    """
    return _to_uint8(volume.sample_slice(result.planes[plane_name], compute_pixel_spacing_mm(result), IMAGE_SIDE_PX))


def render_plane_images(result: VolumeResult, volume: Volume) -> dict[str, Image.Image]:
    """Render each plane and, for a cavity, the curved coronal view. The keys are the files' stems."""
    images = {name: _render_plane(result, volume, name) for name in result.planes}
    cavity = result.anatomy.cavity
    if cavity and result.midline is not None and cavity.coronal_plane in result.planes:
        coronal_plane, step_mm = result.planes[cavity.coronal_plane], compute_pixel_spacing_mm(result)
        intensities = sample_curved_view(volume, result.midline, coronal_plane, step_mm, IMAGE_SIDE_PX)
        images[CURVED_VIEW_NAME] = Image.fromarray(_to_uint8(intensities)).convert("RGB")
        _annotate_image(images[CURVED_VIEW_NAME], result, "Curved coronal, along the cavity")
    return images


def render_overview(result: VolumeResult, plane_images: Sequence[Image.Image]) -> Image.Image:
    """Tile `plane_images` in two columns, below the status, the reasons and the omissions."""
    omissions = [f"{name} is left out. {reason.text}" for name, reason in result.biometry.omitted.items()]
    lines = [line for message in [*result.reasons, *omissions] for line in textwrap.wrap(message, 140)]
    header_height, tile_stride = 44 + 20 * len(lines), IMAGE_SIDE_PX + OVERVIEW_GAP_PX
    row_count = (len(plane_images) + 1) // 2
    overview = Image.new("RGB", (tile_stride + IMAGE_SIDE_PX, header_height + tile_stride * row_count), "#22262b")
    draw = ImageDraw.Draw(overview)
    _draw_text(draw, (10, 10), f"{result.anatomy.name}: {result.status}", STATUS_COLORS[result.status], "la", 20)
    _draw_text(draw, (overview.width - 10, 14), "SonoPlane. For research, not diagnosis.", TEXT_COLOR, "ra")
    for index, line in enumerate(lines):
        _draw_text(draw, (10, 38 + 20 * index), line, TEXT_COLOR, "la")
    for index, image in enumerate(plane_images):
        overview.paste(image, (index % 2 * tile_stride, header_height + index // 2 * tile_stride))
    return overview


def _render_plane(result: VolumeResult, volume: Volume, plane_name: str) -> Image.Image:
    plane, step_mm = result.planes[plane_name], compute_pixel_spacing_mm(result)
    image = Image.fromarray(sample_plane_pixels(result, volume, plane_name)).convert("RGB")

    def to_pixels(points: np.ndarray) -> np.ndarray:
        return (points - plane.center) @ np.array([plane.x_axis, -plane.y_axis]).T / step_mm + (IMAGE_SIDE_PX - 1) / 2

    if result.mask:
        _draw_contours(image, result.mask, plane, step_mm)
    measurements = {
        name: measurement for name, measurement in result.measurements.items() if measurement.plane == plane_name
    }
    draw_calipers(image, measurements, to_pixels)
    if plane_name not in result.anatomy.measurements.values():  # landmarks would obscure the calipers
        draw, radius_mm = ImageDraw.Draw(image), result.scale_factor * result.anatomy.radius_mm
        for name, point in result.landmarks.items():
            if abs(plane.compute_signed_distance(point)) < MAX_LANDMARK_DISTANCE_RADII * radius_mm:
                x, y = to_pixels(point)
                draw.ellipse([x - 3, y - 3, x + 3, y + 3], fill=LANDMARK_COLOR)
                _draw_text(draw, (x, y + 7), name, LANDMARK_COLOR, "ma")
    _annotate_image(image, result, f"{plane_name}  {result.anatomy.titles[plane_name]}")
    return image


def _to_uint8(intensities: np.ndarray) -> np.ndarray:
    white_level = max(float(np.percentile(intensities[::4, ::4], 99.95)), 1e-20)
    return (255 * np.minimum(intensities / white_level, 1)).astype(np.uint8)


def _draw_contours(image: Image.Image, mask: Segmentation, plane: Plane, step_mm: float) -> None:
    """Draw the boundary of each structure as a thin, translucent line."""
    for structure, color in zip(mask.structures, cycle(SEGMENT_COLORS)):
        is_inside = mask.build_mask(structure).sample_slice(plane, step_mm, IMAGE_SIDE_PX) > MASK_VALUE / 2
        is_boundary = (is_inside ^ np.roll(is_inside, 1, axis=0)) | (is_inside ^ np.roll(is_inside, 1, axis=1))
        red, green, blue = (round(255 * channel) for channel in color)
        image.paste((red, green, blue), mask=Image.fromarray(is_boundary * np.uint8(170)))


def _annotate_image(image: Image.Image, result: VolumeResult, title: str) -> None:
    """Add the title, a scale bar, the status and the first reason, since an image may be shared without its report."""
    draw, side, status_color = ImageDraw.Draw(image), IMAGE_SIDE_PX, STATUS_COLORS[result.status]
    _draw_text(draw, (10, side - 10), title, TEXT_COLOR, "ld", 18)
    _draw_text(draw, (side - 10, 8), result.status, status_color, "ra", 18)
    for index, line in enumerate(reversed(textwrap.wrap(" ".join(result.reasons[:1]), 72))):
        _draw_text(draw, (10, side - 36 - 16 * index), line, status_color, "ld", 13)
    if result.is_calibrated:
        bar_length_px = 10 / compute_pixel_spacing_mm(result)
        draw.line([side - 12 - bar_length_px, side - 12, side - 12, side - 12], fill=TEXT_COLOR, width=2)
        _draw_text(draw, (side - 12, side - 17), "10 mm", TEXT_COLOR, "rd")


def _draw_text(
    draw: ImageDraw.ImageDraw, position: tuple[float, float], text: str, color: str, anchor: str, font_size: int = 15
) -> None:
    draw.text(position, text, color, _load_font(font_size), anchor, stroke_width=1, stroke_fill="black")


@cache
def _load_font(font_size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(font_size)
