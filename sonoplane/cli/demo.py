"""Simulate a fetal head and find its planes. Requires no input file and no network connection."""

import argparse
from pathlib import Path

from sonoplane.cli.options import add_json_option, add_models_option
from sonoplane.cli.result_output import get_exit_status, print_result

DEMO_ANATOMY = "fetal-brain"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `sonoplane demo`."""
    parser.add_argument(
        "--out",
        dest="output_directory",
        type=Path,
        default=Path("sonoplane-demo"),
        metavar="DIR",
        help="the output directory (default: %(default)s)",
    )
    add_json_option(parser)
    add_models_option(parser)


def run_command(arguments: argparse.Namespace) -> int:
    """Locate a phantom's planes, print their errors against the ground truth, and return the exit status."""
    from sonoplane.core.label_parsing import parse_label_mapping
    from sonoplane.core.plane_errors import compute_angle_deg, compute_offset_mm
    from sonoplane.export.file_names import REPORT_FILE_NAME
    from sonoplane.export.volume_files import write_volume_files
    from sonoplane.pipelines.volume import locate
    from sonoplane.simulation.phantom import simulate_demo_phantom

    phantom, phantom_path = simulate_demo_phantom(DEMO_ANATOMY), arguments.output_directory / "phantom.nrrd"
    phantom.save(phantom_path)
    result = locate(phantom.volume, ga=f"{phantom.ground_truth['gestational_age_days']}d", models=arguments.models)
    write_volume_files(result, phantom.volume, phantom_path, arguments.output_directory)
    reference_planes = parse_label_mapping(phantom.ground_truth, result.anatomy).planes
    error_lines = [
        f"{name} is {compute_angle_deg(plane, reference_planes[name]):.1f} degrees "
        f"and {compute_offset_mm(plane, reference_planes[name]):.1f} mm from the truth"
        for name, plane in result.planes.items()
    ]
    print_result(result, [*error_lines, f"open {arguments.output_directory / REPORT_FILE_NAME}"], arguments.json)
    return get_exit_status(result)
