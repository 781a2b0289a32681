import json

import numpy as np
import pytest
import slicer
from numpy.testing import assert_allclose
from PySide6.QtCore import Qt
from user_actions import (
    LPS_RAS_SIGNS,
    click_button,
    click_points,
    drag_point,
    enter_text,
    get_label_text,
    get_world_position,
    list_result_node_names,
    open_panel,
    press_shortcut,
    read_table,
    reload_scene,
    select_item,
    to_ras_offset,
    wait_for_tasks,
)


def get_view_normal(view):
    return slicer.util.arrayFromVTKMatrix(view.node.GetSliceToRAS())[:3, 2]


def compute_angle_deg(first, second):
    return np.degrees(np.arccos(min(1, abs(np.dot(first, second)))))


def test_real_head_is_located_edited_saved_and_edited_again(app, shared_data, tmp_path):
    import sonoplane

    path, panel, red_view = shared_data / "heads_3d" / "23w.nrrd", open_panel("PlaneLocalizer"), app.core.views["Red"]
    assert not panel.ui.applyButton.enabled
    click_button(panel.ui.loadButton, path)
    click_button(panel.ui.applyButton)
    expected = sonoplane.locate(path)
    assert read_table(panel)["HC"][0] == f"{expected.measurements['HC'].mm:.1f}"
    assert (
        compute_angle_deg(
            get_view_normal(red_view) * LPS_RAS_SIGNS,
            json.loads(path.with_suffix(".json").read_text())["planes"]["TT"]["normal"],
        )
        < 12
    )

    target = drag_point(
        app.core.views["Yellow"], panel.case.nodes["landmarks"], 2, to_ras_offset(app.core.views["Yellow"], 0, 4)
    )
    wait_for_tasks()
    assert_allclose(panel.case.result.landmarks["vermis"] * LPS_RAS_SIGNS, target, atol=0.3)
    drag_point(red_view, panel.case.nodes["caliper.BPD"], 1, to_ras_offset(red_view, 1, 2))
    original, status = read_table(panel), panel.ui.statusLabel.text
    assert original["BPD"][2] == "manual, on TT"

    reload_scene(tmp_path / "scene.mrb")
    assert (read_table(panel), panel.ui.statusLabel.text) == (original, status)
    assert len(slicer.util.getSubjectHierarchyItemChildren(panel.case.nodes.hierarchyItemId)) == len(
        list_result_node_names()
    )
    assert not panel.ui.undoButton.enabled
    caliper = panel.case.nodes["caliper.BPD"]
    drag_point(red_view, caliper, 1, (get_world_position(caliper, 1) - get_world_position(caliper, 0)) * 0.1)
    assert float(read_table(panel)["BPD"][0]) == pytest.approx(1.1 * float(original["BPD"][0]), abs=0.4)
    click_button(panel.ui.undoButton)
    assert read_table(panel) == original
    click_button(panel.ui.resetButton)
    assert read_table(panel)["BPD"][0] == f"{expected.measurements['BPD'].mm:.1f}"


def test_apply_groups_the_nodes_and_orients_the_views(app, localizer):
    enter_text(localizer.ui.ageEdit, "22+0")
    click_button(localizer.ui.applyButton)
    result, hierarchy = localizer.case.result, slicer.mrmlScene.GetSubjectHierarchyNode()
    names = ["Landmarks", "Alignment", "Measurements", "TT", "TV", "TC", "MSP", "HC handles", *result.measurements]
    children = slicer.util.getSubjectHierarchyItemChildren(localizer.case.nodes.hierarchyItemId)
    assert sorted(hierarchy.GetItemName(item) for item in children) == list_result_node_names() == sorted(names)
    for view, name in (("Red", "TT"), ("Green", "TC"), ("Yellow", "MSP")):
        frame = slicer.util.arrayFromVTKMatrix(app.core.views[view].node.GetSliceToRAS())
        assert_allclose(frame[:3] * LPS_RAS_SIGNS[:, None], result.planes[name].to_frame()[:3], atol=1e-6)
    click_button(localizer.resultSection.planeButtons["TV"])
    assert_allclose(get_view_normal(app.core.views["Red"]) * LPS_RAS_SIGNS, result.planes["TV"].normal, atol=1e-6)
    assert "HC" in result.biometry.centiles
    assert read_table(localizer)["HC"][1] != "\N{EN DASH}"
    assert float(slicer.util.getNode("Measurements").GetCellText(0, 1)) == round(result.measurements["HC"].mm, 2)
    assert slicer.util.getNode("BPD").GetLineLengthWorld() == pytest.approx(result.measurements["BPD"].mm)
    assert slicer.util.getNode("HC").GetCurveLengthWorld() == pytest.approx(result.measurements["HC"].mm, rel=2e-3)

    enter_text(localizer.ui.ageEdit, "22.3")
    assert "'22.3': expected the format" in localizer.ui.messageLabel.text
    assert read_table(localizer)["HC"][1] == "\N{EN DASH}"


def test_dragged_landmark_moves_the_planes_and_triggers_remeasurement(app, located_panel, phantom):
    import sonoplane

    yellow_view, original = app.core.views["Yellow"], read_table(located_panel)
    normal = get_view_normal(app.core.views["Red"])
    drag_point(yellow_view, located_panel.case.nodes["landmarks"], 0, to_ras_offset(yellow_view, 0, 3))
    assert compute_angle_deg(normal, get_view_normal(app.core.views["Red"])) > 1.5
    assert read_table(located_panel) == {}, "a moved plane has no automatic measurements"
    assert "Needs review" in located_panel.ui.statusLabel.text
    wait_for_tasks()
    result = located_panel.case.result
    expected = sonoplane.locate(phantom.volume, landmarks=result.landmarks)
    assert result.reasons == expected.reasons
    for name, plane in expected.planes.items():
        assert_allclose(
            np.array(located_panel.case.nodes[f"plane.{name}"].GetNormalWorld()) * LPS_RAS_SIGNS,
            plane.normal,
            atol=1e-5,
        )
    assert result.biometry.mm["HC"] == pytest.approx(expected.biometry.mm["HC"], rel=5e-3)

    press_shortcut(app, Qt.Key.Key_Z, Qt.KeyboardModifier.ControlModifier)
    assert read_table(located_panel) == original
    assert not located_panel.case.history, "the whole drag is a single undo step"
    assert_allclose(get_view_normal(app.core.views["Red"]), normal, atol=1e-6)


def test_landmarks_are_placed_in_an_empty_result_with_hints(app, localizer, phantom):
    from sonoplane.core.label_parsing import parse_plane
    from SonoPlaneLib.scene.volumes import RAS_LPS

    red_view, midline = (
        app.core.views["Red"],
        parse_plane(phantom.ground_truth["planes"]["MSP"], "MSP").transform(RAS_LPS),
    )
    red_view.node.SetSliceToRASByNTP(*midline.normal, *midline.x_axis, *midline.center, 0)
    enter_text(localizer.ui.ageEdit, "22w")
    click_button(localizer.ui.placeButton)
    for name, point in phantom.ground_truth["landmarks"].items():
        assert localizer.anatomy.hints[name] in localizer.ui.pickLabel.text
        click_points(red_view, np.array(point) * LPS_RAS_SIGNS)
    assert not localizer.ui.pickRow.visible
    result = localizer.case.result
    assert compute_angle_deg(result.planes["TT"].normal, phantom.ground_truth["planes"]["TT"]["normal"]) < 10
    assert result.biometry.mm["HC"] == pytest.approx(phantom.ground_truth["measurements"]["HC"]["mm"], rel=0.06)
    assert "HC" in result.biometry.centiles
    assert result.to_dict()["scale_source"] == phantom.volume.scale_source
    assert "SonoPlane clicks" not in list_result_node_names()


def test_plane_is_dragged_refined_and_set_from_a_search_step(app, located_panel, phantom):
    import sonoplane

    ui, yellow_view, node = located_panel.ui, app.core.views["Yellow"], located_panel.case.nodes["plane.TT"]
    click_button(ui.moveButton)
    start = located_panel.result.planes["TT"]
    drag_point(yellow_view, node, 0, 5 * start.normal * LPS_RAS_SIGNS)
    dragged_plane = located_panel.result.planes["TT"]
    assert start.compute_signed_distance(dragged_plane.center) == pytest.approx(5, abs=0.5)
    click_button(ui.refineButton)
    expected = sonoplane.refine(phantom.volume, "TT", dragged_plane.to_dict()).searches["TT"]
    assert_allclose(np.array(node.GetCenterWorld()) * LPS_RAS_SIGNS, expected.plane.center, atol=1e-3)
    assert (ui.stepSlider.value, ui.stepSlider.maximum) == (expected.chosen_index, len(expected.planes) - 1)
    assert f"chose step {expected.chosen_index}" in ui.stepLabel.text
    assert "HC" in read_table(located_panel)

    step = next(
        index
        for index, plane in enumerate(expected.planes)
        if not np.allclose(plane.to_frame(), expected.plane.to_frame())
    )
    ui.stepSlider.value = step
    assert_allclose(get_view_normal(app.core.views["Red"]) * LPS_RAS_SIGNS, expected.planes[step].normal, atol=1e-5)
    assert_allclose(np.array(node.GetCenterWorld()) * LPS_RAS_SIGNS, expected.plane.center, atol=1e-3)
    click_button(ui.keepButton)
    assert_allclose(np.array(node.GetCenterWorld()) * LPS_RAS_SIGNS, expected.planes[step].center, atol=1e-3)
    assert not ui.keepButton.enabled

    drag_point(yellow_view, located_panel.case.nodes["landmarks"], 2, to_ras_offset(yellow_view, 0, 3))
    assert_allclose(np.array(node.GetCenterWorld()) * LPS_RAS_SIGNS, expected.planes[step].center, atol=1e-3)


def test_plane_rotation_by_its_handle_is_a_single_undo_step(app, located_panel):
    yellow_view, node, start = (
        app.core.views["Yellow"],
        located_panel.case.nodes["plane.TT"],
        located_panel.result.planes["TT"],
    )
    click_button(located_panel.ui.moveButton)
    ring_radius_mm = (
        76 * yellow_view.node.GetFieldOfView()[0] / yellow_view.node.GetDimensions()[0]
    )  # the rotation handle has a radius of 76 pixels
    drag_positions = [
        get_world_position(node, 0)
        + to_ras_offset(yellow_view, ring_radius_mm * np.cos(angle), ring_radius_mm * np.sin(angle))
        for angle in np.radians([-50, -35])
    ]
    yellow_view.drag(*map(list, drag_positions))
    assert compute_angle_deg(located_panel.result.planes["TT"].normal, start.normal) == pytest.approx(15, abs=2)
    assert_allclose(
        get_view_normal(app.core.views["Red"]) * LPS_RAS_SIGNS, located_panel.result.planes["TT"].normal, atol=1e-6
    )
    assert len(located_panel.case.history) == 1


def test_landmark_near_the_slice_is_draggable(app, located_panel):
    yellow_view, node = app.core.views["Yellow"], located_panel.case.nodes["landmarks"]
    yellow_view.logic.SetSliceOffset(yellow_view.logic.GetSliceOffset() + 1.5)
    start = get_world_position(node, 0)
    drag_point(yellow_view, node, 0, to_ras_offset(yellow_view, 0, 4))
    assert (get_world_position(node, 0) - start) @ to_ras_offset(yellow_view, 0, 1) == pytest.approx(4, abs=0.3)


def test_loaded_scene_tracks_edits_without_an_open_panel(app, located_panel, tmp_path):
    located_panel.deactivate()
    reload_scene(tmp_path / "scene.mrb")
    red_view, line = app.core.views["Red"], slicer.util.getNode("BPD")
    drag_point(red_view, line, 0, to_ras_offset(red_view, 0, -4))
    assert get_label_text(line) == f"BPD {line.GetLineLengthWorld():.1f}"
    assert located_panel.case.result.edits == {"caliper.BPD"}
    located_panel.activate()


def test_rgb_volume_is_converted_on_a_copy(localizer, phantom, phantom_result):
    from SonoPlaneLib.scene.volumes import getIjkToRas

    rgb_voxels = np.stack([phantom.volume.voxels] * 3, axis=-1)
    node = slicer.util.addVolumeFromArray(
        rgb_voxels, getIjkToRas(localizer.volumeNode), nodeClassName="vtkMRMLVectorVolumeNode"
    )
    localizer.selectVolume(node)
    click_button(localizer.ui.applyButton)
    assert localizer.case.result.biometry.mm == pytest.approx(phantom_result.biometry.mm, abs=0.01)
    assert slicer.util.arrayFromVolume(node).shape == rgb_voxels.shape


def test_refine_starts_from_the_red_view_without_apply(app, localizer, phantom):
    expected = phantom.ground_truth["planes"]["TC"]
    normal, center = np.array(expected["normal"]) * LPS_RAS_SIGNS, np.array(expected["center"]) * LPS_RAS_SIGNS
    app.core.views["Red"].node.SetSliceToRASByNTP(*normal, *np.cross(normal, [1, 2, 3]), *(center + 2 * normal), 0)
    select_item(localizer.ui.planeBox, "TC")
    click_button(localizer.ui.refineButton)
    result = localizer.case.result
    assert list(result.planes) == ["TC"]
    assert compute_angle_deg(result.planes["TC"].normal, expected["normal"]) < 20
    assert {*result.measurements, *result.biometry.omitted} == {"FTD", "TCD", "CM"}


def test_manual_caliper_moves_with_its_plane_and_needs_review(app, located_panel):
    red_view, yellow_view = app.core.views["Red"], app.core.views["Yellow"]
    drag_point(red_view, located_panel.case.nodes["caliper.BPD"], 0, to_ras_offset(red_view, 0, 2))
    length = read_table(located_panel)["BPD"][0]
    drag_point(yellow_view, located_panel.case.nodes["landmarks"], 0, to_ras_offset(yellow_view, 0, 3))
    wait_for_tasks()
    assert read_table(located_panel)["BPD"][::2] == [length, "review, on TT"]
    assert "The TT plane moved after BPD was placed" in located_panel.ui.statusLabel.text


def test_apply_keeps_an_edited_result_and_replaces_an_unedited_result(app, located_panel):
    red_view, first, node_count = app.core.views["Red"], located_panel.case, len(list_result_node_names())
    click_button(located_panel.ui.applyButton)
    assert located_panel.case is first
    assert len(list_result_node_names()) == node_count
    drag_point(red_view, first.nodes["caliper.OFD"], 0, to_ras_offset(red_view, 3, 0))
    edited_table = read_table(located_panel)
    click_button(located_panel.ui.applyButton)
    assert read_table(located_panel) != edited_table
    select_item(located_panel.ui.caseBox, first.name)
    assert read_table(located_panel) == edited_table


@pytest.mark.parametrize(
    ("position_type", "expected_message"), [("between", "collinear"), ("outside", "outside the scan")]
)
def test_invalid_landmark_position_is_reverted(located_panel, position_type, expected_message):
    node = located_panel.case.nodes["landmarks"]
    original = get_world_position(node, 1)
    node.SetNthControlPointPosition(
        1,
        *(
            (get_world_position(node, 0) + get_world_position(node, 2)) / 2
            if position_type == "between"
            else original + 500
        ),
    )
    assert expected_message in located_panel.ui.messageLabel.text
    assert_allclose(get_world_position(node, 1), original, atol=1e-4)
    assert not located_panel.case.result.edits


def test_node_deletion_is_an_edit_and_branch_deletion_removes_the_case(located_panel):
    slicer.mrmlScene.RemoveNode(slicer.util.getNode("BPD"))
    wait_for_tasks()
    assert "BPD" not in read_table(located_panel)
    click_button(located_panel.ui.undoButton)
    assert "BPD" in read_table(located_panel)
    outer_transform = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode", "Outer")
    located_panel.volumeNode.SetAndObserveTransformNodeID(outer_transform.GetID())
    click_button(located_panel.ui.alignedBox)
    slicer.mrmlScene.GetSubjectHierarchyNode().RemoveItem(located_panel.case.nodes.hierarchyItemId)
    wait_for_tasks()
    assert (located_panel.case, list_result_node_names(), located_panel.volumeNode.GetParentTransformNode()) == (
        None,
        ["Outer"],
        outer_transform,
    )


def test_unit_spacing_gives_no_millimetres_until_it_is_set(localizer, phantom_result):
    spacing_mm = localizer.volumeNode.GetSpacing()
    localizer.volumeNode.SetSpacing(1, 1, 1)
    click_button(localizer.ui.applyButton)
    assert read_table(localizer)["HC"][0] == "no scale"
    assert not slicer.util.getNode("BPD").GetMeasurement("length").GetEnabled()
    for box, value in zip(
        (localizer.ui.spacingIBox, localizer.ui.spacingJBox, localizer.ui.spacingKBox), spacing_mm, strict=True
    ):
        box.value = value
    click_button(localizer.ui.spacingButton)
    assert float(read_table(localizer)["HC"][0]) == pytest.approx(phantom_result.biometry.mm["HC"], abs=0.1)


def test_changed_spacing_invalidates_the_result(located_panel):
    located_panel.volumeNode.SetSpacing(*(2 * np.array(located_panel.volumeNode.GetSpacing())))
    assert read_table(located_panel) == {}
    assert "has changed" in located_panel.ui.statusLabel.text


def test_report_contains_the_edits_and_no_node_name(app, located_panel, tmp_path):
    red_view = app.core.views["Red"]
    located_panel.volumeNode.SetName("Doe^Jane")
    drag_point(red_view, located_panel.case.nodes["caliper.BPD"], 0, to_ras_offset(red_view, 0, 5))
    click_button(located_panel.ui.reportButton, tmp_path / "report.html")
    html = (tmp_path / "report.html").read_text()
    assert f"<td>{read_table(located_panel)['BPD'][0]}</td>" in html
    assert "corrected by a person" in html
    assert "Doe^Jane" not in html


def test_simulated_only_models_give_review_for_detected_and_manual_landmarks(app, tmp_path):
    from sonoplane.simulation.phantom import simulate_demo_phantom

    anatomy, name = "fetal-abdomen", "AC"
    panel, ground_truth = open_panel("PlaneLocalizer"), simulate_demo_phantom(anatomy).ground_truth
    select_item(panel.ui.anatomyBox, anatomy)
    click_button(panel.ui.sampleButton)
    click_button(panel.ui.applyButton)
    assert "simulated scans alone" in panel.ui.statusLabel.text
    assert float(read_table(panel)[name][0]) == pytest.approx(ground_truth["measurements"][name]["mm"], rel=0.07)

    for index, point in enumerate(ground_truth["landmarks"].values()):
        panel.case.nodes["landmarks"].SetNthControlPointPosition(index, *(point * LPS_RAS_SIGNS))
    wait_for_tasks()
    reload_scene(tmp_path / "scene.mrb")
    assert panel.case.result.status == "review"
    assert "atlas made from simulated scans alone" in panel.ui.statusLabel.text
    assert float(read_table(panel)[name][0]) == pytest.approx(ground_truth["measurements"][name]["mm"], rel=0.07)


def test_logic_refines_and_measures_a_plane(localizer, phantom):
    expected = phantom.ground_truth["planes"]["TT"]
    result = localizer.logic.refine(localizer.volumeNode, "TT", expected)
    assert (list(result.planes), result.stale_subjects) == (["TT"], set())
    assert compute_angle_deg(result.planes["TT"].normal, expected["normal"]) < 20
    assert result.biometry.mm["HC"] == pytest.approx(phantom.ground_truth["measurements"]["HC"]["mm"], rel=0.06)
