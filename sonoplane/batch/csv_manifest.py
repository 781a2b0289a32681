"""Parsing of a CSV manifest of scans, in any of the dialects and encodings that spreadsheets write."""

import csv
import io
import logging
import os
import re
from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any
from unicodedata import normalize

from sonoplane.batch.inputs import BatchInput
from sonoplane.biometry.growth.age import parse_age
from sonoplane.core.anatomy_loading import resolve_anatomy_name
from sonoplane.core.errors import InputError
from sonoplane.core.image import is_valid_scale
from sonoplane.core.views import get_view

MAX_CSV_BYTES = 50_000_000
_DELIMITERS = [",", ";", "\t", "|"]
# The delimiter is detected on this line alone, because a title above it may contain another.
_HEADER_LINE = re.compile(r"^.*\bpath\b.*", re.IGNORECASE | re.MULTILINE)
_MISSING_VALUES = {"", "na", "n/a", "nan", "null", "none", "-"}

OptionParsers = Mapping[str, Callable[[str], Any]]
logger = logging.getLogger(__name__)


def read_csv_manifest(path: Path, models: Path | None = None) -> list[BatchInput]:
    """Read the inputs that a CSV file lists. An invalid row becomes an input with a `validation_error`.

    Args:
        path: The CSV file. The paths in it are absolute, or relative to its directory.
        models: The model directory, which may define further anatomies.

    Raises:
        InputError: If the file is too large or not valid CSV, has no `path` column, or repeats a column.
    """
    option_parsers: OptionParsers = {
        "anatomy": cache(partial(resolve_anatomy_name, models=models)),
        "view": lambda text: get_view(text).name,
        "ga": lambda text: f"{parse_age(text)}d",
        "mm_per_pixel": _parse_pixel_spacing,
    }
    known_columns = ("path", "exam", *option_parsers)
    rows = iter(_read_rows(path))
    header = next((names for _, row in rows if "path" in (names := _normalize_column_names(row))), None)
    if header is None:
        raise InputError(f"{path}: neither a directory nor a CSV manifest with a column named `path`")
    for name in known_columns:
        if header.count(name) > 1:
            raise InputError(f"{path}: has {header.count(name)} columns named `{name}`")
    if unknown_columns := [name for name in header if name and name not in known_columns]:
        logger.warning("%s: these columns are not used: %s", path, ", ".join(unknown_columns))
    return [
        _parse_row(path, line_number, header, row, option_parsers)
        for line_number, row in rows
        if any(row) and _normalize_column_names(row) != header
    ]


def _read_rows(path: Path) -> list[tuple[int, list[str]]]:
    """Return the line number and the stripped fields of each row."""
    import chardet
    import clevercsv

    if (byte_count := path.stat().st_size) > MAX_CSV_BYTES:
        raise InputError(f"{path}: has {byte_count:,} bytes; the limit for a CSV manifest is {MAX_CSV_BYTES:,}")
    payload = path.read_bytes()
    text = payload.decode(chardet.detect(payload, max_bytes=MAX_CSV_BYTES)["encoding"] or "utf-8", "replace")
    header_match = _HEADER_LINE.search(text)
    try:
        dialect = clevercsv.Sniffer().sniff(header_match[0] if header_match else "", _DELIMITERS)
        delimiter = (dialect and dialect.delimiter) or ","  # a single column has no delimiter
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
        return [(reader.line_num, [field.strip() for field in row]) for row in reader]
    except (csv.Error, clevercsv.Error) as error:
        raise InputError(f"{path}: not a directory, and not valid CSV ({error})") from error


def _normalize_column_names(row: list[str]) -> list[str]:
    return [re.sub(r"[\W_]+", "_", normalize("NFKC", field).lower()).strip("_") for field in row]


def _parse_row(
    csv_path: Path, line_number: int, header: list[str], row: list[str], option_parsers: OptionParsers
) -> BatchInput:
    values = {name: field for name, field in zip(header, row, strict=False) if field.lower() not in _MISSING_VALUES}
    source, validation_error = values.get("path", ""), ""
    path = csv_path.parent / os.path.expanduser(source)  # noqa: PTH111 (`Path.expanduser` raises on an unknown user)
    if not os.path.exists(path):  # noqa: PTH110 (`Path.exists` raises on a name that is too long)
        path = csv_path.parent / source.replace("\\", "/")  # the file may have been written on Windows
    options: dict[str, Any] = {}
    try:
        if not source:
            raise InputError("path is empty")
        if any(row[len(header) :]):
            raise InputError(f"{len(row)} fields for {len(header)} columns; quote a field that contains a comma")
        options = {
            name: parse_option(normalize("NFKC", values[name]))
            for name, parse_option in option_parsers.items()
            if name in values
        }
    except InputError as error:
        validation_error = f"{csv_path.name}, line {line_number}: {error}"
    examination_id = values.get("exam", "")
    return BatchInput(
        source, str(path), examination_id=examination_id, options=options, validation_error=validation_error
    )


def _parse_pixel_spacing(text: str) -> float:
    """Parse millimetres per pixel. No pixel is a metre wide, so a comma can only be a decimal separator."""
    match = re.fullmatch(r"(\+?\d*[.,]?\d+(?:e[-+]?\d+)?) ?(?:mm)?", text, re.IGNORECASE)
    spacing_mm = float(match[1].replace(",", ".")) if match else 0
    if not is_valid_scale((spacing_mm, spacing_mm)):
        raise InputError(f"mm_per_pixel {text!r}: expected a positive number of millimetres")
    return spacing_mm
