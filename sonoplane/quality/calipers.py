"""The confidences and status rules of detected views and calipers."""

from collections.abc import Mapping

import numpy as np

from sonoplane.core.detection import (
    BoneDetection,
    ContourDetection,
    IntracranialDetection,
    LengthDetection,
    OrganDetection,
)
from sonoplane.core.ellipse import Ellipse
from sonoplane.core.reasons import CALIPER_PREFIX, Reason, ReasonCode
from sonoplane.core.views import Organ
from sonoplane.quality.confidence import MIN_CONFIDENCE, compute_error_confidence, compute_evidence_confidence

# Probabilities that an image shows an organ
MIN_CANDIDATE_PROBABILITY = 0.15  # to run the organ's network at all
MIN_DETECTION_PROBABILITY = 0.45  # to report the organ
MIN_STANDARD_VIEW_PROBABILITY = 0.8  # to report it without a review
MIN_DETECTION_SCORE = 0.2  # the probability times the highest confidence, to report the organ

# The values at which a confidence is `MIN_CONFIDENCE`. They are round numbers that few clean images violate.
MAX_BAND_ERROR = 0.03
MAX_MASK_ERROR = 0.05
MAX_OUTSIDE_FRACTION = 0.3
MIN_HEADING_STRENGTH = 0.3
MIN_BONE_PEAK_HEIGHT = 0.45
MIN_INTRACRANIAL_PEAK_HEIGHT = 0.4
MAX_HEATMAP_STD = 2.0  # pixels; a distinct endpoint has about half of this

MIN_CANDIDATE_PEAK_HEIGHT = 0.08  # on the whole head; below it, the structure is absent
MAX_SKEW_DEG = 50  # between an intracranial caliper and its reference direction


def is_organ_candidate(probability: float) -> bool:
    """Return whether the view network's `probability` of an organ justifies running the organ's network."""
    return probability >= MIN_CANDIDATE_PROBABILITY


def is_organ_probable(probability: float) -> bool:
    """Return whether an organ's `probability` is high enough to report its view."""
    return probability >= MIN_DETECTION_PROBABILITY


def is_organ_detected(detection: OrganDetection, probability: float, confidences: Mapping[str, float]) -> bool:
    """Return whether to report `detection`, given the organ's `probability` and its calipers' `confidences`."""
    if isinstance(detection, BoneDetection) and detection.peak_height < MIN_BONE_PEAK_HEIGHT / 4:
        return False
    return is_organ_probable(probability) and probability * max(confidences.values()) >= MIN_DETECTION_SCORE


def check_view_probability(organ: Organ, probability: float) -> list[Reason]:
    """Return a reason if the `probability` of `organ` is too low for a standard view."""
    is_uncertain = probability < MIN_STANDARD_VIEW_PROBABILITY
    return [Reason(ReasonCode.VIEW_UNCERTAIN, values={"organ": organ.name})] if is_uncertain else []


def compute_organ_confidences(detection: OrganDetection, organ: Organ) -> dict[str, float]:
    """Compute the confidence of each measurement in `detection.points`."""
    if isinstance(detection, BoneDetection):
        confidence = compute_evidence_confidence(detection.peak_height, MIN_BONE_PEAK_HEIGHT)
        if detection.touches_border:
            confidence = min(confidence, MIN_CONFIDENCE / 2)
        return dict.fromkeys(detection.points, confidence)
    confidence = compute_contour_confidence(detection, organ)
    diameter_confidence = min(confidence, compute_evidence_confidence(detection.heading_strength, MIN_HEADING_STRENGTH))
    return {name: confidence if name == organ.circumference else diameter_confidence for name in detection.points}


def compute_contour_confidence(detection: ContourDetection, organ: Organ) -> float:
    """Compute the confidence of the circumference of `organ`."""
    relative_error = detection.fit_error / (MAX_BAND_ERROR if organ.contour_network else MAX_MASK_ERROR)
    # Shadow is a reason to review a contour, but no evidence that the organ is absent, so its effect has a floor.
    shadow_confidence = compute_error_confidence(relative_error + detection.shadow_fraction, 1)
    return min(
        compute_error_confidence(relative_error, 1),
        max(shadow_confidence, 0.9 * MIN_CONFIDENCE),
        compute_error_confidence(detection.outside_fraction, MAX_OUTSIDE_FRACTION),
    )


def is_intracranial_candidate(candidate: IntracranialDetection) -> bool:
    """Return whether the peaks of an unrefined `candidate` justify refining it."""
    return candidate.peak_height >= MIN_CANDIDATE_PEAK_HEIGHT


def compute_intracranial_confidence(detection: IntracranialDetection, contour: Ellipse) -> float:
    """Compute the confidence of a refined caliper in the head `contour`. An implausible caliper has 0."""
    if not is_plausible_caliper(detection.endpoints, detection.reference_direction, contour):
        return 0.0
    return compute_evidence_confidence(detection.peak_height, MIN_INTRACRANIAL_PEAK_HEIGHT)


def is_plausible_caliper(endpoints: np.ndarray, reference_direction: np.ndarray, contour: Ellipse) -> bool:
    """Return whether `endpoints`, shape (2, 2), run along the unit vector `reference_direction` within `contour`.

    Two distinct peaks may still lie on different structures, or outside the head.
    """
    span = endpoints[1] - endpoints[0]
    length = np.linalg.norm(span)
    is_parallel = abs(span @ reference_direction) > length * np.cos(np.radians(MAX_SKEW_DEG))
    is_inside = np.all(contour.compute_relative_radius(endpoints) < 1.1)
    return bool(is_parallel and length > contour.radius / 50 and is_inside)


def compute_length_confidence(detection: LengthDetection) -> float:
    """Compute the confidence of a custom length on a standard plane."""
    return compute_error_confidence(detection.heatmap_std, MAX_HEATMAP_STD)


def check_confidences(confidences: Mapping[str, float]) -> dict[str, Reason]:
    """Return, by name, a reason for each measurement below `MIN_CONFIDENCE`. Its message lists all of them."""
    names = [name for name, confidence in confidences.items() if confidence < MIN_CONFIDENCE]
    values = {"names": ", ".join(names)}
    return {name: Reason(ReasonCode.LOW_CONFIDENCE, CALIPER_PREFIX + name, values) for name in names}
