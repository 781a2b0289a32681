"""Creates and writes the node that displays each component of a result."""

from typing import Any

import numpy as np
import slicer
import vtk

from sonoplane.core.geometry import Plane, build_affine, compute_nearest_rotation
from sonoplane.core.measurement import Measurement
from sonoplane.core.reasons import LANDMARKS_SUBJECT, SEGMENTATION_SUBJECT
from sonoplane.interactive.handles import compute_handles
from sonoplane.results.biometry_format import serialize_biometry
from sonoplane.results.schema import EditableResult
from sonoplane.results.volume import VolumeResult
from SonoPlaneLib.scene import markups, segmentations, volumes
from SonoPlaneLib.scene.components import ResultGeometry, getComponentName
from SonoPlaneLib.stored_names import ALIGNMENT_ROLE, CONTOUR_PREFIX, TABLE_ROLE

AUTOMATIC_COLOR, REVIEW_COLOR, MANUAL_COLOR = (1.0, 0.88, 0.24), (1.0, 0.43, 0.35), (0.4, 0.9, 1.0)
PLANE_COLORS = [(0.95, 0.45, 0.35), (0.45, 0.65, 1.0), (0.45, 0.8, 0.45), (0.85, 0.75, 0.4)]
PLANE_WIDTH_RADII = 2.4  # in radii of the organ


def createNode(volumeNode: Any, role: str, component: Any) -> Any:
    """Add an empty node of the class that displays `component`."""
    name = getComponentName(role)
    if role == ALIGNMENT_ROLE:
        return slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode", "Alignment")
    if role == TABLE_ROLE:
        return slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTableNode", "Measurements")
    if role == SEGMENTATION_SUBJECT:
        return segmentations.createNode(volumeNode)
    if role == LANDMARKS_SUBJECT:
        return markups.createLandmarksNode()
    if isinstance(component, Plane):
        return markups.createNode("Plane", name)
    if role.startswith(CONTOUR_PREFIX):
        if component.is_ellipse:
            return markups.createNode("ClosedCurve", name)
        return markups.createPolylineNode(f"{name} path")
    if component.is_ellipse:
        return markups.createNode("Fiducial", f"{name} handles")
    return markups.createNode("Line", name)


def writeNode(geometry: ResultGeometry, role: str, component: Any, node: Any) -> None:
    """Write `component` of `geometry.result` to the `node` that `createNode` returned for `role`."""
    result = geometry.result
    if role == TABLE_ROLE:
        _writeTable(node, result)
    elif role == SEGMENTATION_SUBJECT:
        segmentations.updateMask(node, component, geometry.volumeNode)
    elif role == ALIGNMENT_ROLE:
        _writeAlignment(node, component)
    elif isinstance(component, Measurement):
        _writeMeasurement(node, geometry, role, component)
    else:
        assert isinstance(result, VolumeResult)
        if role == LANDMARKS_SUBJECT:
            markups.writePoints(node, geometry.getLandmarkPoints(), list(result.anatomy.landmarks))
        else:
            color = PLANE_COLORS[list(result.anatomy.planes).index(getComponentName(role)) % len(PLANE_COLORS)]
            widthMm = PLANE_WIDTH_RADII * result.scale_factor * result.anatomy.radius_mm
            markups.writePlane(node, component.transform(geometry.resultToRas), widthMm, color)


def _writeAlignment(node: Any, atlasToVolume: np.ndarray) -> None:
    """Write the inverse pose without its scale factor, so that the aligned volume keeps its lengths."""
    rigid = np.linalg.inv(build_affine(compute_nearest_rotation(atlasToVolume[:3, :3]), atlasToVolume[:3, 3]))
    slicer.util.updateTransformMatrixFromArray(node, volumes.RAS_LPS @ rigid @ volumes.RAS_LPS)


def _writeMeasurement(node: Any, geometry: ResultGeometry, role: str, measurement: Measurement) -> None:
    name = getComponentName(role)
    color = REVIEW_COLOR if measurement.reason else MANUAL_COLOR if measurement.confidence is None else AUTOMATIC_COLOR
    if role.startswith(CONTOUR_PREFIX):
        markups.writeContour(node, geometry.getContourPoints(measurement), color)
        return
    label = f"{name} (no scale)" if measurement.mm is None else f"{name} {measurement.mm:.1f}"
    labelIndex = _selectLabelIndex(geometry.result, measurement)
    markups.writeCaliper(node, geometry.getHandlePoints(measurement), color, label, labelIndex)
    markups.setCurved(node, measurement.waypoints is not None)


def _selectLabelIndex(result: EditableResult, measurement: Measurement) -> int:
    """Return the index of the handle that is furthest from the plane's other handles, so labels do not overlap."""
    otherHandles = [
        handle
        for other in result.measurements.values()
        if other is not measurement and other.plane == measurement.plane
        for handle in compute_handles(other)
    ]
    if not otherHandles:
        return 0
    distances = np.linalg.norm(compute_handles(measurement)[:, None] - np.array(otherHandles), axis=2)
    return int(np.argmax(distances.min(axis=1)))


def _writeTable(node: Any, result: EditableResult) -> None:
    rows, table = serialize_biometry(result.biometry)["measurements"], vtk.vtkTable()
    volumesMl = result.volumes_ml if isinstance(result, VolumeResult) else {}
    rows |= {name: {"ml": None if volumeMl is None else round(volumeMl, 2)} for name, volumeMl in volumesMl.items()}
    for columnName in ("measurement", "mm", "centile", "chart", "status", *(["ml"] if volumesMl else [])):
        column = vtk.vtkStringArray()
        column.SetName(columnName)
        for name, row in rows.items():
            value = (row | {"measurement": name, "status": result.status}).get(columnName)
            column.InsertNextValue("" if value is None else str(value))
        table.AddColumn(column)
    node.SetAndObserveTable(table)
    node.SetLocked(True)
