"""NRRD, NIfTI and MetaImage files, and SimpleITK images in memory, as 2D images or raw volumes."""

import gzip
import io
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from math import prod
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from sonoplane.core.errors import InputError
from sonoplane.core.image import Image, to_grayscale
from sonoplane.core.limits import check_image_size, check_volume_size
from sonoplane.core.volume import DEFAULT_SCALE_SOURCE, Volume
from sonoplane.readers.formats import ITK_IMAGE_IOS, FileFormat
from sonoplane.readers.spacing import IMAGE_SPACING_SOURCE, is_placeholder_spacing, to_image_scale

_MAX_CHANNEL_COUNT = 4  # ITK returns the frames of a sequence as components; up to this many are colour channels


def read_itk_header(path: Path, file_format: FileFormat | None = None) -> sitk.ImageFileReader:
    """Read the header of a file without its pixels.

    Args:
        path: The file.
        file_format: A key of `ITK_IMAGE_IOS`, or None to let ITK choose among all its formats.

    Raises:
        InputError: If the header is unreadable.
    """
    header = sitk.ImageFileReader()
    header.SetFileName(str(path))
    if file_format:
        header.SetImageIO(ITK_IMAGE_IOS[file_format])
    with _translate_read_errors(path, file_format):
        header.ReadImageInformation()
    return header


def is_itk_volume(path: Path, file_format: FileFormat) -> bool:
    """Return whether a file extends along more than two axes. An unreadable header counts as a volume."""
    try:
        return len(_list_extended_axes(read_itk_header(path, file_format).GetSize())) > 2
    except InputError:
        return True


def read_itk_volume(path: Path, file_format: FileFormat) -> Volume:
    """Read a raw volume, or raise an InputError if the file is corrupt, truncated, too large or not 3D."""
    header = read_itk_header(path, file_format)
    with _translate_read_errors(path, file_format):
        component_bytes = sitk.Image([1, 1], header.GetPixelID()).GetSizeOfPixelComponent()
    check_volume_size(path, header.GetSize(), component_bytes * header.GetNumberOfComponents())
    return convert_itk_volume(_read_pixels(header, path, file_format), f"{file_format} header")


def read_itk_image(path: Path, file_format: FileFormat) -> Image:
    """Read a 2D image or cine, or raise an InputError if the file is corrupt, truncated, too large or not 2D."""
    header = read_itk_header(path, file_format)
    _find_image_axes(header.GetSize(), header.GetNumberOfComponents(), path)  # validates before allocating pixels
    return convert_itk_image(_read_pixels(header, path, file_format), path)


def convert_itk_volume(itk_image: sitk.Image, scale_source: str = DEFAULT_SCALE_SOURCE) -> Volume:
    """Wrap a SimpleITK image that has passed `check_volume_size` as a raw volume."""
    volume = Volume.from_image(itk_image, scale_source)
    # Rounded direction cosines would hide a placeholder in the spacing that `volume` derives from its matrix.
    volume.is_spacing_known = not is_placeholder_spacing(itk_image.GetSpacing()[:3])
    return volume


def convert_itk_image(itk_image: sitk.Image, source: object) -> Image:
    """Convert a SimpleITK image that extends along two axes, keeping its LPS origin and directions.

    Args:
        itk_image: A 2D image, or a 3D image with a single slice.
        source: The name with which an error message starts.

    Raises:
        InputError: If `itk_image` is not a SimpleITK image, is too large or is not 2D.
    """
    if not isinstance(itk_image, sitk.Image):
        raise InputError(f"expected a path or a SimpleITK image, not {type(itk_image).__name__}")
    size, component_count = itk_image.GetSize(), itk_image.GetNumberOfComponentsPerPixel()
    column_axis, row_axis = axes = _find_image_axes(size, component_count, source)
    pixels = sitk.GetArrayFromImage(itk_image).reshape(size[row_axis], size[column_axis], component_count)
    frames = np.moveaxis(pixels, 2, 0) if component_count > _MAX_CHANNEL_COUNT else [pixels]
    scale = to_image_scale([itk_image.GetSpacing()[axis] for axis in axes])
    image = Image.from_frames([to_grayscale(frame) for frame in frames], scale, IMAGE_SPACING_SOURCE)
    directions, origin, dimension = np.eye(3), np.zeros(3), min(len(size), 3)
    directions[:dimension, :dimension] = np.reshape(itk_image.GetDirection(), (len(size), -1))[:dimension, :dimension]
    origin[:dimension] = itk_image.GetOrigin()[:dimension]
    return replace(image, origin=origin, directions=directions[:, axes])


def _list_extended_axes(size: Sequence[int]) -> list[int]:
    return [axis for axis, count in enumerate(size) if count > 1]


def _find_image_axes(size: Sequence[int], component_count: int, source: object) -> list[int]:
    """Return the column axis and the row axis, after checking that `size` is a 2D image within the limits."""
    axes, shape = _list_extended_axes(size), " x ".join(map(str, size))
    if len(axes) > 2:
        raise InputError(f"{source}: a volume of {shape} voxels, not a 2D image; use `locate`")
    if len(axes) < 2 or axes[1] > 2:
        raise InputError(f"{source}: {shape} pixels are not a 2D image")
    check_image_size(source, size[axes[0]], size[axes[1]], component_count)
    return axes


def _read_pixels(header: sitk.ImageFileReader, path: Path, file_format: FileFormat) -> sitk.Image:
    with _translate_read_errors(path, file_format):
        if file_format == "NIfTI":
            _check_nifti_length(header, path)
        return header.Execute()


def _check_nifti_length(header: sitk.ImageFileReader, path: Path) -> None:
    """Raise EOFError for a truncated NIfTI file, which ITK would pad without an error."""
    # `bitpix` covers all channels of a colour pixel, but only one component of a vector, whose length is `dim[5]`.
    value_count = prod(int(header.GetMetaData(f"dim[{axis + 1}]")) for axis in range(int(header.GetMetaData("dim[0]"))))
    data_bytes = value_count * int(header.GetMetaData("bitpix")) // 8
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        if file.seek(0, io.SEEK_END) < float(header.GetMetaData("vox_offset")) + data_bytes:
            raise EOFError


@contextmanager
def _translate_read_errors(path: Path, file_format: FileFormat | None) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        description = f"{file_format} file" if file_format else "file"
        raise InputError(f"{path}: the {description} is truncated or corrupt, or its data file is missing") from error
