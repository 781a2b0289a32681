import csv
from pathlib import Path

import pytest

from sonoplane.export.table import build_examination_columns, build_row, escape_csv_formula, write_table

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "format_1" / "export"
DOCUMENT = {
    "status": "review",
    "reasons": ["First reason.", "Second reason."],
    "view": "TT",
    "gestational_age_source": "given",
    "gestational_age_days": 154,
    "weight_g": 480,
    "measurements": {"HC": {"mm": 190.5, "centile": 42.0}, "custom_length": {"mm": 12}},
}


def test_the_table_equals_that_of_format_1(tmp_path):
    row = build_row(DOCUMENT) | build_examination_columns(DOCUMENT) | {"source": "=a.png"}
    write_table(tmp_path / "results.csv", [row])
    expected_lines = (FIXTURE_DIRECTORY / "results.csv").read_text().splitlines()
    assert (tmp_path / "results.csv").read_text().splitlines() == expected_lines


def test_volume_columns_follow_the_length_columns(tmp_path):
    write_table(tmp_path / "results.csv", [build_row(DOCUMENT | {"volumes_ml": {"cavity": 3.1}})])
    columns = next(csv.reader((tmp_path / "results.csv").read_text().splitlines()))
    assert columns[columns.index("custom_length_mm") + 1] == "cavity_ml"


@pytest.mark.parametrize(("value", "expected"), [("=1+1", "'=1+1"), ("a;-b", "a;'-b"), ("a-b", "a-b"), (-1.5, -1.5)])
def test_only_text_that_starts_a_formula_is_escaped(value, expected):
    assert escape_csv_formula(value) == expected
