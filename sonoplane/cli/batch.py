"""Process a directory tree or a CSV list of scans into a table and reports. A repeated run resumes."""

import argparse
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path

from sonoplane.cli.dispatch import EXIT_BATCH_ERRORS, EXIT_SUCCESS
from sonoplane.cli.options import add_dicom_option, add_models_option
from sonoplane.cli.progress import ProgressBar


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `sonoplane batch`."""
    parser.add_argument("source", type=Path, metavar="DIR_OR_CSV", help="a CSV list requires a `path` column")
    parser.add_argument(
        "--out",
        dest="output_directory",
        type=Path,
        required=True,
        metavar="DIR",
        help="the output directory for results.csv and the reports",
    )
    parser.add_argument("--anatomy", help="for volumes that have none in the CSV list (default: fetal-brain)")
    parser.add_argument("--workers", type=int, metavar="N", help="the process count (default: one per core, up to 8)")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler's workers")
    add_dicom_option(parser)
    add_models_option(parser)


def run_command(arguments: argparse.Namespace) -> int:
    """Run the batch and print the count of each status. The exit status is 1 if any input has the status `error`."""
    from sonoplane.batch.layout import COHORT_PAGE_FILE_NAME, TABLE_FILE_NAME
    from sonoplane.batch.run import run_batch
    from sonoplane.export.table import NO_SCALE_SOURCE

    with closing(ProgressBar()) as progress_bar:
        entries = run_batch(
            arguments.source,
            arguments.output_directory,
            workers=arguments.workers,
            scheduler=arguments.scheduler,
            anatomy=arguments.anatomy,
            models=arguments.models,
            dicom=arguments.dicom,
            progress=progress_bar.update_counts,
        )
    rows = [entry.read_reviewed_row() for entry in entries]
    status_counts = Counter(row["status"] for row in rows)
    if unscaled_count := sum(row.get("scale_source") == NO_SCALE_SOURCE for row in rows):
        message = f"{unscaled_count} input(s) have no scale: for images, give mm_per_pixel in a CSV list"
        print(message, file=sys.stderr)
    print(", ".join(f"{count} {status}" for status, count in status_counts.items()))
    print(f"table: {arguments.output_directory / TABLE_FILE_NAME}")
    print(f"reports: {arguments.output_directory / COHORT_PAGE_FILE_NAME}")
    return EXIT_BATCH_ERRORS if status_counts["error"] else EXIT_SUCCESS
