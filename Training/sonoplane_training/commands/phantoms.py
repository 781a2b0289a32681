"""Fill a directory with simulated scans and their label files."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

from sonoplane.cli.options import add_appearance_option, add_organ_options, get_organ_parameters


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `phantoms`."""
    parser.add_argument("anatomy")
    parser.add_argument("directory", type=Path)
    parser.add_argument("--count", type=int, default=240)
    parser.add_argument("--empty", type=int, default=0, help="further scans without the organ")
    parser.add_argument("--others", type=int, default=0, help="further scans of a different organ")
    parser.add_argument("--first-seed", type=int, default=1_000_000, help="small seeds are reserved for testing")
    parser.add_argument("--voxels-across", type=int, default=110, help="voxels along the organ's length")
    add_appearance_option(parser)
    add_organ_options(parser)


def run_command(arguments: argparse.Namespace) -> int:
    """Simulate and save the phantoms, with consecutive seeds."""
    from tqdm import tqdm

    from sonoplane.simulation.phantom import Phantom, simulate_negative_phantom, simulate_phantom

    simulators: list[Callable[..., Phantom]] = [
        *[partial(simulate_phantom, **get_organ_parameters(arguments))] * arguments.count,
        *[partial(simulate_phantom, with_organ=False)] * arguments.empty,
        *[simulate_negative_phantom] * arguments.others,
    ]
    for seed, simulate in enumerate(tqdm(simulators, "phantoms", mininterval=10), arguments.first_seed):
        phantom = simulate(
            arguments.anatomy, seed, voxels_across=arguments.voxels_across, appearance=arguments.appearance
        )
        phantom.save(arguments.directory / f"{arguments.anatomy}-{seed}.nrrd")
    return 0
