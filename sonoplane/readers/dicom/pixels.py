"""Decoding of DICOM pixel data, with pydicom 2.4 or 3."""

from pathlib import Path

import numpy as np
from pydicom import Dataset, uid

from sonoplane.core.errors import InputError
from sonoplane.readers.dicom.header import get_frame_count

try:
    from pydicom.pixels import apply_color_lut
except ImportError:
    from pydicom.pixel_data_handlers import apply_color_lut  # type: ignore[no-redef]

_JPEG_LOSSLESS = "1.2.840.10008.1.2.4.57"  # in pydicom 2, `uid.JPEGLossless` is the SV1 variant
_ITK_TRANSFER_SYNTAXES = (uid.JPEGExtended12Bit, _JPEG_LOSSLESS, uid.JPEGLosslessSV1, *uid.JPEGLSTransferSyntaxes)


def decode_pixels(dataset: Dataset, path: Path) -> tuple[np.ndarray, str]:
    """Decode the pixel data of the file `path`, which `dataset` was read from.

    Returns:
        The stored values, indexed [frame, row, column] or, for RGB, [frame, row, column, channel]; and their
        photometric interpretation. Of YBR pixels, only the luminance is returned.

    Raises:
        InputError: If the pixel data are truncated, or no decoder supports their transfer syntax.
    """
    channel_count = dataset.SamplesPerPixel
    transfer_syntax = dataset.file_meta.setdefault("TransferSyntaxUID", uid.ImplicitVRLittleEndian).value
    if transfer_syntax == uid.JPEGBaseline8Bit and channel_count == 3:
        # Lossy JPEG is often YBR regardless of its header. For grey tissue, the first channel is correct in both cases.
        dataset.PhotometricInterpretation = "YBR_FULL_422"
    interpretation = dataset.PhotometricInterpretation
    try:
        if hasattr(dataset, "pixel_array_options"):
            dataset.pixel_array_options(raw=True)  # the behaviour of pydicom 2
        values = dataset.pixel_array
    except Exception:  # no decoder is installed for this transfer syntax, or the data are corrupt
        values = _decode_with_itk(path, transfer_syntax)
        pixel_count = get_frame_count(dataset) * dataset.Rows * dataset.Columns
        interpretation = "RGB" if values.size > pixel_count else "MONOCHROME2"
    channel_shape = [3] if channel_count == 3 or interpretation == "RGB" else []
    values = values.reshape(-1, dataset.Rows, dataset.Columns, *channel_shape)
    if values.ndim == 4 and interpretation.startswith(("YBR_FULL", "YBR_PARTIAL")):
        values = values[..., 0]
    return values, interpretation


def apply_palette(frame: np.ndarray, dataset: Dataset, interpretation: str) -> np.ndarray:
    """Convert a frame of `decode_pixels` to RGB if its `interpretation` is PALETTE COLOR, else return it unchanged."""
    return apply_color_lut(frame, dataset) if interpretation == "PALETTE COLOR" else frame


def _decode_with_itk(path: Path, transfer_syntax: uid.UID) -> np.ndarray:
    """Decode the JPEG variants that Pillow lacks. ITK applies the palette and inverts MONOCHROME1."""
    import SimpleITK as sitk

    message = (
        f"{path}: the pixel data ({transfer_syntax.name}) are truncated or cannot be decoded; "
        "export the image uncompressed"
    )
    if transfer_syntax not in _ITK_TRANSFER_SYNTAXES:
        raise InputError(message)
    try:
        return sitk.GetArrayFromImage(sitk.ReadImage(str(path), imageIO="GDCMImageIO"))
    except RuntimeError as error:
        raise InputError(message) from error
