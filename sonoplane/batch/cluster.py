"""Execution of jobs on a Dask cluster, whose machines must have the scans, models and output at the same paths."""

from collections.abc import Generator, Sequence
from importlib.util import find_spec

from sonoplane.batch.execution import JobOutcome, run_job
from sonoplane.batch.jobs import Job
from sonoplane.core.errors import InputError
from sonoplane.workers.pool import WorkerPool

CONNECT_TIMEOUT_S = 15
_DASK_WORKER_POOL = WorkerPool()  # isolates the Dask worker's process from a job that crashes


def run_jobs_on_cluster(jobs: Sequence[Job], address: str) -> Generator[JobOutcome, None, None]:
    """Yield the outcome of each job as it completes. Dask reschedules the jobs of a worker that dies.

    Raises:
        InputError: If Dask is not installed, no scheduler listens at `address`, or the cluster fails.
    """
    if find_spec("distributed") is None:
        raise InputError("--scheduler needs Dask: pip install distributed")
    from distributed import Client, KilledWorker, as_completed

    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"{address}: cannot connect to a Dask scheduler at this address") from error
    with client:
        jobs_by_future = dict(zip(client.map(_run_job_on_dask_worker, jobs, pure=False), jobs, strict=True))
        for future in as_completed(jobs_by_future, loop=client.loop):
            job = jobs_by_future.pop(future)
            try:
                error_messages = future.result()
            except KilledWorker:
                cause = "every Dask worker that received this case died"
                error_messages = [f"{batch_input.path}: {cause}" for batch_input in job.inputs]
            except Exception as error:
                raise InputError(f"{address}: the cluster failed ({error!r}); run again to resume") from error
            yield job, error_messages


def _run_job_on_dask_worker(job: Job) -> list[str] | None:
    return run_job(_DASK_WORKER_POOL, job)
