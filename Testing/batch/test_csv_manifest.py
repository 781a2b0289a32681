import pytest

from sonoplane import InputError
from sonoplane.batch.csv_manifest import read_csv_manifest

COMMA_CSV = "path,exam,view,ga,mm_per_pixel\nscans/Müller 1.png,A,TT,22w3d,0.25\nb.png,,,,\n"
SEMICOLON_CSV = COMMA_CSV.replace(",", ";").replace("0.25", "0,25")
EQUIVALENT_FILES = {
    "semicolons and decimal commas": SEMICOLON_CSV.encode(),
    "tabs in UTF-16": COMMA_CSV.replace(",", "\t").encode("utf-16"),
    "from Excel on Windows": SEMICOLON_CSV.replace("\n", "\r\n").encode("cp1252"),
    "byte-order mark": COMMA_CSV.encode("utf-8-sig"),
    "title and empty rows": f"Scans, March\n\n{SEMICOLON_CSV};;;;\n\n".encode(),
    "case": COMMA_CSV.replace("path", "PATH").replace("mm_per_pixel", "Mm per pixel").replace("TT", "tt").encode(),
    "spaces and quotes": COMMA_CSV.replace(",", " , ").replace("0.25", '"0,25"').encode(),
    "weeks plus days": COMMA_CSV.replace("22w3d", "22+3").encode(),
    "days": COMMA_CSV.replace("22w3d", "157d").encode(),
    "full-width digits": COMMA_CSV.replace("22", "\uff12\uff12").encode(),
    "missing values from R": COMMA_CSV.replace(",,,,", ",NA,NA,NA,NA").encode(),
}


def parse_csv(payload, directory):
    (directory / "list.csv").write_bytes(payload)
    return read_csv_manifest(directory / "list.csv")


@pytest.mark.parametrize("variant", EQUIVALENT_FILES)
def test_dialect_and_encoding_do_not_affect_the_inputs(variant, tmp_path):
    fields = [
        (batch_input.path, batch_input.examination_id, batch_input.options, batch_input.validation_error)
        for batch_input in parse_csv(EQUIVALENT_FILES[variant], tmp_path)
    ]
    options = {"view": "TT", "ga": "157d", "mm_per_pixel": 0.25}
    assert fields == [(str(tmp_path / "scans/Müller 1.png"), "A", options, ""), (str(tmp_path / "b.png"), "", {}, "")]


def test_single_column_with_special_characters_in_paths(tmp_path):
    inputs = parse_csv(b'path\nsub\\it\'s 1.png\n"a,b.png"\n/data/c d.png\n', tmp_path)
    expected_paths = [str(tmp_path / name) for name in ("sub/it's 1.png", "a,b.png", "/data/c d.png")]
    assert [batch_input.path for batch_input in inputs] == expected_paths


@pytest.mark.parametrize(
    ("row", "expected_message"),
    [
        ("a.png,,,20.3,", "gestational age '20.3'"),
        ("a.png,,,22,", "gestational age '22'"),
        ("a.png,,,,0,25", "6 fields for 5 columns"),
        ("a.png,,,,-0.2", "positive number"),
        ("a.png,,,,0.02 cm", "millimetres"),
        ("a.png,,heart,,", "view 'heart'"),
        (",A,,,", "path is empty"),
    ],
)
def test_invalid_row_has_an_error_and_does_not_affect_other_rows(row, expected_message, tmp_path):
    errors = [batch_input.validation_error for batch_input in parse_csv(f"{COMMA_CSV}{row}\n".encode(), tmp_path)]
    assert errors[:2] == ["", ""]
    assert errors[2].startswith("list.csv, line 4: ")
    assert expected_message in errors[2]


@pytest.mark.parametrize(
    ("payload", "expected_message"),
    [
        (b"", "column named `path`"),
        (b"file,ga\na.png,22w", "column named `path`"),
        (b"path,ga,GA\na.png,22w,23w", "2 columns named `ga`"),
        (b'path,ga\n"a.png,22w\nb.png,23w\n', "not valid CSV"),
    ],
)
def test_invalid_file_is_refused(payload, expected_message, tmp_path):
    with pytest.raises(InputError, match=expected_message):
        parse_csv(payload, tmp_path)
