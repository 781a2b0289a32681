"""Options that several commands accept."""

import argparse
from pathlib import Path
from typing import Any

# (flag, keyword of simulate_phantom, type, help)
ORGAN_OPTIONS = [
    ("--weeks", "weeks", float, "fetus: gestational age, 16 to 36"),
    ("--atrium-mm", "atrium_mm", float, "brain: width of the ventricle's atrium, 2 to 25"),
    ("--cerebellum-factor", "cerebellum_factor", float, "brain: 0.5 to 1.2 times the normal size"),
    ("--form", "form", str, "uterus: normal, arcuate, septate or bicornuate"),
    ("--flexion-deg", "flexion_deg", float, "uterus: -90 (retroflexed) to 90"),
    ("--endometrium-mm", "endometrium_mm", float, "uterus: thickness, 1 to 25"),
    ("--fibroids", "fibroids", int, "uterus: 0 to 6"),
]


def add_models_option(parser: argparse.ArgumentParser) -> None:
    """Add `--models`."""
    parser.add_argument("--models", type=Path, metavar="DIR", help="a model directory (default: the shipped models)")


def add_dicom_option(parser: argparse.ArgumentParser) -> None:
    """Add `--dicom`."""
    parser.add_argument("--dicom", action="store_true", help="also write DICOM files, which identify the patient")


def add_json_option(parser: argparse.ArgumentParser) -> None:
    """Add `--json`."""
    parser.add_argument("--json", action="store_true", help="print only JSON on standard output")


def add_appearance_option(parser: argparse.ArgumentParser) -> None:
    """Add `--look`, which is parsed into `appearance`."""
    parser.add_argument(
        "--look",
        dest="appearance",
        choices=["usual", "poor", "inverted"],
        default="usual",
        help="the simulated appearance; the models were trained only on the default, %(default)s",
    )


def add_organ_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that fix the parameters of a simulated organ."""
    group = parser.add_argument_group("organ parameters", "An omitted parameter is sampled at random.")
    for flag, keyword, value_type, help_text in ORGAN_OPTIONS:
        group.add_argument(flag, dest=keyword, type=value_type, help=help_text)


def get_organ_parameters(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the given organ options as keyword arguments of `simulate_phantom`."""
    return {keyword: value for _, keyword, _, _ in ORGAN_OPTIONS if (value := getattr(arguments, keyword)) is not None}


def add_result_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that `locate` and `measure` have in common."""
    parser.add_argument("--ga", metavar="22w3d", help="gestational age, for centiles")
    parser.add_argument(
        "--out",
        dest="output_directory",
        type=Path,
        metavar="DIR",
        help="the output directory for result.json, report.html and markups",
    )
    add_json_option(parser)
    add_dicom_option(parser)
    add_models_option(parser)
