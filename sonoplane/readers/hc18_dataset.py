"""The HC18 data set in its published directory layout."""

import csv
from pathlib import Path

import numpy as np
import PIL.Image

from sonoplane.core.ellipse import Ellipse, fit_ellipse
from sonoplane.core.errors import InputError
from sonoplane.readers.labels import ImageLabel

HC18_TABLE_FILE_NAME = "training_set_pixel_size_and_HC.csv"


def read_csv_rows(path: Path) -> list[dict[str, str]]:
    """Read a UTF-8 CSV file, with or without a byte order mark, as one dictionary per row."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read_hc18(directory: Path) -> list[ImageLabel]:
    """Read the labels of the HC18 training set. Images with the same leading number belong to the same examination.

    Raises:
        InputError: If the table lacks an HC18 column, or an annotation contains no ellipse.
    """
    table_path, labels = directory / HC18_TABLE_FILE_NAME, []
    for row in read_csv_rows(table_path):
        try:
            image_path = directory / "training_set" / row["filename"]
            spacing_mm, circumference_mm = float(row["pixel size(mm)"]), float(row["head circumference (mm)"])
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{table_path}: not an HC18 table ({error})") from error
        labels.append(
            ImageLabel(
                image_path,
                patient=f"hc18-{image_path.stem.partition('_')[0]}",
                mm_per_pixel=(spacing_mm, spacing_mm),
                shapes={"HC": _read_annotation(image_path.with_name(f"{image_path.stem}_Annotation.png"))},
                lengths_mm={"HC": circumference_mm},
            )
        )
    return labels


def _read_annotation(path: Path) -> Ellipse:
    with PIL.Image.open(path) as annotation:
        ellipse = fit_ellipse(np.argwhere(np.asarray(annotation.convert("L")) > 127)[:, ::-1].astype(float))
    if ellipse is None:
        raise InputError(f"{path}: contains no ellipse")
    return ellipse
