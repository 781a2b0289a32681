"""Labelled 2D images in memory, and weighted sampling from them.

Coordinates are those of `ImageCrop`: (x, y) in pixel widths from the centre of the first pixel.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from sonoplane.core.detection import ContourDetection
from sonoplane.core.ellipse import Ellipse
from sonoplane.core.errors import InputError
from sonoplane.core.label_parsing import parse_plane
from sonoplane.core.measurement import MILLIMETRE_SCALE, Measurement
from sonoplane.core.plane_image import PlaneImage
from sonoplane.core.views import ORGANS, VIEWS
from sonoplane.inference.calipers.organs import detect_organ
from sonoplane.inference.calipers.recognition import recognize_view
from sonoplane.inference.calipers.sampling import ImageCrop
from sonoplane.inference.runtime import ModelSet
from sonoplane.quality.calipers import compute_contour_confidence
from sonoplane.readers.image import read_image
from sonoplane.readers.label_discovery import LabelledScan
from sonoplane.readers.labels import ImageLabel
from sonoplane.readers.volume import read_volume

BRAIN_VIEWS = ("TT", "TV", "TC")
OTHER_BRAIN_VIEW = "brain-other"  # FETAL_PLANES_DB's label of a head that is in none of `BRAIN_VIEWS`
MIN_HEAD_CONFIDENCE = 0.1


@dataclass(frozen=True, eq=False)
class ImageCase:
    """An image with its labels.

    Attributes:
        image: The pixels.
        views: The candidate views, of which exactly one is correct.
        contour: The organ's contour, if it is known.
        calipers: Endpoints of shape (2, 2), by measurement name.
        absent_calipers: The calipers that are known to be absent. Nothing is known of other unlabelled calipers.
        midline_angle: The direction of a head's midline, in radians from the x axis.
        is_contour_coarse: Whether `contour` locates the organ but is too inexact to learn its circumference from.
    """

    image: ImageCrop
    views: tuple[str, ...]
    contour: Ellipse | None = None
    calipers: dict[str, np.ndarray] = field(default_factory=dict)
    absent_calipers: tuple[str, ...] = ()
    midline_angle: float = 0.0
    is_contour_coarse: bool = False


@dataclass(frozen=True)
class ImageDataset:
    """The cases of a training run: real images and planes, and planes of simulated volumes."""

    real_cases: list[ImageCase]
    simulated_cases: list[ImageCase]

    def compute_digest(self) -> str:
        """Compute a SHA-256 digest of all pixels and labels, which does not depend on file paths."""
        digest = hashlib.sha256()
        for is_simulated, cases in enumerate((self.real_cases, self.simulated_cases)):
            for case in cases:
                contour = case.contour and (case.contour.center.tolist(), case.contour.axes.tolist())
                calipers = {name: endpoints.tolist() for name, endpoints in case.calipers.items()}
                labels = (is_simulated, case.views, contour, case.is_contour_coarse, calipers, case.image.size.tolist())
                digest.update(repr(labels).encode() + case.image.pixels.tobytes())
        return digest.hexdigest()


class CaseSampler:
    """Samples cases from (weight, cases) groups. A group's weight is divided equally among its cases, if it has any."""

    def __init__(self, *groups: tuple[float, Sequence[ImageCase]]) -> None:
        self.cases = [case for _, cases in groups for case in cases]
        weights = np.array([weight / len(cases) for weight, cases in groups for _ in cases])
        self._probabilities = weights / (weights.sum() or 1)

    def sample_cases(self, rng: np.random.Generator, case_count: int) -> list[ImageCase]:
        """Sample `case_count` cases with replacement."""
        return [self.cases[index] for index in rng.choice(len(self.cases), case_count, p=self._probabilities)]


def load_image_case(label: ImageLabel) -> ImageCase:
    """Read a labelled image, and convert its labels to square pixels.

    Raises:
        InputError: If the image is unreadable, or if `label` has no view and its measurements imply none.
    """
    image = read_image(label.image_path)
    if label.mm_per_pixel:
        image = image.apply_scale(label.mm_per_pixel)
    crop = ImageCrop(image.frames[label.frame or 0], image.get_pixel_aspect(image.regions[0]))
    ellipses = [shape for shape in label.shapes.values() if isinstance(shape, Ellipse)]
    return ImageCase(
        crop,
        (label.view,) if label.view else _infer_views(label),
        ellipses[0].scale_coordinates(crop.pixel_size) if ellipses else None,
        {name: shape * crop.pixel_size for name, shape in label.shapes.items() if isinstance(shape, np.ndarray)},
        is_contour_coarse=label.is_coarse,
    )


def _infer_views(label: ImageLabel) -> tuple[str, ...]:
    """Return the views that have all labelled measurements. A head without intracranial calipers is TT or TV."""
    names = set(label.shapes)
    views = [view.name for view in VIEWS.values() if names <= set(view.measurements)]
    if not names or not views:
        raise InputError(f"{label.image_path}: no 'view' is labelled, and measurements {sorted(names)} imply none")
    return tuple(views[:2])


def slice_volume_cases(scan: LabelledScan) -> list[ImageCase]:
    """Slice a labelled head volume at each plane that is a view. Without OFD points, which set the zoom, return []."""
    measurements = {
        name: Measurement.from_dict(entry, MILLIMETRE_SCALE)
        for name, entry in scan.document.get("measurements", {}).items()
        if "points" in entry
    }
    if "OFD" not in measurements:
        return []
    volume, head_length_mm, cases = read_volume(scan.scan_path), measurements["OFD"].compute_length(), []
    for view, plane_fields in scan.document.get("planes", {}).items():
        if view not in VIEWS:
            continue
        plane_image = PlaneImage.from_volume(volume, parse_plane(plane_fields, view), head_length_mm)
        calipers = {
            name: plane_image.to_pixels(measurement.points)
            for name, measurement in measurements.items()
            if measurement.plane == view
        }
        contour = Ellipse.from_diameters(calipers["BPD"], calipers["OFD"]) if {"BPD", "OFD"} <= set(calipers) else None
        cases.append(ImageCase(ImageCrop(plane_image.pixels), (view,), contour, calipers))
    return cases


def pseudo_label_head(case: ImageCase, model_set: ModelSet) -> ImageCase:
    """Add the midline that `model_set` detects, and the detected contour unless `case` has an exact contour."""
    head = ORGANS["head"]
    detection = detect_organ(model_set, case.image, head, recognize_view(model_set, case.image), is_aligned=False)
    if not isinstance(detection, ContourDetection) or compute_contour_confidence(detection, head) < MIN_HEAD_CONFIDENCE:
        return replace(case, midline_angle=case.contour.angle) if case.contour else case
    if case.contour is None or case.is_contour_coarse:
        case = replace(case, contour=detection.contour, is_contour_coarse=True)
    return replace(case, midline_angle=detection.angle)


def pseudo_label_heads(cases: Sequence[ImageCase], model_set: ModelSet) -> list[ImageCase]:
    """Apply `pseudo_label_head` to the heads among `cases`, and keep the other cases unchanged."""
    head_views = (*BRAIN_VIEWS, OTHER_BRAIN_VIEW)
    return [pseudo_label_head(case, model_set) if case.views[0] in head_views else case for case in cases]
