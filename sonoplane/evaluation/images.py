"""Metrics of `measure` on labelled whole images."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sonoplane.core.ellipse import Ellipse
from sonoplane.core.measurement import Measurement, compute_axis_endpoints
from sonoplane.core.model_directory import ModelDirectory
from sonoplane.core.views import QUANTITIES, VIEWS
from sonoplane.evaluation.agreement import compute_icc, compute_nme
from sonoplane.pipelines.image import measure
from sonoplane.readers.labels import ImageLabel

WORST_IMAGE_COUNT = 20

ResultDocument = dict[str, Any]
LabelledResult = tuple[ImageLabel, ResultDocument]


def measure_labelled_images(
    labels: Sequence[ImageLabel], models: ModelDirectory = None, *, use_label_view: bool = False
) -> list[LabelledResult]:
    """Pair each label with its image's serialized result. Only its scale, frame and optionally view are inputs."""
    pairs = []
    for label in labels:
        view = label.view if use_label_view else None
        result = measure(label.image_path, label.mm_per_pixel, view, frame=label.frame, models=models)
        pairs.append((label, result.to_dict()))
    return pairs


def compute_image_metrics(pairs: Sequence[LabelledResult]) -> dict[str, Any]:
    """Compute the metrics that `sonoplane evaluate` reports under `images`."""
    statuses = [result["status"] for _, result in pairs]
    labelled_names = [name for name in QUANTITIES if any(_is_labelled(label, name) for label, _ in pairs)]
    relative_errors = [_compute_relative_errors(label, result) for label, result in pairs]
    return {
        "images": len(pairs),
        **{status: _compute_mean(np.array(statuses) == status) for status in ("ok", "review", "not-found")},
        "measurements": {name: _compute_measurement_metrics(name, pairs) for name in labelled_names},
        "views": _compute_view_metrics(pairs),
        "by_status": _summarize_by_status(statuses, relative_errors),
        "worst": _describe_worst_images(pairs, relative_errors),
    }


def get_reference_length(label: ImageLabel, name: str) -> float:
    """Return a labelled length: in millimetres if `name` is in `label.lengths_mm`, or else in pixels."""
    return label.lengths_mm[name] if name in label.lengths_mm else compute_shape_length(label.shapes[name])


def compute_shape_length(shape: Ellipse | np.ndarray, scale: ArrayLike = 1.0) -> float:
    """Compute an ellipse's circumference or the distance between endpoints of shape (2, 2), at `scale` per pixel."""
    points = compute_axis_endpoints(shape.center, shape.axes) if isinstance(shape, Ellipse) else shape
    return Measurement(points).compute_length(scale)


def _is_labelled(label: ImageLabel, name: str) -> bool:
    return name in label.shapes or name in label.lengths_mm


def _parse_measurement(result: ResultDocument, name: str) -> Measurement:
    """Return a predicted measurement without a scale, so that its length is in pixels."""
    return Measurement.from_dict(result["measurements"][name], None)


def _compute_relative_errors(label: ImageLabel, result: ResultDocument) -> dict[str, float]:
    """Return predicted / reference - 1 for each length that is both labelled and predicted."""
    relative_errors = {}
    for name, entry in result["measurements"].items():
        if _is_labelled(label, name):
            length = entry["mm"] if name in label.lengths_mm else _parse_measurement(result, name).compute_length()
            if length is not None:
                relative_errors[name] = length / get_reference_length(label, name) - 1
    return relative_errors


def _summarize_by_status(statuses: list[str], relative_errors: list[dict[str, float]]) -> dict[str, dict[str, Any]]:
    summaries = {}
    for status in ("ok", "review"):
        errors_by_image = [
            np.abs(list(errors.values()))
            for errors, image_status in zip(relative_errors, statuses, strict=True)
            if errors and image_status == status
        ]
        if errors_by_image:
            summaries[status] = {
                "images": len(errors_by_image),
                "mean_absolute_error_percent": _compute_mean([100 * errors.mean() for errors in errors_by_image]),
                "any_over_10_percent": _compute_mean([errors.max() > 0.1 for errors in errors_by_image]),
            }
    return summaries


def _describe_worst_images(pairs: Sequence[LabelledResult], relative_errors: list[dict[str, float]]) -> dict[str, str]:
    """Describe the images with the largest relative error in any length, by file name."""
    rows = [
        (*max(errors.items(), key=lambda item: abs(item[1])), label.image_path.name, result["status"])
        for (label, result), errors in zip(pairs, relative_errors, strict=True)
        if errors
    ]
    rows.sort(key=lambda row: -abs(row[1]))
    return {
        file_name: f"{name} {100 * error:+.0f} %, {status}"
        for name, error, file_name, status in rows[:WORST_IMAGE_COUNT]
    }


def _compute_measurement_metrics(name: str, pairs: Sequence[LabelledResult]) -> dict[str, Any]:
    """Compute the metrics over the measured images. Only `within_10_percent` also counts an omitted measurement."""
    labelled_pairs = [(label, result) for label, result in pairs if _is_labelled(label, name)]
    length_pairs, errors_mm, nme_values, hc_ratio_pairs = [], [], [], []
    for label, result in labelled_pairs:
        if (relative_error := _compute_relative_errors(label, result).get(name)) is None:
            continue
        predicted, reference_length = _parse_measurement(result, name), get_reference_length(label, name)
        length = reference_length * (1 + relative_error)
        length_pairs.append((length, reference_length))
        if name in label.lengths_mm:
            errors_mm.append(length - reference_length)
        if isinstance(shape := label.shapes.get(name), np.ndarray):
            nme_values.append(compute_nme(predicted.points, shape))
        if name != "HC" and "HC" in result["measurements"]:
            hc_px = _parse_measurement(result, "HC").compute_length()
            hc_ratio_pairs.append(np.array([1, reference_length / length]) * predicted.compute_length() / hc_px)
    relative_errors = np.array([length / reference_length - 1 for length, reference_length in length_pairs])
    has_common_unit = len(errors_mm) in (0, len(length_pairs))  # mixed pixels and millimetres would inflate the ICC
    metrics = {
        "labelled": len(labelled_pairs),
        "measured": len(length_pairs),
        "mean_absolute_error_mm": _compute_mean(np.abs(errors_mm)),
        "bias_mm": _compute_mean(errors_mm),
        "mean_absolute_error_percent": _compute_mean(100 * np.abs(relative_errors)),
        "bias_percent": _compute_mean(100 * relative_errors),
        "within_10_percent": float(np.sum(np.abs(relative_errors) <= 0.1) / len(labelled_pairs)),
        "median_nme": float(np.median(nme_values)) if nme_values else None,
        "mean_nme": _compute_mean(nme_values),
        "icc": compute_icc(length_pairs) if has_common_unit else None,
        "icc_relative_to_hc": compute_icc(hc_ratio_pairs),
    }
    return {key: round(value, 4) for key, value in metrics.items() if value is not None}


def _compute_view_metrics(pairs: Sequence[LabelledResult]) -> dict[str, Any]:
    view_pairs = [(VIEWS.get(result["view"]), VIEWS[label.view]) for label, result in pairs if label.view in VIEWS]
    outcomes = {
        "organ_right": [
            predicted is not None and predicted.organ is reference.organ for predicted, reference in view_pairs
        ],
        "brain_plane_right": [
            predicted is reference for predicted, reference in view_pairs if reference.organ.intracranial_model_set
        ],
        "other_views_ok": [result["status"] == "ok" for label, result in pairs if label.view not in (None, *VIEWS)],
    }
    return {name: {"share": _compute_mean(values), "of": len(values)} for name, values in outcomes.items() if values}


def _compute_mean(values: Any) -> float | None:
    return round(float(np.mean(values)), 4) if len(values) else None
