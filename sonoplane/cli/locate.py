"""Find and measure the standard planes in a 3D scan."""

import argparse
from pathlib import Path

from sonoplane.cli.options import add_result_options
from sonoplane.cli.result_output import build_dicom_writer, get_exit_status, print_result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `sonoplane locate`."""
    parser.add_argument(
        "volume", type=Path, help="a NRRD, NIfTI, MetaImage, DICOM or Kretz file, or a directory of DICOM slices"
    )
    parser.add_argument(
        "--anatomy", default="fetal-brain", help="fetal-brain (the default), fetal-abdomen, uterus, or one in --models"
    )
    parser.add_argument("--landmarks", type=Path, metavar="FILE", help="align from this label file or Slicer markups")
    parser.add_argument(
        "--spacing", type=float, nargs=3, metavar=("X", "Y", "Z"), help="the voxel spacing in mm; overrides the file's"
    )
    add_result_options(parser)


def run_command(arguments: argparse.Namespace) -> int:
    """Locate the planes, write and print the result, and return the exit status."""
    from sonoplane.pipelines.volume import locate
    from sonoplane.readers.volume import read_volume

    volume = read_volume(arguments.volume, arguments.spacing)
    result = locate(volume, arguments.anatomy, arguments.landmarks, ga=arguments.ga, models=arguments.models)
    dicom_writer = build_dicom_writer(arguments, result, [arguments.volume], volume)
    extra_lines = []
    if arguments.output_directory:
        from sonoplane.export.volume_files import write_volume_files

        write_volume_files(result, volume, arguments.volume, arguments.output_directory, dicom_writer)
        extra_lines.append(f"written to {arguments.output_directory}")
    print_result(result, extra_lines, arguments.json)
    return get_exit_status(result)
