import os
import shutil
import subprocess
import sys
from contextlib import closing
from functools import partial

import pytest
from workers.polling import wait_until

from sonoplane import InputError
from sonoplane.workers.worker import Worker, WorkerError, WorkerExitError, report_progress

PARENT_SCRIPT = """
import functools, sys, time
from sonoplane.workers.worker import Worker
worker = Worker(sys.executable, sys.argv[1])
worker.start_call(functools.partial(exec, f"import time; pipe = open({sys.argv[2]!r}, 'w'); time.sleep(600)", {}))
time.sleep(600)
"""


@pytest.fixture
def worker(tmp_path):
    with closing(Worker(sys.executable, str(tmp_path), preload_module="colorsys")) as worker:
        yield worker


def run_call(worker, function, *arguments):
    worker.start_call(partial(function, *arguments))
    wait_until(lambda: worker.is_finished)
    return worker.read_result()


def test_calls_run_in_the_same_process_with_the_preloaded_module(worker):
    assert run_call(worker, eval, "'colorsys' in __import__('sys').modules")
    assert run_call(worker, os.getpid) == run_call(worker, os.getpid) != os.getpid()


def test_standard_streams_of_a_call_do_not_affect_the_protocol(worker):
    assert run_call(worker, os.write, 1, b"\xff\n") == 2
    assert run_call(worker, os.read, 0, 1) == b""
    assert run_call(worker, abs, -1) == 1


def test_progress_is_reset_for_each_call(worker):
    run_call(worker, report_progress, 2, 5)
    assert worker.progress == (2, 5)
    run_call(worker, os.getpid)
    assert worker.progress is None


def test_exceptions_are_raised_in_the_parent(worker, tmp_path):
    with pytest.raises(InputError, match="missing"):
        run_call(worker, os.stat, tmp_path / "missing")
    with pytest.raises(WorkerError, match="ZeroDivisionError"):
        run_call(worker, divmod, 1, 0)
    assert worker.is_alive


def test_exit_is_reported_with_its_status_and_last_log_line(worker):
    with pytest.raises(WorkerExitError, match=r"exit status 3\. fatal$"):
        run_call(worker, exec, "import os; os.write(2, b'warning\\nfatal\\n'); os._exit(3)")
    with pytest.raises(WorkerExitError):
        run_call(worker, os.getpid)


def test_worker_exits_when_its_directory_is_deleted(worker, tmp_path):
    run_call(worker, os.getpid)
    shutil.rmtree(next(tmp_path.iterdir()), ignore_errors=True)
    wait_until(lambda: not worker.is_alive)
    with pytest.raises(WorkerExitError):
        worker.read_result()


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_worker_exits_during_a_call_when_its_parent_is_killed(tmp_path):
    pipe_path = tmp_path / "pipe"
    os.mkfifo(pipe_path)  # the call keeps it open until its process exits
    with (
        subprocess.Popen([sys.executable, "-c", PARENT_SCRIPT, tmp_path, pipe_path]) as parent,
        pipe_path.open() as pipe,
    ):
        parent.kill()
        assert pipe.read() == ""
    assert list(tmp_path.iterdir()) == [pipe_path]
