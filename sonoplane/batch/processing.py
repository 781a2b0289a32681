"""Processing of a job, inside a worker."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import PIL.Image

from sonoplane.batch.fingerprints import compute_input_fingerprint, compute_stat_fingerprint
from sonoplane.batch.inputs import BatchInput
from sonoplane.batch.jobs import Job
from sonoplane.batch.layout import BATCH_MANIFEST_FILE_NAME, THUMBNAIL_FILE_NAME
from sonoplane.batch.records import RecordRow, build_error_row, restore_stale_record, write_record
from sonoplane.core.errors import InputError
from sonoplane.core.reasons import Reason, ReasonCode
from sonoplane.export.dicom.writer import write_dicom
from sonoplane.export.file_names import OVERLAY_FILE_NAME
from sonoplane.export.image_files import write_image_files
from sonoplane.export.output_directory import remove_staging_directories
from sonoplane.export.table import build_examination_columns, build_row
from sonoplane.export.volume_files import write_volume_files
from sonoplane.pipelines.image import measure
from sonoplane.pipelines.volume import locate
from sonoplane.quality.measurements import check_weight_inputs
from sonoplane.readers.formats import check_file_size
from sonoplane.readers.input_type import is_volume
from sonoplane.readers.volume import read_volume
from sonoplane.results.base import Result
from sonoplane.results.edits import ResultType
from sonoplane.results.examination import Examination
from sonoplane.results.image import ImageResult

THUMBNAIL_SIDE = 320  # pixels
VOLUME_OPTIONS = ("anatomy", "ga")  # those of an input's options that `locate` takes


def process_job(job: Job) -> list[str] | None:
    """Write the output files and the record of a case.

    Returns:
        None, or an error message for each input if no input could be processed. No record is written then.
    """
    try:
        output_directory = job.settings.output_directory
        if not (output_directory / BATCH_MANIFEST_FILE_NAME).exists():
            raise InputError(f"{output_directory}: not accessible from the worker; mount it on every machine")
        remove_staging_directories(job.case_directory)
        # These precede the reading, so that the next run detects a change during it.
        stat_fingerprint = compute_stat_fingerprint(job.inputs)
        fingerprints = [compute_input_fingerprint(batch_input) for batch_input in job.inputs]
        if restore_stale_record(job, fingerprints, stat_fingerprint):
            return None
        rows, result = _process_volume(job) if _is_volume_job(job) else _process_images(job)
        if result is None:
            return [row["cells"]["reasons"][0] for row in rows]
        rows = [row | {"stamp": fingerprint} for row, fingerprint in zip(rows, fingerprints, strict=True)]
        write_record(job, rows, [model["name"] for model in result.models], stat_fingerprint)
    except Exception as error:
        return [_format_error(error, batch_input) for batch_input in job.inputs]
    return None


def _is_volume_job(job: Job) -> bool:
    return len(job.inputs) == 1 and (bool(job.inputs[0].slice_paths) or is_volume(_validate_input(job.inputs[0])))


def _validate_input(batch_input: BatchInput) -> Path:
    """Return the input's path, or raise an InputError if its row is invalid or its file is too large."""
    if batch_input.validation_error:
        raise InputError(batch_input.validation_error)
    path = Path(batch_input.path)
    if not path.is_dir():
        check_file_size(path)
    return path


def _format_error(error: Exception, batch_input: BatchInput) -> str:
    """Omit the message of an unexpected exception, because it may quote the file's header."""
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename or batch_input.path}: {error.strerror}"
    if isinstance(error, MemoryError):
        return f"{batch_input.path}: ran out of memory; use fewer workers"
    return f"{batch_input.path}: SonoPlane raised {type(error).__name__}; run this input alone for a traceback"


def _process_volume(job: Job) -> tuple[list[RecordRow], Result]:
    (batch_input,) = job.inputs
    path = Path(batch_input.path)
    volume = read_volume(path)
    options = {name: value for name, value in batch_input.options.items() if name in VOLUME_OPTIONS}
    result = locate(volume, **options, models=job.settings.model_directory)
    if "mm_per_pixel" in batch_input.options:
        result = _append_reasons(result, [Reason(ReasonCode.PIXEL_SCALE_IGNORED)])

    def write_extra_files(staging_directory: Path) -> None:
        if result.planes:
            _write_thumbnail(staging_directory / f"{next(iter(result.planes))}.png")
        if job.settings.is_dicom_enabled:
            write_dicom(staging_directory, result, volume, [path])

    write_volume_files(result, volume, path, job.case_directory, write_extra_files, title=batch_input.source)
    return [{"kind": "volume", "cells": build_row(result.to_dict())}], result


def _process_images(job: Job) -> tuple[list[RecordRow], Result | None]:
    """Measure an image or an examination. An unreadable image fails only its row."""
    ga, first_input = _get_common_age(job), job.inputs[0]
    rows: list[RecordRow] = []
    images: list[ImageResult] = []
    paths: list[Path] = []
    failure_reasons: list[Reason] = []
    for batch_input, image_title in zip(job.inputs, _list_image_titles(job), strict=True):
        try:
            options = {name: batch_input.options.get(name) for name in ("mm_per_pixel", "view")}
            image = measure(_validate_input(batch_input), **options, ga=ga, models=job.settings.model_directory)
        except Exception as error:
            rows.append(build_error_row(_format_error(error, batch_input)))
            failure_reasons.append(Reason(ReasonCode.IMAGE_FAILED, image_title=image_title))
            continue
        rows.append({"kind": "image", "index": len(images), "cells": build_row(image.to_dict())})
        images.append(replace(image, source=image_title))
        paths.append(Path(batch_input.path))
    if not images:
        return rows, None
    result: ImageResult | Examination
    if len(job.inputs) == 1:
        result, title = replace(images[0], source=first_input.path), first_input.source
    else:
        examination = Examination.from_images(images)
        for row in rows:
            if "index" in row:
                row["cells"] |= _build_examination_values(examination, images[row["index"]])
        result, title = _append_reasons(examination, failure_reasons), f"Examination {first_input.examination_id}"
    _write_image_case(job, result, paths, title)
    return rows, result


def _get_common_age(job: Job) -> str | None:
    ages = sorted({batch_input.options["ga"] for batch_input in job.inputs if "ga" in batch_input.options})
    if len(ages) > 1:
        raise InputError(f"examination {job.inputs[0].examination_id!r}: its rows give different ages, ga {ages}")
    return ages[0] if ages else None


def _list_image_titles(job: Job) -> list[str]:
    """Return the file names of the inputs if they are distinct, or else their sources."""
    sources = [batch_input.source for batch_input in job.inputs]
    file_names = [Path(source).name for source in sources]
    return file_names if len(set(file_names)) == len(file_names) else sources


def _build_examination_values(examination: Examination, image: ImageResult) -> dict[str, Any]:
    """Return the values that an examination adds to the row of `image`, or overrides in it."""
    if not image.is_found:
        return {}
    values, reasons = build_examination_columns(examination.to_dict()), list(examination.stage_reasons)
    if examination.biometry.weight:
        input_statuses = [examination.images[index].status for index in examination.image_indices.values()]
        reasons += check_weight_inputs(image.status, input_statuses)
    if reasons:
        values |= {"status": "review", "reasons": [*image.reasons, *(reason.text for reason in reasons)]}
    return values


def _append_reasons(result: ResultType, reasons: list[Reason]) -> ResultType:
    return replace(result, stage_reasons=(*result.stage_reasons, *reasons))


def _write_image_case(job: Job, result: ImageResult | Examination, source_paths: list[Path], title: str) -> None:
    def write_extra_files(staging_directory: Path) -> None:
        for overlay_path in list(staging_directory.glob(f"*{OVERLAY_FILE_NAME}")):
            _write_thumbnail(overlay_path, overlay_path.name.removesuffix(OVERLAY_FILE_NAME))
        if job.settings.is_dicom_enabled:
            write_dicom(staging_directory, result, sources=source_paths)

    write_image_files(result, job.case_directory, write_extra_files, title=title)


def _write_thumbnail(image_path: Path, prefix: str = "") -> None:
    with PIL.Image.open(image_path) as image:
        image.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE), PIL.Image.Resampling.BOX)
        image.save(image_path.with_name(prefix + THUMBNAIL_FILE_NAME), quality=80)
