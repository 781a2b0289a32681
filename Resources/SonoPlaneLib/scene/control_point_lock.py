"""Makes a caliper endpoint draggable where it lies on another caliper's line, as those of CM do on OFD.

Slicer sends mouse events to the nearest markup, and a line is nearer than a point on it. So while the cursor hovers
over an endpoint, the other calipers are locked.
"""

from functools import cache
from typing import Any

import numpy as np
import slicer

from sonoplane.core.reasons import CALIPER_PREFIX
from SonoPlaneLib.scene.slice_views import getSliceViews
from SonoPlaneLib.stored_names import HOVER_LOCK_ATTRIBUTE, TRUE_VALUE

HOVER_RADIUS_PX = 12


class ControlPointLock:
    """Locks and unlocks the calipers of the displayed case as the cursor moves."""

    def __init__(self) -> None:
        self._crosshair = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLCrosshairNode")
        if self._crosshair:
            self._crosshair.AddObserver(self._crosshair.CursorPositionModifiedEvent, self._updateLocks)

    def _updateLocks(self, *_: object) -> None:
        case, cursorXyz = getSliceViews().case, [0.0, 0.0, 0.0]
        if case is None or case.nodes.draggedNode:
            return
        sliceNode = self._crosshair.GetCursorPositionXYZ(cursorXyz)
        nodes = [node for role, node in case.nodes.items() if role.startswith(CALIPER_PREFIX)]
        visibleNodes = [
            node
            for node in nodes
            if sliceNode and node.GetScene() and node.GetDisplayNode().GetVisibility(sliceNode.GetID())
        ]
        distancesPx = [_computeDistancePx(node, sliceNode, cursorXyz) for node in visibleNodes]
        isHovering = min(distancesPx, default=np.inf) < HOVER_RADIUS_PX
        hoveredNode = visibleNodes[np.argmin(distancesPx)] if isHovering else None
        for node in nodes:
            _setLocked(node, isHovering and node is not hoveredNode)


@cache
def getControlPointLock() -> ControlPointLock:
    """Return the application's `ControlPointLock`, creating it on first use."""
    return ControlPointLock()


def _setLocked(node: Any, isLocked: bool) -> None:
    """Set a hover lock, but never clear a user's lock. The marker is an attribute, so that a saved scene keeps it."""
    if node.GetLocked() != isLocked and (isLocked or node.GetAttribute(HOVER_LOCK_ATTRIBUTE)):
        node.SetAttribute(HOVER_LOCK_ATTRIBUTE, TRUE_VALUE if isLocked else None)
        node.SetLocked(isLocked)


def _computeDistancePx(node: Any, sliceNode: Any, cursorXyz: list[float]) -> float:
    """Return the screen distance from the cursor to the nearest control point of `node`."""
    rasToXy = np.linalg.inv(slicer.util.arrayFromVTKMatrix(sliceNode.GetXYToRAS()))
    points = slicer.util.arrayFromMarkupsControlPoints(node, world=True) @ rasToXy[:2, :3].T + rasToXy[:2, 3]
    return float(np.linalg.norm(points - cursorXyz[:2], axis=1).min(initial=np.inf))
