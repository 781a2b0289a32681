"""Evaluate the 2D models on the held-out patients of the public data sets."""

import argparse
import json
from pathlib import Path

from sonoplane.cli.options import add_models_option
from sonoplane.core.errors import InputError
from sonoplane_training.commands.calipers import add_public_data_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `score-calipers`."""
    parser.add_argument(
        "evaluation_names", nargs="*", metavar="PART", help="evaluations such as hc18, views or speed (default: all)"
    )
    add_public_data_options(parser, is_required=True)
    parser.add_argument("--phantoms", type=Path, metavar="DIR", help="simulated heads that were not trained on")
    add_models_option(parser)


def run_command(arguments: argparse.Namespace) -> int:
    """Print a line of JSON for each evaluation, and return the exit status."""
    from sonoplane_training.experiments.caliper_images import HeldOutEvaluation

    evaluations = HeldOutEvaluation(
        arguments.data_directory, arguments.label_directory, arguments.models, arguments.phantoms
    ).list_evaluations()
    if unknown_names := [name for name in arguments.evaluation_names if name not in evaluations]:
        raise InputError(f"PART is {unknown_names[0]!r}; expected one of {', '.join(evaluations)}")
    for name in arguments.evaluation_names or evaluations:
        print(json.dumps({name: evaluations[name]()}), flush=True)
    return 0
