"""Masks as labels in review mode."""

import json
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
import qt
import SimpleITK as sitk
from numpy.testing import assert_array_equal
from user_actions import (
    click_button,
    erase_horn,
    open_panel,
    read_segment,
    read_table,
    select_item,
    wait_for_tasks,
    write_segment,
)
from widgets import ctkMessageBox


@pytest.fixture
def panel(uterus_phantom, tmp_path):
    sitk.WriteImage(uterus_phantom.volume.to_image(), str(tmp_path / "scan.nrrd"))
    panel = open_panel("PlaneLocalizer")
    select_item(panel.ui.anatomyBox, "uterus")
    click_button(panel.ui.openReviewButton, tmp_path)
    yield panel
    panel.reviewSection.closeReview()


def reopen_case(panel):
    panel.reviewSection.openEntry(0)
    wait_for_tasks()


def test_corrected_mask_is_recomputed_saved_and_read_as_a_label(panel):
    from sonoplane.readers.label_discovery import find_labelled_scans
    from sonoplane.readers.reference_labels import read_reference_labels

    label_path, original_mm = panel.reviewSection.entries[0].label_path, panel.result.biometry.mm["interostial"]
    voxels = erase_horn(panel)
    ctkMessageBox.queued_responses.append(qt.QMessageBox.Cancel)
    click_button(panel.ui.closeReviewButton)
    assert "unsaved changes" in panel.ui.reviewLabel.text
    panel.case.nodes["landmarks"].UnsetNthControlPointPosition(3)
    click_button(panel.ui.acceptButton)
    (scan,) = find_labelled_scans([label_path.parent]).scans
    assert (scan.document["segmentation"], scan.document["review"]) == (f"{label_path.stem}.seg.nrrd", "corrected")
    assert scan.document["measurements"]["interostial"]["mm"] < original_mm - 2
    labels = read_reference_labels(scan.document, label_path, panel.result.anatomy)
    assert_array_equal(labels.segmentation.to_array() > 0, voxels)
    assert "wall_bottom" not in labels.landmarks

    expected_table = read_table(panel)
    reopen_case(panel)
    assert read_table(panel) == expected_table
    assert_array_equal(read_segment(panel), voxels)
    assert "(corrected)" in panel.ui.reviewLabel.text

    command = [sys.executable, "-m", "sonoplane", "evaluate", label_path.parent]
    assert "dice" in subprocess.check_output(command, text=True).lower()
    if not find_spec("sonoplane_training"):
        pytest.skip("the training package is not installed")
    command = [sys.executable, "-m", "sonoplane_training.cli", "check", label_path.parent, "--anatomy", "uterus"]
    assert "1 with the mask" in subprocess.check_output(command, text=True)


def test_modified_mask_file_opens_as_an_edit_and_rejection_deletes_it(panel):
    from sonoplane.core.segmentation import Segmentation
    from sonoplane.export.segmentation import write_segmentation

    label_path, mask = panel.reviewSection.entries[0].label_path, panel.result.mask
    click_button(panel.ui.acceptButton)
    label = json.loads(label_path.read_text())
    assert label["labelled_by"] == "automatic"
    shifted_labels = np.roll(mask.to_array(), 2, axis=0)
    shifted_mask = Segmentation.from_array(shifted_labels, mask.index_to_world, mask.structures)
    write_segmentation(label_path.with_name(label["segmentation"]), shifted_mask)
    reopen_case(panel)
    assert panel.result.has_stale_mask
    assert_array_equal(read_segment(panel), shifted_labels > 0)

    write_segment(panel, np.zeros_like(shifted_labels))
    click_button(panel.ui.acceptButton)
    assert "no voxels" in panel.ui.messageLabel.text
    assert json.loads(label_path.read_text()) == label
    click_button(panel.ui.rejectButton)
    assert list(label_path.parent.iterdir()) == [label_path]
    assert "segmentation" not in json.loads(label_path.read_text())
    reopen_case(panel)
    assert panel.result.mask.is_empty
