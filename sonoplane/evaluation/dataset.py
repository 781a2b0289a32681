"""Evaluation of the models on a directory of labelled volumes and images."""

import logging
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from sonoplane.core.errors import InputError
from sonoplane.evaluation.images import compute_image_metrics, measure_labelled_images
from sonoplane.evaluation.volume_trials import VolumeProtocol
from sonoplane.evaluation.volumes import evaluate_volumes
from sonoplane.readers.hc18_dataset import HC18_TABLE_FILE_NAME, read_hc18
from sonoplane.readers.label_discovery import LabelledScan, find_labelled_scans
from sonoplane.readers.labels import ImageLabel, read_image_label

_DEFAULT_PROTOCOL = VolumeProtocol()
logger = logging.getLogger(__name__)


def evaluate_dataset(
    path: Path,
    protocol: VolumeProtocol = _DEFAULT_PROTOCOL,
    seed: int = 0,
    track_progress: Callable[[list[LabelledScan]], Iterable[LabelledScan]] = iter,
) -> dict[str, Any]:
    """Compute the document that `sonoplane evaluate` prints.

    Args:
        path: A directory of scans and label files, a single label file, or the HC18 data set.
        protocol: The conditions for volumes. Its `models` also measure the images.
        seed: Determines the random poses and degradations.
        track_progress: Wraps the list of volumes, as `tqdm` does.

    Returns:
        The keys that apply, of: `real`, `simulated` and `automatic` for volumes; `images` and `automatic_images`;
        and `skipped`, with the numbers of `unedited` results and `rejected` reviews, which are not ground truth.

    Raises:
        InputError: If a label file is invalid, or there is nothing to evaluate.
    """
    if (path / HC18_TABLE_FILE_NAME).is_file():
        document = _evaluate_images(read_hc18(path), protocol)
        skipped_counts, skipped_message = {}, ""
    else:
        search = find_labelled_scans([path])
        image_metrics = _evaluate_images([read_image_label(scan) for scan in search.scans if scan.is_image], protocol)
        volumes = [scan for scan in search.scans if scan.document.get("planes") or scan.document.get("segmentation")]
        document = evaluate_volumes(track_progress(volumes), protocol, seed) | image_metrics
        skipped_counts = {"unedited": search.unedited_count, "rejected": search.rejected_count}
        skipped_message = search.format_skipped()
    if not document:
        message = f"{path}: no label file has planes, a mask or calipers to score"
        raise InputError(f"{message}; {skipped_message}" if skipped_message else message)
    if skipped_message:
        logger.warning("%s", skipped_message)
        document["skipped"] = skipped_counts
    return document


def _evaluate_images(labels: Sequence[ImageLabel], protocol: VolumeProtocol) -> dict[str, Any]:
    """Evaluate automatic labels separately, because they are the models' output."""
    labels_by_group = {
        "images": [label for label in labels if not label.is_automatic],
        "automatic_images": [label for label in labels if label.is_automatic],
    }
    return {
        group_name: compute_image_metrics(measure_labelled_images(group, protocol.models))
        for group_name, group in labels_by_group.items()
        if group
    }
