"""Orients the slice views to a case's planes, and restricts each of its nodes to the views where it is relevant."""

from functools import cache
from typing import Any

import numpy as np
import slicer

from sonoplane.core.geometry import Plane, transform_points
from sonoplane.core.reasons import CALIPER_PREFIX, LANDMARKS_SUBJECT, PLANE_PREFIX, SEGMENTATION_SUBJECT
from sonoplane.results.image import ImageResult
from sonoplane.results.volume import VolumeResult
from SonoPlaneLib.scene import scans, volumes
from SonoPlaneLib.scene.case import Case
from SonoPlaneLib.scene.case_registry import getCaseRegistry
from SonoPlaneLib.scene.components import getComponentName
from SonoPlaneLib.scene.markups import isMarkupsNode
from SonoPlaneLib.stored_names import CONTOUR_PREFIX

MAIN_VIEW = "Red"
VIEW_NAMES = (MAIN_VIEW, "Green", "Yellow")
NO_VIEW_ID = "none"  # a view node ID that matches no view, since an empty list means all views
FIELD_OF_VIEW_RADII = 2.9  # the width of a view, in radii of the organ


class SliceViews:
    """The state of the Red, Green and Yellow views.

    Attributes:
        case: The displayed case, or None.
        planeNames: The name of the plane in each view, by view name.
        selectedPlaneName: The plane that the user selected for the main view, or None for the default.
        movablePlaneName: The plane that has interaction handles, or None.
        isPreviewing: Whether the main view displays a plane that is not in the result.
    """

    def __init__(self) -> None:
        self.case: Case | None = None
        self.planeNames: dict[str, str] = {}
        self.selectedPlaneName: str | None = None
        self.movablePlaneName: str | None = None
        self.isPreviewing = False
        self._appliedFrames: dict[str, np.ndarray] = {}
        getCaseRegistry().listeners.append(self._updateViews)

    def showCase(self, case: Case | None, volumeNode: Any) -> None:
        """Display `volumeNode` as the background of the slice views, and track `case`."""
        if volumeNode and volumeNode.GetImageData() and slicer.app.layoutManager():
            slicer.util.setSliceViewerLayers(background=volumeNode, fit=not (case and case.result.is_found))
            if scans.isImage(volumeNode):
                self.showFrame(volumeNode, case.result.frame if case and isinstance(case.result, ImageResult) else 0)
        self.trackCase(case)

    def trackCase(self, case: Case | None) -> None:
        """Update the views whenever `case` changes. A view is not moved until the case has a plane for it."""
        self.case, self.planeNames, self._appliedFrames = case, {}, {}
        self.selectedPlaneName, self.movablePlaneName, self.isPreviewing = None, None, False
        self._updateViews(case)

    def trackBackgroundCase(self) -> None:
        """Track the case of the main view's background volume, unless a case is tracked already."""
        compositeNode = slicer.mrmlScene.GetSingletonNode(MAIN_VIEW, "vtkMRMLSliceCompositeNode")
        volumeNode = compositeNode and slicer.mrmlScene.GetNodeByID(compositeNode.GetBackgroundVolumeID() or "")
        if self.case is None and (case := getCaseRegistry().getCurrentCase(volumeNode)):
            self.trackCase(case)

    def showPlane(self, name: str) -> None:
        """Display the tracked case's plane `name` in the main view."""
        self.selectedPlaneName, self.isPreviewing = name, False
        self._appliedFrames.pop(MAIN_VIEW, None)
        self._updateViews(self.case)

    def showFrame(self, volumeNode: Any, frameIndex: int) -> None:
        """Fit a frame of a 2D image or cine to the main view, in the orientation of the scanner's display."""
        matrix = volumes.getLinearToWorld(volumeNode) @ volumes.getPixelToRas(volumeNode)
        sizePx = np.array(volumeNode.GetImageData().GetDimensions())[volumes.getImageAxes(volumeNode)[:2]]
        center = transform_points(matrix, [*(sizePx - 1) / 2, frameIndex])
        plane = Plane.from_vectors(center, np.cross(matrix[:3, 1], matrix[:3, 0]), matrix[:3, 0])
        _orientView(MAIN_VIEW, plane, 1.04 * sizePx * np.linalg.norm(matrix[:3, :2], axis=0))

    def previewPlane(self, plane: Plane) -> None:
        """Display `plane`, in the volume's LPS, in the main view until a plane of the result replaces it."""
        assert self.case is not None
        self.isPreviewing = True
        _orientView(MAIN_VIEW, plane.transform(volumes.getLinearToWorld(self.case.volumeNode) @ volumes.RAS_LPS), None)
        self._updateVisibility()

    def setMovablePlane(self, name: str | None) -> None:
        """Enable the interaction handles of the plane `name`, and disable those of all other planes."""
        self.movablePlaneName = name
        self._updateVisibility()

    def getMainViewPlane(self, volumeNode: Any) -> Plane:
        """Return the plane of the main view, in the LPS millimetres of `volumeNode`."""
        sliceToRas = slicer.util.arrayFromVTKMatrix(_getSliceNode(MAIN_VIEW).GetSliceToRAS())
        worldToLps = volumes.RAS_LPS @ np.linalg.inv(volumes.getRigidToWorld(volumeNode))
        return Plane.from_frame(sliceToRas).transform(worldToLps)

    def _updateViews(self, changedCase: Case | None) -> None:
        if self.case not in getCaseRegistry():
            self.case = None
        case = self.case
        if case and case is changedCase and isinstance(case.result, VolumeResult) and not case.volumeError:
            self._orientViews(case, case.result)
        self._updateVisibility()

    def _orientViews(self, case: Case, result: VolumeResult) -> None:
        planes, names = result.planes, list(result.anatomy.planes)
        assignedNames = dict(zip(VIEW_NAMES, [self.selectedPlaneName or names[0], *names[1:][-2:]], strict=False))
        self.planeNames = {viewName: name for viewName, name in assignedNames.items() if name in planes}
        lpsToWorld = volumes.getRigidToWorld(case.volumeNode) @ volumes.RAS_LPS
        extentMm = np.full(2, FIELD_OF_VIEW_RADII * result.scale_factor * result.anatomy.radius_mm)
        for viewName, name in self.planeNames.items():
            plane, previousFrame = planes[name].transform(lpsToWorld), self._appliedFrames.get(viewName)
            if previousFrame is not None and np.allclose(previousFrame, plane.to_frame(), atol=1e-6):
                continue
            if _isDraggedIn(case.nodes.draggedNode, viewName):  # the slice would move under the cursor
                continue
            self.isPreviewing &= viewName != MAIN_VIEW
            _orientView(viewName, plane, extentMm if previousFrame is None else None)
            self._appliedFrames[viewName] = plane.to_frame()

    def _updateVisibility(self) -> None:
        if not slicer.app.layoutManager():
            return
        for case in getCaseRegistry().cases:
            isVisible = case is self.case and not case.volumeError
            for role, node in case.nodes.items():
                if role == SEGMENTATION_SUBJECT and node.GetDisplayNode():
                    _setVisibleInAllViews(node, isVisible)
                elif isMarkupsNode(node) and node.GetDisplayNode():
                    _setViewIds(node, self._listViewIds(case, role) if isVisible else [])
                    if role.startswith(PLANE_PREFIX):
                        _setMovable(node, isVisible and getComponentName(role) == self.movablePlaneName)

    def _listViewIds(self, case: Case, role: str) -> list[str]:
        """Return the IDs of the view nodes that display the markups node of `role`."""
        name = getComponentName(role)
        viewNames = [viewName for viewName in VIEW_NAMES if not (self.isPreviewing and viewName == MAIN_VIEW)]
        if role.startswith((CALIPER_PREFIX, CONTOUR_PREFIX)):
            planeName = case.result.measurements[name].plane
            return [
                _getSliceNode(viewName).GetID()
                for viewName in viewNames
                if self.planeNames.get(viewName) == planeName and (planeName or viewName == MAIN_VIEW)
            ]
        measuredPlaneNames = case.volumeResult.anatomy.measurements.values()
        if role == LANDMARKS_SUBJECT or name != self.movablePlaneName:  # these would overlap the calipers
            viewNames = [view for view in viewNames if self.planeNames.get(view) not in measuredPlaneNames] or viewNames
        if role != LANDMARKS_SUBJECT:  # a plane is displayed as a line in the views that intersect it
            viewNames = [viewName for viewName in viewNames if self.planeNames.get(viewName) != name]
        viewNodes = [*map(_getSliceNode, viewNames), *slicer.util.getNodesByClass("vtkMRMLViewNode")]
        return [viewNode.GetID() for viewNode in viewNodes]


@cache
def getSliceViews() -> SliceViews:
    """Return the application's `SliceViews`, creating it on first use."""
    return SliceViews()


def _setViewIds(node: Any, viewIds: list[str]) -> None:
    """Restrict `node` to `viewIds`. Its visibility flag is not used, so a node that the user hid stays hidden."""
    display, viewIds = node.GetDisplayNode(), viewIds or [NO_VIEW_ID]
    if [display.GetNthViewNodeID(index) for index in range(display.GetNumberOfViewNodeIDs())] != viewIds:
        display.SetViewNodeIDs(viewIds)


def _setVisibleInAllViews(node: Any, isVisible: bool) -> None:
    """Hide `node` or revert that. The user's selection of views is preserved while the node is visible."""
    display = node.GetDisplayNode()
    if not isVisible:
        _setViewIds(node, [])
    elif display.IsViewNodeIDPresent(NO_VIEW_ID):
        display.RemoveAllViewNodeIDs()


def _setMovable(planeNode: Any, isMovable: bool) -> None:
    planeNode.GetDisplayNode().SetHandlesInteractive(isMovable)
    if bool(planeNode.GetLocked()) == isMovable:
        planeNode.SetLocked(not isMovable)


def _isDraggedIn(node: Any, viewName: str) -> bool:
    return node is not None and node.GetAttribute("Markups.MovingInSliceView") == viewName


def _getSliceNode(viewName: str) -> Any:
    return slicer.mrmlScene.GetSingletonNode(viewName, "vtkMRMLSliceNode")


def _orientView(viewName: str, plane: Plane, extentMm: np.ndarray | None) -> None:
    """Point the plane's x axis right and its normal at the viewer. If `extentMm` is None, keep the zoom."""
    sliceNode = _getSliceNode(viewName)
    if sliceNode is None:
        return
    with slicer.util.NodeModify(sliceNode):
        slicer.util.updateVTKMatrixFromArray(sliceNode.GetSliceToRAS(), plane.to_frame())
        if extentMm is not None:
            sizePx = np.maximum(sliceNode.GetDimensions()[:2], 1)
            sliceNode.SetFieldOfView(*(sizePx * (extentMm / sizePx).max()), sliceNode.GetFieldOfView()[2])
            sliceNode.SetSliceOrigin(0, 0, 0)
        sliceNode.UpdateMatrices()
