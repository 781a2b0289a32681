import csv
import json
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import qt
import SimpleITK as sitk
import slicer
from numpy.testing import assert_allclose
from PySide6.QtCore import Qt
from user_actions import (
    INSTALL_DIRECTORY,
    LPS_RAS_SIGNS,
    REPOSITORY_ROOT,
    click_button,
    drag_point,
    press_shortcut,
    read_table,
    to_ras_offset,
    wait_for_tasks,
)
from widgets import ctkMessageBox

CLI_DIRECTORY = (
    Path(INSTALL_DIRECTORY).with_name("cli-modules")
    if INSTALL_DIRECTORY
    else REPOSITORY_ROOT / "Resources" / "SonoPlaneBatch"
)


@pytest.fixture(scope="module")
def scan_directory(phantom_file, phantom_image, tmp_path_factory):
    """A head, a volume of noise, an image and a corrupt file."""
    directory = tmp_path_factory.mktemp("it's $(scans) é")
    shutil.copy(phantom_file, directory / "a head.nrrd")
    noise_volume = sitk.GetImageFromArray(np.random.default_rng(0).integers(0, 60, (40, 40, 40), np.uint8))
    noise_volume.SetSpacing([2.0] * 3)
    sitk.WriteImage(noise_volume, str(directory / "b empty.nrrd"))
    image = sitk.GetImageFromArray(phantom_image.frames[0])
    image.SetSpacing(phantom_image.regions[0].mm_per_pixel)
    sitk.WriteImage(image, str(directory / "c image.nrrd"))
    (directory / "d broken.nrrd").write_text("NRRD0004\n")
    return directory


@pytest.fixture(scope="module")
def batch_run(scan_directory, tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("batch") / "out"
    flags = ["--workers", "1", "--returnparameterfile", output_directory.with_name("returned")]
    return output_directory, subprocess.check_output(
        [sys.executable, CLI_DIRECTORY / "SonoPlaneBatch.py", *flags, scan_directory, output_directory], text=True
    )


@pytest.fixture
def output_directory(batch_run, tmp_path):
    return shutil.copytree(batch_run[0], tmp_path / "it's $(out)")


@pytest.fixture
def review_panel(localizer, output_directory):
    slicer.mrmlScene.Clear(0)
    click_button(localizer.ui.openReviewButton, output_directory)
    yield localizer
    localizer.reviewSection.closeReview()


def read_label_document(panel, index):
    return json.loads(panel.reviewSection.entries[index].label_path.read_text())


def read_result_rows(output_directory):
    with (output_directory / "results.csv").open(encoding="utf-8-sig") as file:
        return {row["source"]: row for row in csv.DictReader(file)}


def open_entry(panel, name):
    panel.reviewSection.openEntry([entry.source for entry in panel.reviewSection.entries].index(name))
    wait_for_tasks()
    return panel.reviewSection.entryIndex


def test_cli_module_reports_progress_and_accepts_its_xml_parameters(batch_run):
    output_directory, stdout = batch_run
    assert stdout.split()[-1] == "<filter-progress>1.0000</filter-progress>"
    assert len(read_result_rows(output_directory)) == 4
    assert "1 error" in output_directory.with_name("returned").read_text()
    usage = subprocess.check_output([sys.executable, CLI_DIRECTORY / "SonoPlaneBatch.py", "--help"], text=True)
    form = ElementTree.parse(CLI_DIRECTORY / "SonoPlaneBatch.xml")
    assert [f"--{flag.text}" in usage for flag in form.iter("longflag")] == [True, True]


def test_keyboard_decisions_are_saved_immediately(app, review_panel, output_directory):
    from sonoplane.readers.label_discovery import find_labelled_scans

    entries = review_panel.reviewSection.entries
    assert sorted(entry.source for entry in entries) == ["a head.nrrd", "b empty.nrrd"]
    assert entries[0].status != "ok"
    assert review_panel.ui.reviewLabel.text.startswith("1 of 2")
    press_shortcut(app, Qt.Key.Key_R)
    assert read_label_document(review_panel, 0)["review"] == "rejected"
    assert review_panel.ui.reviewLabel.text.startswith("2 of 2")
    assert len(slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")) == 1
    press_shortcut(app, Qt.Key.Key_A)
    assert (read_label_document(review_panel, 1)["review"], read_label_document(review_panel, 1)["labelled_by"]) == (
        "accepted",
        "automatic",
    )
    assert [scan.scan_path for scan in find_labelled_scans([output_directory / "labels"]).scans] == [entries[1].path]
    press_shortcut(app, Qt.Key.Key_B)
    assert "(rejected)" in review_panel.ui.reviewLabel.text
    press_shortcut(app, Qt.Key.Key_N)
    assert "(accepted)" in review_panel.ui.reviewLabel.text


def test_correction_is_saved_tabulated_and_used_for_training(app, review_panel, output_directory):
    ui, yellow_view, index = review_panel.ui, app.core.views["Yellow"], open_entry(review_panel, "a head.nrrd")
    target = drag_point(yellow_view, review_panel.case.nodes["landmarks"], 1, to_ras_offset(yellow_view, 2, 0))
    ctkMessageBox.queued_responses.append(qt.QMessageBox.Cancel)
    click_button(ui.closeReviewButton)
    assert "unsaved changes" in ui.reviewLabel.text
    corrected_table = read_table(review_panel)
    assert ui.acceptButton.text == "Save correction"
    press_shortcut(app, Qt.Key.Key_A)
    label = read_label_document(review_panel, index)
    assert label["labelled_by"] == "corrected"
    assert_allclose(label["landmarks"]["splenium"] * LPS_RAS_SIGNS, target, atol=0.3)
    open_entry(review_panel, "a head.nrrd")
    assert read_table(review_panel) == corrected_table
    install_command, train_command = ui.trainingEdit.plainText.splitlines()
    click_button(ui.closeReviewButton)
    assert float(read_result_rows(output_directory)["a head.nrrd"]["HC_mm"]) == pytest.approx(
        float(corrected_table["HC"][0]), abs=0.06
    )

    assert install_command.endswith("pip install . ./Training")
    if not find_spec("sonoplane_training"):
        pytest.skip("the training package is not installed")
    arguments = [*shlex.split(train_command)[1:], "--effort", "0.0001", "--stages", "landmarks"]
    subprocess.run([sys.executable, "-m", "sonoplane_training.cli", *arguments], check=True)
    from sonoplane.inference.runtime import load_model_set

    assert (
        load_model_set("fetal-brain", output_directory / "models").describe()
        != load_model_set("fetal-brain").describe()
    )


def test_label_requires_every_landmark(review_panel):
    index = open_entry(review_panel, "a head.nrrd")
    review_panel.case.nodes["landmarks"].UnsetNthControlPointPosition(0)
    click_button(review_panel.ui.acceptButton)
    assert "genu" in review_panel.ui.messageLabel.text
    assert not review_panel.reviewSection.entries[index].label_path.exists()


def test_image_directory_is_run_as_a_batch_and_its_label_is_readable(app, biometry_panel, scan_directory, tmp_path):
    from sonoplane.readers.label_discovery import find_labelled_scans
    from sonoplane.readers.labels import read_image_label

    shutil.copy(scan_directory / "c image.nrrd", tmp_path)
    click_button(biometry_panel.ui.openReviewButton, tmp_path)
    red_view = app.core.views["Red"]
    drag_point(red_view, biometry_panel.case.nodes["caliper.BPD"], 0, to_ras_offset(red_view, 0, 3))
    click_button(biometry_panel.ui.acceptButton)
    (labelled_scan,) = find_labelled_scans([tmp_path / "sonoplane-review" / "labels"]).scans
    assert read_image_label(labelled_scan).lengths_mm["BPD"] == pytest.approx(
        float(read_table(biometry_panel)["BPD"][0]), abs=0.05
    )
    assert (labelled_scan.scan_path, labelled_scan.document["review"]) == (tmp_path / "c image.nrrd", "corrected")
    click_button(biometry_panel.ui.closeReviewButton)
