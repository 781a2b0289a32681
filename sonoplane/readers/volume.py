"""Reading of a volume in any supported format."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import SimpleITK as sitk

from sonoplane.core.errors import InputError
from sonoplane.core.geometry import build_affine
from sonoplane.core.limits import check_volume_size
from sonoplane.core.volume import Volume
from sonoplane.readers.formats import ITK_IMAGE_IOS, check_file_size, detect_format
from sonoplane.readers.itk import convert_itk_volume, read_itk_volume
from sonoplane.readers.native_stderr import suppress_native_stderr
from sonoplane.readers.preprocessing import preprocess_voxels
from sonoplane.readers.spacing import GIVEN_SCALE_SOURCE, is_placeholder_spacing

VolumeSource: TypeAlias = str | os.PathLike[str] | sitk.Image | Volume


def read_volume(source: VolumeSource, spacing: Sequence[float] | None = None) -> Volume:
    """Read, validate and preprocess a volume.

    Args:
        source: A volume file, a DICOM directory or one slice of its series, a SimpleITK image, or a `Volume`.
            A preprocessed `Volume` is returned unchanged unless `spacing` is given.
        spacing: Replaces the voxel spacing, in millimetres along i, j and k.

    Returns:
        A volume in LPS millimetres with finite grayscale voxels.

    Raises:
        InputError: If `source` is unreadable, truncated, too large or not a 3D grid, or `spacing` is invalid.
    """
    if isinstance(source, Volume):
        if source.is_preprocessed and spacing is None:
            return source
        source_name, raw_volume = "the volume", source
        if not source.is_preprocessed:
            check_volume_size(source_name, source.voxels.shape[2::-1])
    elif isinstance(source, sitk.Image):
        source_name = "the image"
        check_volume_size(source_name, source.GetSize())
        raw_volume = convert_itk_volume(source)
    else:
        source_name, raw_volume = os.fspath(source), read_raw_volume(Path(source))
    return _preprocess_volume(raw_volume, spacing, source_name)


def read_raw_volume(path: Path) -> Volume:
    """Read a file or a DICOM directory without preprocessing its voxels.

    Raises:
        InputError: If `path` is missing, truncated, corrupt, too large or not a volume.
    """
    if not path.exists():
        raise InputError(f"{path}: no such file or directory")
    # The DICOM readers are imported lazily, because pydicom is slow to import.
    with suppress_native_stderr():
        if path.is_dir():
            from sonoplane.readers.dicom.volume import read_dicom_directory

            return read_dicom_directory(path)
        check_file_size(path)
        file_format = detect_format(path)
        if file_format in ITK_IMAGE_IOS:
            return read_itk_volume(path, file_format)
        if file_format == "DICOM":
            from sonoplane.readers.dicom.volume import read_dicom_volume

            return read_dicom_volume(path)
        if file_format == "Kretz":
            from sonoplane.readers.kretz import parse_kretz_volume

            return parse_kretz_volume(path.read_bytes(), path)
    if file_format == "Samsung":
        raise InputError(f"{path}: a Samsung volume, whose format is undocumented; export it as a DICOM volume or NRRD")
    raise InputError(f"{path}: not a readable NRRD, NIfTI, MetaImage, DICOM or Kretz volume")


def _preprocess_volume(raw_volume: Volume, spacing: Sequence[float] | None, source_name: str) -> Volume:
    index_to_world, scale_source = raw_volume.index_to_world, raw_volume.scale_source
    with np.errstate(all="ignore"):  # a zero or non-finite axis gives NaN, which the check below rejects
        directions = index_to_world[:3, :3] / raw_volume.spacing
        if not np.isfinite(index_to_world).all() or not abs(np.linalg.det(directions)) >= 0.1:
            raise InputError(f"{source_name}: its axes, spacing or origin do not describe a 3D grid")
    if spacing is None:
        is_placeholder = scale_source != GIVEN_SCALE_SOURCE and is_placeholder_spacing(raw_volume.spacing)
        is_spacing_known = raw_volume.is_spacing_known and not is_placeholder
    elif raw_volume.is_resampled:
        raise InputError(f"{source_name}: contains beams, not a voxel grid, so the spacing {spacing!r} cannot apply")
    else:
        index_to_world = build_affine(directions * _parse_spacing(spacing), index_to_world[:3, 3])
        scale_source, is_spacing_known = GIVEN_SCALE_SOURCE, True
    voxels, background = preprocess_voxels(raw_volume.voxels, source_name)
    return replace(
        raw_volume,
        voxels=voxels,
        index_to_world=index_to_world,
        background=background,
        is_spacing_known=is_spacing_known,
        scale_source=scale_source,
        is_preprocessed=True,
    )


def _parse_spacing(spacing: Sequence[float]) -> np.ndarray:
    try:
        spacing_mm = np.array(spacing, dtype=float).reshape(3)
    except (TypeError, ValueError):
        spacing_mm = np.zeros(3)
    if not (np.isfinite(spacing_mm) & (spacing_mm > 0)).all():
        raise InputError(f"the spacing must be three positive numbers of millimetres, not {spacing!r}")
    return spacing_mm
