"""The status rules for a volume's result that a user is editing."""

from collections.abc import Collection, Sequence

from sonoplane.core.reasons import LANDMARKS_SUBJECT, SEGMENTATION_SUBJECT, Reason, ReasonCode


def check_pending_edits(
    edits: Collection[str], stale_subjects: Collection[str], missing_landmarks: Sequence[str], *, is_measurable: bool
) -> list[Reason]:
    """Return the reasons that remain until the edits are complete and have been remeasured.

    Args:
        edits: The subjects that the user edited.
        stale_subjects: The subjects that changed after the networks last ran.
        missing_landmarks: The required landmarks that have no position.
        is_measurable: Whether any stale subject can be remeasured as it is.
    """
    reasons = []
    if missing_landmarks and LANDMARKS_SUBJECT in edits:
        reasons.append(Reason(ReasonCode.LANDMARKS_MISSING, LANDMARKS_SUBJECT, {"names": ", ".join(missing_landmarks)}))
    if SEGMENTATION_SUBJECT in stale_subjects:
        reasons.append(Reason(ReasonCode.MASK_STALE, SEGMENTATION_SUBJECT))
    elif stale_subjects:
        reasons.append(Reason(ReasonCode.EDITS_UNCHECKED if is_measurable else ReasonCode.EDITS_UNMEASURABLE))
    return reasons
