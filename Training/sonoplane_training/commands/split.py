"""Split labelled volumes by patient, into DIR/train and DIR/test. Only the label files are copied."""

import argparse
from pathlib import Path

from sonoplane.core.errors import InputError
from sonoplane.core.json_files import write_json
from sonoplane_training.commands.common import (
    add_anatomy_models_option,
    add_dataset_arguments,
    check_output_directory_empty,
    format_relative_path,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `split`."""
    add_dataset_arguments(parser)
    add_anatomy_models_option(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new directory for the label files")
    parser.add_argument(
        "--share",
        dest="test_fraction",
        type=float,
        default=0.2,
        metavar="FRACTION",
        help="the fraction of the patients in the test set (default: %(default)s)",
    )
    parser.add_argument("--seed", type=int, default=0)


def run_command(arguments: argparse.Namespace) -> int:
    """Write the label files of the two subsets, with relative paths to their scans and masks."""
    from sonoplane_training.datasets.volume_dataset import read_volume_dataset

    check_output_directory_empty(arguments.out)
    if any(arguments.out.resolve().is_relative_to(path.resolve()) for path in arguments.labels):
        raise InputError(f"--out {arguments.out}: is inside a labelled directory, which would hold every label twice")
    dataset = read_volume_dataset(arguments.labels, arguments.anatomy, arguments.models)
    subsets = dataset.split_by_patient(arguments.test_fraction, arguments.seed)
    for subset_name, subset in zip(("train", "test"), subsets, strict=True):
        directory = arguments.out / subset_name
        directory.mkdir(parents=True)
        for number, entry in enumerate(subset.entries, 1):
            label_path = entry.scan.label_path
            document = entry.scan.document | {"anatomy": dataset.anatomy.name}
            document["source"] = format_relative_path(entry.scan.scan_path, directory)
            if isinstance(mask_name := document.get("segmentation"), str):
                document["segmentation"] = format_relative_path(label_path.parent / mask_name, directory)
            file_name = f"{number:04}-{label_path.name.removesuffix('.gz')}"
            write_json((directory / file_name).with_suffix(".json"), document)
        print(f"{directory}: {subset.format_summary()}")
    return 0
