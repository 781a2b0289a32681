import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pydicom
import pytest
from export.manual_results import ELLIPSE_POINTS, LINE_POINTS, build_manual_result, build_uniform_image
from readers.dicom_files import build_region, write_dicom
from readers.scanner_files import write_series

import sonoplane
from sonoplane.batch.run import run_batch
from sonoplane.export.dicom import writer
from sonoplane.readers.image import read_image

pytest.importorskip("highdicom")
FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "format_1" / "export"
STUDY_FIELDS = {"StudyInstanceUID": "1.2.3.4", "PatientID": "MADEUP-42", "StudyID": "7", "StudyTime": "1200"}
NAME_FIELDS = {"SpecificCharacterSet": "ISO_IR 100", "PatientName": "Müller"}


def walk_content_items(item):
    yield item
    for child in item.get("ContentSequence", []):
        yield from walk_content_items(child)


def get_numeric_values(report):
    """Return each (value, unit) by its concept's code."""
    return {
        item.ConceptNameCodeSequence[0].CodeValue: (value.NumericValue, value.MeasurementUnitsCodeSequence[0].CodeValue)
        for item in walk_content_items(report)
        for value in item.get("MeasuredValueSequence", [])
    }


def list_codes(report):
    return [
        (code.CodeValue, code.CodingSchemeDesignator, code.CodeMeaning)
        for item in walk_content_items(report)
        if item.ValueType != "TEXT"
        for code in [*item.ConceptNameCodeSequence, *item.get("ConceptCodeSequence", [])]
    ]


@pytest.fixture(scope="module")
def exported_volume(phantom, tmp_path_factory):
    """The result for a DICOM series, and the exported paths by stem."""
    directory = tmp_path_factory.mktemp("dicom")
    series = write_series(phantom.volume, directory / "series", **STUDY_FIELDS, **NAME_FIELDS)
    result = sonoplane.locate(series, ga="22w")
    return result, {path.stem: path for path in writer.write_dicom(directory, result, phantom.volume, [series])}


def test_the_report_holds_the_result_and_joins_the_study(exported_volume):
    result, paths = exported_volume
    assert list(paths) == [*result.planes, "report"]
    datasets = {stem: pydicom.dcmread(path) for stem, path in paths.items()}
    for dataset in datasets.values():
        assert (dataset.StudyInstanceUID, dataset.PatientID, dataset.PatientName) == ("1.2.3.4", "MADEUP-42", "Müller")
    assert datasets["report"].ContentTemplateSequence[0].TemplateIdentifier == "5000"
    values = get_numeric_values(datasets["report"])
    for name, code in {"HC": "11984-2", "BPD": "11820-8", "OFD": "11851-3"}.items():
        assert values[code] == (round(result.biometry.mm[name], 2), "mm")
    assert values["18185-9"] == (154, "d")
    assert len([unit for _, unit in values.values() if unit == "mm"]) == len(result.biometry.mm)


def test_an_exported_plane_gives_the_same_measurement(exported_volume):
    result, paths = exported_volume
    assert sonoplane.measure(paths["TT"]).biometry.mm["HC"] == pytest.approx(result.biometry.mm["HC"], rel=0.02)


@pytest.mark.parametrize("tool", ["dciodvfy", "dsrdump"])
def test_an_independent_validator_reports_no_error(tool, exported_volume):
    program = shutil.which(tool) or pytest.skip(f"{tool} is not installed")
    _, paths = exported_volume
    for path in paths.values() if tool == "dciodvfy" else [paths["report"]]:
        process = subprocess.run([program, path], capture_output=True, text=True, check=True)
        assert not [line for line in process.stderr.splitlines() if line.startswith(("Error", "E:", "F:"))]
        assert ("Head Circumference" in process.stdout) == (tool == "dsrdump")


@pytest.mark.parametrize("chart_name", ["intergrowth", "who"])
def test_the_codes_and_values_equal_those_of_format_1(chart_name, tmp_path):
    """A private code is a hash of its text, so rewording a convention or a formula's title fails this test."""
    line_names = ("BPD", "OFD", "TAD", "APAD", "FL", "TCD", "CM", "Vp", "FTD")
    result = build_manual_result(
        build_uniform_image(), HC=ELLIPSE_POINTS, AC=ELLIPSE_POINTS, **dict.fromkeys(line_names, LINE_POINTS)
    )
    writer.write_dicom(tmp_path, replace(result, biometry=replace(result.biometry, chart_name=chart_name)))
    actual = pydicom.dcmread(tmp_path / "report.dcm")
    expected = pydicom.dcmread(FIXTURE_DIRECTORY / f"report-{chart_name}.dcm")
    assert any(scheme == "99SONOPLANE" for _, scheme, _ in list_codes(expected))
    assert list_codes(actual) == list_codes(expected)
    assert get_numeric_values(actual) == get_numeric_values(expected)


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_anisotropic_pixels_and_a_legacy_date_are_exported_without_logging_the_patient(
    head_image, tmp_path, run_command, caplog
):
    mm_per_pixel, pixels = (head_image.step_mm, head_image.step_mm / 2), np.repeat(head_image.pixels, 2, axis=0)
    regions = [build_region((0, 0, 319, 639), np.divide(mm_per_pixel, 10).tolist())]
    path = write_dicom(tmp_path / "a", pixels, regions=regions, StudyDate="1994.11.05", **STUDY_FIELDS, **NAME_FIELDS)
    caplog.clear()
    exit_status, stdout, stderr = run_command("measure", path, "--out", tmp_path / "out", "--dicom")
    assert exit_status == 0
    assert "ller" not in stdout + stderr + caplog.text
    assert read_image(tmp_path / "out" / "image-1.dcm").regions[0].mm_per_pixel == pytest.approx(mm_per_pixel)
    assert pydicom.dcmread(tmp_path / "out" / "report.dcm").StudyDate == "19941105"


def test_without_a_scale_no_file_has_millimetres(head_image_file, tmp_path):
    run_batch(head_image_file.parent, tmp_path / "out", dicom=True)
    (case_directory,) = (tmp_path / "out" / "cases").iterdir()
    assert read_image(case_directory / "image-1.dcm").regions[0].mm_per_pixel is None
    assert get_numeric_values(pydicom.dcmread(case_directory / "report.dcm")) == {}


def test_images_of_two_patients_are_rejected(head_image, tmp_path, run_command):
    paths = [write_dicom(tmp_path / name, head_image.pixels, PatientID=f"MADEUP-{name}") for name in "ab"]
    exit_status, _, stderr = run_command("measure", *paths, "--out", tmp_path / "out", "--dicom")
    assert exit_status == 2
    assert "PatientName or PatientID differs from that of the other images" in stderr
    assert "MADEUP" not in stderr


def test_without_highdicom_the_error_names_the_package(head_image_file, tmp_path, run_command, monkeypatch):
    monkeypatch.setattr(writer, "find_spec", lambda name: None)
    exit_status, _, stderr = run_command("measure", head_image_file, "--out", tmp_path / "out", "--dicom")
    assert exit_status == 2
    assert stderr.endswith("pip install highdicom\n")
