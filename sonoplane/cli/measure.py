"""Recognise the view in 2D images and place its calipers. Several images are one examination."""

import argparse
import sys
from pathlib import Path

from sonoplane.cli.options import add_result_options
from sonoplane.cli.result_output import build_dicom_writer, get_exit_status, print_result


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `sonoplane measure`."""
    parser.add_argument("images", type=Path, nargs="+", metavar="IMAGE", help="PNG, JPEG, TIFF, BMP, NRRD or DICOM")
    parser.add_argument("--mm-per-pixel", type=float, metavar="X", help="the pixel spacing; overrides the file's")
    parser.add_argument("--view", help="TT, TV, TC, abdomen or femur (default: recognised from the image)")
    parser.add_argument("--frame", type=int, metavar="N", help="the frame index in a cine, from 0 (default: the best)")
    parser.add_argument(
        "--chart",
        type=str.lower,
        choices=("intergrowth", "who"),
        default="intergrowth",
        help="the growth chart (default: %(default)s)",
    )
    add_result_options(parser)


def run_command(arguments: argparse.Namespace) -> int:
    """Measure the images, write and print the result, and return the exit status."""
    from sonoplane.pipelines.image import measure

    result = measure(
        arguments.images if len(arguments.images) > 1 else arguments.images[0],
        mm_per_pixel=arguments.mm_per_pixel,
        view=arguments.view,
        ga=arguments.ga,
        chart=arguments.chart,
        frame=arguments.frame,
        models=arguments.models,
    )
    dicom_writer = build_dicom_writer(arguments, result, arguments.images)
    extra_lines = []
    if arguments.output_directory:
        from sonoplane.export.image_files import write_image_files

        write_image_files(result, arguments.output_directory, dicom_writer)
        extra_lines.append(f"written to {arguments.output_directory}")
    if any(measurement.mm is None for measurement in result.measurements.values()):
        print("no trusted scale: give --mm-per-pixel for millimetres", file=sys.stderr)
    print_result(result, extra_lines, arguments.json)
    return get_exit_status(result)
