"""Markups nodes for landmarks, planes and calipers. Positions are RAS, under the node's parent transform."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import slicer

from sonoplane.core.geometry import Plane

LANDMARK_COLOR = (1.0, 0.54, 0.8)
LINE_THICKNESS = 0.22  # relative to the glyph size


def createNode(markupType: str, name: str) -> Any:
    """Add a `vtkMRMLMarkups<markupType>Node`. Its measurements are disabled: Slicer labels every unit as mm."""
    node = slicer.mrmlScene.AddNewNodeByClass(f"vtkMRMLMarkups{markupType}Node", name)
    node.CreateDefaultDisplayNodes()
    for index in range(node.GetNumberOfMeasurements()):
        node.GetNthMeasurement(index).SetEnabled(False)
    display = node.GetDisplayNode()
    with slicer.util.NodeModify(display):
        display.SetPropertiesLabelVisibility(False)
        display.SetPointLabelsVisibility(markupType in ("Fiducial", "Line"))
        display.SetTextScale(3.4)
        display.SetGlyphScale(1.8)
        display.SetLineThickness(LINE_THICKNESS)
        display.SetHandlesInteractive(False)
        display.SetSelectedColor(LANDMARK_COLOR)
        if markupType == "Plane":
            display.SetFillOpacity(0.1)
            display.SetOutlineOpacity(0.8)
            display.SetNormalVisibility(False)
            display.SetScaleHandleVisibility(False)
            display.SetRotationHandleVisibility(True)
            display.SetTranslationHandleVisibility(True)
    return node


def createLandmarksNode() -> Any:
    """Add a point list that is projected onto the slices, since a refined plane may not contain its landmarks."""
    node = createNode("Fiducial", "Landmarks")
    node.GetDisplayNode().SetSliceProjection(True)
    node.GetDisplayNode().SetSliceProjectionOutlinedBehindSlicePlane(True)
    return node


def createPolylineNode(name: str) -> Any:
    """Add an open curve with straight segments, for the path of a curved length."""
    node = createNode("Curve", name)
    node.SetCurveTypeToLinear()
    node.GetDisplayNode().SetSliceProjection(True)
    return node


def isMarkupsNode(node: Any) -> bool:
    """Return whether `node` is a markups node of any type."""
    return bool(node.IsA("vtkMRMLMarkupsNode"))


def setCurved(node: Any, isCurved: bool) -> None:
    """Display only the endpoints of a curved length's line, projected onto the slice since they may lie off it."""
    display = node.GetDisplayNode()
    display.SetLineThickness(0 if isCurved else LINE_THICKNESS)
    display.SetSliceProjection(isCurved)


def readPoints(node: Any) -> dict[int, np.ndarray]:
    """Return the positions of the defined control points, by index."""
    return {
        index: np.array(node.GetNthControlPointPosition(index))
        for index in range(node.GetNumberOfControlPoints())
        if node.GetNthControlPointPositionStatus(index) == node.PositionDefined
    }


def writePoints(node: Any, points: Mapping[int, np.ndarray], labels: Sequence[str]) -> None:
    """Write a fixed number of control points, one per label. An index that `points` lacks is left undefined."""
    with slicer.util.NodeModify(node):
        if node.GetNumberOfControlPoints() != len(labels):
            node.SetFixedNumberOfControlPoints(False)
            node.RemoveAllControlPoints()
            for _ in labels:
                node.AddControlPoint(0.0, 0.0, 0.0)
        node.SetFixedNumberOfControlPoints(True)
        for index, label in enumerate(labels):
            node.SetNthControlPointLabel(index, label)
            if index in points:
                node.SetNthControlPointPosition(index, *points[index])
            else:
                node.UnsetNthControlPointPosition(index)


def writeCaliper(node: Any, points: np.ndarray, color: Sequence[float], label: str = "", labelIndex: int = 0) -> None:
    """Write the endpoints of a line or the handles of an ellipse, shape (n, 3), with `label` at `labelIndex`."""
    labels = [label if index == labelIndex else "" for index in range(len(points))]
    writePoints(node, dict(enumerate(points)), labels)
    node.GetDisplayNode().SetSelectedColor(color)


def writeContour(node: Any, points: np.ndarray, color: Sequence[float]) -> None:
    """Write a curve, shape (n, 3). It is locked, or it would capture the mouse at the caliper endpoints on it."""
    with slicer.util.NodeModify(node):
        writeCaliper(node, points, color)
        node.SetLocked(True)
        for index in range(len(points)):
            node.SetNthControlPointVisibility(index, False)


def readPlane(node: Any) -> Plane | None:
    """Return the plane of a plane node, or None if it is not fully defined."""
    if not node.GetIsPlaneValid():
        return None
    center, xAxis, yAxis, normal = np.zeros((4, 3))
    node.GetCenter(center)
    node.GetAxes(xAxis, yAxis, normal)
    return Plane.from_vectors(center, normal, xAxis)


def writePlane(node: Any, plane: Plane, widthMm: float, color: Sequence[float]) -> None:
    """Write `plane` to a plane node, as a square with sides of `widthMm`."""
    with slicer.util.NodeModify(node):
        node.SetPlaneType(node.PlaneTypePointNormal)
        node.SetSizeMode(node.SizeModeAbsolute)
        node.SetCenter(plane.center)
        node.SetAxes(plane.x_axis, plane.y_axis, plane.normal)
        node.SetSize(widthMm, widthMm)
    node.GetDisplayNode().SetSelectedColor(color)
