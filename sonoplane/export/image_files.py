"""The files that `sonoplane measure --out` writes."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from sonoplane.core.json_files import write_json
from sonoplane.core.measurement import MILLIMETRE_SCALE, Measurement
from sonoplane.export.file_names import CALIPERS_FILE_NAME, OVERLAY_FILE_NAME, REPORT_FILE_NAME, RESULT_FILE_NAME
from sonoplane.export.html.case_report import write_report
from sonoplane.export.images.anatomy_crop import compute_crop_box, crop_anatomy
from sonoplane.export.images.overlay import render_overlay
from sonoplane.export.markups import build_caliper_markups, write_markups
from sonoplane.export.output_directory import ExtraWriter, stage_output_files
from sonoplane.export.source_images import list_images
from sonoplane.results.examination import Examination
from sonoplane.results.image import ImageResult


def write_image_files(
    result: ImageResult | Examination, output_directory: Path, extra_writer: ExtraWriter | None = None, title: str = ""
) -> None:
    """Write the result and its report, and for each measured image an overlay, markups and a NRRD file for Slicer.

    Args:
        result: With several images, the names of an image's files start with its number, from 1.
        output_directory: Its previous output is replaced.
        extra_writer: Called last, with the staging directory, to add files.
        title: The report's heading. The default is the image's file name, or "Examination".
    """
    images = list_images(result)
    with stage_output_files(output_directory) as staging_directory:
        write_json(staging_directory / RESULT_FILE_NAME, result.to_dict())
        for number, image in enumerate(images, 1):
            if not image.measurements:
                continue
            prefix = f"{number}-" if len(images) > 1 else ""
            render_overlay(image).save(staging_directory / f"{prefix}{OVERLAY_FILE_NAME}", compress_level=1)
            measurements = {name: _to_lps(measurement, image) for name, measurement in image.measurements.items()}
            write_markups(staging_directory / f"{prefix}{CALIPERS_FILE_NAME}", build_caliper_markups(measurements))
            sitk.WriteImage(_build_anatomy_image(image), str(staging_directory / f"{prefix}anatomy.nrrd"))
        write_report(staging_directory / REPORT_FILE_NAME, result, title=title)
        if extra_writer:
            extra_writer(staging_directory)


def _to_lps(measurement: Measurement, result: ImageResult) -> Measurement:
    """Map onto the NRRD file's grid, on which only a measurement with the result's scale has its true length."""
    is_true_length = measurement.scale is not None and measurement.scale == result.mm_per_pixel
    points = result.image.to_lps(measurement.points, result.mm_per_pixel)
    return replace(measurement, points=points, scale=MILLIMETRE_SCALE if is_true_length else None)


def _build_anatomy_image(result: ImageResult) -> sitk.Image:
    """Attach the spacing to the crop, because Slicer reads none from a PNG or a DICOM ultrasound file."""
    left, top, _, _ = compute_crop_box(result)
    image = sitk.GetImageFromArray(crop_anatomy(result)[None])
    directions = result.image.directions
    image.SetSpacing((*(result.mm_per_pixel or (1.0, 1.0)), 1.0))
    image.SetDirection(np.column_stack([directions, np.cross(*directions.T)]).ravel().tolist())
    image.SetOrigin(result.image.to_lps(np.array([left, top]), result.mm_per_pixel).tolist())
    return image
