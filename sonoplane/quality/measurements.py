"""The status rules for measured values. Lengths are in millimetres, by measurement name."""

from collections.abc import Collection, Mapping, Sequence

from sonoplane.core.measurement import Measurement
from sonoplane.core.reasons import CALIPER_PREFIX, SCALE_SUBJECT, Reason, ReasonCode
from sonoplane.core.views import QUANTITIES
from sonoplane.quality.status import Status

MAX_Z_SCORE = 4
MAX_DISAGREEMENT_FRACTION, MIN_DISAGREEMENT_MM = 0.1, 2  # between the images of an examination


def list_implausible_lengths(lengths_mm: Mapping[str, float]) -> list[str]:
    """Return the names of the lengths that no fetus has."""
    ranges_mm = {name: QUANTITIES[name].plausible_range_mm for name in lengths_mm if name in QUANTITIES}
    return [name for name, (low, high) in ranges_mm.items() if not low <= lengths_mm[name] <= high]


def get_flags(lengths_mm: Mapping[str, float]) -> dict[str, str]:
    """Return the flag text of each length that reaches its clinical threshold once rounded to 0.1 mm."""
    thresholds_mm = {name: QUANTITIES[name].flag_threshold_mm for name in lengths_mm if name in QUANTITIES}
    return {name: f"{mm:g} mm or more" for name, mm in thresholds_mm.items() if round(lengths_mm[name], 1) >= mm}


def check_image_scale(lengths_mm: Mapping[str, float]) -> list[Reason]:
    """Return a reason to discard the image's scale if an automatic length is implausible."""
    return [
        Reason(ReasonCode.SCALE_IMPLAUSIBLE, SCALE_SUBJECT, {"name": name, "length_mm": lengths_mm[name]})
        for name in list_implausible_lengths(lengths_mm)[:1]
    ]


def check_measurements(
    measurements: Mapping[str, Measurement], z_scores: Mapping[str, float], edits: Collection[str]
) -> list[Reason]:
    """Return the reasons to review individual measurements.

    Args:
        measurements: By name.
        z_scores: Against the gestational age that the user gave, by name.
        edits: The subjects that the user edited.
    """
    lengths_mm = {name: mm for name, measurement in measurements.items() if (mm := measurement.mm) is not None}
    reasons = [
        Reason(ReasonCode.LENGTH_IMPLAUSIBLE, CALIPER_PREFIX + name, {"name": name, "length_mm": lengths_mm[name]})
        for name in list_implausible_lengths(lengths_mm)
        if CALIPER_PREFIX + name in edits
    ]
    reasons += [measurement.reason for measurement in measurements.values() if measurement.reason]
    for name, flag in get_flags(lengths_mm).items():
        values = {"name": name, "length_mm": lengths_mm[name], "flag": flag}
        reasons.append(Reason(ReasonCode.ABOVE_THRESHOLD, CALIPER_PREFIX + name, values))
    outliers = [name for name, z_score in z_scores.items() if abs(z_score) > MAX_Z_SCORE]
    values = {"max_z": MAX_Z_SCORE, "names": ", ".join(outliers)}
    return reasons + [Reason(ReasonCode.Z_SCORE_EXTREME, CALIPER_PREFIX + name, values) for name in outliers]


def check_weight_inputs(image_status: Status, input_statuses: Collection[Status]) -> list[Reason]:
    """Return a reason to review an `ok` image's table row if its examination's weight uses an image that is not."""
    return [Reason(ReasonCode.WEIGHT_INPUT_UNCERTAIN)] if image_status == "ok" and "review" in input_statuses else []


def check_image_agreement(name: str, lengths_mm: Sequence[float]) -> list[Reason]:
    """Return a reason if the images of an examination give different lengths for the measurement `name`."""
    min_mm, max_mm = min(lengths_mm, default=0), max(lengths_mm, default=0)
    if max_mm - min_mm <= max(MAX_DISAGREEMENT_FRACTION * max_mm, MIN_DISAGREEMENT_MM):
        return []
    values = {"name": name, "min_mm": min_mm, "max_mm": max_mm}
    return [Reason(ReasonCode.IMAGES_DISAGREE, CALIPER_PREFIX + name, values)]
