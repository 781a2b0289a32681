"""The files that `sonoplane locate --out` writes."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk

from sonoplane.core.geometry import compute_nearest_rotation
from sonoplane.core.json_files import write_json
from sonoplane.core.volume import Volume
from sonoplane.export.file_names import CALIPERS_FILE_NAME, REPORT_FILE_NAME, RESULT_FILE_NAME
from sonoplane.export.html.case_report import write_report
from sonoplane.export.images.planes import compute_plane_width_mm, render_overview, render_plane_images
from sonoplane.export.markups import build_caliper_markups, build_plane_markup, build_points_markup, write_markups
from sonoplane.export.output_directory import ExtraWriter, stage_output_files
from sonoplane.export.segmentation import SEGMENTATION_FILE, write_segmentation
from sonoplane.results.volume import VolumeResult


def write_volume_files(
    result: VolumeResult,
    volume: Volume,
    source: Path,
    output_directory: Path,
    extra_writer: ExtraWriter | None = None,
    title: str = "",
) -> None:
    """Write the result, its report, the plane images, and the markups, transform and segmentation for Slicer.

    Args:
        result: The result for `volume`.
        volume: The scan that the planes are sampled from.
        source: The scan's path, which `result.json` records.
        output_directory: Its previous output is replaced.
        extra_writer: Called last, with the staging directory, to add files.
        title: The report's heading. The default is the file name of `source`.
    """
    with stage_output_files(output_directory) as staging_directory:
        document = result.to_dict() | {"source": str(source.absolute())}
        if result.mask:
            write_segmentation(staging_directory / SEGMENTATION_FILE, result.mask)
            document["segmentation"] = SEGMENTATION_FILE
        write_json(staging_directory / RESULT_FILE_NAME, document)
        plane_images = render_plane_images(result, volume)
        overview = render_overview(result, list(plane_images.values()))
        for name, image in (plane_images | {"overview": overview}).items():
            image.save(staging_directory / f"{name}.png", compress_level=1)
        title = title or source.absolute().name
        write_report(staging_directory / REPORT_FILE_NAME, result, volume, title=title, plane_images=plane_images)
        if result.atlas_to_volume is not None:
            _write_markup_files(staging_directory, result)
            _write_alignment(staging_directory / "alignment.tfm", result.atlas_to_volume)
        if extra_writer:
            extra_writer(staging_directory)


def _write_markup_files(directory: Path, result: VolumeResult) -> None:
    width_mm = compute_plane_width_mm(result)
    plane_markups = [build_plane_markup(name, plane, width_mm) for name, plane in result.planes.items()]
    write_markups(directory / "planes.mrk.json", plane_markups)
    write_markups(directory / "landmarks.mrk.json", [build_points_markup("landmarks", result.landmarks)])
    if result.measurements and result.is_calibrated:  # Slicer would display uncalibrated lengths as millimetres
        write_markups(directory / CALIPERS_FILE_NAME, build_caliper_markups(result.measurements))


def _write_alignment(path: Path, atlas_to_volume: np.ndarray) -> None:
    """Write the ITK transform that aligns the volume. It omits the scale factor, to keep true millimetres."""
    rotation = compute_nearest_rotation(atlas_to_volume[:3, :3])
    sitk.WriteTransform(sitk.AffineTransform(rotation.ravel().tolist(), atlas_to_volume[:3, 3].tolist()), str(path))
