"""Execution of jobs in a worker pool on this machine."""

from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial

from sonoplane.batch.jobs import Job
from sonoplane.batch.processing import process_job
from sonoplane.workers.pool import WorkerPool
from sonoplane.workers.worker import WorkerError

JobOutcome = tuple[Job, list[str] | None]  # a job, and an error message for each input if it failed


def run_job(pool: WorkerPool, job: Job) -> list[str] | None:
    """Process `job` in `pool`. Return None, or an error message for each input if the job or its worker failed."""
    try:
        return pool.run_call(partial(process_job, job))
    except WorkerError as error:
        return [f"{batch_input.path}: {error}" for batch_input in job.inputs]


def run_jobs_locally(jobs: Sequence[Job], worker_count: int) -> Generator[JobOutcome, None, None]:
    """Yield the outcome of each job as it completes. Closing the generator kills the workers."""
    pool, executor = WorkerPool(), ThreadPoolExecutor(worker_count)
    try:
        jobs_by_future = {executor.submit(run_job, pool, job): job for job in jobs}
        for future in as_completed(jobs_by_future):
            yield jobs_by_future.pop(future), future.result()
    finally:
        pool.cancel_calls()
        executor.shutdown(cancel_futures=True)
        pool.close()
