"""A pool of single-threaded workers, which retries a call in a new process after a crash or a timeout."""

import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from sonoplane.workers.worker import Worker, WorkerError, WorkerExitError

TIMEOUT_S = 900
ATTEMPT_COUNT = 2  # the operating system may kill a worker for reasons unrelated to its call
POLL_INTERVAL_S = 0.004
THREAD_COUNT_VARIABLES = (
    "SONOPLANE_THREADS",
    "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
)

ValueType = TypeVar("ValueType")


class WorkerPool:
    """Keeps a worker for each thread that calls `run_call`. The caller's threads determine the concurrency."""

    def __init__(self) -> None:
        self._workers_by_thread: dict[int, Worker] = {}
        self._cancellation = threading.Event()

    def run_call(self, call: Callable[[], ValueType]) -> ValueType:
        """Run the picklable `call` in the current thread's worker, and block until it returns.

        Raises:
            InputError: If `call` raised an `InputError` or an `OSError`.
            WorkerError: If `call` raised any other exception, if every attempt crashed or exceeded `TIMEOUT_S`, or
                after `cancel_calls`. The message never quotes the worker's log, which may contain patient data.
        """
        for _ in range(ATTEMPT_COUNT):
            worker = self._ensure_worker()
            worker.start_call(call)
            if self._wait_for_call(worker):
                with suppress(WorkerExitError):
                    return worker.read_result()
            worker.close()
        cause = f"crashed, ran out of memory or exceeded the timeout of {TIMEOUT_S} s"
        raise WorkerError(f"the worker {cause} (exit status {worker.process.returncode})")

    def cancel_calls(self) -> None:
        """Make every current and future `run_call` raise `WorkerError`. Any thread may call this."""
        self._cancellation.set()

    def close(self) -> None:
        """Kill the workers. No thread may be in `run_call`."""
        for worker in self._workers_by_thread.values():
            worker.close()

    def _ensure_worker(self) -> Worker:
        """Return the current thread's worker, starting a process if there is none or it has exited."""
        if self._cancellation.is_set():
            raise WorkerError("the call was cancelled")
        thread_id = threading.get_ident()
        if worker := self._workers_by_thread.get(thread_id):
            if worker.is_alive:
                return worker
            worker.close()
        # A program that embeds Python, as Slicer does, may have entries on `sys.path` that a subprocess lacks.
        environment = {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        environment |= dict.fromkeys(THREAD_COUNT_VARIABLES, "1")
        self._workers_by_thread[thread_id] = Worker(sys.executable, environment=environment)
        return self._workers_by_thread[thread_id]

    def _wait_for_call(self, worker: Worker) -> bool:
        """Return whether `worker` finished before the timeout and before a cancellation."""
        deadline = time.monotonic() + TIMEOUT_S
        while not worker.is_finished:
            if self._cancellation.wait(POLL_INTERVAL_S) or time.monotonic() > deadline:
                return False
        return True
