"""The record of a case, `case.json`, which stores its rows and determines whether a later run can reuse them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sonoplane.batch.fingerprints import compute_stat_fingerprint
from sonoplane.batch.jobs import BatchSettings, Job
from sonoplane.batch.layout import BATCH_FORMAT, RECORD_FILE_NAME, STALE_RECORD_FILE_NAME
from sonoplane.core.errors import InputError
from sonoplane.core.json_files import read_json, write_json
from sonoplane.core.version import __version__
from sonoplane.export.file_names import REPORT_FILE_NAME
from sonoplane.export.output_directory import stage_output_files

RecordRow = dict[str, Any]  # an element of the record's `rows`


def read_record(path: Path) -> dict[str, Any] | None:
    """Read a record, or return None if it is missing or corrupt, so that its case is processed again."""
    try:
        record = read_json(path)
    except InputError:
        return None
    return record if record.get("format") == BATCH_FORMAT and "rows" in record else None


def is_up_to_date(job: Job) -> bool:
    """Return whether the case has a reusable record, and no input's size or timestamps have changed since."""
    record = _read_reusable_record(job, RECORD_FILE_NAME)
    return record is not None and record["glance"] == compute_stat_fingerprint(job.inputs)


def mark_record_stale(job: Job) -> None:
    """Remove the case from the table until a worker has restored or replaced its record."""
    record_path = job.case_directory / RECORD_FILE_NAME
    if record_path.exists():
        record_path.replace(job.case_directory / STALE_RECORD_FILE_NAME)


def restore_stale_record(job: Job, input_fingerprints: Sequence[str], stat_fingerprint: str) -> bool:
    """Restore the stale record if it is reusable and has these `input_fingerprints`, or else delete it.

    Returns:
        Whether the record was restored.
    """
    record = _read_reusable_record(job, STALE_RECORD_FILE_NAME)
    expected_inputs = list(zip(job.input_names, input_fingerprints, strict=True))
    if record and [(row["name"], row["stamp"]) for row in record["rows"]] == expected_inputs:
        write_record(job, record["rows"], record["models_used"], stat_fingerprint)
        return True
    _delete_stale_record(job)
    return False


def write_record(
    job: Job, rows: Sequence[RecordRow], model_set_names: Sequence[str] = (), stat_fingerprint: str = ""
) -> None:
    """Write the record, which completes the case.

    Args:
        job: The case.
        rows: For each input, the table's values as `cells`, and `kind`, `stamp` and `index` where they are known.
        model_set_names: The model sets that the result depends on.
        stat_fingerprint: The fingerprint of the inputs from before they were read.
    """
    identified_rows = [
        {
            **row,
            "name": input_name,
            "source": batch_input.source,
            "path": batch_input.path,
            "exam": batch_input.examination_id,
            "options": batch_input.options,
        }
        for input_name, batch_input, row in zip(job.input_names, job.inputs, rows, strict=True)
    ]
    record = {
        "format": BATCH_FORMAT,
        "glance": stat_fingerprint,
        "rows": identified_rows,
        "models_used": list(model_set_names),
        "made_with": _serialize_provenance(job.settings, model_set_names),
    }
    write_json(job.case_directory / RECORD_FILE_NAME, record)
    _delete_stale_record(job)


def write_failure_record(job: Job, error_messages: Sequence[str]) -> None:
    """Record an error for each input, and delete the previous result, which no longer describes the inputs."""
    _delete_stale_record(job)
    with stage_output_files(job.case_directory):
        pass  # replaces the previous output with no files
    write_record(job, [build_error_row(message) for message in error_messages])


def build_error_row(message: str) -> RecordRow:
    """Return the row of an input that could not be processed."""
    return {"cells": {"status": "error", "reasons": [message]}}


def _read_reusable_record(job: Job, file_name: str) -> dict[str, Any] | None:
    """Return the record if this version and these models wrote it. A failed input is always retried."""
    record = read_record(job.case_directory / file_name)
    if record is None or any(row["cells"]["status"] == "error" for row in record["rows"]):
        return None
    has_same_provenance = record["made_with"] == _serialize_provenance(job.settings, record["models_used"])
    return record if has_same_provenance and (job.case_directory / REPORT_FILE_NAME).exists() else None


def _serialize_provenance(settings: BatchSettings, model_set_names: Sequence[str]) -> dict[str, Any]:
    digests = {name: digest if name in model_set_names else "unused" for name, digest in settings.model_digests.items()}
    return {"sonoplane": __version__, "models": digests, "dicom": settings.is_dicom_enabled}


def _delete_stale_record(job: Job) -> None:
    (job.case_directory / STALE_RECORD_FILE_NAME).unlink(missing_ok=True)
