"""Run Yang 2021's experiments: baselines, termination rules, LSTM sizes, and circumferences on predicted planes."""

import argparse
from pathlib import Path

from sonoplane_training.commands.common import (
    add_anatomy_models_option,
    add_dataset_arguments,
    add_training_options,
    validate_training_options,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `compare-planes`."""
    add_dataset_arguments(parser)
    add_anatomy_models_option(parser)
    parser.add_argument(
        "--held-out", type=Path, metavar="DIR", help="evaluate on these scans (default: a third of the patients)"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="for the tables and plots")
    parser.add_argument("--poses", type=int, default=0, help="random poses of each held-out scan (default: as stored)")
    parser.add_argument(
        "--effort", dest="step_multiplier", type=float, default=1.0, metavar="X", help="multiplies the baselines' steps"
    )
    add_training_options(parser)


def run_command(arguments: argparse.Namespace) -> int:
    """Train the baselines, evaluate all methods, and write and print the report."""
    from sonoplane_training.datasets.volume_dataset import read_volume_dataset
    from sonoplane_training.experiments.plane_comparison import PlaneComparison
    from sonoplane_training.experiments.plane_report import write_plane_report

    validate_training_options(arguments.step_multiplier, arguments.seed, arguments.device)
    dataset = read_volume_dataset(arguments.labels, arguments.anatomy, arguments.models)
    if arguments.held_out:
        held_out = read_volume_dataset([arguments.held_out], dataset.anatomy, arguments.models)
        dataset.check_disjoint(held_out)
    else:
        dataset, held_out = dataset.split_by_patient(1 / 3, arguments.seed)
    arguments.out.mkdir(parents=True, exist_ok=True)
    comparison = PlaneComparison(
        dataset, held_out, arguments.models, arguments.step_multiplier, arguments.seed, arguments.device
    )
    print(write_plane_report(comparison.evaluate_methods(arguments.poses), arguments.out))
    return 0
