"""Planes and measured 2D images as Ultrasound Image objects, calibrated by an ultrasound region like a scanner's."""

from dataclasses import dataclass
from typing import Self

import highdicom
import numpy as np
from pydicom import Dataset, uid

from sonoplane.core.image import Scale
from sonoplane.core.volume import Volume
from sonoplane.export.dicom.study import EQUIPMENT
from sonoplane.export.images.anatomy_crop import crop_anatomy
from sonoplane.export.images.planes import compute_pixel_spacing_mm, sample_plane_pixels
from sonoplane.readers.dicom.calibration import SPATIAL_FORMAT_2D, UNIT_CENTIMETRES
from sonoplane.results.base import Result
from sonoplane.results.image import ImageResult
from sonoplane.results.volume import VolumeResult

SERIES_NUMBER = 9001
TISSUE_DATA_TYPE = 1  # a value of Region Data Type (0018,6014)


@dataclass(frozen=True, eq=False)
class GrayscaleImage:
    """Pixels without annotations, so that a viewer's calipers can be placed on them.

    Attributes:
        title: The name of the plane or view.
        pixels: uint8, shape (rows, columns).
        mm_per_pixel: The column and row spacings, or None without a trusted scale.
        is_screen_capture: Whether the scanner may have burned text into the pixels.
    """

    title: str
    pixels: np.ndarray
    mm_per_pixel: Scale | None
    is_screen_capture: bool

    @classmethod
    def from_plane(cls, result: VolumeResult, volume: Volume, plane_name: str) -> Self:
        """Sample a standard plane from `volume`."""
        spacing_mm = compute_pixel_spacing_mm(result)
        return cls(
            f"{plane_name} {result.anatomy.titles[plane_name]}",
            sample_plane_pixels(result, volume, plane_name),
            (spacing_mm, spacing_mm) if result.is_calibrated else None,
            is_screen_capture=False,
        )

    @classmethod
    def from_image_result(cls, result: ImageResult) -> Self:
        """Crop a 2D image to its measured anatomy."""
        return cls(result.view or "Image", crop_anatomy(result), result.mm_per_pixel, is_screen_capture=True)


def build_ultrasound_image(
    image: GrayscaleImage, result: Result, study: Dataset, series_uid: str, instance_number: int
) -> Dataset:
    """Build an Ultrasound Image in `study`, whose comment has the status and the first reason of `result`."""
    dataset = highdicom.base.SOPClass(
        study_instance_uid=study.StudyInstanceUID,
        series_instance_uid=series_uid,
        series_number=SERIES_NUMBER,
        sop_instance_uid=uid.generate_uid(None),
        sop_class_uid=uid.UltrasoundImageStorage,
        instance_number=instance_number,
        modality="US",
        transfer_syntax_uid=uid.ExplicitVRLittleEndian,
        series_description="SonoPlane planes (research, not diagnosis)",
        **EQUIPMENT,  # type: ignore[arg-type]
    )
    dataset.update(study)
    dataset.ImageType = ["DERIVED", "SECONDARY"]
    dataset.ImageComments = " ".join([f"{image.title}. Status: {result.status}.", *result.reasons[:1]])
    dataset.PatientOrientation, dataset.Laterality = None, None
    if not image.is_screen_capture:
        dataset.BurnedInAnnotation = "NO"
    dataset.set_pixel_data(np.ascontiguousarray(image.pixels), "MONOCHROME2", 8, generate_instance_uid=False)
    if image.mm_per_pixel:
        dataset.SequenceOfUltrasoundRegions = [_build_region(dataset, image.mm_per_pixel)]
        pixel_width, pixel_height = (round(1000 * spacing / min(image.mm_per_pixel)) for spacing in image.mm_per_pixel)
        if pixel_width != pixel_height:
            dataset.PixelAspectRatio = [pixel_height, pixel_width]
    return dataset


def _build_region(dataset: Dataset, mm_per_pixel: Scale) -> Dataset:
    region = Dataset()
    region.RegionSpatialFormat, region.RegionDataType, region.RegionFlags = SPATIAL_FORMAT_2D, TISSUE_DATA_TYPE, 0
    region.RegionLocationMinX0, region.RegionLocationMaxX1 = 0, dataset.Columns - 1
    region.RegionLocationMinY0, region.RegionLocationMaxY1 = 0, dataset.Rows - 1
    region.PhysicalUnitsXDirection = region.PhysicalUnitsYDirection = UNIT_CENTIMETRES
    region.PhysicalDeltaX, region.PhysicalDeltaY = (spacing / 10 for spacing in mm_per_pixel)
    return region
