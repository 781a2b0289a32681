"""Review of a batch's entries. Each decision is a label file, which the batch's table and the training package read."""

from pathlib import Path
from typing import Any

from sonoplane.batch.entries import Entry, read_entries
from sonoplane.batch.layout import is_batch
from sonoplane.batch.processing import VOLUME_OPTIONS
from sonoplane.batch.run import run_batch
from sonoplane.core.errors import InputError
from sonoplane.core.image import Image
from sonoplane.core.json_files import FORMAT_VERSION, read_json, write_json
from sonoplane.core.model_directory import ModelDirectory, resolve_model_directory
from sonoplane.core.reasons import Reason, ReasonCode
from sonoplane.export.segmentation import write_segmentation
from sonoplane.interactive.labelmaps import has_same_labels, merge_labelmaps, split_labelmaps
from sonoplane.interactive.tasks import Scan, load_scan
from sonoplane.pipelines.image import measure
from sonoplane.pipelines.volume import locate
from sonoplane.readers.label_discovery import MASK_SUFFIX
from sonoplane.readers.masks import read_mask
from sonoplane.results.schema import EditableResult, parse_editable_result, serialize_editable_result
from sonoplane.results.volume import VolumeResult
from sonoplane.results.volume_edits import set_mask
from sonoplane.workers.worker import report_progress

REVIEW_DIRECTORY_NAME = "sonoplane-review"


def get_output_directory(directory: Path) -> Path:
    """Return `directory` if it is a batch's output, or else the subdirectory that `screen_scans` writes."""
    return directory if is_batch(directory) else directory / REVIEW_DIRECTORY_NAME


def screen_scans(directory: Path, anatomy_name: str | None, models: ModelDirectory) -> None:
    """Run a batch on a directory of scans, to determine which need a review. Call it in a worker."""
    output_directory, model_directory = get_output_directory(directory), resolve_model_directory(models)
    run_batch(directory, output_directory, anatomy=anatomy_name, models=model_directory, progress=report_progress)


def read_review_queue(output_directory: Path, input_type: str) -> list[Entry]:
    """Read the entries whose `input_type` is `volume` or `image`: the undecided first, each group ordered by status.

    Raises:
        InputError: If the batch has no such entry without an error.
    """
    entries = [
        entry for entry in read_entries(output_directory) if entry.input_type == input_type and entry.status != "error"
    ]
    if not entries:
        raise InputError(f"{output_directory}: this batch has no readable {input_type} to review")
    return sorted(entries, key=lambda entry: entry.label_path.exists())


def read_decision(entry: Entry) -> str | None:
    """Return `accepted`, `corrected` or `rejected`, or None if `entry` has not been reviewed."""
    return read_json(entry.label_path).get("review") if entry.label_path.exists() else None


def load_case(entry: Entry, models: ModelDirectory) -> tuple[Scan, EditableResult, EditableResult]:
    """Read the scan of `entry` and run its pipeline.

    Returns:
        The scan, its automatic result, and the result in its label file. Without that file, both are the same.

    Raises:
        InputError: If the scan or the label file is unreadable, or the scan or its options changed after the review.
    """
    scan, options = load_scan(entry.path), entry.options
    automatic_result: EditableResult
    if isinstance(scan, Image):
        scan = scan.apply_scale(options["mm_per_pixel"]) if "mm_per_pixel" in options else scan
        automatic_result = measure(scan, view=options.get("view"), ga=options.get("ga"), models=models)
    else:
        volume_options = {name: options[name] for name in VOLUME_OPTIONS if name in options}
        automatic_result = locate(scan, **volume_options, models=models)
    return scan, automatic_result, _read_saved_result(entry, scan) if entry.label_path.exists() else automatic_result


def save_decision(entry: Entry, result: EditableResult, *, is_accepted: bool) -> None:
    """Write the label file of `entry`, and the mask of an accepted result beside it.

    Raises:
        InputError: If an accepted result has a stale mask or lacks a required landmark.
    """
    label = _build_label(result, is_accepted)
    entry.label_path.parent.mkdir(exist_ok=True)
    mask_path = entry.label_path.with_suffix(MASK_SUFFIX)
    if is_accepted and isinstance(result, VolumeResult) and result.mask:
        partial_path = mask_path.with_suffix(".partial")
        write_segmentation(partial_path, result.mask)
        partial_path.replace(mask_path)
        label["segmentation"] = mask_path.name
    else:
        mask_path.unlink(missing_ok=True)  # label readers pair a mask with a label file by name alone
    write_json(entry.label_path, label | entry.label_fields)


def _build_label(result: EditableResult, is_accepted: bool) -> dict[str, Any]:
    document = serialize_editable_result(result)
    if not is_accepted:  # nested, so that it can be reopened but no reader treats it as ground truth
        return {"format": FORMAT_VERSION, "review": "rejected", "rejected": document}
    if isinstance(result, VolumeResult):
        if result.has_stale_mask:
            raise InputError(Reason(ReasonCode.MASK_STALE).text)
        if result.missing_landmarks and (result.is_found or result.edits):
            raise InputError(f"A label needs every landmark. Missing: {', '.join(result.missing_landmarks)}.")
    if result.edits:
        return document | {"review": "corrected", "labelled_by": "corrected"}
    return document | {"review": "accepted", "labelled_by": "automatic"}


def _read_saved_result(entry: Entry, scan: Scan) -> EditableResult:
    label = read_json(entry.label_path)
    for name, expected in entry.label_fields.items():
        if label.get(name) != expected:
            raise InputError(
                f"{entry.label_path}: was saved for a previous state of the scan ({name} is {label.get(name)!r}, "
                f"not {expected!r}). Move the file to review the scan again."
            )
    try:
        result = parse_editable_result(label.get("rejected", label), scan.frames if isinstance(scan, Image) else ())
        return _apply_mask_file(result, entry.label_path.with_suffix(MASK_SUFFIX))
    except InputError as error:
        raise InputError(f"{entry.label_path}: {error}") from None


def _apply_mask_file(result: EditableResult, mask_path: Path) -> EditableResult:
    """Return `result` with the mask in `mask_path` as an edit, if that file was changed after the label was saved."""
    if not isinstance(result, VolumeResult) or result.mask is None or not mask_path.exists():
        return result
    mask = merge_labelmaps(split_labelmaps(read_mask(mask_path, result.mask.structures)), result.mask)
    return result if has_same_labels(mask, result.mask) else set_mask(result, mask)
