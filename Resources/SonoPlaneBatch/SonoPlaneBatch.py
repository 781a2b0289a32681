#!/usr/bin/env python-real
"""`sonoplane batch` as a Slicer CLI module."""

import argparse
import sys
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

_SCRIPT_DIRECTORY = Path(__file__).resolve().parent
ENGINE_DIRECTORY = next(
    str(directory)
    for directory in (_SCRIPT_DIRECTORY.with_name("qt-scripted-modules"), _SCRIPT_DIRECTORY.parents[1])
    if (directory / "sonoplane").is_dir()  # in an installation or in a checkout
)
REQUIRED_MODULES = ("onnxruntime", "filelock", "jinja2")  # those of a batch that Slicer does not bundle


def reportProgress(completedCount: int, totalCount: int) -> None:
    """Print the progress in the format that Slicer parses."""
    print(f"<filter-progress>{completedCount / totalCount:.4f}</filter-progress>", flush=True)


def main() -> int:
    """Run the batch with the parameters of SonoPlaneBatch.xml, and return the exit status."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--workers", type=int, default=0)
    parser.add_argument("--models", default="")
    parser.add_argument("--returnparameterfile", type=Path)
    arguments = parser.parse_args()
    if missingNames := ", ".join(name for name in REQUIRED_MODULES if find_spec(name) is None):
        print(f"Not installed: {missingNames}. Press Apply in Plane Localizer to install them.", file=sys.stderr)
        return 2
    sys.path.insert(0, ENGINE_DIRECTORY)
    from sonoplane.batch.run import run_batch
    from sonoplane.core.errors import InputError

    workers, models = arguments.workers or None, Path(arguments.models) if arguments.models else None
    try:
        entries = run_batch(arguments.scans, arguments.out, workers=workers, models=models, progress=reportProgress)
    except (InputError, OSError) as error:
        print(error, file=sys.stderr)
        return 2
    statusCounts = Counter(entry.read_reviewed_row()["status"] for entry in entries)
    if arguments.returnparameterfile:
        summary = ", ".join(f"{count} {status}" for status, count in statusCounts.items())
        arguments.returnparameterfile.write_text(f"summary = {summary}\n", encoding="utf-8")
    return 0


if __name__ == "__main__":
    sys.exit(main())
