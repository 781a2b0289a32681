"""Evaluate the models on labelled scans. Real scans, simulated scans and automatic labels are reported separately."""

import argparse
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sonoplane.cli.dispatch import EXIT_SUCCESS
from sonoplane.cli.options import add_json_option, add_models_option
from sonoplane.cli.progress import track_progress
from sonoplane.core.errors import InputError

MAX_OPTION_VALUE = 1e9
INDENT = "  "


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `sonoplane evaluate`."""
    parser.add_argument(
        "path", type=Path, metavar="LABELS", help="a directory of scans and label files, or a label file"
    )
    parser.add_argument(
        "--poses",
        dest="pose_count",
        type=int,
        default=4,
        metavar="N",
        help="the number of random poses and scale factors per volume; 0 evaluates it as stored (default: 4)",
    )
    parser.add_argument("--anatomy", help="for label files that specify none (default: fetal-brain)")
    parser.add_argument(
        "--spoil", dest="degradation", choices=["cut", "shadow", "coarse", "noise"], help="degrade each volume first"
    )
    mode_group = parser.add_mutually_exclusive_group()
    mode_group.add_argument(
        "--landmarks",
        dest="landmark_error_mm",
        type=float,
        metavar="MM",
        help="evaluate the alignment from the labelled landmarks, each displaced by this distance",
    )
    mode_group.add_argument(
        "--refine", action="store_true", help="evaluate only the agent, from an initial error of 25 degrees and 10 mm"
    )
    parser.add_argument("--every-step", action="store_true", help="with --refine: do not terminate the search early")
    parser.add_argument("--seed", type=int, default=0, help="the random seed (default: %(default)s)")
    add_json_option(parser)
    add_models_option(parser)


def run_command(arguments: argparse.Namespace) -> int:
    """Print the metrics and the counts of skipped label files, and return the exit status."""
    from sonoplane.evaluation.dataset import evaluate_dataset
    from sonoplane.evaluation.volume_trials import VolumeProtocol

    options = {"--poses": arguments.pose_count, "--seed": arguments.seed, "--landmarks": arguments.landmark_error_mm}
    for flag, value in options.items():
        if value is not None and not 0 <= value < MAX_OPTION_VALUE:
            raise InputError(f"{flag} is {value}; it must not be negative, and must be below {MAX_OPTION_VALUE:.0f}")
    protocol = VolumeProtocol(
        pose_count=arguments.pose_count,
        degradation=arguments.degradation,
        is_refinement=arguments.refine,
        adt=not arguments.every_step,
        models=arguments.models,
        anatomy_name=arguments.anatomy,
        landmark_error_mm=arguments.landmark_error_mm,
    )
    metrics = evaluate_dataset(arguments.path, protocol, arguments.seed, track_progress)
    print(json.dumps(metrics) if arguments.json else "\n".join(format_metrics(metrics)))
    return EXIT_SUCCESS


def format_metrics(metrics: Mapping[str, Any]) -> list[str]:
    """Format nested metrics as indented lines. A group whose entries are all rows of numbers becomes a table."""
    lines = []
    for name, value in metrics.items():
        if not isinstance(value, dict):
            lines.append(f"{name}: {value:.3g}" if isinstance(value, float) else f"{name}: {value}")
        elif value:
            group_lines = _format_table(value) if all(map(_is_numeric_row, value.values())) else format_metrics(value)
            lines += [name, *(INDENT + line for line in group_lines)]
    return lines


def _format_table(rows: Mapping[str, Mapping[str, float]]) -> list[str]:
    from tabulate import tabulate

    labelled_rows = [{"": label, **row} for label, row in rows.items()]
    return tabulate(labelled_rows, headers="keys", tablefmt="plain", floatfmt=".2f").splitlines()


def _is_numeric_row(row: object) -> bool:
    return isinstance(row, dict) and all(isinstance(value, int | float) for value in row.values())
