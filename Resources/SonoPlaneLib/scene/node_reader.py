"""Converts the state of a node to an edit of its result. Each function returns the edited result."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import slicer

from sonoplane.core.anatomy_loading import load_anatomy
from sonoplane.core.atlas import parse_atlases
from sonoplane.core.errors import InputError
from sonoplane.core.reasons import CALIPER_PREFIX, LANDMARKS_SUBJECT, PLANE_PREFIX, SEGMENTATION_SUBJECT
from sonoplane.inference.runtime import load_model_set
from sonoplane.interactive.handles import compute_endpoints_from_handles, update_handles
from sonoplane.results import volume_edits
from sonoplane.results.schema import EditableResult
from sonoplane.results.volume import VolumeResult
from SonoPlaneLib import settings
from SonoPlaneLib.scene import markups, segmentations
from SonoPlaneLib.scene.components import ResultGeometry, getComponentName
from SonoPlaneLib.stored_names import CONTOUR_PREFIX

POSITION_TOLERANCE = 2e-3  # in RAS units; a smaller displacement is rounding error
NORMAL_LENGTH_MM = 100  # planes are compared at this distance from their centres


def readNode(geometry: ResultGeometry, role: str, node: Any) -> EditableResult:
    """Apply the state of `node` to `geometry.result`.

    Args:
        geometry: The result from which `node` was written.
        role: The reference role of `node`.
        node: The node, or None if it was deleted.

    Returns:
        The edited result, or `geometry.result` itself if the node is unchanged.

    Raises:
        InputError: If the node's state is not a valid edit.
    """
    name, result = getComponentName(role), geometry.result
    if role.startswith((CALIPER_PREFIX, CONTOUR_PREFIX)) and node is None:
        return result.edited(name, None)
    if role.startswith(CALIPER_PREFIX):
        return _readCaliper(geometry, name, node)
    if role.startswith(CONTOUR_PREFIX):
        _checkContour(geometry, name, node)
    if not isinstance(result, VolumeResult):
        return result
    if role == SEGMENTATION_SUBJECT and result.mask:
        mask = segmentations.readMask(node, result.mask) if node else None
        return result if mask is result.mask else volume_edits.set_mask(result, mask)
    if role == LANDMARKS_SUBJECT:
        return _readLandmarks(geometry, result, node)
    if role.startswith(PLANE_PREFIX):
        return _readPlane(geometry, result, name, node)
    return result


def setLandmarks(geometry: ResultGeometry, points: Mapping[str, np.ndarray]) -> VolumeResult:
    """Replace all landmarks by the LPS `points`.

    Raises:
        InputError: If a moved landmark lies outside the scan, or the points are degenerate.
    """
    result, modelDirectory = geometry.result, settings.getModelDirectory()
    assert isinstance(result, VolumeResult)
    for name, point in points.items():
        if not np.allclose(point, result.landmarks.get(name, np.inf), atol=POSITION_TOLERANCE):
            geometry.checkInsideScan(point[None], f"The landmark {name}")
    atlasDocument = load_model_set(result.anatomy.name, modelDirectory).settings["atlases"]
    modelAnatomy = load_anatomy(result.anatomy.name, modelDirectory)  # a stored result may have another definition
    return volume_edits.set_landmarks(result, points, parse_atlases(atlasDocument, modelAnatomy))


def setCaliper(geometry: ResultGeometry, name: str, points: np.ndarray) -> EditableResult:
    """Call `edited` with `points` in result coordinates.

    Raises:
        InputError: If a line's endpoint or an ellipse's centre lies outside the scan.
    """
    geometry.checkInsideScan(points if len(points) == 2 else points.mean(axis=0, keepdims=True), name)
    return geometry.result.edited(name, points)


def _readCaliper(geometry: ResultGeometry, name: str, node: Any) -> EditableResult:
    result, measurement = geometry.result, geometry.result.measurements[name]
    points, writtenPoints = np.array(list(markups.readPoints(node).values())), geometry.getHandlePoints(measurement)
    if len(points) != len(writtenPoints):
        raise InputError(
            f"{name} needs {len(writtenPoints)} control points, but has {len(points)}. "
            "To remove it, delete the whole measurement."
        )
    if _isUnchanged(points, writtenPoints):
        return result
    if isinstance(result, VolumeResult) and measurement.waypoints is not None:
        geometry.checkInsideScan(geometry.fromRas(points), name)
        return volume_edits.move_endpoints(result, name, geometry.fromRas(points))
    if measurement.is_ellipse:
        points = compute_endpoints_from_handles(update_handles(writtenPoints, points))
    return setCaliper(geometry, name, geometry.fromRas(points))


def _checkContour(geometry: ResultGeometry, name: str, node: Any) -> None:
    measurement = geometry.result.measurements[name]
    if not _isUnchanged(slicer.util.arrayFromMarkupsControlPoints(node), geometry.getContourPoints(measurement)):
        handleName = "four handles" if measurement.is_ellipse else "endpoints"
        raise InputError(f"Drag the {handleName} of {name}: its contour is derived from them.")


def _readLandmarks(geometry: ResultGeometry, result: VolumeResult, node: Any) -> VolumeResult:
    points, writtenPoints = markups.readPoints(node) if node else {}, geometry.getLandmarkPoints()
    if points.keys() == writtenPoints.keys() and _isUnchanged(list(points.values()), list(writtenPoints.values())):
        return result
    names = list(result.anatomy.landmarks)
    return setLandmarks(geometry, {names[index]: geometry.fromRas(point[None])[0] for index, point in points.items()})


def _readPlane(geometry: ResultGeometry, result: VolumeResult, name: str, node: Any) -> VolumeResult:
    if node is None:
        return volume_edits.set_plane(result, name, None)
    plane, writtenPlane = markups.readPlane(node), result.planes[name].transform(geometry.resultToRas)
    if plane is None or _isUnchanged(
        [plane.center, NORMAL_LENGTH_MM * plane.normal], [writtenPlane.center, NORMAL_LENGTH_MM * writtenPlane.normal]
    ):
        return result
    return volume_edits.set_plane(result, name, plane.transform(np.linalg.inv(geometry.resultToRas)))


def _isUnchanged(points: Any, writtenPoints: Any) -> bool:
    hasSameShape = np.shape(points) == np.shape(writtenPoints)
    return hasSameShape and bool(np.allclose(points, writtenPoints, rtol=0, atol=POSITION_TOLERANCE))
