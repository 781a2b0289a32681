"""Zhou 2023's table: head circumference from four landmarks, for each backbone with and without SAF."""

import argparse
from pathlib import Path

from sonoplane.core.errors import InputError
from sonoplane_training.commands.calipers import BACKBONE_NAMES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `compare-saf`."""
    parser.add_argument(
        "data_directory", type=Path, metavar="DIR", help="HC18, or labelled images with a scale and an HC ellipse"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="receives the table and the plot")
    parser.add_argument("--backbones", nargs="+", choices=BACKBONE_NAMES, default=["compact"], help="default: compact")
    parser.add_argument(
        "--saf", type=int, nargs="+", choices=(1, 4, 8), default=[1, 4, 8], help="values of a to compare with no SAF"
    )
    parser.add_argument(
        "--size",
        dest="input_side",
        type=int,
        choices=range(64, 513, 32),
        default=64,
        metavar="N",
        help="the input's side in pixels (default: %(default)s; the paper uses 384)",
    )
    parser.add_argument("--steps", type=int, default=1200, help="steps of 16 images each (default: %(default)s)")
    parser.add_argument("--seeds", type=int, default=3, help="runs per configuration (default: %(default)s)")
    parser.add_argument("--device", default="cpu", help="cpu or cuda")


def run_command(arguments: argparse.Namespace) -> int:
    """Train every configuration, print the table, and return the exit status."""
    from sonoplane_training.experiments.saf import SafExperiment, split_head_labels, write_report
    from sonoplane_training.loop import Schedule

    if arguments.steps < 1 or arguments.seeds < 1:
        raise InputError(f"--steps is {arguments.steps} and --seeds is {arguments.seeds}; both must be at least 1")
    experiment = SafExperiment(*split_head_labels(arguments.data_directory), arguments.input_side)
    arguments.out.mkdir(parents=True, exist_ok=True)
    schedule = Schedule(arguments.steps, 3e-3, device=arguments.device)
    results = {
        (backbone_name, steepness): experiment.evaluate_configuration(
            backbone_name, steepness, schedule, arguments.seeds
        )
        for backbone_name in arguments.backbones
        for steepness in (None, *arguments.saf)
    }
    print(write_report(results, arguments.out))
    return 0
