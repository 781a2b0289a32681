"""The DICOM files of a result. This module can be imported without highdicom."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from sonoplane.core.errors import InputError
from sonoplane.core.volume import Volume
from sonoplane.export.source_images import get_image_indices, select_source_images
from sonoplane.results.examination import Examination
from sonoplane.results.image import ImageResult
from sonoplane.results.volume import VolumeResult


def write_dicom(
    output_directory: Path,
    result: VolumeResult | ImageResult | Examination,
    volume: Volume | None = None,
    sources: Sequence[Path] = (),
) -> list[Path]:
    """Write `report.dcm`, and an image for each plane or measured 2D image.

    Args:
        output_directory: Created if it does not exist.
        result: An automatic or edited result.
        volume: The scan of a `VolumeResult`.
        sources: The input paths. If any is DICOM, the files join its study and identify its patient.

    Returns:
        The paths of the files. A result without a plane or a measurement has none.

    Raises:
        InputError: If highdicom is not installed, or `sources` belong to different patients.
        TypeError: If `result` is a `VolumeResult` and `volume` is None.
    """
    require_highdicom()
    from pydicom.uid import generate_uid

    from sonoplane.export.dicom.images import GrayscaleImage, build_ultrasound_image
    from sonoplane.export.dicom.structured_report import build_structured_report
    from sonoplane.export.dicom.study import read_study
    from sonoplane.readers.dicom.header import suppress_dicom_messages

    # `images` is keyed by file stem, and `measurement_stems` gives the stem of each measurement's image.
    if isinstance(result, VolumeResult):
        if volume is None:
            raise TypeError("volume is None; the DICOM images of a VolumeResult require its volume")
        images = {name: GrayscaleImage.from_plane(result, volume, name) for name in result.planes}
        measurement_stems = {name: measurement.plane or "" for name, measurement in result.measurements.items()}
    else:
        images = {
            _format_image_stem(index): GrayscaleImage.from_image_result(image)
            for index, image in select_source_images(result).items()
        }
        measurement_stems = {name: _format_image_stem(index) for name, index in get_image_indices(result).items()}
    if not images:
        return []
    study, series_uid = read_study(sources), generate_uid(None)
    with suppress_dicom_messages():
        datasets = {
            stem: build_ultrasound_image(image, result, study, series_uid, instance_number)
            for instance_number, (stem, image) in enumerate(images.items(), 1)
        }
        source_images = {name: datasets[stem] for name, stem in measurement_stems.items() if stem in datasets}
        datasets["report"] = build_structured_report(result, list(datasets.values()), source_images)
        output_directory.mkdir(parents=True, exist_ok=True)
        paths = [output_directory / f"{stem}.dcm" for stem in datasets]
        for path, dataset in zip(paths, datasets.values(), strict=True):
            dataset.save_as(path, enforce_file_format=True)
    return paths


def require_highdicom() -> None:
    """Raise `InputError` if highdicom is not installed."""
    if find_spec("highdicom") is None:
        raise InputError("DICOM export requires highdicom, and therefore pydicom 3: pip install highdicom")


def _format_image_stem(image_index: int) -> str:
    return f"image-{image_index + 1}"
