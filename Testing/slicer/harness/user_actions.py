"""Simulated user input to the desktop stand-in, and queries of what it displays."""

import os
import time
from pathlib import Path

import numpy as np
import pythonqt
import slicer
from desktop import Desktop
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from widgets import QFileDialog

REPOSITORY_ROOT = Path(__file__).resolve().parents[3]
SCENE_FIXTURE_DIRECTORY = REPOSITORY_ROOT / "Testing" / "fixtures" / "format_1" / "scenes"
# MODULE_DIR names an installed qt-scripted-modules directory, to test the files that users receive.
INSTALL_DIRECTORY = os.environ.get("MODULE_DIR")
MODULE_PATHS = [
    Path(INSTALL_DIRECTORY or REPOSITORY_ROOT / name) / f"{name}.py" for name in ("PlaneLocalizer", "Biometry")
]
LPS_RAS_SIGNS = np.array([-1, -1, 1])  # multiplying by these converts LPS to RAS, and RAS to LPS
TASK_TIMEOUT_SECONDS = 120


def start_desktop(home_directory):
    return Desktop(home_directory, MODULE_PATHS)


def open_panel(module_name):
    slicer.util.selectModule(module_name)
    panel = slicer.util.getModuleWidget(module_name).panel
    panel.ui.reviewSection.collapsed = panel.ui.advancedSection.collapsed = False
    return panel


def wait_for_tasks():
    """Run the event loop until the task queue is empty."""
    from SonoPlaneLib.tasks import getTaskRunner

    deadline = time.monotonic() + TASK_TIMEOUT_SECONDS
    slicer.app.processEvents()
    while getTaskRunner().tasks:
        assert time.monotonic() < deadline
        time.sleep(0.005)
        slicer.app.processEvents()


def press_button(button):
    """Click a button without waiting for the tasks that it starts."""
    assert button.visible and button.enabled, f"{button.objectName} is hidden or disabled"
    native = pythonqt.unwrap(button)
    QTest.mouseClick(
        native, Qt.MouseButton.LeftButton, pos=native.rect().adjusted(0, 0, 20 - native.width(), 0).center()
    )


def click_button(button, *dialog_paths):
    """Click a button, respond to its file dialogs with `dialog_paths`, and wait for its tasks."""
    QFileDialog.queued_paths.extend(dialog_paths)
    press_button(button)
    wait_for_tasks()


def select_item(combo_box, item_data):
    assert combo_box.findData(item_data) >= 0
    combo_box.currentIndex = combo_box.findData(item_data)
    pythonqt.unwrap(combo_box).activated.emit(combo_box.currentIndex)


def enter_text(line_edit, text):
    line_edit.text = text
    QTest.keyClick(pythonqt.unwrap(line_edit), Qt.Key.Key_Return)


def press_shortcut(app, key, modifier=Qt.KeyboardModifier.AltModifier):
    app.window.activateWindow()
    slicer.app.processEvents()
    QTest.keyClick(app.window, key, modifier)
    QTest.qWait(150)  # a button's shortcut clicks it after a short animation
    wait_for_tasks()


def click_points(view, *points_ras):
    for point in points_ras:
        view.click(list(point))
        slicer.app.processEvents()
    wait_for_tasks()


def get_world_position(node, index):
    return np.array(node.GetNthControlPointPositionWorld(index))


def get_label_text(node):
    return "".join(node.GetNthControlPointLabel(index) for index in range(node.GetNumberOfControlPoints()))


def to_ras_offset(view, right_mm, up_mm):
    """Convert an offset along the screen axes of `view` to RAS millimetres."""
    return slicer.util.arrayFromVTKMatrix(view.node.GetSliceToRAS())[:3, :2] @ [right_mm, up_mm]


def drag_point(view, node, index, offset_ras):
    """Drag a control point by `offset_ras`, and return the world position at which it was released."""
    start = get_world_position(node, index)
    view.drag(list(start), list(start + offset_ras))
    return start + offset_ras


def read_table(panel):
    """Return the panel's table as {name: [value, centile, note]}."""
    table = panel.ui.table
    rows = [[table.item(row, column).text() for column in range(4)] for row in range(table.rowCount)]
    return {row[0]: row[1:] for row in rows}


def list_result_node_names():
    """Return the sorted names of the scene's markups, table, transform and segmentation nodes."""
    class_names = ("vtkMRMLMarkupsNode", "vtkMRMLTableNode", "vtkMRMLTransformNode", "vtkMRMLSegmentationNode")
    nodes = [node for class_name in class_names for node in slicer.util.getNodesByClass(class_name)]
    return sorted(node.GetName() for node in nodes if not node.GetHideFromEditors())


def add_scan(panel, scan, name):
    """Add a `Volume` or an `Image` to the scene, and select it in `panel`."""
    from SonoPlaneLib.scene.scans import addScan

    panel.selectVolume(addScan(scan, name))
    panel.refresh()


def add_result(panel, result):
    """Add `result` to the selected volume as Apply does, without running the networks."""
    from SonoPlaneLib.scene.case_registry import getCaseRegistry

    getCaseRegistry().addResult(panel.volumeNode, result)
    panel.selectVolume(panel.volumeNode)
    panel.refresh()


def read_segment(panel, segment_id="cavity"):
    """Return a segment on the volume's grid, as Slicer's export gives it."""
    node = panel.case.nodes["segmentation"]
    return slicer.util.arrayFromSegmentBinaryLabelmap(node, segment_id, panel.volumeNode) > 0


def write_segment(panel, voxels, segment_id="cavity"):
    """Replace a segment's voxels without running the event loop."""
    node = panel.case.nodes["segmentation"]
    slicer.util.updateSegmentBinaryLabelmapFromArray(voxels.astype(np.uint8), node, segment_id, panel.volumeNode)


def erase_horn(panel, radius_mm=7):
    """Erase the cavity within `radius_mm` of `horn_1`, and return the remaining voxels."""
    voxels, result = read_segment(panel), panel.case.result
    indices, matrix = np.argwhere(voxels), result.mask.index_to_world
    distances_mm = np.linalg.norm(
        indices[:, ::-1] @ matrix[:3, :3].T + matrix[:3, 3] - result.landmarks["horn_1"], axis=1
    )
    voxels[tuple(indices[distances_mm < radius_mm].T)] = False
    write_segment(panel, voxels)
    return voxels


def reload_scene(path):
    """Save the scene to `path`, close it and load it again."""
    assert slicer.util.saveScene(str(path))
    slicer.mrmlScene.Clear(0)
    slicer.util.loadScene(str(path))
    wait_for_tasks()
