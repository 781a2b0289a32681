"""Labels of the public 2D data sets, and their common split by patient. `docs/training-calipers.md` has the layout."""

import zlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from sonoplane.core.ellipse import Ellipse
from sonoplane.evaluation.images import compute_shape_length
from sonoplane.readers.hc18_dataset import read_csv_rows, read_hc18
from sonoplane.readers.labels import ImageLabel

HELD_OUT_FRACTION = 0.2
LabelShapes = dict[str, Ellipse | np.ndarray]


def is_held_out(patient: str) -> bool:
    """Return whether `patient` is in the test split. Only the name is hashed, so all data sets and runs agree."""
    return zlib.crc32(patient.encode()) % 1000 < 1000 * HELD_OUT_FRACTION


def select_held_out(labels: Iterable[ImageLabel]) -> list[ImageLabel]:
    """Return the labels of the test split."""
    return [label for label in labels if is_held_out(label.patient)]


def read_training_labels(data_directory: Path, label_directory: Path) -> list[ImageLabel]:
    """Read the training split of every data set, without the benchmark's head calipers, which are for testing only."""
    # A label with calipers replaces the view label of the same image.
    labels_by_image = {
        label.image_path: label
        for label in [
            *read_view_labels(data_directory),
            *read_benchmark(data_directory, "abdomen"),
            *read_benchmark(data_directory, "femur"),
            *read_transcerebellar(data_directory, label_directory),
        ]
    }
    labels = [*labels_by_image.values(), *read_transventricular(data_directory), *read_hc18(data_directory / "hc18")]
    return [label for label in labels if not is_held_out(label.patient)]


def read_view_labels(data_directory: Path) -> list[ImageLabel]:
    """Read the clinician's view labels of FETAL_PLANES_DB."""
    directory = data_directory / "fetal_planes"
    return [
        ImageLabel(directory / "images" / row["image"], _parse_patient(row), row["view"])
        for row in read_csv_rows(directory / "index.csv")
    ]


def read_benchmark(data_directory: Path, organ_name: str) -> list[ImageLabel]:
    """Read the multicentre benchmark's calipers (CC BY-NC-SA 4.0) of `head`, `abdomen` or `femur`."""
    table_path = data_directory / "fetal_planes" / "calipers" / f"{organ_name}.csv"
    return read_caliper_table(data_directory, table_path, "TT" if organ_name == "head" else organ_name)


def read_transcerebellar(data_directory: Path, label_directory: Path) -> list[ImageLabel]:
    """Read the project's model-labelled FTD, TCD and CM from `label_directory`."""
    return read_caliper_table(data_directory, label_directory / "transcerebellar.csv", "TC")


def read_caliper_table(data_directory: Path, table_path: Path, view: str) -> list[ImageLabel]:
    """Read endpoints on FETAL_PLANES_DB, in pixels, from columns such as `fl_1_x`. An empty value is unlabelled."""
    labels = []
    for row in read_csv_rows(table_path):
        names = [column.removesuffix("_1_x") for column in row if column.endswith("_1_x") and row[column]]
        calipers = {
            name.upper(): np.array([[float(row[f"{name}_{index}_{axis}"]) for axis in "xy"] for index in "12"])
            for name in names
        }
        shapes: LabelShapes = dict(calipers)
        if view == "abdomen":
            shapes["AC"] = Ellipse.from_diameters(calipers["TAD"], calipers["APAD"])
        image_path = data_directory / "fetal_planes" / "images" / row["image"]
        labels.append(_build_label(image_path, row, view, shapes))
    return labels


def read_transventricular(data_directory: Path) -> list[ImageLabel]:
    """Read the coarse head ellipses, and as Vp the short axis of each ventricle's bounding box."""
    directory, labels = data_directory / "transventricular", []
    for row in read_csv_rows(directory / "labels.csv"):
        shapes: LabelShapes = {}
        if row["cx"]:
            x, y, semi_a, semi_b, angle_deg = (float(row[key]) for key in ("cx", "cy", "semi_a", "semi_b", "angle_deg"))
            shapes["HC"] = Ellipse(np.array([x, y]), semi_a, semi_b, np.radians(angle_deg))
        if row["lv_x1"]:
            corners = np.array([[float(row[f"lv_{axis}{corner}"]) for axis in "xy"] for corner in "1234"])
            midpoints = (corners + np.roll(corners, 1, axis=0)) / 2
            shapes["Vp"] = min(midpoints[::2], midpoints[1::2], key=lambda axis: np.linalg.norm(axis[1] - axis[0]))
        image_path = directory / "images" / row["image"]
        labels.append(_build_label(image_path, row, "TV", shapes, is_coarse=True))
    return labels


def _parse_patient(row: dict[str, str]) -> str:
    return row["image"].partition("_")[0]


def _build_label(
    image_path: Path, row: dict[str, str], view: str, shapes: LabelShapes, is_coarse: bool = False
) -> ImageLabel:
    """Build a label, with the length of each shape if `row` has a pixel spacing."""
    scale = (float(row["mm_per_pixel"]),) * 2 if row.get("mm_per_pixel") else None
    lengths_mm = {name: compute_shape_length(shape, scale) for name, shape in shapes.items()} if scale else {}
    return ImageLabel(image_path, _parse_patient(row), view, scale, shapes, lengths_mm, is_coarse=is_coarse)
