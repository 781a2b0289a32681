"""The output of the commands that produce a single result."""

import argparse
import json
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from sonoplane.cli.dispatch import EXIT_NOT_FOUND, EXIT_SUCCESS
from sonoplane.core.errors import InputError

if TYPE_CHECKING:
    from sonoplane.core.volume import Volume
    from sonoplane.export.output_directory import ExtraWriter
    from sonoplane.results.base import Result
    from sonoplane.results.examination import Examination
    from sonoplane.results.image import ImageResult
    from sonoplane.results.volume import VolumeResult


def build_dicom_writer(
    arguments: argparse.Namespace,
    result: "VolumeResult | ImageResult | Examination",
    sources: Sequence[Path],
    volume: "Volume | None" = None,
) -> "ExtraWriter | None":
    """Return a function that writes `result` as DICOM into a directory, or None without `--dicom`.

    Raises:
        InputError: If `--dicom` is given without `--out`.
    """
    if not arguments.dicom:
        return None
    if not arguments.output_directory:
        raise InputError("--dicom requires --out")
    from sonoplane.export.dicom.writer import write_dicom

    return partial(write_dicom, result=result, volume=volume, sources=sources)


def print_result(result: "Result", extra_lines: Sequence[str], as_json: bool) -> None:
    """Print `result` as JSON, or as its status, its summary and `extra_lines`. Its reasons go to standard error."""
    if as_json:
        print(json.dumps(result.to_dict(), allow_nan=False))
    else:
        print("\n".join([f"status: {result.status}", *result.format_summary(), *extra_lines]))
    for reason in result.reasons:
        print(f"{result.status}: {reason}", file=sys.stderr)


def get_exit_status(result: "Result") -> int:
    """Return 3 for a `not-found` result, and 0 for any other."""
    return EXIT_SUCCESS if result.is_found else EXIT_NOT_FOUND
