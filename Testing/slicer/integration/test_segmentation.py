"""The segmentation node of a result: its geometry, editing, recomputation and storage."""

import json
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import slicer
import vtk
from numpy.testing import assert_allclose, assert_array_equal
from user_actions import (
    LPS_RAS_SIGNS,
    SCENE_FIXTURE_DIRECTORY,
    add_result,
    add_scan,
    click_button,
    click_points,
    drag_point,
    erase_horn,
    get_label_text,
    get_world_position,
    list_result_node_names,
    open_panel,
    press_button,
    read_segment,
    read_table,
    reload_scene,
    select_item,
    to_ras_offset,
    wait_for_tasks,
    write_segment,
)

LENGTH_NAMES = {"interostial", "fundal_indentation", "cavity_length", "endometrial_thickness"}


@pytest.fixture(scope="module")
def reference_result(uterus_phantom):
    """A result from the ground-truth mask, so that these tests do not depend on the segmentation network."""
    from sonoplane.core.anatomy_loading import load_anatomy
    from sonoplane.core.segmentation import Segmentation
    from sonoplane.pipelines.volume import locate_from_mask

    ground_truth = uterus_phantom.ground_truth
    mask = Segmentation.from_dict(ground_truth["segmentation"])
    return locate_from_mask(uterus_phantom.volume, load_anatomy("uterus"), mask, ground_truth["landmarks"])


@pytest.fixture
def empty_panel(uterus_phantom):
    panel = open_panel("PlaneLocalizer")
    add_scan(panel, uterus_phantom.volume, "uterus")
    select_item(panel.ui.anatomyBox, "uterus")
    return panel


@pytest.fixture
def panel(empty_panel, reference_result):
    add_result(empty_panel, reference_result)
    return empty_panel


@pytest.fixture
def editor(monkeypatch):
    """A mock of the Segment Editor widget, which the harness lacks."""
    widget = Mock(spec=["setSegmentationNode", "setSourceVolumeNode", "setCurrentSegmentID"])
    monkeypatch.setattr(slicer.modules, "segmenteditor", object(), raising=False)
    monkeypatch.setattr(slicer.util, "selectModule", Mock())
    monkeypatch.setattr(slicer.util, "getModuleWidget", lambda _: SimpleNamespace(editor=widget))
    return widget


def get_node(panel):
    return panel.case.nodes["segmentation"]


def add_fibroid_segment(panel):
    """Add a user segment with the ID `fibroid`, and return its voxels."""
    voxels = np.zeros_like(read_segment(panel))
    voxels[5:12, 5:12, 5:12] = True
    write_segment(panel, voxels, get_node(panel).GetSegmentation().AddEmptySegment("fibroid", "fibroid"))
    return voxels


def get_surface_center(panel):
    """Return the centre of the closed surface's bounding box, in RAS under the node's transform."""
    surface = get_node(panel).GetClosedSurfaceInternalRepresentation("cavity")
    assert surface.GetNumberOfPolys() > 0
    return np.array(surface.GetCenter())


def assert_mask_equal(panel, expected):
    assert_array_equal(panel.result.mask.to_array() > 0, expected)
    assert_array_equal(read_segment(panel), expected)
    if not panel.result.has_stale_mask:
        points = panel.result.mask.points * LPS_RAS_SIGNS
        assert_allclose(get_surface_center(panel), (points.min(axis=0) + points.max(axis=0)) / 2, atol=1)


def test_locate_adds_a_segmentation_with_a_surface_and_displays_its_volume(empty_panel, uterus_phantom):
    from SonoPlaneLib.scene.segmentations import getReferenceGeometry
    from SonoPlaneLib.scene.volumes import getIjkToRas

    panel = empty_panel
    result = panel.logic.locate(panel.volumeNode, anatomy="uterus")
    node, hierarchy = panel.logic.getSegmentationNode(panel.volumeNode), slicer.mrmlScene.GetSubjectHierarchyNode()
    assert slicer.util.getNodesByClass("vtkMRMLSegmentationNode") == [node]
    assert [node.GetSegmentation().GetSegment(key).GetName() for key in node.GetSegmentation().GetSegmentIDs()] == [
        "cavity"
    ]
    assert hierarchy.GetItemParent(hierarchy.GetItemByDataNode(node)) == panel.case.nodes.hierarchyItemId
    assert_allclose(getReferenceGeometry(node), getIjkToRas(panel.volumeNode), atol=1e-4)
    assert_mask_equal(panel, result.mask.to_array() > 0)
    wait_for_tasks()
    assert not panel.result.edits
    assert read_table(panel)["cavity"][0] == f"{result.volumes_ml['cavity']:.2f} ml"
    table_node = panel.case.nodes["table"]
    assert float(table_node.GetCellText(table_node.GetNumberOfRows() - 1, 5)) == round(result.volumes_ml["cavity"], 2)
    expected_mm = uterus_phantom.ground_truth["measurements"]["interostial"]["mm"]
    assert float(read_table(panel)["interostial"][0]) == pytest.approx(expected_mm, rel=0.15)
    hierarchy.RemoveItem(panel.case.nodes.hierarchyItemId)
    wait_for_tasks()
    assert (panel.case, list_result_node_names()) == (None, [])


def test_anatomy_without_structures_has_no_segmentation(located_panel):
    from sonoplane import InputError

    assert not located_panel.ui.maskRow.visible
    assert located_panel.logic.getSegmentationNode(located_panel.volumeNode) is None
    with pytest.raises(InputError, match="no segmentation"):
        located_panel.logic.recompute(located_panel.volumeNode)


def test_recompute_uses_the_edited_mask_and_supports_undo_and_reset(panel, reference_result):
    original_table, original_voxels = read_table(panel), read_segment(panel)
    assert original_table.keys() >= LENGTH_NAMES
    edited_voxels = erase_horn(panel)
    wait_for_tasks()
    assert not read_table(panel).keys() & {*LENGTH_NAMES, "cavity"}
    assert "Press Recompute" in panel.ui.statusLabel.text
    assert len(panel.case.history) == 1
    assert all(node.GetDisplayableNode() for node in slicer.util.getNodesByClass("vtkMRMLMarkupsDisplayNode"))

    click_button(panel.ui.recomputeButton)
    result, original = panel.result, reference_result
    assert "Press Recompute" not in panel.ui.statusLabel.text
    assert_mask_equal(panel, edited_voxels)
    assert np.linalg.norm(result.landmarks["horn_1"] - original.landmarks["horn_1"]) > 5
    assert_allclose(result.landmarks["horn_2"], original.landmarks["horn_2"], atol=1)
    assert_allclose(
        get_world_position(panel.case.nodes["landmarks"], 0) * LPS_RAS_SIGNS, result.landmarks["horn_1"], atol=1e-3
    )
    assert abs(result.planes["S"].compute_signed_distance(original.planes["S"].center)) > 0.3
    assert result.biometry.mm["interostial"] < original.biometry.mm["interostial"] - 2
    assert result.volumes_ml["cavity"] < original.volumes_ml["cavity"]
    assert result.measurements.keys() == LENGTH_NAMES
    assert result.midline is not None

    click_button(panel.ui.undoButton)
    assert panel.result.has_stale_mask
    click_button(panel.ui.resetButton)
    assert read_table(panel) == original_table
    assert_mask_equal(panel, original_voxels)
    click_button(panel.ui.undoButton)
    assert_mask_equal(panel, edited_voxels)


def test_recompute_of_an_unedited_mask_keeps_its_reasons(empty_panel, reference_result):
    from sonoplane.core.reasons import Reason

    add_result(empty_panel, replace(reference_result, stage_reasons=(Reason.from_text("Unclear contour."),)))
    assert "Unclear contour." in empty_panel.logic.recompute(empty_panel.volumeNode).reasons


def test_recompute_reads_an_edit_that_raised_no_event(panel, reference_result):
    voxels = slicer.util.arrayFromSegmentInternalBinaryLabelmap(get_node(panel), "cavity")
    voxels[: len(voxels) // 5] = 0
    result = panel.logic.recompute(panel.volumeNode)
    assert np.count_nonzero(result.mask.labels) == np.count_nonzero(voxels)
    assert result.volumes_ml["cavity"] < reference_result.volumes_ml["cavity"]


def test_segment_editor_stroke_outside_the_labelmap_extent_is_an_edit(panel):
    from SonoPlaneLib.scene.volumes import getIjkToRas

    voxels, editor_logic = read_segment(panel), slicer.vtkSlicerSegmentEditorLogic()
    editor_logic.SetMRMLScene(slicer.mrmlScene)
    editor_logic.SetSegmentEditorNode(slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentEditorNode"))
    editor_logic.SetSegmentationNode(get_node(panel))
    editor_logic.SetSourceVolumeNode(panel.volumeNode)
    editor_logic.SetCurrentSegmentID("cavity")
    stroke = slicer.vtkOrientedImageData()
    stroke.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(getIjkToRas(panel.volumeNode)))
    stroke.SetExtent(2, 4, 2, 4, 2, 4)
    stroke.AllocateScalars(vtk.VTK_UNSIGNED_CHAR, 1)
    stroke.GetPointData().GetScalars().Fill(1)
    mode = editor_logic.ModificationModeAdd
    editor_logic.ModifySegmentByLabelmap(get_node(panel), "cavity", stroke, mode, stroke.GetExtent(), False, True)
    wait_for_tasks()
    editor_logic.SetMRMLScene(None)
    voxels[2:5, 2:5, 2:5] = True
    assert panel.result.has_stale_mask
    assert_mask_equal(panel, voxels)


def test_edit_during_recompute_is_kept_and_stays_stale(panel):
    erase_horn(panel, 4)
    press_button(panel.ui.recomputeButton)
    voxels = erase_horn(panel, 8)
    wait_for_tasks()
    assert "Press Recompute again" in panel.ui.messageLabel.text
    assert panel.result.has_stale_mask
    assert_mask_equal(panel, voxels)


@pytest.mark.parametrize("is_recomputed", [False, True])
def test_edited_mask_is_preserved_by_plane_and_landmark_edits(panel, is_recomputed):
    case, voxels = panel.case, erase_horn(panel)
    if is_recomputed:
        click_button(panel.ui.recomputeButton)
    plane_node = case.nodes["plane.S"]
    center = get_world_position(plane_node, 0) + np.array(plane_node.GetNormalWorld())
    plane_node.SetCenter(center)
    wait_for_tasks()
    case.nodes["landmarks"].SetNthControlPointPosition(1, *(get_world_position(case.nodes["landmarks"], 1) + 0.5))
    assert ("Press Recompute before" in panel.ui.messageLabel.text) != is_recomputed
    slicer.mrmlScene.RemoveNode(case.nodes["table"])  # rewrites every node
    wait_for_tasks()
    assert (read_table(panel).keys() >= LENGTH_NAMES) == is_recomputed
    assert_mask_equal(panel, voxels)
    click_button(panel.ui.recomputeButton)
    assert_allclose(panel.result.planes["S"].center * LPS_RAS_SIGNS, center, atol=1e-3)
    assert read_table(panel).keys() >= LENGTH_NAMES


def test_locate_keeps_an_edited_mask_in_a_separate_case(panel):
    case, voxels = panel.case, erase_horn(panel)
    panel.logic.locate(panel.volumeNode, anatomy="uterus")
    assert panel.case is not case
    assert not case.nodes["segmentation"].GetDisplayNode().GetVisibility("vtkMRMLSliceNodeRed")
    select_item(panel.ui.caseBox, case.name)
    assert case.nodes["segmentation"].GetDisplayNode().GetVisibility("vtkMRMLSliceNodeRed")
    assert_mask_equal(panel, voxels)


def test_new_spacing_replaces_the_grid_of_an_unedited_mask(panel):
    from SonoPlaneLib.scene.segmentations import getReferenceGeometry
    from SonoPlaneLib.scene.volumes import getIjkToRas

    case = panel.case
    panel.volumeNode.SetSpacing(*(1.1 * np.array(panel.volumeNode.GetSpacing())))
    click_button(panel.ui.applyButton)
    assert panel.case is case
    assert_allclose(getReferenceGeometry(get_node(panel)), getIjkToRas(panel.volumeNode), atol=1e-4)
    assert_mask_equal(panel, panel.result.mask.to_array() > 0)


def test_report_recomputes_a_stale_mask(panel, tmp_path):
    original_mm = read_table(panel)["interostial"][0]
    erase_horn(panel)
    click_button(panel.ui.reportButton, tmp_path / "report.html")
    assert read_table(panel)["interostial"][0] != original_mm
    assert f"<td>{read_table(panel)['interostial'][0]}</td>" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("state", ["automatic", "stale", "recomputed"])
def test_saved_scene_keeps_the_mask_and_its_state(panel, state, tmp_path):
    original_table, original_voxels = read_table(panel), read_segment(panel)
    voxels = original_voxels if state == "automatic" else erase_horn(panel)
    if state == "recomputed":
        click_button(panel.ui.recomputeButton)
    expected = panel.result
    reload_scene(tmp_path / "scene.mrb")
    assert_mask_equal(panel, voxels)
    assert (panel.result.has_stale_mask, bool(panel.result.edits)) == (state == "stale", state != "automatic")
    if state != "stale":
        assert panel.result.biometry.mm == pytest.approx(expected.biometry.mm)
        assert_allclose(panel.result.midline, expected.midline, atol=1e-3)
    erase_horn(panel, 9)
    wait_for_tasks()
    assert panel.result.has_stale_mask
    click_button(panel.ui.resetButton)
    assert read_table(panel) == original_table
    assert_mask_equal(panel, original_voxels)


def test_mask_follows_the_alignment_and_hardening_is_not_an_edit(panel):
    voxels, node = read_segment(panel), get_node(panel)
    click_button(panel.ui.alignedBox)
    assert node.GetParentTransformNode() is panel.case.nodes["alignment"]
    node.HardenTransform()
    wait_for_tasks()
    assert node.GetParentTransformNode() is panel.case.nodes["alignment"]
    assert not panel.result.edits
    assert_mask_equal(panel, voxels)
    voxels = erase_horn(panel)
    click_button(panel.ui.recomputeButton)
    click_button(panel.ui.alignedBox)
    assert node.GetParentTransformNode() is None
    assert_mask_equal(panel, voxels)


def test_labelmap_on_another_grid_is_resampled_and_left_unchanged(panel):
    from SonoPlaneLib.scene.volumes import getIjkToRas

    voxels, node = erase_horn(panel), get_node(panel)
    indices = np.argwhere(voxels)
    low, high = indices.min(axis=0), indices.max(axis=0) + 1
    fine_voxels = np.kron(voxels[tuple(map(slice, low, high))], np.ones((2, 2, 2), np.uint8))
    fine_to_index = np.diag([0.5, 0.5, 0.5, 1])
    fine_to_index[:3, 3] = low[::-1] - 0.25
    fine_to_ras = getIjkToRas(panel.volumeNode) @ fine_to_index
    label_volume = slicer.util.addVolumeFromArray(fine_voxels, fine_to_ras, "cavity", "vtkMRMLLabelMapVolumeNode")
    node.GetSegmentation().RemoveAllSegments()
    slicer.modules.segmentations.logic().ImportLabelmapToSegmentationNode(label_volume, node)
    segment_id = node.GetSegmentation().GetNthSegmentID(0)
    node.GetSegmentation().GetSegment(segment_id).SetName("Cavity")
    assert_array_equal(panel.logic.recompute(panel.volumeNode).mask.to_array() > 0, voxels)
    spacing = node.GetBinaryLabelmapInternalRepresentation(segment_id).GetSpacing()
    assert_allclose(spacing, np.array(panel.volumeNode.GetSpacing()) / 2)


def test_mask_with_a_surface_as_source_is_read(panel, reference_result):
    voxels, node = read_segment(panel), get_node(panel)
    node.SetSourceRepresentationToClosedSurface()
    node.RemoveBinaryLabelmapRepresentation()
    result = panel.logic.recompute(panel.volumeNode)
    assert result.volumes_ml["cavity"] == pytest.approx(reference_result.volumes_ml["cavity"], rel=0.05)
    click_button(panel.ui.resetButton)
    assert_mask_equal(panel, voxels)


@pytest.mark.parametrize("action", ["empty", "delete"])
def test_missing_segment_gives_no_measurements_until_undo(panel, action, tmp_path):
    original_table, voxels = read_table(panel), read_segment(panel)
    if action == "empty":
        get_node(panel).GetSegmentation().ClearSegment("cavity")
    else:
        get_node(panel).RemoveSegment("cavity")
    click_button(panel.ui.recomputeButton)
    assert "no voxels" in panel.ui.messageLabel.text
    click_button(panel.ui.reportButton, tmp_path / "report.html")
    assert not (tmp_path / "report.html").exists()
    assert not panel.result.biometry.measurements
    click_button(panel.ui.undoButton)
    assert read_table(panel) == original_table
    assert_mask_equal(panel, voxels)


def test_deleted_node_omits_the_measurements_until_undo(panel):
    original_table, voxels = read_table(panel), read_segment(panel)
    slicer.mrmlScene.RemoveNode(get_node(panel))
    wait_for_tasks()
    assert (panel.result.mask, panel.result.biometry.mm) == (None, {})
    assert panel.result.biometry.omitted.keys() >= LENGTH_NAMES
    assert not panel.ui.recomputeButton.enabled
    click_button(panel.ui.undoButton)
    assert read_table(panel) == original_table
    assert_mask_equal(panel, voxels)


def test_user_segments_are_kept_and_not_measured(panel, tmp_path):
    voxels, segmentation = read_segment(panel), get_node(panel).GetSegmentation()
    fibroid_voxels = add_fibroid_segment(panel)
    segmentation.CollapseBinaryLabelmaps()
    segmentation.GetSegment("cavity").SetName("renamed")
    wait_for_tasks()
    assert not panel.result.edits
    assert "Not measured: fibroid" in panel.ui.maskLabel.text
    erase_horn(panel)
    reload_scene(tmp_path / "scene.mrb")
    click_button(panel.ui.resetButton)
    assert_mask_equal(panel, voxels)
    assert_array_equal(read_segment(panel, "fibroid"), fibroid_voxels)
    case = panel.case
    click_button(panel.ui.applyButton)
    assert panel.case is not case
    assert case.nodes.userSegmentNames == ["fibroid"]


def test_mask_is_drawn_in_an_empty_result(empty_panel, editor, reference_result):
    from SonoPlaneLib.scene.node_reader import setLandmarks

    panel, expected = empty_panel, reference_result
    click_button(panel.ui.editMaskButton)
    slicer.util.selectModule.assert_called_once_with("SegmentEditor")
    editor.setSegmentationNode.assert_called_once_with(get_node(panel))
    editor.setSourceVolumeNode.assert_called_once_with(panel.volumeNode)
    editor.setCurrentSegmentID.assert_called_once_with("cavity")
    write_segment(panel, expected.mask.to_array())
    click_button(panel.ui.recomputeButton)
    assert "Place horn_1, horn_2, endometrium_bottom" in panel.ui.messageLabel.text
    points = {name: expected.landmarks[name] + 1 for name in expected.anatomy.required_landmarks}
    panel.case.applyEdit(setLandmarks(panel.case.geometry, points))
    click_button(panel.ui.recomputeButton)
    assert panel.result.biometry.mm == pytest.approx(expected.biometry.mm, abs=0.5)


def test_required_landmarks_alone_give_planes_and_the_detected_mask(app, empty_panel, reference_result):
    from SonoPlaneLib.scene.volumes import RAS_LPS

    panel, expected, red_view = empty_panel, reference_result, app.core.views["Red"]
    coronal = expected.planes["C"].transform(RAS_LPS)
    red_view.node.SetSliceToRASByNTP(*coronal.normal, *coronal.x_axis, *coronal.center, 0)
    click_button(panel.ui.placeButton)
    click_points(red_view, *(expected.landmarks[name] * LPS_RAS_SIGNS for name in expected.anatomy.required_landmarks))
    assert not panel.ui.pickRow.visible
    assert "still to place" not in panel.ui.statusLabel.text
    assert panel.result.biometry.mm["interostial"] == pytest.approx(expected.biometry.mm["interostial"], abs=1)
    assert_mask_equal(panel, panel.result.mask.to_array() > 0)


def test_optional_landmark_is_deleted_and_placed_without_moving_the_planes(app, panel, reference_result):
    expected = reference_result
    assert not panel.ui.deleteLandmarkButton.visible
    select_item(panel.ui.landmarkBox, "wall_bottom")
    click_button(panel.ui.deleteLandmarkButton)
    assert read_table(panel)["wall_bottom"][2] == "omitted"
    assert panel.result.reasons == expected.reasons
    assert panel.result.planes == expected.planes
    assert "wall_bottom" not in panel.logic.recompute(panel.volumeNode).landmarks

    target = panel.result.planes["S"].project_points(expected.landmarks["endometrium_bottom"])
    click_button(panel.ui.placeButton)
    click_points(app.core.views["Red"], target * LPS_RAS_SIGNS)
    assert_allclose(panel.result.landmarks["wall_bottom"], target, atol=0.3)
    assert "wall_bottom" not in read_table(panel)
    assert panel.result.measurements.keys() == LENGTH_NAMES


def test_curved_length_stays_curved_when_an_endpoint_or_its_plane_moves(app, panel, tmp_path):
    red_view, original = app.core.views["Red"], panel.result.biometry.measurements["cavity_length"]
    assert panel.case.nodes["outline.cavity_length"].GetCurveLengthWorld() == pytest.approx(original.mm, rel=1e-4)
    drag_point(red_view, panel.case.nodes["caliper.cavity_length"], 0, to_ras_offset(red_view, -3, 0))
    edited = panel.result.biometry.measurements["cavity_length"]
    assert edited.mm == pytest.approx(original.mm + 3, abs=1)
    assert edited.mm > np.linalg.norm(np.diff(edited.points, axis=0))
    plane_node = panel.case.nodes["plane.S"]
    plane_node.SetCenter(get_world_position(plane_node, 0) + np.array(plane_node.GetNormalWorld()))
    wait_for_tasks()
    reload_scene(tmp_path / "scene.mrb")
    assert panel.result.biometry.mm["cavity_length"] == pytest.approx(edited.mm)
    assert panel.case.nodes["outline.cavity_length"].GetCurveLengthWorld() == pytest.approx(edited.mm, rel=1e-4)


def test_zero_length_is_displayed_saved_and_dragged(app, empty_panel, reference_result, tmp_path):
    panel, biometry = empty_panel, reference_result.biometry
    measurement = biometry.measurements["fundal_indentation"]
    biometry = biometry.replace_measurement(
        "fundal_indentation", replace(measurement, points=measurement.points[[0, 0]])
    )
    add_result(panel, replace(reference_result, biometry=biometry))
    reload_scene(tmp_path / "scene.mrb")
    node, yellow_view = panel.case.nodes["caliper.fundal_indentation"], app.core.views["Yellow"]
    assert (get_label_text(node), panel.result.edits) == ("fundal_indentation 0.0", set())
    drag_point(yellow_view, node, 1, to_ras_offset(yellow_view, 0, -3))
    assert panel.result.biometry.mm["fundal_indentation"] == pytest.approx(3, abs=0.4)


def test_stored_dense_pose_result_is_edited_with_the_shipped_models(empty_panel, uterus_phantom):
    from sonoplane.results.schema import parse_editable_result

    panel, document = empty_panel, json.loads((SCENE_FIXTURE_DIRECTORY / "uterus-format-1.json").read_text())
    result = parse_editable_result(document)
    shift = (result.atlas_to_volume[:3, 3] - uterus_phantom.volume.center) * LPS_RAS_SIGNS
    panel.volumeNode.SetOrigin(*(panel.volumeNode.GetOrigin() + shift))
    add_result(panel, result)
    assert [read_table(panel)[name][0] for name in document["measurements"]] == ["25.0", "8.2"]
    assert not panel.ui.maskRow.visible
    node = panel.case.nodes["landmarks"]
    node.SetNthControlPointPosition(0, *(get_world_position(node, 0) + 0.5))
    wait_for_tasks()
    assert not panel.ui.messageLabel.text
    assert not panel.result.stale_subjects
    assert read_table(panel).keys() == document["measurements"].keys()


def test_recompute_accepts_a_pending_remeasurement(panel):
    plane_node = panel.case.nodes["plane.S"]
    center = get_world_position(plane_node, 0) + np.array(plane_node.GetNormalWorld())
    plane_node.SetCenter(center)
    assert panel.result.stale_subjects
    result = panel.logic.recompute(panel.volumeNode)
    assert_allclose(result.planes["S"].center * LPS_RAS_SIGNS, center, atol=1e-3)
    assert (result.measurements.keys(), result.stale_subjects) == (LENGTH_NAMES, set())


def test_edit_during_batch_processing_invalidates_the_measurements(panel):
    slicer.mrmlScene.StartState(slicer.mrmlScene.BatchProcessState)
    voxels = erase_horn(panel)
    slicer.mrmlScene.EndState(slicer.mrmlScene.BatchProcessState)
    wait_for_tasks()
    assert not read_table(panel).keys() & LENGTH_NAMES
    assert_mask_equal(panel, voxels)


def test_reset_to_a_result_without_a_mask_keeps_user_segments(empty_panel, editor):
    click_button(empty_panel.ui.editMaskButton)
    node, voxels = get_node(empty_panel), add_fibroid_segment(empty_panel)
    click_button(empty_panel.ui.resetButton)
    assert empty_panel.result.mask is None
    assert node.GetScene()
    assert list(node.GetSegmentation().GetSegmentIDs()) == ["fibroid"]
    assert_array_equal(slicer.util.arrayFromSegmentBinaryLabelmap(node, "fibroid", empty_panel.volumeNode) > 0, voxels)


def test_undo_keeps_user_segments_whose_source_is_a_surface(panel):
    node, voxels, fibroid_voxels = get_node(panel), read_segment(panel), add_fibroid_segment(panel)
    node.CreateClosedSurfaceRepresentation()
    node.SetSourceRepresentationToClosedSurface()
    node.RemoveBinaryLabelmapRepresentation()
    node.RemoveSegment("cavity")
    wait_for_tasks()
    click_button(panel.ui.undoButton)
    assert_mask_equal(panel, voxels)
    assert read_segment(panel, "fibroid").sum() == pytest.approx(fibroid_voxels.sum(), rel=0.3)


def test_empty_segmentation_is_saved_and_painted_after_loading(empty_panel, editor, reference_result, tmp_path):
    click_button(empty_panel.ui.editMaskButton)
    reload_scene(tmp_path / "scene.mrb")
    assert empty_panel.result.mask.is_empty
    write_segment(empty_panel, reference_result.mask.to_array())
    wait_for_tasks()
    assert_mask_equal(empty_panel, reference_result.mask.to_array() > 0)


def test_segment_editor_starts_a_new_result_after_manual_edits_of_another_anatomy(empty_panel, editor, uterus_phantom):
    from SonoPlaneLib.scene.node_reader import setLandmarks

    brain_case = empty_panel.ensureEditableCase("fetal-brain")
    brain_case.applyEdit(setLandmarks(brain_case.geometry, {"genu": uterus_phantom.volume.center}))
    click_button(empty_panel.ui.editMaskButton)
    assert empty_panel.ui.messageLabel.text == ""
    assert (empty_panel.result.anatomy.name, list(brain_case.result.landmarks)) == ("uterus", ["genu"])
