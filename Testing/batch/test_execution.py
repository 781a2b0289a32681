"""Batches in real processes, which crash, hang and are killed."""

import subprocess
import sys

import pytest
from batch.fault_injection import LOG_MESSAGE, process_job_with_faults
from batch.output_files import list_rewritten_cases, read_result_mtimes, read_table
from workers.polling import wait_until

from sonoplane.batch import cluster, execution
from sonoplane.batch.run import run_batch
from sonoplane.workers import pool

FILE_NAMES = [f"{number}.png" for number in range(14)]


@pytest.fixture
def injected_faults(monkeypatch):
    monkeypatch.setattr(execution, "process_job", process_job_with_faults)


def assert_complete(output_directory):
    rows = read_table(output_directory)
    assert sorted(rows) == sorted(FILE_NAMES)
    assert len({(row["status"], row["view"]) for row in rows.values()}) == 1
    for row in rows.values():
        assert row["view"]
        assert (output_directory / row["report"]).read_text().endswith("</html>\n")
    assert len(list(output_directory.rglob("result.json"))) == len(FILE_NAMES)
    assert not [*output_directory.rglob("kept-*"), *output_directory.rglob(".writing-*")]


@pytest.mark.usefixtures("injected_faults")
def test_worker_crash_fails_only_its_row_and_its_log_is_not_quoted(write_scans, output_directory):
    entries = run_batch(write_scans("a.png", "crash.png", "d.png"), output_directory, workers=1)
    (failed_entry,) = [entry for entry in entries if entry.status == "error"]
    assert failed_entry.source == "crash.png"
    assert failed_entry.reasons[0].endswith("(exit status 9)")
    assert len(read_result_mtimes(output_directory)) == 2
    assert not any(LOG_MESSAGE.encode() in path.read_bytes() for path in output_directory.rglob("*") if path.is_file())


@pytest.mark.usefixtures("injected_faults")
def test_worker_is_killed_after_the_timeout(write_scans, output_directory, monkeypatch):
    monkeypatch.setattr(pool, "TIMEOUT_S", 0.3)
    (entry,) = run_batch(write_scans("hang.png"), output_directory)
    assert "exceeded the timeout of 0.3 s" in entry.reasons[0]


def test_killed_or_cancelled_batch_releases_its_lock_and_resumes(write_scans, output_directory):
    root = write_scans(*FILE_NAMES)
    command = [sys.executable, "-m", "sonoplane", "batch", root, "--out", output_directory, "--workers", "2"]
    with subprocess.Popen(command) as process:
        try:
            wait_until(
                lambda: (
                    len(read_result_mtimes(output_directory)) >= 2 and any(output_directory.glob("cases/*/.writing-*"))
                )
            )
        finally:
            process.kill()
    previous_mtimes, completed_counts = read_result_mtimes(output_directory), []

    def cancel_after_first_job(completed_count, _):
        completed_counts.append(completed_count)
        if len(completed_counts) == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_batch(root, output_directory, workers=1, progress=cancel_after_first_job)
    assert len(previous_mtimes) <= completed_counts[0] < len(read_table(output_directory)) < len(FILE_NAMES)
    assert "still to do" in (output_directory / "index.html").read_text()
    run_batch(root, output_directory, workers=2)
    assert_complete(output_directory)
    rewritten_cases = list_rewritten_cases(previous_mtimes, read_result_mtimes(output_directory))
    assert len(rewritten_cases) == len(FILE_NAMES) - len(previous_mtimes)


def test_dask_cluster_completes_after_a_worker_is_killed(write_scans, output_directory, tmp_path):
    distributed = pytest.importorskip("distributed")
    # The health check listens even without the dashboard.
    scheduler_options = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", scheduler_kwargs=scheduler_options) as local_cluster:
        address = local_cluster.scheduler_address
        options = "--no-nanny --no-dashboard --nthreads 1 --host 127.0.0.1 --dashboard-address 127.0.0.1:0"
        command = [sys.executable, "-m", "distributed.cli.dask_worker", address, *options.split()]
        processes = [subprocess.Popen([*command, "--local-directory", tmp_path]) for _ in range(2)]
        try:
            local_cluster.wait_for_workers(2, timeout=120)

            def kill_first_worker(completed_count, _):
                if completed_count == 3:
                    processes[0].kill()

            run_batch(write_scans(*FILE_NAMES), output_directory, scheduler=address, progress=kill_first_worker)
            assert [process.poll() is None for process in processes] == [False, True]
        finally:
            for process in processes:
                process.kill()
                process.wait()
    assert_complete(output_directory)


def test_invalid_scheduler_address_gives_a_single_line(write_scans, output_directory, run_command, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(cluster, "CONNECT_TIMEOUT_S", 0.2)
    arguments = [write_scans("a.png"), "--out", output_directory, "--scheduler", "nonsense://"]
    exit_status, _, stderr = run_command("batch", *arguments)
    assert exit_status == 2
    assert stderr.endswith("cannot connect to a Dask scheduler at this address\n")
