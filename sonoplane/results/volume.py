"""The result for a volume."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike

from sonoplane.core.anatomy import Anatomy
from sonoplane.core.errors import InputError
from sonoplane.core.geometry import Plane
from sonoplane.core.json_files import round_for_json
from sonoplane.core.measurement import MILLIMETRE_SCALE, Measurement
from sonoplane.core.reasons import CALIPER_PREFIX, PLANE_PREFIX, SEGMENTATION_SUBJECT, Reason
from sonoplane.core.search import SearchTrace
from sonoplane.core.segmentation import Segmentation
from sonoplane.quality.edits import check_pending_edits
from sonoplane.results.base import Result
from sonoplane.results.biometry_format import format_biometry
from sonoplane.results.caliper_validation import parse_caliper, resolve_measurement_name


@dataclass(frozen=True, kw_only=True, eq=False)
class VolumeResult(Result):
    """All coordinates are the volume's LPS millimetres.

    Attributes:
        anatomy: The definition of the organ.
        landmarks: By name, each of shape (3,).
        searches: The agent's search for each plane.
        manual_planes: The planes that an edit set. They take precedence over those of `searches`.
        atlas_to_volume: The 4 x 4 pose.
        is_calibrated: Whether the voxel spacing is trusted.
        scale_source: The origin of the voxel spacing.
        scale_factor: The organ's size relative to the atlas.
        mask: The segmented structures.
        midline: Of a cavity, from the fundus to the tip, shape (n, 3).
        stale_subjects: The subjects that changed after the networks last ran. A stale plane has no automatic
            measurements, and with a stale mask no plane has any.
    """

    anatomy: Anatomy
    landmarks: dict[str, np.ndarray] = field(default_factory=dict)
    searches: dict[str, SearchTrace] = field(default_factory=dict)
    manual_planes: dict[str, Plane] = field(default_factory=dict)
    atlas_to_volume: np.ndarray | None = None
    is_calibrated: bool = True
    scale_source: str | None = None
    scale_factor: float = 1.0
    mask: Segmentation | None = None
    midline: np.ndarray | None = None
    stale_subjects: frozenset[str] = frozenset()

    @property
    def planes(self) -> dict[str, Plane]:
        planes = {name: search.plane for name, search in self.searches.items()} | self.manual_planes
        return {name: planes[name] for name in self.anatomy.planes if name in planes}

    @property
    def segmentation(self) -> sitk.Image | None:
        """A label image on the input's grid, in which structure n of the anatomy has the value n."""
        return self.mask and self.mask.to_image()

    @property
    def volumes_ml(self) -> dict[str, float | None]:
        """The volume of each structure that is not omitted, or None without a trusted spacing.

        It is empty for a stale mask, which has not been checked for truncation.
        """
        volumes_ml = self.mask.volumes_ml if self.mask and not self.has_stale_mask else {}
        return {
            name: volume_ml if self.is_calibrated else None
            for name, volume_ml in volumes_ml.items()
            if name not in self.biometry.omitted
        }

    @property
    def measurement_scale(self) -> tuple[float, ...] | None:
        return MILLIMETRE_SCALE if self.is_calibrated else None

    @property
    def general_reasons(self) -> tuple[Reason, ...]:
        """The stage reasons that are not about a single plane."""
        return tuple(reason for reason in self.stage_reasons if not reason.subject.startswith(PLANE_PREFIX))

    @property
    def plane_reasons(self) -> tuple[Reason, ...]:
        """The stage reasons that are about a single plane."""
        return tuple(reason for reason in self.stage_reasons if reason.subject.startswith(PLANE_PREFIX))

    @property
    def missing_landmarks(self) -> list[str]:
        return [name for name in self.anatomy.required_landmarks if name not in self.landmarks]

    @property
    def has_stale_mask(self) -> bool:
        """Whether the mask was edited after the landmarks and planes were derived from it."""
        return SEGMENTATION_SUBJECT in self.stale_subjects

    @property
    def measurable_subjects(self) -> frozenset[str]:
        """The stale subjects that can be remeasured, which needs the organ's size and a plane's orientation."""
        if self.has_stale_mask:
            return frozenset()
        if self.missing_landmarks:
            return self.stale_subjects & {PLANE_PREFIX + name for name in self.searches}
        return self.stale_subjects

    def edited(self, name: str, points: ArrayLike | None) -> Self:
        """Return a copy with a measurement moved, added or deleted. The age, centiles, weight and status follow.

        Args:
            name: One of the anatomy's measurements, in any case.
            points: Two LPS endpoints, or the four endpoints of a circumference's axes. They are projected onto the
                measurement's plane. None deletes the measurement.

        Raises:
            InputError: If `name` is unknown, its plane is absent, or `points` has the wrong shape.
        """
        name = resolve_measurement_name(name, self.anatomy.measurements)
        measurement, plane_name = None, self.anatomy.measurements[name]
        if points is not None:
            if plane_name not in self.planes:
                raise InputError(f"{name} lies on plane {plane_name}, which this result does not have")
            caliper = parse_caliper(name, points, dimension=3, is_view_measurement=plane_name in self.anatomy.views)
            endpoints = self.planes[plane_name].project_points(caliper.points)
            measurement = Measurement.from_points(endpoints, self.measurement_scale, plane_name)
        biometry = self.biometry.replace_measurement(name, measurement)
        return replace(self, biometry=biometry, edits=self.edits | {CALIPER_PREFIX + name})

    def to_dict(self) -> dict[str, Any]:
        """Serialize to the JSON document of docs/formats.md."""
        document = super().to_dict() | {
            "anatomy": self.anatomy.name,
            "coordinate_system": "LPS",
            "scale_source": self.scale_source if self.is_calibrated and self.is_found else None,
            "landmarks": {name: round_for_json(point, 4) for name, point in self.landmarks.items()},
            "atlas_to_volume": None if self.atlas_to_volume is None else round_for_json(self.atlas_to_volume, 8),
            "planes": {name: self._serialize_plane(name, plane) for name, plane in self.planes.items()},
            **self._serialize_biometry(),
        }
        if self.mask:
            document["volumes_ml"] = {name: ml and round(ml, 3) for name, ml in self.volumes_ml.items()}
        if self.midline is not None:
            document["midline"] = round_for_json(self.midline, 3)
        return document

    def format_summary(self) -> list[str]:
        """Return the plane names and the values as lines for a terminal."""
        if not self.is_found:
            return []
        volumes = [f"{name}: {'no scale' if ml is None else f'{ml:.1f} ml'}" for name, ml in self.volumes_ml.items()]
        return [f"planes: {', '.join(self.planes)}", *volumes, *format_biometry(self.biometry)]

    def _collect_reasons(self) -> list[Reason]:
        edit_reasons = check_pending_edits(
            self.edits, self.stale_subjects, self.missing_landmarks, is_measurable=bool(self.measurable_subjects)
        )
        return [*super()._collect_reasons(), *edit_reasons]

    def _serialize_plane(self, name: str, plane: Plane) -> dict[str, Any]:
        document = plane.to_dict() | {"status": self.get_status(PLANE_PREFIX + name)}
        return document | {"search": self.searches[name].to_dict()} if name in self.searches else document
