"""Arguments and helpers that several commands share."""

import argparse
import math
import os
from pathlib import Path

from sonoplane.core.errors import InputError


def add_dataset_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the paths of labelled volumes, and `--anatomy`."""
    parser.add_argument(
        "labels", type=Path, nargs="+", metavar="PATH", help="directories of labelled scans, or single label files"
    )
    parser.add_argument(
        "--anatomy", default="fetal-brain", help="a name, or a definition file NAME.json (default: %(default)s)"
    )


def add_anatomy_models_option(parser: argparse.ArgumentParser) -> None:
    """Add `--models`, for a command that reads labelled volumes but fine-tunes nothing."""
    parser.add_argument(
        "--models", type=parse_model_directory, metavar="DIR", help="a model directory that defines the anatomy"
    )


def add_training_options(parser: argparse.ArgumentParser) -> None:
    """Add `--seed` and `--device`."""
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="cpu", help="cpu or cuda")


def validate_training_options(step_multiplier: float, seed: int, device: str) -> None:
    """Raise `InputError` for an invalid `--effort` or `--seed`, or an unavailable `--device`."""
    import torch

    if not 0 < step_multiplier < math.inf:
        raise InputError(f"--effort is {step_multiplier:g}; expected a finite number above 0")
    if seed < 0:
        raise InputError(f"--seed is {seed}; expected at least 0")
    if device.startswith("cuda") and not torch.cuda.is_available():
        raise InputError(f"--device is {device}, but torch finds no CUDA device; use --device cpu")


def parse_model_directory(text: str) -> Path:
    """Resolve the path of a model directory, or the keyword "shipped"."""
    from sonoplane.core.model_directory import resolve_model_directory

    return resolve_model_directory(None if text == "shipped" else text)


def check_output_directory_empty(output_directory: Path) -> None:
    """Raise `InputError` if `output_directory` exists and is not empty."""
    if output_directory.exists() and any(output_directory.iterdir()):
        raise InputError(f"{output_directory}: is not empty; choose a new --out")


def format_relative_path(path: Path, directory: Path) -> str:
    """Format `path` relative to `directory`, with forward slashes, for a label file in that directory."""
    return Path(os.path.relpath(path.resolve(), directory.resolve())).as_posix()
