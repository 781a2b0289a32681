"""Wall time and peak memory of calls and processes."""

import statistics
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

SONOPLANE_COMMAND = [sys.executable, "-m", "sonoplane"]
POLL_INTERVAL_S = 0.02


class ProcessProfile(NamedTuple):
    exit_status: int
    duration_s: float
    peak_memory_mb: list[int]  # of the process, then of each of its descendants


def time_call(function, repeat_count=7):
    """Return the median wall time of `function()` in seconds."""
    durations_s = []
    for _ in range(repeat_count):
        start_time = time.perf_counter()
        function()
        durations_s.append(time.perf_counter() - start_time)
    return statistics.median(durations_s)


def time_command(arguments, repeat_count=5):
    """Return the median wall time of `sonoplane ARGUMENTS` in seconds."""
    command = [*SONOPLANE_COMMAND, *arguments]
    return time_call(lambda: subprocess.run(command, capture_output=True, check=True), repeat_count)


def profile_process(command, **popen_options):
    """Run `command` once, polling the peak resident memory of its process tree."""
    start_time, peak_mb_by_pid = time.perf_counter(), {}
    popen_options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL} | popen_options
    with subprocess.Popen(command, **popen_options) as process:
        while process.poll() is None:
            peak_mb_by_pid |= _read_peak_memory_mb(process.pid)
            time.sleep(POLL_INTERVAL_S)
    return ProcessProfile(process.returncode, time.perf_counter() - start_time, list(peak_mb_by_pid.values()))


def _read_peak_memory_mb(pid):
    peak_mb_by_pid = {}
    with suppress(OSError, IndexError):  # the process may exit between two reads
        peak_mb_by_pid[pid] = int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) // 1024
        for children_path in Path(f"/proc/{pid}/task").glob("*/children"):
            for child_pid in children_path.read_text().split():
                peak_mb_by_pid |= _read_peak_memory_mb(int(child_pid))
    return peak_mb_by_pid
