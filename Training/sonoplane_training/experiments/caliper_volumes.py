"""Accuracy and repeatability of the 2D calipers on planes of volumes."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from sonoplane.core.anatomy_loading import load_anatomy
from sonoplane.core.geometry import compute_scale_factor
from sonoplane.core.plane_image import PlaneImage
from sonoplane.core.views import VIEWS
from sonoplane.evaluation.perturbations import sample_motion, transform_volume
from sonoplane.inference.calipers.recognition import VIEW_MODEL_SET, recognize_view
from sonoplane.inference.calipers.sampling import ImageCrop
from sonoplane.inference.runtime import load_model_set
from sonoplane.pipelines.plane_measurement import measure_planes
from sonoplane.pipelines.volume import locate
from sonoplane.readers.label_discovery import find_labelled_scans
from sonoplane.readers.labels import read_labels
from sonoplane.readers.volume import read_volume

Metrics = dict[str, Any]
LengthPairs = list[tuple[float, float | None]]  # the reference length, and the measured length or None if omitted
POSE_COUNT = 10


def compute_length_response(length_pairs: LengthPairs) -> Metrics:
    """Compute the slope, bias and mean absolute error of measured against reference lengths, in any single unit."""
    measured_pairs = [pair for pair in length_pairs if pair[1] is not None]
    reference, measured = np.array(measured_pairs, dtype=float).reshape(-1, 2).T
    metrics: Metrics = {"cases": len(length_pairs), "measured": len(measured_pairs)}
    if len(measured_pairs) > 2:
        metrics["slope"] = round(np.polyfit(reference, measured, 1)[0], 3)
        metrics["bias_percent"] = round(100 * np.mean(measured / reference - 1), 1)
        metrics["mean_absolute_error_percent"] = round(100 * np.abs(measured / reference - 1).mean(), 1)
    return metrics


def evaluate_phantoms(directory: Path, model_directory: Path | None) -> Metrics:
    """Measure simulated heads on their reference planes.

    Intracranial lengths are also evaluated relative to HC, since gestational age alone would give them a slope of 1.
    """
    anatomy = load_anatomy("fetal-brain")
    length_pairs: dict[str, LengthPairs] = defaultdict(list)
    for scan in find_labelled_scans([directory]).scans:
        reference_mm = {name: entry["mm"] for name, entry in scan.document.get("measurements", {}).items()}
        if not reference_mm:
            continue
        planes, volume = read_labels(scan.label_path, anatomy).planes, read_volume(scan.scan_path)
        scale_factor = reference_mm["OFD"] / (2 * anatomy.radius_mm)
        measured_mm = measure_planes(volume, anatomy, planes, scale_factor, models=model_directory)[0].mm
        for name, length_mm in reference_mm.items():
            length_pairs[name].append((length_mm, measured_mm.get(name)))
            if name in ("Vp", "TCD", "CM"):
                measured_ratio = measured_mm[name] / reference_mm["HC"] if name in measured_mm else None
                length_pairs[f"{name}/HC"].append((length_mm / reference_mm["HC"], measured_ratio))
    return {name: compute_length_response(pairs) for name, pairs in length_pairs.items()}


def evaluate_repeatability(volume_path: Path, model_directory: Path | None) -> Metrics:
    """Run `locate` on a head in random poses and scales. `spread_percent` is SD over mean, at the original scale."""
    anatomy, volume, rng = load_anatomy("fetal-brain"), read_volume(volume_path), np.random.default_rng(0)
    view_set = load_model_set(VIEW_MODEL_SET, model_directory)
    lengths_mm: dict[str, list[float]] = {name: [] for name in anatomy.measurements}
    status_counts: Counter[str] = Counter()
    predicted_view_counts: dict[str, Counter[str]] = defaultdict(Counter)
    for _ in range(POSE_COUNT):
        motion = sample_motion(anatomy, 1.0, rng)
        scale_factor = compute_scale_factor(motion)
        transformed_volume = transform_volume(volume, motion, float(volume.spacing.min()) * scale_factor)
        result = locate(transformed_volume, models=model_directory)
        status_counts[result.status] += 1
        for name, entry in result.to_dict()["measurements"].items():
            lengths_mm[name].append(entry["mm"] / scale_factor)
        for name, plane in result.planes.items():
            if name in VIEWS:
                image = PlaneImage.from_volume(transformed_volume, plane, 2 * anatomy.radius_mm * result.scale_factor)
                view = recognize_view(view_set, ImageCrop(image.pixels)).most_probable_view
                predicted_view_counts[name][view.name] += 1
    repeatability = {
        name: {
            "measured": len(values_mm),
            "mean_mm": round(np.mean(values_mm), 1),
            "spread_percent": round(100 * np.std(values_mm, ddof=1) / np.mean(values_mm), 2),
        }
        for name, values_mm in lengths_mm.items()
        if len(values_mm) > 1
    }
    return {"statuses": status_counts, "measurements": repeatability, "planes_named_as": predicted_view_counts}
