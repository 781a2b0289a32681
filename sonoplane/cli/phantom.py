"""Simulate a scan, and write its ground-truth landmarks, planes and measurements beside it."""

import argparse
from pathlib import Path

from sonoplane.cli.dispatch import EXIT_SUCCESS
from sonoplane.cli.options import add_appearance_option, add_organ_options, get_organ_parameters


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `sonoplane phantom`."""
    parser.add_argument("anatomy", help="fetal-brain, fetal-abdomen or uterus")
    parser.add_argument("volume", type=Path, metavar="VOLUME.nrrd", help="the output file")
    parser.add_argument("--seed", type=int, default=0, help="the same seed gives the same scan")
    add_appearance_option(parser)
    add_organ_options(parser)


def run_command(arguments: argparse.Namespace) -> int:
    """Simulate and save the phantom, and return the exit status."""
    from sonoplane.simulation.phantom import simulate_phantom

    parameters = get_organ_parameters(arguments)
    phantom = simulate_phantom(arguments.anatomy, arguments.seed, appearance=arguments.appearance, **parameters)
    phantom.save(arguments.volume)
    print(f"wrote {arguments.volume} and {arguments.volume.with_suffix('.json')}")
    return EXIT_SUCCESS
