"""Slicer and the command line agree, for any storage order and parent transform of the scan."""

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
import vtk
from numpy.testing import assert_allclose
from user_actions import (
    LPS_RAS_SIGNS,
    click_button,
    drag_point,
    get_world_position,
    list_result_node_names,
    read_table,
    to_ras_offset,
    wait_for_tasks,
)


def add_linear_transform(rotation_vector, translation, parent=None, scale=1.0):
    from sonoplane.core.geometry import build_affine, build_rotation

    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    slicer.util.updateTransformMatrixFromArray(node, build_affine(scale * build_rotation(rotation_vector), translation))
    node.SetAndObserveTransformNodeID(parent and parent.GetID())
    return node


def test_left_handed_oblique_volume_under_nested_transforms(phantom, tmp_path):
    import sonoplane
    from PlaneLocalizer import PlaneLocalizerLogic
    from sonoplane.core.plane_errors import compute_angle_deg
    from SonoPlaneLib.scene.volumes import RAS_LPS

    image = sitk.PermuteAxes(phantom.volume.to_image(), [1, 0, 2])
    assert np.linalg.det(np.reshape(image.GetDirection(), (3, 3))) < 0
    sitk.WriteImage(image, str(tmp_path / "mirrored.nrrd"))
    volume_node = slicer.util.loadVolume(str(tmp_path / "mirrored.nrrd"))
    inner_transform = add_linear_transform(
        [0.5, 0.1, -0.3], [40, 0, 0], add_linear_transform([0, 1, 0.2], [-7, 12, 30])
    )
    volume_node.SetAndObserveTransformNodeID(inner_transform.GetID())

    result, expected = PlaneLocalizerLogic().locate(volume_node), sonoplane.locate(tmp_path / "mirrored.nrrd")
    assert type(result) is type(expected)
    to_world = slicer.util.arrayFromTransformMatrix(inner_transform, toWorld=True) @ RAS_LPS
    for name, plane in expected.planes.items():
        node, world_plane = slicer.util.getNode(name), plane.transform(to_world)
        assert (
            compute_angle_deg(result.planes[name], plane) < 0.2
        )  # Slicer reverses the slices, so blocks of voxels differ
        assert_allclose(node.GetNormalWorld(), world_plane.normal, atol=4e-3)
        assert_allclose(node.GetCenterWorld(), world_plane.center, atol=0.2)
    assert result.biometry.mm == pytest.approx(expected.biometry.mm, abs=0.2)
    assert slicer.util.getNode("BPD").GetLineLengthWorld() == pytest.approx(result.biometry.mm["BPD"], abs=0.001)
    assert volume_node.GetParentTransformNode() is inner_transform


def test_alignment_preserves_lengths_and_restores_the_original_transform(app, located_panel):
    outer_transform, original = add_linear_transform([0.3, 0, 1], [40, 0, 0]), read_table(located_panel)
    located_panel.volumeNode.SetAndObserveTransformNodeID(outer_transform.GetID())
    click_button(located_panel.ui.alignedBox)
    assert_allclose(np.abs(slicer.util.getNode("MSP").GetNormalWorld()), [1, 0, 0], atol=0.15)
    assert slicer.util.getNode("BPD").GetLineLengthWorld() == pytest.approx(float(original["BPD"][0]), abs=0.05)
    assert (read_table(located_panel), located_panel.case.result.edits) == (original, set())

    yellow_view, alignment = app.core.views["Yellow"], slicer.util.getNode("Alignment")
    previous_matrix = slicer.util.arrayFromTransformMatrix(alignment)
    target = drag_point(yellow_view, located_panel.case.nodes["landmarks"], 0, to_ras_offset(yellow_view, 0, 3))
    assert_allclose(
        (previous_matrix @ [*located_panel.result.landmarks["genu"] * LPS_RAS_SIGNS, 1])[:3], target, atol=0.3
    )
    assert not np.allclose(slicer.util.arrayFromTransformMatrix(alignment), previous_matrix, atol=0.01)
    click_button(located_panel.ui.alignedBox)
    assert located_panel.volumeNode.GetParentTransformNode() is outer_transform
    assert slicer.util.getNode("Landmarks").GetParentTransformNode() is outer_transform


def add_warp_transform():
    node, spline = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTransformNode"), vtk.vtkThinPlateSplineTransform()
    source, target = vtk.vtkPoints(), vtk.vtkPoints()
    for corner in np.ndindex(2, 2, 2):
        source.InsertNextPoint(50 * np.array(corner))
        target.InsertNextPoint(50 * np.array(corner) + 9 * all(corner))
    spline.SetSourceLandmarks(source)
    spline.SetTargetLandmarks(target)
    node.SetAndObserveTransformToParent(spline)
    return node


@pytest.mark.parametrize(
    ("add_transform", "expected_message"),
    [(add_warp_transform, "warp"), (lambda: add_linear_transform([0, 0, 1], [0, 0, 0], scale=1.1), "scales")],
)
def test_non_rigid_transform_is_rejected(located_panel, add_transform, expected_message):
    original = read_table(located_panel)
    located_panel.volumeNode.SetAndObserveTransformNodeID(
        add_linear_transform([1, 0, 0], [0, 0, 0], add_transform()).GetID()
    )
    assert read_table(located_panel) == {}
    nodes = list_result_node_names()
    click_button(located_panel.ui.applyButton)
    assert expected_message in located_panel.ui.messageLabel.text
    assert list_result_node_names() == nodes
    located_panel.volumeNode.SetAndObserveTransformNodeID(None)
    assert read_table(located_panel) == original


def test_deleting_the_volume_transform_is_not_an_edit(located_panel):
    outer_transform, original = add_linear_transform([0, 0, 0.1], [2, 0, 0]), located_panel.case.result
    located_panel.volumeNode.SetAndObserveTransformNodeID(outer_transform.GetID())
    slicer.mrmlScene.RemoveNode(outer_transform)
    wait_for_tasks()
    assert located_panel.case.result is original
    assert_allclose(
        get_world_position(slicer.util.getNode("BPD"), 0) * LPS_RAS_SIGNS,
        original.biometry.measurements["BPD"].points[0],
    )


def test_hardening_a_caliper_is_not_an_edit(located_panel):
    located_panel.volumeNode.SetAndObserveTransformNodeID(add_linear_transform([0, 0, 0.1], [2, 0, 0]).GetID())
    node, original = slicer.util.getNode("BPD"), located_panel.case.result
    original_position = get_world_position(node, 0)
    node.HardenTransform()
    wait_for_tasks()
    assert located_panel.case.result is original
    assert_allclose(get_world_position(node, 0), original_position, atol=1e-4)


def test_exported_volume_files_load_at_the_correct_positions(phantom_result, phantom, phantom_file, tmp_path):
    from sonoplane.export.volume_files import write_volume_files

    result = phantom_result
    write_volume_files(result, phantom.volume, phantom_file, tmp_path)
    for name in ("planes", "landmarks", "calipers"):
        slicer.util.loadMarkups(str(tmp_path / f"{name}.mrk.json"))
    for name, plane in result.planes.items():
        node, axes = slicer.util.getNode(name), np.zeros((3, 3))
        node.GetAxesWorld(*axes)
        assert_allclose(np.array(node.GetCenterWorld()) * LPS_RAS_SIGNS, plane.center, atol=1e-3)
        assert_allclose(axes * LPS_RAS_SIGNS, plane.to_frame()[:3, :3].T, atol=1e-5)
        assert node.GetSize()[0] == pytest.approx(2.6 * result.scale_factor * result.anatomy.radius_mm, rel=0.2)
    landmarks = slicer.util.getNode("landmarks")
    assert [landmarks.GetNthControlPointLabel(index) for index in range(3)] == list(result.landmarks)
    assert_allclose(slicer.util.array("landmarks") * LPS_RAS_SIGNS, list(result.landmarks.values()), atol=1e-3)
    assert slicer.util.getNode("BPD").GetLineLengthWorld() == pytest.approx(result.biometry.mm["BPD"], abs=0.01)
    assert slicer.util.getNode("HC").GetCurveLengthWorld() == pytest.approx(result.biometry.mm["HC"], rel=2e-3)

    alignment = slicer.util.loadTransform(str(tmp_path / "alignment.tfm"))
    landmarks.SetAndObserveTransformNodeID(alignment.GetID())
    aligned = slicer.util.arrayFromMarkupsControlPoints(landmarks, world=True) * LPS_RAS_SIGNS
    assert_allclose(aligned, result.scale_factor * result.anatomy.points, atol=3)
    assert np.linalg.det(slicer.util.arrayFromTransformMatrix(alignment)) == pytest.approx(1)


def test_exported_image_files_load_at_the_correct_positions(phantom_image, tmp_path):
    import sonoplane
    from sonoplane.export.image_files import write_image_files

    result = sonoplane.measure(phantom_image)
    write_image_files(result, tmp_path)
    slicer.util.loadMarkups(str(tmp_path / "calipers.mrk.json"))
    line, bounds = slicer.util.getNode("BPD"), np.zeros(6)
    assert line.GetLineLengthWorld() == pytest.approx(result.biometry.mm["BPD"], abs=0.01)
    slicer.util.loadVolume(str(tmp_path / "anatomy.nrrd")).GetRASBounds(bounds)
    assert_allclose(
        (get_world_position(line, 0) + get_world_position(line, 1)) / 2, bounds.reshape(3, 2).mean(axis=1), atol=1.5
    )
