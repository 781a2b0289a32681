"""Collects a fixed number of mouse clicks in the views."""

from collections.abc import Callable
from typing import Any

import numpy as np
import slicer

from SonoPlaneLib.events import ObserverGroup, createSingleShotTimer
from SonoPlaneLib.scene import markups


class PointPicker:
    """Places points in a temporary markups node. Leaving place mode cancels it.

    Attributes:
        hint: The instruction to display. It is empty while the picker is inactive.
    """

    def __init__(self, onChange: Callable[[], None]) -> None:
        self.hint = ""
        self._onChange = onChange
        self._node: Any = None
        self._pointCount = 0
        self._onPicked: Callable[[np.ndarray], None] = lambda _: None
        self._observers = ObserverGroup()
        self._checkTimer = createSingleShotTimer(self._checkProgress)  # a node cannot be removed during its event

    def start(self, volumeNode: Any, pointCount: int, hint: str, onPicked: Callable[[np.ndarray], None]) -> None:
        """Enter place mode. `onPicked` receives RAS points under the volume's transform, shape (pointCount, 3)."""
        self.stop()
        self.hint, self._pointCount, self._onPicked = hint, pointCount, onPicked
        self._node = node = markups.createNode("Fiducial", "SonoPlane clicks")
        node.SetSaveWithScene(False)
        node.GetDisplayNode().SetSaveWithScene(False)
        node.GetDisplayNode().SetPointLabelsVisibility(False)
        node.SetAndObserveTransformNodeID(volumeNode.GetTransformNodeID())
        interactionNode = _getInteractionNode()
        slicer.modules.markups.logic().SetActiveList(node)
        interactionNode.SwitchToPersistentPlaceMode()
        for source, event in (
            (node, node.PointPositionDefinedEvent),
            (interactionNode, interactionNode.InteractionModeChangedEvent),
        ):
            self._observers.add(source, event, lambda _: self._checkTimer.start(0))
        self._onChange()

    def stop(self) -> None:
        """Leave place mode and discard the points, if the picker is active."""
        if self._node is None:
            return
        node, self._node, self.hint = self._node, None, ""
        self._observers.removeAll()
        _getInteractionNode().SwitchToViewTransformMode()
        if node.GetScene():
            slicer.mrmlScene.RemoveNode(node)
        self._onChange()

    def _checkProgress(self) -> None:
        if self._node is None:
            return
        points, interactionNode = list(markups.readPoints(self._node).values()), _getInteractionNode()
        if len(points) >= self._pointCount:
            self.stop()
            self._onPicked(np.array(points[: self._pointCount]))
        elif interactionNode.GetCurrentInteractionMode() != interactionNode.Place:
            self.stop()


def _getInteractionNode() -> Any:
    return slicer.app.applicationLogic().GetInteractionNode()
