"""The result for a 2D image."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from numpy.typing import ArrayLike

from sonoplane.core.image import Image, Scale
from sonoplane.core.reasons import CALIPER_PREFIX, Reason, ReasonCode
from sonoplane.core.views import QUANTITIES
from sonoplane.results.base import Result
from sonoplane.results.biometry_format import format_biometry
from sonoplane.results.caliper_validation import parse_caliper, resolve_measurement_name


@dataclass(frozen=True, kw_only=True, eq=False)
class ImageResult(Result):
    """Points are (column, row) in the whole frame, from the centre of the first pixel.

    Attributes:
        image: The input.
        source: Its file name.
        view: The name of the recognized or requested view.
        frame: The index of the measured frame.
        mm_per_pixel: The scale of the measured ultrasound region, or None if it has no trusted scale.
    """

    image: Image = field(repr=False)
    source: str | None = None
    view: str | None = None
    frame: int = 0
    mm_per_pixel: Scale | None = None

    def edited(self, name: str, points: ArrayLike | None) -> Self:
        """Return a copy with a measurement moved, added or deleted. The age, centiles, weight and status follow.

        Args:
            name: A measurement name, in any case.
            points: Two endpoints, or the four endpoints of a circumference's axes, as (column, row). None deletes
                the measurement. It takes the scale of the ultrasound region that contains it.

        Raises:
            InputError: If `name` is unknown, or `points` has the wrong shape.
        """
        name = resolve_measurement_name(name, QUANTITIES)
        subject = CALIPER_PREFIX + name
        result = replace(self, edits=self.edits | {subject})
        if points is None:
            return replace(result, biometry=self.biometry.replace_measurement(name, None))
        measurement = parse_caliper(name, points, dimension=2)
        if region := self.image.find_region(measurement):
            measurement = replace(measurement, scale=region.mm_per_pixel)
        else:
            measurement = replace(
                measurement, reason=Reason(ReasonCode.CALIPER_OUTSIDE_REGION, subject, {"name": name})
            )
        result = replace(result, biometry=self.biometry.replace_measurement(name, measurement))
        if self.is_found:
            return result
        scale = region.mm_per_pixel if region else self.mm_per_pixel
        return replace(result, is_found=True, stage_reasons=self.image.reasons, mm_per_pixel=scale)

    def to_dict(self) -> dict[str, Any]:
        """Serialize to the JSON document of docs/measuring.md."""
        document = super().to_dict() | {
            "source": self.source,
            "view": self.view,
            "mm_per_pixel": self.mm_per_pixel and list(self.mm_per_pixel),
            "scale_source": self.mm_per_pixel and self.image.scale_source,
        }
        if len(self.image.frames) > 1:
            document |= {"frame": self.frame if self.is_found else None, "frames": len(self.image.frames)}
        return document | (self._serialize_biometry() if self.is_found else {"measurements": {}})

    def format_summary(self) -> list[str]:
        """Return the view and the values as lines for a terminal."""
        if not self.is_found:
            return []
        frame_count = len(self.image.frames)
        frame = f", frame {self.frame} of 0 to {frame_count - 1}" if frame_count > 1 else ""
        return [f"view: {self.view}{frame}", *format_biometry(self.biometry)]
