"""Drawing of calipers and their values."""

from collections.abc import Callable, Mapping

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from sonoplane.core.measurement import Measurement

OK_COLOR, REVIEW_COLOR = (255, 225, 60), (255, 110, 90)
REFERENCE_SIDE_PX = 720  # the longer side of an image on which markers and text have their nominal sizes
ELLIPSE_DOT_COUNT = 140
MAX_LINE_DOT_COUNT = 200
Color = tuple[int, int, int]


def draw_calipers(
    image: Image.Image, measurements: Mapping[str, Measurement], to_pixels: Callable[[np.ndarray], np.ndarray]
) -> None:
    """Draw each measurement, and list the values in the top left corner.

    The lines are dotted, so that they hide little of the edges that the user has to assess.

    Args:
        image: An RGB image, modified in place.
        measurements: By name.
        to_pixels: Maps measurement coordinates, shape (n, d), to (column, row) in `image`, shape (n, 2).
    """
    draw, zoom = ImageDraw.Draw(image), max(image.size) / REFERENCE_SIDE_PX
    font = ImageFont.load_default(max(11, round(17 * zoom)))
    cross_radius, dot_radius = max(3, 6 * zoom), max(0.6, zoom)
    line_width, line_height = max(1, round(2 * zoom)), max(13, 21 * zoom)

    def draw_text(x: float, y: float, text: str, color: Color, anchor: str) -> None:
        draw.text((x, y), text, color, font, anchor, stroke_width=2, stroke_fill="black")

    for line_index, (name, measurement) in enumerate(measurements.items()):
        color = REVIEW_COLOR if measurement.reason else OK_COLOR
        path = to_pixels(measurement.sample_path(ELLIPSE_DOT_COUNT))
        if not measurement.is_ellipse:
            for x, y in path[[0, -1]]:
                draw.line([x - cross_radius, y, x + cross_radius, y], color, line_width)
                draw.line([x, y - cross_radius, x, y + cross_radius], color, line_width)
            chord = path[-1] - path[0]
            length_px = float(np.linalg.norm(chord))
            direction = chord / length_px if length_px else np.array([0, 1])
            label_offset = 4 * cross_radius
            x, y = np.clip(path[-1] + direction * label_offset, label_offset, np.subtract(image.size, label_offset))
            draw_text(x, y, name, color, "mm")
            if len(path) == 2:
                dot_count = min(MAX_LINE_DOT_COUNT, 2 + int(length_px / (1.5 * cross_radius)))
                path = np.linspace(path[0], path[1], dot_count)
        for x, y in path:
            draw.ellipse([x - dot_radius, y - dot_radius, x + dot_radius, y + dot_radius], color)
        value = "no scale" if measurement.mm is None else f"{measurement.mm:.1f} mm"
        legend = f"{name} {value}{' ?' if measurement.reason else ''}"
        draw_text(cross_radius, cross_radius + line_index * line_height, legend, color, "la")
