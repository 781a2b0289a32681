"""Stacking of DICOM frames, from one file or many, into a grid that follows their positions."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydicom import Dataset

from sonoplane.core.errors import InputError
from sonoplane.core.geometry import build_affine
from sonoplane.core.limits import check_volume_size
from sonoplane.core.volume import Volume
from sonoplane.readers.dicom.calibration import calibrate_frames
from sonoplane.readers.dicom.header import CoordinateSystem, get_frame_attribute, get_orientation, get_position
from sonoplane.readers.dicom.pixels import apply_palette, decode_pixels

_POSITION_TOLERANCE = 0.2  # as a fraction of the slice spacing


@dataclass(frozen=True)
class SliceGeometry:
    """The geometry of a frame.

    Attributes:
        position: The position of the first pixel in millimetres, shape (3,).
        axes: The directions of increasing column and row, shape (2, 3).
        spacing_mm: The column and row spacing, or zeros if the file has none.
    """

    position: np.ndarray
    axes: np.ndarray
    spacing_mm: np.ndarray

    @classmethod
    def from_dataset(cls, dataset: Dataset, frame_index: int, system: CoordinateSystem = "Patient") -> "SliceGeometry":
        """Read the geometry of a frame. An ultrasound region takes precedence over Pixel Spacing."""
        spacing_mm = _get_region_spacing(dataset) or _get_pixel_spacing(dataset, frame_index) or (0, 0)
        axes = np.reshape(get_orientation(dataset, frame_index, system), (2, 3))
        return cls(np.reshape(get_position(dataset, frame_index, system), 3), axes, np.reshape(spacing_mm, 2))


def check_stack_size(source: Path, dataset: Dataset, slice_count: int) -> None:
    """Raise an InputError unless `slice_count` frames of the size in `dataset` form a volume within the limits."""
    voxel_bytes = dataset.SamplesPerPixel * dataset.BitsAllocated // 8
    check_volume_size(source, (dataset.Columns, dataset.Rows, slice_count), voxel_bytes)


def decode_slices(dataset: Dataset, path: Path, frame_indices: Sequence[int]) -> list[np.ndarray]:
    """Decode frames to grayscale arrays of shape (rows, columns).

    Unlike 2D images, they are not normalized individually, because that would produce stripes in the volume.
    """
    values, interpretation = decode_pixels(dataset, path)
    slices = []
    for frame_index in frame_indices:
        pixels = apply_palette(values[frame_index], dataset, interpretation)
        if pixels.ndim == 3:
            pixels = pixels[..., :3].max(axis=2)
        slope, intercept = (
            get_frame_attribute(dataset, frame_index, "PixelValueTransformationSequence", keyword)
            for keyword in ("RescaleSlope", "RescaleIntercept")
        )
        if slope not in (None, 1) or intercept:
            pixels = pixels * np.float32(slope or 1) + np.float32(intercept or 0)
        if interpretation == "MONOCHROME1":
            pixels = -pixels if pixels.dtype.kind == "f" else ~pixels
        slices.append(pixels.astype(pixels.dtype.newbyteorder("="), copy=False))
    return slices


def stack_slices(
    source: Path, geometries: Sequence[SliceGeometry], slices: Sequence[np.ndarray], scale_source: str
) -> Volume:
    """Sort slices along their normal and stack them as a raw volume, which keeps any shear.

    Args:
        source: The path with which an error message starts.
        geometries: The geometry of each slice.
        slices: Arrays of shape (rows, columns).
        scale_source: The origin of the spacing, for the volume's metadata.

    Raises:
        InputError: If the slices do not form a regular 3D grid.
    """
    reference = geometries[0]
    check_volume_size(source, (*slices[0].shape[::-1], len(geometries)))
    for geometry, pixels in zip(geometries, slices, strict=True):
        if (
            pixels.shape != slices[0].shape
            or not np.allclose(geometry.spacing_mm, reference.spacing_mm, rtol=1e-3)
            or not np.allclose(geometry.axes, reference.axes, atol=2e-3)
        ):
            raise InputError(f"{source}: the slices differ in size, spacing or orientation")

    positions = np.array([geometry.position for geometry in geometries])
    order = np.argsort(positions @ np.cross(*reference.axes))
    positions = positions[order]
    slice_offset = (positions[-1] - positions[0]) / (len(positions) - 1)
    slice_spacing_mm = float(np.linalg.norm(slice_offset))
    deviation_mm = np.abs(positions - np.linspace(positions[0], positions[-1], len(positions))).max()
    if not deviation_mm < _POSITION_TOLERANCE * slice_spacing_mm:
        raise InputError(f"{source}: the slices are not evenly spaced; some are missing, corrupt or duplicated")
    directions = np.column_stack([*reference.axes, slice_offset / slice_spacing_mm])
    if not np.allclose(np.linalg.norm(reference.axes, axis=1), 1, atol=0.01) or abs(np.linalg.det(directions)) < 0.1:
        raise InputError(f"{source}: the slices' orientation and positions do not describe a 3D grid")

    is_spacing_known = bool((reference.spacing_mm > 0).all() and not (reference.spacing_mm == 1).all())
    spacing_mm = (*reference.spacing_mm, slice_spacing_mm) if is_spacing_known else (1.0, 1.0, 1.0)
    return Volume(
        np.stack([slices[index] for index in order]),
        build_affine(directions * spacing_mm, positions[0]),
        is_spacing_known=is_spacing_known,
        scale_source=scale_source,
        is_preprocessed=False,
    )


def _get_pixel_spacing(dataset: Dataset, frame_index: int) -> list[float]:
    spacing = get_frame_attribute(dataset, frame_index, "PixelMeasuresSequence", "PixelSpacing")
    spacing = spacing or dataset.get("NominalScannedPixelSpacing")  # ITK writes this attribute in a secondary capture
    return [float(value) for value in reversed(spacing or [])]  # DICOM lists the row spacing first


def _get_region_spacing(dataset: Dataset) -> Sequence[float] | None:
    """Return None without ultrasound regions, and zeros if they define no single scale."""
    items = dataset.get("SequenceOfUltrasoundRegions")
    if not items:
        return None
    if {element.keyword for element in items[0]} == {"PhysicalDeltaX", "PhysicalDeltaY"}:
        # ITK writes the region of an ultrasound slice without bounds or units, and in millimetres.
        return items[0].PhysicalDeltaX, items[0].PhysicalDeltaY
    regions = calibrate_frames([np.broadcast_to(0, (dataset.Rows, dataset.Columns))], dataset).regions
    return (regions[0].mm_per_pixel if len(regions) == 1 else None) or (0, 0)
