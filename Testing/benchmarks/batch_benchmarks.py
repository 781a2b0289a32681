"""Throughput of `sonoplane batch` with reports on two workers, and `locate` under a memory limit."""

import csv
import resource
from collections import Counter

from inputs import BenchmarkScan
from timing import SONOPLANE_COMMAND, profile_process

MEMORY_LIMIT_BYTES = 2 * 10**9


def time_batches(inputs):
    volumes = [(inputs.get_volume(128), 30), (inputs.get_volume(256), 30), (inputs.get_volume(512), 10)]
    images = [(inputs.get_image(400), 100), (inputs.get_image(400), 600), (inputs.get_image(2000), 100)]
    for scan, case_count in volumes + images:
        manifest_path = inputs.directory / "manifest.csv"
        output_directory = inputs.directory / f"{scan.path.name}-{case_count}"
        with manifest_path.open("w", newline="") as file:
            rows = [(scan.path, "24w0d", scan.mm_per_pixel)] * case_count
            csv.writer(file).writerows([("path", "ga", "mm_per_pixel"), *rows])
        command = [*SONOPLANE_COMMAND, "batch", manifest_path, "--out", output_directory, "--workers", "2"]
        _, duration_s, (main_mb, *workers_mb) = profile_process(command)
        with (output_directory / "results.csv").open(newline="") as file:
            status_counts = Counter(row["status"] for row in csv.DictReader(file))
        yield {
            "Input": scan.title,
            "Cases": ", ".join(f"{count} {status}" for status, count in status_counts.items()),
            "Per minute": round(60 * case_count / duration_s),
            "Main process (MB)": main_mb,
            "Largest worker (MB)": max(workers_mb),
            "Rerun with nothing to do (s)": profile_process(command).duration_s,
        }


def measure_memory_limit(inputs):
    def limit_address_space():
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_LIMIT_BYTES, MEMORY_LIMIT_BYTES))

    oversized_scan = BenchmarkScan("A header that claims 100,000 cubed", inputs.directory / "oversized.nrrd")
    oversized_scan.path.write_text(
        "NRRD0004\ntype: uchar\ndimension: 3\nsizes: 100000 100000 100000\nencoding: raw\n\n"
    )
    for scan in (oversized_scan, inputs.get_volume(512)):
        command = [*SONOPLANE_COMMAND, "locate", scan.path, "--out", inputs.directory / "out"]
        profile = profile_process(command, preexec_fn=limit_address_space)
        yield {
            "Under a cap of 2 GB": scan.title,
            "Exit status": profile.exit_status,
            "Seconds": profile.duration_s,
            "Peak (MB)": max(profile.peak_memory_mb),
        }
