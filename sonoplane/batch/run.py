"""`run_batch`: find the inputs, process the cases that are not up to date, and write the table."""

import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from sonoplane.batch.cluster import run_jobs_on_cluster
from sonoplane.batch.csv_manifest import read_csv_manifest
from sonoplane.batch.discovery import find_inputs
from sonoplane.batch.entries import Entry, read_entries
from sonoplane.batch.execution import JobOutcome, run_jobs_locally
from sonoplane.batch.inputs import BatchInput
from sonoplane.batch.jobs import BatchSettings, Job, plan_jobs
from sonoplane.batch.layout import (
    BATCH_MANIFEST_FILE_NAME,
    CASES_DIRECTORY_NAME,
    LOCK_FILE_NAME,
    TABLE_FILE_NAME,
    BatchManifest,
    read_batch_manifest,
    write_batch_manifest,
)
from sonoplane.batch.overview import write_overview
from sonoplane.batch.records import is_up_to_date, mark_record_stale, write_failure_record
from sonoplane.core.anatomy import DEFAULT_ANATOMY
from sonoplane.core.anatomy_loading import resolve_anatomy_name
from sonoplane.core.errors import InputError
from sonoplane.export.dicom.writer import require_highdicom
from sonoplane.export.output_directory import remove_staging_directories

MAX_DEFAULT_WORKER_COUNT = 8
OVERVIEW_INTERVAL_S = 30  # between updates of the table and the cohort page during a run

ProgressCallback = Callable[[int, int], None]
logger = logging.getLogger(__name__)


def run_batch(
    source: Path,
    out: Path,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    anatomy: str | None = None,
    models: Path | None = None,
    dicom: bool = False,
    progress: ProgressCallback | None = None,
) -> list[Entry]:
    """Process a directory tree or a CSV manifest of scans, reusing the cases in `out` that are up to date.

    Args:
        source: The directory, or the CSV manifest.
        out: The output directory.
        workers: The number of worker processes. The default is the number of cores, up to 8.
        scheduler: The address of a Dask scheduler, whose workers then replace the local processes.
        anatomy: The anatomy of the volumes that have none in a CSV manifest.
        models: A model directory, in place of the shipped models.
        dicom: Whether to export each case as DICOM too.
        progress: Called in the caller's thread with the numbers of completed inputs and of all inputs. It may raise
            an exception to cancel the run.

    Returns:
        An entry for each input, ordered by status: `review`, `not-found`, `error`, `ok`.

    Raises:
        InputError: If the batch as a whole cannot run. A failed input is an entry with the status `error`.
    """
    source, output_directory = Path(source).absolute(), Path(out).absolute()
    if workers is not None and workers < 1:
        raise InputError(f"workers is {workers}; it must be at least 1")
    if source.resolve() == (output_directory / TABLE_FILE_NAME).resolve():
        raise InputError(f"{source}: the table would replace this CSV manifest; choose another output directory")
    if dicom:
        require_highdicom()
    inputs = _collect_inputs(source, anatomy, models)
    jobs, manifest = plan_jobs(inputs, BatchSettings.from_options(output_directory, models, dicom))
    with lock_output_directory(output_directory):
        pending_jobs = _prepare_output_directory(output_directory, jobs, manifest)
        completed_count = len(inputs) - sum(len(job.inputs) for job in pending_jobs)
        if scheduler:
            outcomes = run_jobs_on_cluster(pending_jobs, scheduler)
        else:
            outcomes = run_jobs_locally(pending_jobs, workers or _get_default_worker_count())
        try:
            with closing(outcomes):
                _record_outcomes(outcomes, output_directory, completed_count, len(inputs), progress or _ignore_progress)
        finally:
            write_overview(output_directory)
    return read_entries(output_directory)


@contextmanager
def lock_output_directory(output_directory: Path) -> Iterator[None]:
    """Create `output_directory` and hold its lock, which the operating system releases if this process is killed.

    Raises:
        InputError: If another batch holds the lock.
    """
    import filelock

    output_directory.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(output_directory / LOCK_FILE_NAME, timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout as error:
        raise InputError(f"{output_directory}: another batch is writing to this directory") from error
    except (NotImplementedError, OSError) as error:  # some network file systems have no locks
        logger.info("%s: continuing without a lock (%s)", output_directory, error)
    try:
        yield
    finally:
        lock.release()


def _collect_inputs(source: Path, anatomy: str | None, models: Path | None) -> list[BatchInput]:
    if not source.exists():
        raise InputError(f"{source}: no such file or directory")
    inputs, skipped_count = find_inputs(source) if source.is_dir() else (read_csv_manifest(source, models), 0)
    if not inputs:
        raise InputError(f"{source}: contains no scans")
    if skipped_count:
        logger.warning("skipped %d file(s) that are not scans", skipped_count)
    anatomy_name = resolve_anatomy_name(anatomy or DEFAULT_ANATOMY, models)
    # The default anatomy is omitted, so that passing it explicitly changes no fingerprint.
    default_options = {} if anatomy_name == DEFAULT_ANATOMY else {"anatomy": anatomy_name}
    return [replace(batch_input, options=default_options | batch_input.options) for batch_input in inputs]


def _prepare_output_directory(output_directory: Path, jobs: list[Job], manifest: BatchManifest) -> list[Job]:
    """Write the manifest, and return the jobs that are not up to date after marking their records stale."""
    if (output_directory / BATCH_MANIFEST_FILE_NAME).exists():
        read_batch_manifest(output_directory)  # raises rather than overwrite an unrelated file with that name
    remove_staging_directories(output_directory)
    (output_directory / CASES_DIRECTORY_NAME).mkdir(exist_ok=True)
    pending_jobs = [job for job in jobs if not is_up_to_date(job)]
    for job in pending_jobs:
        mark_record_stale(job)
    write_batch_manifest(output_directory, manifest)
    return pending_jobs


def _record_outcomes(
    outcomes: Iterable[JobOutcome],
    output_directory: Path,
    completed_count: int,
    total_count: int,
    report_progress: ProgressCallback,
) -> None:
    """Record each failure, report the progress, and update the overview periodically."""
    next_overview_time = 0.0
    report_progress(completed_count, total_count)
    for job, error_messages in outcomes:
        if error_messages is not None:
            write_failure_record(job, error_messages)
        completed_count += len(job.inputs)
        report_progress(completed_count, total_count)
        if time.monotonic() > next_overview_time:
            with suppress(PermissionError):  # Windows locks a table that is open in a spreadsheet
                write_overview(output_directory)
            next_overview_time = time.monotonic() + OVERVIEW_INTERVAL_S


def _ignore_progress(completed_count: int, total_count: int) -> None:
    pass


def _get_default_worker_count() -> int:
    core_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(core_count, MAX_DEFAULT_WORKER_COUNT)
