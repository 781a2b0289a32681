"""Train the networks that classify 2D views and detect their calipers."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from sonoplane.core.errors import InputError
from sonoplane_training.commands.common import add_training_options, validate_training_options

if TYPE_CHECKING:
    from sonoplane_training.datasets.image_cases import ImageDataset

# The keys of `BACKBONE_BUILDERS` and `CALIPER_MODEL_SETS`, whose modules import torch and would slow down --help.
BACKBONE_NAMES = ("mobilenet", "efficientnet", "hrnet", "compact")
MODEL_SET_KEYS = ("views", "brain", "body")
DEFAULT_BACKBONE_NAME = "mobilenet"


def add_public_data_options(parser: argparse.ArgumentParser, *, is_required: bool) -> None:
    """Add `--data` and `--own-labels`."""
    parser.add_argument(
        "--data",
        dest="data_directory",
        type=Path,
        metavar="DIR",
        required=is_required,
        help="the directory of the public data sets",
    )
    parser.add_argument(
        "--own-labels",
        dest="label_directory",
        type=Path,
        metavar="DIR",
        default=Path("Training/labels"),
        help="the project's transcerebellar labels for --data (default: %(default)s)",
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `calipers`."""
    parser.add_argument(
        "label_paths", type=Path, nargs="*", metavar="PATH", help="directories of labelled images or of phantoms"
    )
    add_public_data_options(parser, is_required=False)
    parser.add_argument("--out", type=Path, metavar="DIR", required=True, help="the model directory to write")
    parser.add_argument(
        "--checkpoints", type=Path, metavar="DIR", help="a run resumes from this directory (default: OUT/checkpoints)"
    )
    parser.add_argument(
        "--only", nargs="+", choices=MODEL_SET_KEYS, default=MODEL_SET_KEYS, help="the model sets to train"
    )
    parser.add_argument(
        "--models", type=Path, metavar="DIR", help="the model directory to fine-tune (default: the shipped models)"
    )
    parser.add_argument("--from-scratch", action="store_true", help="start from ImageNet weights instead")
    parser.add_argument(
        "--backbone", choices=BACKBONE_NAMES, help=f"requires --from-scratch (default: {DEFAULT_BACKBONE_NAME})"
    )
    parser.add_argument("--saf", type=int, choices=(0, 1, 4, 8), default=1, help="SAF's a, or 0 for none (default: 1)")
    parser.add_argument(
        "--effort",
        dest="step_multiplier",
        type=float,
        metavar="X",
        help="multiplies the step counts (default: 1 with --from-scratch, otherwise 0.1)",
    )
    add_training_options(parser)


def run_command(arguments: argparse.Namespace) -> int:
    """Train the selected model sets, and return the exit status."""
    from sonoplane.core.model_directory import resolve_model_directory
    from sonoplane_training.stages.caliper_model_sets import train_caliper_model_sets
    from sonoplane_training.stages.caliper_options import CaliperOptions

    if arguments.backbone and not arguments.from_scratch:
        raise InputError(f"--backbone {arguments.backbone} requires --from-scratch; fine-tuning keeps the backbone")
    default_multiplier = 1.0 if arguments.from_scratch else 0.1
    options = CaliperOptions(
        output_directory=arguments.out,
        base_directory=resolve_model_directory(arguments.models),
        checkpoint_root=arguments.checkpoints,
        backbone_name=(arguments.backbone or DEFAULT_BACKBONE_NAME) if arguments.from_scratch else None,
        saf_steepness=arguments.saf or None,
        step_multiplier=default_multiplier if arguments.step_multiplier is None else arguments.step_multiplier,
        seed=arguments.seed,
        device=arguments.device,
        has_public_data=arguments.data_directory is not None,
    )
    validate_training_options(options.step_multiplier, options.seed, options.device)
    if not options.base_directory.is_dir():
        raise InputError(f"--models {arguments.models}: not a directory")
    train_caliper_model_sets(arguments.only, _load_dataset(arguments), options)
    return 0


def _load_dataset(arguments: argparse.Namespace) -> "ImageDataset":
    from sonoplane.readers.label_discovery import find_labelled_scans
    from sonoplane.readers.labels import read_image_label
    from sonoplane_training.datasets.image_cases import ImageCase, ImageDataset, load_image_case, slice_volume_cases
    from sonoplane_training.datasets.image_public_data import read_training_labels

    search = find_labelled_scans(arguments.label_paths)
    if skipped_message := search.format_skipped():
        print(skipped_message, file=sys.stderr)
    labels = [read_image_label(scan) for scan in search.scans if scan.is_image]
    if arguments.data_directory:
        labels += read_training_labels(arguments.data_directory, arguments.label_directory)
    real_cases = [load_image_case(label) for label in labels]
    simulated_cases: list[ImageCase] = []
    for scan in search.scans:
        if not scan.is_image:
            (simulated_cases if scan.is_simulated else real_cases).extend(slice_volume_cases(scan))
    if not real_cases and not simulated_cases:
        raise InputError("no labelled images: pass a directory of them as PATH, or pass --data")
    return ImageDataset(real_cases, simulated_cases)
