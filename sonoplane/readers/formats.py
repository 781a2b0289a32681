"""File format detection from a file's signature and suffix, and the file size limit."""

from pathlib import Path
from typing import Literal

from sonoplane.core.errors import InputError
from sonoplane.core.limits import MAX_BYTES

FileFormat = Literal["NRRD", "NIfTI", "MetaImage", "DICOM", "Kretz", "Samsung"]
SUFFIXES: dict[FileFormat, tuple[str, ...]] = {
    "NRRD": (".nrrd", ".nhdr"),
    "NIfTI": (".nii", ".nii.gz"),
    "MetaImage": (".mha", ".mhd"),
    "Kretz": (".vol",),
    "Samsung": (".mvl",),
}
ITK_IMAGE_IOS: dict[FileFormat, str] = {"NRRD": "NrrdImageIO", "NIfTI": "NiftiImageIO", "MetaImage": "MetaImageIO"}
ITK_SUFFIXES = tuple(suffix for file_format in ITK_IMAGE_IOS for suffix in SUFFIXES[file_format])
KRETZ_SIGNATURE = b"KRETZFILE"
_DICOM_PREAMBLE_LENGTH, _DICOM_SIGNATURE = 128, b"DICM"
_DICOM_FIRST_GROUPS = (b"\x02\x00", b"\x08\x00")  # a file without a preamble starts with one of these group numbers


def detect_format(path: Path) -> FileFormat | None:
    """Detect the format of a file. Return None for any other format, including PNG, JPEG, TIFF and BMP.

    Raises:
        OSError: If `path` is unreadable.
    """
    with path.open("rb") as file:
        prefix = file.read(_DICOM_PREAMBLE_LENGTH + len(_DICOM_SIGNATURE))
    if prefix[_DICOM_PREAMBLE_LENGTH:] == _DICOM_SIGNATURE:
        return "DICOM"
    if prefix.startswith(KRETZ_SIGNATURE):
        return "Kretz"
    for file_format, suffixes in SUFFIXES.items():
        if path.name.lower().endswith(suffixes):
            return file_format
    return "DICOM" if prefix.startswith(_DICOM_FIRST_GROUPS) else None


def check_file_size(path: Path) -> None:
    """Raise an InputError if the file is empty or larger than `MAX_BYTES`."""
    byte_count = path.stat().st_size
    if byte_count == 0:
        raise InputError(f"{path}: the file is empty")
    if byte_count > MAX_BYTES:
        raise InputError(f"{path}: {byte_count:,} bytes is over the limit of {MAX_BYTES:,}")
