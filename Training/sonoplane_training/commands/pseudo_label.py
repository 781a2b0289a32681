"""Write a label file for each unlabelled volume whose result is `ok`, for self-training."""

import argparse
from pathlib import Path

from sonoplane.core.json_files import write_json
from sonoplane_training.commands.common import check_output_directory_empty, format_relative_path, parse_model_directory


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `pseudo-label`."""
    parser.add_argument("volumes", type=Path, nargs="+", metavar="VOLUME")
    parser.add_argument("--anatomy", default="fetal-brain")
    parser.add_argument(
        "--models", type=parse_model_directory, metavar="DIR", help="the model directory that labels them"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new directory for the label files")


def run_command(arguments: argparse.Namespace) -> int:
    """Run `locate` on each volume, and store its landmarks, planes and mask as an automatic label."""
    from sonoplane.pipelines.volume import locate

    check_output_directory_empty(arguments.out)
    arguments.out.mkdir(parents=True, exist_ok=True)
    for number, path in enumerate(arguments.volumes, 1):
        result = locate(path, arguments.anatomy, models=arguments.models)
        print(f"{path.name}: {result.status}")
        if result.status == "ok":
            result_document = result.to_dict()
            document = {key: result_document[key] for key in ("format", "anatomy", "coordinate_system", "landmarks")}
            document["planes"] = {name: plane.to_dict() for name, plane in result.planes.items()}
            document |= {"segmentation": result.mask.to_dict()} if result.mask else {}
            document |= {"labelled_by": "automatic", "source": format_relative_path(path, arguments.out)}
            write_json(arguments.out / f"{number:04}-{path.name.partition('.')[0]}.json", document)
    return 0
