"""Find standard planes in 3D ultrasound and measure them. For research, not diagnosis."""

import argparse
from collections.abc import Sequence

from sonoplane.cli import batch, demo, evaluate, locate, measure, phantom
from sonoplane.cli.dispatch import dispatch_command
from sonoplane.cli.memory import limit_malloc_arenas, reduce_gc_frequency
from sonoplane.core.version import __version__

COMMANDS = {
    "locate": locate,
    "measure": measure,
    "batch": batch,
    "phantom": phantom,
    "demo": demo,
    "evaluate": evaluate,
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run `sonoplane` with `argv`, or with the arguments of the process, and return the exit status."""
    parser = argparse.ArgumentParser(prog="sonoplane", description=__doc__)
    parser.add_argument("--version", action="version", version=__version__)
    limit_malloc_arenas()
    reduce_gc_frequency()
    return dispatch_command(parser, COMMANDS, argv)
