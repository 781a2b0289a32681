"""The result for several images of one fetus."""

from dataclasses import dataclass, replace
from typing import Any, Self

from sonoplane.core.reasons import CALIPER_PREFIX, Reason
from sonoplane.core.views import VIEWS
from sonoplane.quality.measurements import check_image_agreement
from sonoplane.quality.status import Status, derive_component_status
from sonoplane.results.base import Result
from sonoplane.results.biometry_format import format_biometry
from sonoplane.results.image import ImageResult


@dataclass(frozen=True, kw_only=True, eq=False)
class Examination(Result):
    """`biometry` holds the best instance of each measurement, and `stage_reasons` the disagreements between images.

    Attributes:
        images: The result of each image.
        image_indices: For each measurement, the index of the image that it was taken from.
    """

    images: list[ImageResult]
    image_indices: dict[str, int]

    @classmethod
    def from_images(cls, images: list[ImageResult]) -> Self:
        """Combine the results of one or more images. The age and chart are those of the first."""
        candidates: dict[str, list[int]] = {}
        for index, image in enumerate(images):
            for name in image.measurements:
                candidates.setdefault(name, []).append(index)
        image_indices = {
            name: max((_rank_measurement(images[index], name), index) for index in indices)[1]
            for name, indices in candidates.items()
        }
        omitted = {name: reason for image in images for name, reason in image.biometry.omitted.items()}
        biometry = replace(
            images[0].biometry,
            measurements={name: images[index].measurements[name] for name, index in image_indices.items()},
            omitted={name: reason for name, reason in omitted.items() if name not in candidates},
        )
        lengths_mm, reasons = [image.biometry.mm for image in images], []
        for name in candidates:
            reasons += check_image_agreement(name, [lengths[name] for lengths in lengths_mm if name in lengths])
        return cls(
            is_found=any(image.is_found for image in images),
            models=list({model["name"]: model for image in images for model in image.models}.values()),
            stage_reasons=tuple(reasons),
            biometry=biometry,
            images=images,
            image_indices=image_indices,
        )

    def get_status(self, subject: str) -> Status:
        """Return the status of a measurement, which only the image that it was taken from affects."""
        image = self.images[self.image_indices[subject.removeprefix(CALIPER_PREFIX)]]
        return derive_component_status([*image.coded_reasons, *self.stage_reasons], [subject])

    def to_dict(self) -> dict[str, Any]:
        """Serialize to the JSON document of docs/measuring.md."""
        document: dict[str, Any] = super().to_dict() | {"view": None, "mm_per_pixel": None}
        document |= self._serialize_biometry() if self.is_found else {"measurements": {}}
        for name, index in self.image_indices.items():
            document["measurements"][name]["image"] = index
        return document | {"images": [image.to_dict() for image in self.images]}

    def format_summary(self) -> list[str]:
        """Return each image's view and the combined values as lines for a terminal."""
        views = [f"{self._get_title(index)}: {image.view or image.status}" for index, image in enumerate(self.images)]
        return [*views, *format_biometry(self.biometry)]

    def _collect_reasons(self) -> list[Reason]:
        image_reasons = [
            replace(reason, image_title=self._get_title(index))
            for index, image in enumerate(self.images)
            for reason in image.coded_reasons
        ]
        return [*image_reasons, *self.stage_reasons]

    def _get_title(self, index: int) -> str:
        return self.images[index].source or f"image {index + 1}"


def _rank_measurement(image: ImageResult, name: str) -> tuple[bool, bool, bool, int, float]:
    """Return a sort key: calibrated, then manual, then without a reason, then the first view, then confident."""
    measurement = image.measurements[name]
    view_rank = -list(VIEWS).index(image.view) if image.view in VIEWS else 0
    is_manual = measurement.confidence is None
    return measurement.mm is not None, is_manual, not measurement.reason, view_rank, measurement.confidence or 0.0
