"""The view and calipers of a single 2D image: a scanner frame, or a plane that was sampled from a volume."""

from dataclasses import dataclass, field

from sonoplane.core.detection import ContourDetection
from sonoplane.core.measurement import Measurement
from sonoplane.core.model_directory import ModelDirectory, resolve_model_directory
from sonoplane.core.reasons import CALIPER_PREFIX, Reason, ReasonCode
from sonoplane.core.views import View
from sonoplane.inference.calipers.intracranial import detect_intracranial_candidates, refine_intracranial_caliper
from sonoplane.inference.calipers.organs import detect_organ
from sonoplane.inference.calipers.recognition import VIEW_MODEL_SET, recognize_view
from sonoplane.inference.calipers.sampling import ImageCrop
from sonoplane.inference.runtime import ModelSet, load_model_set
from sonoplane.quality.calipers import (
    check_confidences,
    check_view_probability,
    compute_intracranial_confidence,
    compute_organ_confidences,
    is_intracranial_candidate,
    is_organ_candidate,
    is_organ_detected,
    is_organ_probable,
)
from sonoplane.quality.confidence import MIN_CONFIDENCE


@dataclass(frozen=True)
class CaliperDetection:
    """The view and calipers of an image.

    Attributes:
        view: None if no organ was detected.
        probability: That the image shows `view`.
        measurements: In the coordinates of the `ImageCrop`, without a scale.
        omitted: Why each intracranial caliper of the view that is not in `measurements` is absent.
        reasons: Those about the image as a whole.
        model_sets: Those that ran, possibly with repetitions.
    """

    view: View | None = None
    probability: float = 0.0
    measurements: dict[str, Measurement] = field(default_factory=dict)
    omitted: dict[str, Reason] = field(default_factory=dict)
    reasons: tuple[Reason, ...] = ()
    model_sets: tuple[ModelSet, ...] = ()

    @property
    def score(self) -> float:
        """The rank among the frames of a cine: `probability` times the mean confidence, with 0 for an omission."""
        confidences = [measurement.confidence or 0.0 for measurement in self.measurements.values()]
        return self.probability * (0.01 + sum(confidences) / max(len(confidences) + len(self.omitted), 1))


def detect_calipers(
    image_crop: ImageCrop, requested_view: View | None, models: ModelDirectory, *, is_view_known: bool = False
) -> CaliperDetection:
    """Recognize the view of an image and detect its calipers.

    Args:
        image_crop: The image.
        requested_view: Overrides the recognized view. The organ must still be detected.
        models: A model directory, or None for the shipped models.
        is_view_known: Whether the image is the plane `requested_view` of a registered volume. The organ's probability
            is then 1, and its anteroposterior axis runs along the image's rows.

    Raises:
        InputError: If a model set is invalid.
    """
    model_sets = [load_model_set(VIEW_MODEL_SET, models)]
    recognition = recognize_view(model_sets[0], image_crop)
    view = requested_view or recognition.most_probable_view
    organ = view.organ
    probability = 1.0 if is_view_known else recognition.compute_organ_probability(organ)
    if not is_organ_candidate(probability):
        return _create_empty_detection(requested_view, model_sets)
    if not (resolve_model_directory(models) / organ.model_set).is_dir():
        if not is_organ_probable(probability):
            return _create_empty_detection(requested_view, model_sets)
        reason = Reason(ReasonCode.MODEL_SET_MISSING, values={"organ": organ.name, "model_set": organ.model_set})
        return CaliperDetection(view, probability, reasons=(reason,), model_sets=tuple(model_sets))

    model_sets.append(load_model_set(organ.model_set, models))
    detection = detect_organ(model_sets[-1], image_crop, organ, recognition, is_aligned=is_view_known)
    if detection is None:
        return _create_empty_detection(requested_view, model_sets)
    if not is_view_known:
        probability = (probability + detection.organ_probability) / 2
    confidences = compute_organ_confidences(detection, organ)
    if not is_organ_detected(detection, probability, confidences):
        return _create_empty_detection(requested_view, model_sets)

    review_reasons = check_confidences(confidences)
    measurements = {
        name: Measurement(points, confidence=confidences[name], reason=review_reasons.get(name))
        for name, points in detection.points.items()
    }
    if view.intracranial_calipers:
        assert isinstance(detection, ContourDetection), "an organ with intracranial calipers has a circumference"
        model_sets.append(load_model_set(organ.intracranial_model_set, models))
        measurements |= _measure_intracranial_structures(model_sets[-1], image_crop, detection, view)
    omitted_names = [name for name in view.intracranial_calipers if name not in measurements]
    return CaliperDetection(
        view=view,
        probability=probability * recognition.compute_view_probability(view),
        measurements=measurements,
        omitted={name: Reason(ReasonCode.EDGES_UNCLEAR, CALIPER_PREFIX + name) for name in omitted_names},
        reasons=tuple(check_view_probability(organ, probability)),
        model_sets=tuple(model_sets),
    )


def _create_empty_detection(requested_view: View | None, model_sets: list[ModelSet]) -> CaliperDetection:
    organ_name = requested_view.organ.name if requested_view else "head, abdomen or femur"
    reason = Reason(ReasonCode.ORGAN_NOT_IN_IMAGE, values={"organ": organ_name})
    return CaliperDetection(reasons=(reason,), model_sets=tuple(model_sets))


def _measure_intracranial_structures(
    model_set: ModelSet, image_crop: ImageCrop, head: ContourDetection, view: View
) -> dict[str, Measurement]:
    """Return the intracranial calipers of `view` whose confidence is at least `MIN_CONFIDENCE`."""
    candidates = detect_intracranial_candidates(model_set, image_crop, head, view.intracranial_calipers)
    measurements = {}
    for name, candidate in candidates.items():
        if not is_intracranial_candidate(candidate):
            continue
        detection = refine_intracranial_caliper(model_set, image_crop, head, name, candidate)
        confidence = compute_intracranial_confidence(detection, head.contour)
        if confidence >= MIN_CONFIDENCE:
            measurements[name] = Measurement(detection.endpoints, confidence=confidence)
    return measurements
