"""The CSV table of a batch, with one row per input."""

import csv
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sonoplane.core.views import QUANTITIES

NO_SCALE_SOURCE = "none"  # the `scale_source` of a row whose measurements all lack a scale
EXAMINATION_PREFIX = "exam_"
_INPUT_FIELDS = ("anatomy", "view", "frame", "scale_source", "estimated_age_days")
_EXAMINATION_FIELDS = ("estimated_age_days", "weight_g", "weight_centile")
_LEADING_COLUMNS = ("source", "status", "reasons")
_TRAILING_COLUMNS = (
    *("ga_days", *_INPUT_FIELDS),
    *("exam", *(EXAMINATION_PREFIX + name for name in _EXAMINATION_FIELDS)),
    *("review", "report"),
)
# A spreadsheet evaluates a cell with such a start as a formula, and may start a new cell at a semicolon.
_FORMULA_START = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@])")


def build_row(document: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values of a serialized result or a label file by column name, without those that are None."""
    row = {name: document.get(name) for name in _INPUT_FIELDS}
    if document.get("gestational_age_source") == "given":
        row["ga_days"] = document["gestational_age_days"]
    measurements = document.get("measurements", {})
    for name, entry in measurements.items():
        row[f"{name}_mm"] = None if entry.get("mm") is None else float(entry["mm"])
        row[f"{name}_centile"] = entry.get("centile")
    row |= {f"{name}_ml": volume_ml for name, volume_ml in document.get("volumes_ml", {}).items()}
    if measurements and all(row[f"{name}_mm"] is None for name in measurements):
        row["scale_source"] = NO_SCALE_SOURCE
    row |= {"status": document.get("status", "ok"), "reasons": list(map(str, document.get("reasons", [])))}
    return {column: value for column, value in row.items() if value is not None}


def build_examination_columns(document: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values that a serialized examination adds to the row of each of its images."""
    return {EXAMINATION_PREFIX + name: document[name] for name in _EXAMINATION_FIELDS if document.get(name) is not None}


def write_table(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    """Write `rows` as UTF-8 CSV. Each of `QUANTITIES` has a column, as does any other measurement in `rows`."""
    columns = _list_columns(rows)
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(escape_csv_formula, columns))
        writer.writerows([escape_csv_formula(row.get(column)) for column in columns] for row in rows)


def escape_csv_formula(value: Any) -> Any:
    """Insert an apostrophe wherever a spreadsheet would start a formula. A list of strings is joined first."""
    cell = " ".join(value) if isinstance(value, list) else value
    return _FORMULA_START.sub(r"\1'", cell) if isinstance(cell, str) else cell


def _list_columns(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    row_keys = dict.fromkeys(key for row in rows for key in row)
    length_columns = dict.fromkeys(
        [*(f"{name}_mm" for name in QUANTITIES), *(key for key in row_keys if key.endswith("_mm"))]
    )
    centile_columns = [key for column in length_columns if (key := column.removesuffix("mm") + "centile") in row_keys]
    volume_columns = [key for key in row_keys if key.endswith("_ml")]
    return [*_LEADING_COLUMNS, *length_columns, *volume_columns, *centile_columns, *_TRAILING_COLUMNS]
