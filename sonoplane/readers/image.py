"""Reading of a 2D image or cine in any supported format."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from sonoplane.core.errors import InputError
from sonoplane.core.image import Image
from sonoplane.readers.formats import ITK_IMAGE_IOS, detect_format
from sonoplane.readers.native_stderr import suppress_native_stderr
from sonoplane.readers.raster import read_raster_image

if TYPE_CHECKING:
    import SimpleITK as sitk

ImageSource: TypeAlias = "str | os.PathLike[str] | sitk.Image | Image"


def read_image(source: ImageSource) -> Image:
    """Read a 2D image or cine as 8-bit grayscale frames, with the scale that its file provides.

    Args:
        source: A PNG, JPEG, TIFF, BMP, NRRD, NIfTI, MetaImage or DICOM file, a SimpleITK image, or an `Image`,
            which is returned unchanged.

    Raises:
        InputError: If `source` is unreadable, truncated, too large or a volume.
    """
    if isinstance(source, Image):
        return source
    if isinstance(source, str | os.PathLike):
        return _read_image_file(Path(source))
    from sonoplane.readers.itk import convert_itk_image

    return convert_itk_image(source, "the image")


def _read_image_file(path: Path) -> Image:
    """Dispatch by format. The readers are imported lazily, because pydicom and SimpleITK are slow to import."""
    try:
        file_format = detect_format(path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if file_format in ITK_IMAGE_IOS:
        from sonoplane.readers.itk import read_itk_image

        with suppress_native_stderr():
            return read_itk_image(path, file_format)
    if file_format != "DICOM" and (image := read_raster_image(path)):
        return image
    from sonoplane.readers.dicom.image import read_dicom_image

    return read_dicom_image(path)
