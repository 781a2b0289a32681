"""The reasons for which a result is `review` or `not-found`, or lacks a measurement, with their messages."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Self

# A subject names the component of a result that a reason or an edit applies to. These strings are stored in scenes.
LANDMARKS_SUBJECT, SEGMENTATION_SUBJECT, SCALE_SUBJECT = "landmarks", "segmentation", "scale"
PLANE_PREFIX, CALIPER_PREFIX = "plane.", "caliper."  # followed by the name of the plane or measurement


class ReasonCode(StrEnum):
    """The stable identifiers in a result's `reason_codes`, each with the template of its message."""

    template: str

    def __new__(cls, value: str, template: str) -> Self:
        """Create a member whose string value is `value`."""
        member = str.__new__(cls, value)
        member._value_, member.template = value, template
        return member

    # A message that was stored without a code
    STORED_TEXT = "stored-text", "{text}"

    # Input files and scale
    PIXEL_SPACING_UNVERIFIED = (
        "pixel-spacing-unverified",
        "The scale is from Pixel Spacing, which scanners do not usually set: check it against the ruler.",
    )
    REGION_RESIZED = (
        "region-resized",
        "The ultrasound region is larger than the picture, which was probably resized, so no millimetres are given. "
        "Give the scale yourself.",
    )
    REGION_COUNT_EXCEEDED = (
        "region-count-exceeded",
        "The picture has more than {max_count} ultrasound regions, so no millimetres are given. "
        "Give the scale yourself.",
    )
    REGION_OUTSIDE_IMAGE = (
        "region-outside-image",
        "The ultrasound region lies outside the picture, so no millimetres are given. Give the scale yourself.",
    )
    REGIONS_OVERLAP = (
        "regions-overlap",
        "Ultrasound regions with different scales overlap, so no millimetres are given. Give the scale yourself.",
    )
    REGION_CROPPED = (
        "region-cropped",
        "The ultrasound region reaches past the picture, which was probably cropped: check the scale.",
    )
    FIRST_VOLUME_ONLY = (
        "first-volume-only",
        "The file holds {volume_count} volumes in time, and only the first was used.",
    )
    KRETZ_UNVERIFIED = (
        "kretz-unverified",
        "The GE Kretz reader is untried on real files: check a length against the scanner, and ignore left and right.",
    )
    SPACING_MISSING = (
        "spacing-missing",
        "The voxel spacing is exactly 1, which usually means that it was lost. Give the true spacing.",
    )
    SPACING_IMPLAUSIBLE = (
        "spacing-implausible",
        "At this voxel spacing the {organ} would be {length_mm:.3g} mm long, a size that none has. "
        "Give the true spacing.",
    )
    SCALE_IMPLAUSIBLE = (
        "scale-implausible",
        "At this scale {name} would be {length_mm:.4g} mm, which no fetus has, so no millimetres are given. "
        "Check the scale.",
    )
    PIXEL_SCALE_IGNORED = (
        "pixel-scale-ignored",
        "The list gives mm_per_pixel, which is for 2D images: the volume's own spacing was used.",
    )
    IMAGE_TOO_SMALL = "image-too-small", "The picture is under {min_side} pixels across, too small to show anatomy."

    # Detection and models
    ORGAN_NOT_IN_VOLUME = "organ-not-in-volume", "No {organ} was found in this volume."
    ORGAN_NOT_IN_IMAGE = "organ-not-in-image", "No fetal {organ} was found."
    MODEL_SET_MISSING = (
        "model-set-missing",
        "The {organ} is not measured, because the model set {model_set} is not installed.",
    )
    SIMULATED_DETECTOR = (
        "simulated-detector",
        "These models have seen only simulated scans and may miss a real one. Place the landmarks instead.",
    )
    SIMULATED_MODELS = (
        "simulated-models",
        "The {organ} models were trained on simulated scans alone. How they do on real ones is unknown.",
    )
    SIMULATED_ATLAS = (
        "simulated-atlas",
        "The planes follow the given landmarks through an atlas made from simulated scans alone.",
    )
    SIMULATED_CALIPERS = "simulated-calipers", "Calipers were placed by a network that has seen only simulated scans."
    VIEW_UNCERTAIN = "view-uncertain", "The picture may not be a standard view of the {organ}."

    # Alignment
    ORGAN_UNCERTAIN = "organ-uncertain", "The scan only loosely resembles a {organ}."
    ATLAS_FIT_POOR = "atlas-fit-poor", "The inside of the {organ} is too unclear for a firm fit to the atlas."
    POSES_DISAGREE = "poses-disagree", "Two estimates of the pose differ by {angle_deg:.0f} degrees."
    MIDLINE_UNCERTAIN = "midline-uncertain", "The two sides do not mirror each other, so the midline is uncertain."
    ORGAN_TRUNCATED = "organ-truncated", "About {percent:.0f} % of the {organ} lies outside the scan or gives no echo."
    LANDMARKS_ATYPICAL = (
        "landmarks-atypical",
        "The landmarks do not lie as they usually do. Check that none is misplaced or swapped.",
    )
    LANDMARKS_UNVERIFIED = (
        "landmarks-unverified",
        "The planes rest on the given landmarks alone: no {organ} was recognised in the scan.",
    )
    LANDMARKS_DISAGREE = (
        "landmarks-disagree",
        "The given landmarks are far from the detected ones. Check that they belong to this scan.",
    )

    # Segmentation
    MASKS_DISAGREE = (
        "masks-disagree",
        "The outline of the {structure} is unclear: mirrored passes overlap by {dice:.2f}.",
    )
    MIRRORED_POSES_DISAGREE = (
        "mirrored-poses-disagree",
        "Mirrored passes give poses that differ by {angle_deg:.0f} degrees.",
    )
    CORNER_UNCERTAIN = "corner-uncertain", "A corner of the {structure} is unclear. Check the landmarks."
    CAVITY_NOT_FLAT = (
        "cavity-not-flat",
        "The cavity is nearly round in cross-section, so the {plane} plane is uncertain.",
    )
    CAVITY_FRAGMENTED = "cavity-fragmented", "The cavity is in several parts. Check its outline."
    HORN_TRUNCATED = "horn-truncated", "A horn lies at the edge of the scan, so the planes are uncertain."

    # Planes
    PLANE_NOT_STANDARD = "plane-not-standard", "The {plane} slice does not clearly look like that standard plane."
    PLANE_MISALIGNED = (
        "plane-misaligned",
        "The {plane} plane lies askew to the tissue about it, or beside its usual place.",
    )
    START_OUTSIDE_ORGAN = "start-outside-organ", "The starting plane does not pass through the {organ}."

    # Measurements
    LOW_CONFIDENCE = "low-confidence", "Check {names}: the edges are unclear, in shadow or outside the picture."
    ABOVE_THRESHOLD = "above-threshold", "{name} is {length_mm:.1f} mm, which is {flag}."
    Z_SCORE_EXTREME = "z-score-extreme", "More than {max_z} SD from the mean for this age: {names}."
    LENGTH_IMPLAUSIBLE = "length-implausible", "No fetus has {name} of {length_mm:.1f} mm. Check it, and the scale."
    CALIPER_OUTSIDE_REGION = (
        "caliper-outside-region",
        "{name} does not lie within one ultrasound region, so it has no millimetres.",
    )

    # Omissions
    EDGES_UNCLEAR = "edges-unclear", "Its edges cannot be made out clearly enough."
    ENDPOINTS_UNCLEAR = "endpoints-unclear", "Its ends cannot be made out clearly enough."
    CONTOUR_NOT_FOUND = "contour-not-found", "No outline was found on the {plane} plane."
    LANDMARK_NOT_VISIBLE = "landmark-not-visible", "It is outside the scan, or not clearly visible."
    LANDMARK_DELETED = "landmark-deleted", "It was deleted by hand."
    MASK_REQUIRED = "mask-required", "It needs a segmentation of the cavity that fits the landmarks."
    MIDLINE_BROKEN = "midline-broken", "The cavity has no unbroken midline here."
    ENDPOINT_TRUNCATED = (
        "endpoint-truncated",
        "One of its ends lies at the edge of the scan, so the cavity may extend further.",
    )
    CAVITY_FLUID = "cavity-fluid", "The cavity holds fluid here, which the thickness must leave out."
    STRUCTURE_TRUNCATED = (
        "structure-truncated",
        "Its volume is not given, because the edge of the scan cuts through it.",
    )

    # Examinations
    IMAGES_DISAGREE = "images-disagree", "The images disagree on {name}: from {min_mm:.1f} to {max_mm:.1f} mm."
    IMAGE_FAILED = "image-failed", "Could not be processed, and is left out."
    WEIGHT_INPUT_UNCERTAIN = (
        "weight-input-uncertain",
        "The examination's weight rests on another image, which needs a look.",
    )

    # Edits
    NOTHING_PLACED = "nothing-placed", "Nothing is placed yet."
    LANDMARKS_MISSING = "landmarks-missing", "Landmarks still to place: {names}."
    MASK_STALE = (
        "mask-stale",
        "The segmentation was edited. Press Recompute to update the landmarks, planes and measurements.",
    )
    EDITS_UNCHECKED = "edits-unchecked", "What was moved has not been checked and measured yet."
    EDITS_UNMEASURABLE = (
        "edits-unmeasurable",
        "What was moved has not been checked and measured yet. Press Refine, or place the landmarks.",
    )
    CALIPER_PLANE_MOVED = "caliper-plane-moved", "The {plane} plane moved after {name} was placed. Place {name} again."
    CALIPER_MASK_CHANGED = (
        "caliper-mask-changed",
        "The segmentation changed after {name} was placed. Place {name} again.",
    )


@dataclass(frozen=True)
class Reason:
    """A coded message.

    Attributes:
        code: Selects the message template.
        subject: The component that the reason applies to, such as `plane.TT`. Empty for the whole result.
        values: The template's parameters, as JSON scalars.
        image_title: In an examination, the title of the image that the reason belongs to.
    """

    code: ReasonCode
    subject: str = ""
    values: Mapping[str, object] = field(default_factory=dict, hash=False)
    image_title: str = ""

    @classmethod
    def from_text(cls, text: str, subject: str = "") -> Self:
        """Wrap a message that was stored without a code."""
        return cls(ReasonCode.STORED_TEXT, subject, {"text": text})

    @classmethod
    def from_dict(cls, document: Mapping[str, Any]) -> Self:
        """Parse the output of `to_dict`."""
        return cls(ReasonCode(document["code"]), document["subject"], document["values"])  # type: ignore[call-arg]

    @property
    def text(self) -> str:
        message = self.code.template.format_map(self.values)
        return f"{self.image_title}: {message}" if self.image_title else message

    def to_dict(self) -> dict[str, Any]:
        """Serialize the code, subject and values."""
        return {"code": self.code.value, "subject": self.subject, "values": dict(self.values)}


def deduplicate_reasons(reasons: Iterable[Reason]) -> list[Reason]:
    """Return one reason per distinct message, in order. A message about several subjects has one reason for each."""
    return list({reason.text: reason for reason in reasons}.values())
