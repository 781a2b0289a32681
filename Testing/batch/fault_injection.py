"""A replacement for `process_job`, in a module that workers can import."""

import os
import sys
import time

from sonoplane.batch.processing import process_job

LOG_MESSAGE = "PatientName=Madeup"


def process_job_with_faults(job):
    """Print as a library might, then crash or hang if the job's name starts with that word."""
    for stream in (sys.stdout, sys.stderr):
        print(LOG_MESSAGE, file=stream, flush=True)
    if job.name.startswith("crash"):
        os._exit(9)
    if job.name.startswith("hang"):
        time.sleep(600)
    return process_job(job)
