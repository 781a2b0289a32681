"""Train the networks that locate an anatomy's planes, from directories of volumes and label files."""

import argparse
import sys
from pathlib import Path

from sonoplane.core.errors import InputError
from sonoplane_training.commands.common import (
    add_dataset_arguments,
    add_training_options,
    parse_model_directory,
    validate_training_options,
)

ALIGNER_STAGE_NAMES = {
    "dense_pose": ("finder", "pose", "landmarks", "decoys"),
    "segmentation": ("localizer", "segmenter"),
}
COMMON_STAGE_NAMES = ("encoder", "agent", "termination", "lengths")
STAGE_NAMES = (*ALIGNER_STAGE_NAMES["dense_pose"], *ALIGNER_STAGE_NAMES["segmentation"], *COMMON_STAGE_NAMES)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `planes`."""
    add_dataset_arguments(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the model directory to write")
    parser.add_argument(
        "--start-from", type=parse_model_directory, metavar="DIR", help='fine-tune this model directory, or "shipped"'
    )
    parser.add_argument("--borrow", metavar="ANATOMY", help="train in full, from the weights of this shipped anatomy")
    parser.add_argument("--held-out", type=Path, metavar="DIR", help="evaluate on these scans, for the model card")
    parser.add_argument("--size", choices=["small", "standard", "paper"], help="of new networks (default: small)")
    parser.add_argument("--stages", nargs="+", choices=STAGE_NAMES, help="train only these")
    parser.add_argument(
        "--effort", dest="step_multiplier", type=float, default=1.0, metavar="X", help="multiplies every stage's steps"
    )
    parser.add_argument(
        "--batch-size", type=int, default=4, help="of the localizer and segmenter (default: %(default)s)"
    )
    parser.add_argument("--licence", default="", help="of the weights; every result records it")
    add_training_options(parser)


def run_command(arguments: argparse.Namespace) -> int:
    """Read and validate the labels, then run the requested stages."""
    from sonoplane.core.anatomy_loading import load_dense_pose_anatomy
    from sonoplane_training.datasets.volume_dataset import read_volume_dataset
    from sonoplane_training.stages.volume_recipe import VolumeOptions, VolumeRecipe
    from sonoplane_training.stages.volume_training import train_volume_models

    validate_training_options(arguments.step_multiplier, arguments.seed, arguments.device)
    dataset = read_volume_dataset(arguments.labels, arguments.anatomy, arguments.start_from)
    if dataset.anatomy.structures and not arguments.start_from and not dataset.count_labels()["mask"]:
        dataset = read_volume_dataset(arguments.labels, load_dense_pose_anatomy(dataset.anatomy.name))
        print("no label has a mask, so the dense pose aligner is trained", file=sys.stderr)
    dataset.check_label_coverage()
    stage_names = _select_stage_names(arguments.stages, dataset.anatomy.name, dataset.anatomy.aligner)
    held_out = None
    if arguments.held_out:
        held_out = read_volume_dataset([arguments.held_out], dataset.anatomy, arguments.start_from)
        dataset.check_disjoint(held_out)
    options = VolumeOptions(
        start_directory=arguments.start_from,
        borrowed_anatomy=arguments.borrow,
        size_name=arguments.size,
        step_multiplier=arguments.step_multiplier,
        seed=arguments.seed,
        batch_size=arguments.batch_size,
        device=arguments.device,
        licence=arguments.licence,
    )
    train_volume_models(VolumeRecipe(dataset, options), stage_names, arguments.out, held_out)
    return 0


def _select_stage_names(requested_names: list[str] | None, anatomy_name: str, aligner: str) -> list[str]:
    """Return the requested stages, or all of the anatomy's, in training order."""
    valid_names = (*ALIGNER_STAGE_NAMES[aligner], *COMMON_STAGE_NAMES)
    if invalid_names := sorted(set(requested_names or ()) - set(valid_names)):
        raise InputError(
            f"--stages {' '.join(invalid_names)}: the stages of {anatomy_name} are {' '.join(valid_names)}"
        )
    return [name for name in valid_names if name in (requested_names or valid_names)]
