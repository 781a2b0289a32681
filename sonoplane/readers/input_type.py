"""Selection of the volume reader or the 2D reader for an input."""

from pathlib import Path

from sonoplane.readers.formats import ITK_IMAGE_IOS, detect_format


def is_volume(path: Path) -> bool:
    """Return whether `path` is an input for `read_volume` rather than `read_image`.

    The selected reader reports any defect in the file. A single slice of a DICOM series counts as an image.
    """
    if path.is_dir():
        return True
    file_format = detect_format(path)
    # The readers are imported lazily, because pydicom and SimpleITK are slow to import.
    if file_format == "DICOM":
        from sonoplane.readers.dicom.volume import is_dicom_volume

        return is_dicom_volume(path)
    if file_format in ITK_IMAGE_IOS:
        from sonoplane.readers.itk import is_itk_volume

        return is_itk_volume(path, file_format)
    return file_format is not None
