"""PNG, JPEG, TIFF and BMP files."""

import re
import warnings
from pathlib import Path

import numpy as np
import PIL.Image
from PIL import ImageOps, ImageSequence, UnidentifiedImageError

from sonoplane.core.errors import InputError
from sonoplane.core.image import Image, to_grayscale
from sonoplane.core.limits import check_image_size

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP")
# Pillow only warns if a TIFF file ends within the directory of a page, and omits the subsequent pages.
_SHORT_READ = re.compile("corrupt EXIF data|truncated file read", re.IGNORECASE)


def read_raster_image(path: Path) -> Image | None:
    """Read an image without a scale, ignoring its print resolution. Return None for any other file format.

    Raises:
        InputError: If the file is truncated, corrupt or too large.
    """
    try:
        with (
            warnings.catch_warnings(record=True, action="always") as caught_warnings,
            PIL.Image.open(path, formats=_FORMATS) as file,
        ):
            size = file.size
            check_image_size(path, *size, getattr(file, "n_frames", 1))
            # Pages of another size are thumbnails.
            frames = [_decode_page(page) for page in ImageSequence.Iterator(file) if page.size == size]
            if file.format == "TIFF" and any(_SHORT_READ.search(str(warning.message)) for warning in caught_warnings):
                raise InputError(f"{path}: the TIFF file is truncated or corrupt")
            return Image.from_frames(frames)
    except UnidentifiedImageError:
        return None
    except InputError:
        raise
    except Exception as error:  # Pillow's decoders raise many exception types
        raise InputError(f"{path}: the image cannot be decoded ({error})") from error


def _decode_page(page: PIL.Image.Image) -> np.ndarray:
    """Apply the EXIF orientation and convert to grayscale. Integer and float modes are rescaled, not clipped."""
    oriented = ImageOps.exif_transpose(page)
    return to_grayscale(np.asarray(oriented if oriented.mode[0] in "IF" else oriented.convert("L")))
