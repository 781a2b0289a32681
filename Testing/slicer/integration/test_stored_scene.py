"""A scene in format 1. `scene-expected.json` has the values that its writer displayed. Never regenerate either file."""

import json

import pytest
import slicer
from user_actions import (
    SCENE_FIXTURE_DIRECTORY,
    click_button,
    drag_point,
    get_world_position,
    list_result_node_names,
    open_panel,
    read_table,
    reload_scene,
    wait_for_tasks,
)

EXPECTED = json.loads((SCENE_FIXTURE_DIRECTORY / "scene-expected.json").read_text())
SCANS = [("PlaneLocalizer", "head"), ("Biometry", "image")]


@pytest.fixture(autouse=True)
def stored_scene(app):
    slicer.util.loadScene(str(SCENE_FIXTURE_DIRECTORY / "scene.mrb"))
    wait_for_tasks()


def open_scan(module_name, scan_name):
    panel = open_panel(module_name)
    panel.selectVolume(slicer.util.getNode(scan_name))
    wait_for_tasks()
    return panel


def read_state(panel):
    result, measurements = panel.case.result, {name: row[0] for name, row in read_table(panel).items()}
    return {"measurements": measurements, "status": result.status, "reasons": result.reasons}


@pytest.mark.parametrize(("module_name", "scan_name"), SCANS)
def test_results_edits_and_nodes_are_restored_and_saved_again(module_name, scan_name, tmp_path):
    expected = EXPECTED[scan_name]
    for is_resaved in (False, True):
        if is_resaved:
            reload_scene(tmp_path / "scene.mrb")
        panel = open_scan(module_name, scan_name)
        assert (panel.ui.messageLabel.text, panel.ui.ageEdit.text) == ("", "22w0d")
        assert read_state(panel) == expected["edited"]
        assert (sorted(panel.case.result.edits), panel.case.history) == (expected["edits"], [])
        assert sorted(panel.case.nodes) == expected["roles"]
        assert list_result_node_names() == EXPECTED["node_names"]
    click_button(panel.ui.resetButton)
    assert read_state(panel) == expected["automatic"]


@pytest.mark.parametrize(("module_name", "scan_name"), SCANS)
def test_restored_caliper_is_draggable(app, module_name, scan_name):
    """The image's BPD was saved with a hover lock."""
    panel = open_scan(module_name, scan_name)
    node, original_mm = panel.case.nodes["caliper.BPD"], panel.case.result.biometry.mm["BPD"]
    drag_point(app.core.views["Red"], node, 1, 0.1 * (get_world_position(node, 1) - get_world_position(node, 0)))
    assert panel.case.result.biometry.mm["BPD"] == pytest.approx(1.1 * original_mm, abs=0.4)


def test_alignment_scale_and_module_parameters_are_restored():
    localizer = open_scan("PlaneLocalizer", "head")
    assert localizer.logic.getParameterNode().GetParameter("Anatomy") == "fetal-brain"
    assert localizer.ui.alignedBox.checked
    click_button(localizer.ui.alignedBox)
    assert localizer.volumeNode.GetParentTransformNode() is slicer.util.getNode("Outer")
    biometry_panel = open_scan("Biometry", "image")
    assert biometry_panel.isSingleFetus
    assert biometry_panel.ui.scaleLabel.text.endswith("mm per pixel (simulator)")


@pytest.mark.parametrize(("module_name", "scan_name"), SCANS)
def test_restored_scan_is_measured_again(module_name, scan_name):
    panel = open_scan(module_name, scan_name)
    click_button(panel.ui.applyButton)
    expected_mm = {name: float(text) for name, text in EXPECTED[scan_name]["automatic"]["measurements"].items()}
    assert panel.case.result.biometry.mm == pytest.approx(expected_mm, abs=0.2)
