"""Label files of volumes and 2D images. A label file is a result document with any subset of its fields."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from sonoplane.core.anatomy import Anatomy
from sonoplane.core.ellipse import Ellipse
from sonoplane.core.errors import InputError
from sonoplane.core.image import Image, Scale, is_valid_scale
from sonoplane.core.json_files import read_json
from sonoplane.core.label_parsing import parse_label_mapping, parse_labels
from sonoplane.core.labels import Labels
from sonoplane.core.measurement import Measurement
from sonoplane.core.views import get_view
from sonoplane.readers.image import read_image
from sonoplane.readers.label_discovery import LabelledScan
from sonoplane.readers.spacing import GIVEN_SCALE_SOURCE

LabelSource = str | os.PathLike[str] | Mapping[str, Any]
NO_VIEW = "none"  # the view of an image that shows no standard view


@dataclass(frozen=True, eq=False)
class ImageLabel:
    """The reference annotation of a 2D image.

    Attributes:
        image_path: The image or cine.
        patient: Groups the images that must stay on one side of a split.
        view: The name of a standard view, `NO_VIEW`, or None if it is not labelled.
        mm_per_pixel: The scale at which the image is to be measured, if the label has one.
        shapes: By measurement name, an ellipse or endpoints of shape (2, 2), in (column, row) pixel coordinates.
        lengths_mm: By measurement name. A shape that has no entry here has no known length in millimetres.
        frame: The index of the labelled frame of a cine.
        is_coarse: Whether the contour locates the head but is too inexact as a training target for HC.
        is_automatic: Whether the label is a model's output.
    """

    image_path: Path
    patient: str
    view: str | None = None
    mm_per_pixel: Scale | None = None
    shapes: dict[str, Ellipse | np.ndarray] = field(default_factory=dict)
    lengths_mm: dict[str, float] = field(default_factory=dict)
    frame: int | None = None
    is_coarse: bool = False
    is_automatic: bool = False


def read_labels(source: LabelSource, anatomy: Anatomy) -> Labels:
    """Read the landmarks, planes and calipers of a volume, in LPS millimetres.

    Args:
        source: A label file or Slicer markups file, the same document as a mapping, or a mapping from landmark
            names to LPS points.
        anatomy: Defines the names that are read.

    Raises:
        InputError: If `source` is unreadable or malformed, or lacks a required landmark.
    """
    if isinstance(source, Mapping):
        return parse_label_mapping(source, anatomy)
    return parse_labels(read_json(Path(source)), os.fspath(source), anatomy, anatomy.required_landmarks)


def read_image_label(scan: LabelledScan) -> ImageLabel:
    """Read the label of a 2D image. A `not-found` label without shapes has the view `NO_VIEW`.

    If the label has `mm_per_pixel`, lengths are recomputed from the shapes, which a user may have moved. As for an
    edited result, a shape takes the scale of the ultrasound region that contains it. An `mm` of null stays null.

    Raises:
        InputError: If the label is malformed, or its regions are needed and the image is unreadable.
    """
    document = scan.document
    try:
        scale = _parse_scale(document.get("mm_per_pixel"))
        entries = document.get("measurements", {})
        measurements = {
            name: Measurement.from_dict(entry, None)
            for name, entry in entries.items()
            if "points" in entry or "ellipse" in entry
        }
        shapes = {name: _to_shape(measurement) for name, measurement in measurements.items()}
        lengths_mm = {name: entry.get("mm") for name, entry in entries.items()}
        null_names = {name for name, entry in entries.items() if "mm" in entry and entry["mm"] is None}
        if scale and (names := measurements.keys() - null_names):
            image = _read_calibrated_image(scan, scale)
            lengths_mm |= {name: _compute_length_mm(measurements[name], image) for name in names}
        view = get_view(document["view"]).name if document.get("view") else None
        return ImageLabel(
            scan.scan_path,
            patient=str(document.get("patient", scan.scan_path.stem)),
            view=NO_VIEW if document.get("status") == "not-found" and not shapes else view,
            mm_per_pixel=scale,
            shapes=shapes,
            lengths_mm={name: float(length) for name, length in lengths_mm.items() if length is not None},
            frame=None if document.get("frame") is None else int(document["frame"]),
            is_automatic=scan.is_automatic,
        )
    except InputError as error:
        raise InputError(f"{scan.label_path}: {error}") from None
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{scan.label_path}: not a valid image label file ({error!r})") from None


def _parse_scale(mm_per_pixel: Any) -> Scale | None:
    if mm_per_pixel is None:
        return None
    column_spacing, row_spacing = np.broadcast_to(np.array(mm_per_pixel, dtype=float), 2).tolist()
    if not is_valid_scale((column_spacing, row_spacing)):
        raise InputError(f"mm_per_pixel {mm_per_pixel!r} is not a valid scale")
    return column_spacing, row_spacing


def _to_shape(measurement: Measurement) -> Ellipse | np.ndarray:
    points = measurement.points.reshape(len(measurement.points), 2)  # raises ValueError for 3D points
    return Ellipse.from_axes(measurement.center, measurement.half_axes) if measurement.is_ellipse else points


def _read_calibrated_image(scan: LabelledScan, scale: Scale) -> Image:
    """Keep the file's calibration if the label's `scale` is from one of its regions; otherwise apply `scale`."""
    image = read_image(scan.scan_path)
    is_file_scale = scan.document.get("scale_source") != GIVEN_SCALE_SOURCE and any(
        np.allclose(region.mm_per_pixel or 0, scale, rtol=1e-3) for region in image.regions
    )
    return image if is_file_scale else image.apply_scale(scale)


def _compute_length_mm(measurement: Measurement, image: Image) -> float | None:
    region = image.find_region(measurement)
    return replace(measurement, scale=region.mm_per_pixel).mm if region else None
