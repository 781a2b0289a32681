"""The images that the measurements of a 2D result come from."""

from sonoplane.results.examination import Examination
from sonoplane.results.image import ImageResult


def list_images(result: ImageResult | Examination) -> list[ImageResult]:
    """Return the result of each input image, in input order."""
    return result.images if isinstance(result, Examination) else [result]


def get_image_indices(result: ImageResult | Examination) -> dict[str, int]:
    """Return, by measurement name, the index in `list_images` of the image that it comes from."""
    return result.image_indices if isinstance(result, Examination) else dict.fromkeys(result.measurements, 0)


def select_source_images(result: ImageResult | Examination) -> dict[int, ImageResult]:
    """Return the images that supply at least one measurement, by ascending index."""
    images = list_images(result)
    return {index: images[index] for index in sorted(set(get_image_indices(result).values()))}
