"""The conversion of errors and evidence to confidences from 0 to 1."""

MIN_CONFIDENCE = 0.5  # below it, a measurement needs a review or is omitted


def compute_error_confidence(error: float, limit: float) -> float:
    """Compute a confidence that falls from 1 as `error` grows, and equals `MIN_CONFIDENCE` at `limit`."""
    return 1 / (1 + min(error / limit, 1e6) ** 4)


def compute_evidence_confidence(evidence: float, limit: float) -> float:
    """Compute a confidence that rises from 0 as `evidence` grows, and equals `MIN_CONFIDENCE` at `limit`."""
    return 1 - compute_error_confidence(evidence, limit)
