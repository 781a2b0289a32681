"""Train SonoPlane's networks and write them as a model directory."""

import argparse
import sys
from collections.abc import Sequence

from sonoplane.cli.dispatch import dispatch_command
from sonoplane_training.commands import (
    calipers,
    check,
    compare_planes,
    compare_saf,
    phantoms,
    planes,
    pseudo_label,
    score_calipers,
    split,
)

COMMANDS = {
    "check": check,
    "split": split,
    "pseudo-label": pseudo_label,
    "planes": planes,
    "calipers": calipers,
    "phantoms": phantoms,
    "score-calipers": score_calipers,
    "compare-planes": compare_planes,
    "compare-saf": compare_saf,
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command that `argv` names, and return its exit status."""
    return dispatch_command(argparse.ArgumentParser(prog="sonoplane-train", description=__doc__), COMMANDS, argv)


if __name__ == "__main__":
    sys.exit(main())
