import os
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import pytest
from workers.polling import wait_until

from sonoplane.workers import pool as pool_module
from sonoplane.workers.pool import THREAD_COUNT_VARIABLES, WorkerPool
from sonoplane.workers.worker import WorkerError

# Each attempt appends a byte to `path`. The first `crash_count` attempts write to the log and crash.
CRASH_SCRIPT = """
import os
with open(path, "ab", buffering=0) as file:
    file.write(b"x")
if os.path.getsize(path) <= crash_count:
    os.write(2, b"PatientName=Madeup")
    os._exit(9)
"""


@pytest.fixture
def pool():
    with closing(WorkerPool()) as pool:
        yield pool


def test_workers_are_reused_and_single_threaded(pool, monkeypatch):
    for name in THREAD_COUNT_VARIABLES:
        monkeypatch.setenv(name, "4")
    assert {pool.run_call(partial(os.getenv, name)) for name in THREAD_COUNT_VARIABLES} == {"1"}
    assert pool.run_call(os.getpid) == pool.run_call(os.getpid)


def test_call_is_retried_after_a_crash(pool, tmp_path):
    pool.run_call(partial(exec, CRASH_SCRIPT, {"path": tmp_path / "attempts", "crash_count": 1}))
    assert (tmp_path / "attempts").read_bytes() == b"xx"


def test_second_crash_raises_without_quoting_the_log(pool, tmp_path):
    with pytest.raises(WorkerError, match=r"\(exit status 9\)$") as raised:
        pool.run_call(partial(exec, CRASH_SCRIPT, {"path": tmp_path / "attempts", "crash_count": 5}))
    assert (tmp_path / "attempts").read_bytes() == b"xx"
    assert "Madeup" not in "".join(traceback.format_exception(raised.value))
    assert pool.run_call(partial(abs, -1)) == 1


def test_call_that_exceeds_the_timeout_raises(pool, monkeypatch):
    monkeypatch.setattr(pool_module, "TIMEOUT_S", 0.2)
    with pytest.raises(WorkerError, match=r"timeout of 0\.2 s"):
        pool.run_call(partial(time.sleep, 600))


def test_cancellation_interrupts_a_running_call(pool, tmp_path):
    call = partial(exec, "import time; path.touch(); time.sleep(600)", {"path": tmp_path / "started"})
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(pool.run_call, call)
        wait_until((tmp_path / "started").exists)
        pool.cancel_calls()
        with pytest.raises(WorkerError, match="cancelled"):
            future.result()
