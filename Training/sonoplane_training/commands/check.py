"""Read every label file and its volume, and report each validation error."""

import argparse

from sonoplane_training.commands.common import add_anatomy_models_option, add_dataset_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `check`."""
    add_dataset_arguments(parser)
    add_anatomy_models_option(parser)


def run_command(arguments: argparse.Namespace) -> int:
    """Validate the labels and print their counts."""
    from sonoplane_training.datasets.volume_dataset import read_volume_dataset

    dataset = read_volume_dataset(arguments.labels, arguments.anatomy, arguments.models)
    print(dataset.format_summary())
    for item, count in dataset.count_labels().items():
        print(f"{count} with the {item}")
    dataset.check_label_coverage()
    print("no validation errors")
    return 0
