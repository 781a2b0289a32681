"""The MRML nodes that display a case's result: their lifetime, subject hierarchy item and parent transform."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import slicer

from sonoplane.core.geometry import transform_points
from sonoplane.core.reasons import CALIPER_PREFIX, SEGMENTATION_SUBJECT
from SonoPlaneLib.events import ObserverGroup
from SonoPlaneLib.scene import node_writer, segmentations, volumes
from SonoPlaneLib.scene.components import ResultGeometry, listComponents
from SonoPlaneLib.scene.markups import isMarkupsNode
from SonoPlaneLib.stored_names import (
    ALIGNMENT_ROLE,
    IS_ALIGNED_PARAMETER,
    ORIGINAL_TRANSFORM_REFERENCE,
    TABLE_ROLE,
    TRUE_VALUE,
    VOLUME_REFERENCE,
)


@dataclass(frozen=True)
class NodeCallbacks:
    """The functions through which `CaseNodes` reports events to its case, and queries it."""

    onMarkupsChanged: Callable[[str, Any], None]  # receives the role and the node
    onDragStarted: Callable[[Any], None]
    onDragEnded: Callable[[Any], None]
    onMaskChanged: Callable[[Any], None]
    isVolumeValid: Callable[[], bool]


class CaseNodes(Mapping[str, Any]):
    """The nodes of a case, by their reference role in its record node.

    Attributes:
        draggedNode: The markups node that the user is dragging, or None.
    """

    def __init__(self, recordNode: Any, observers: ObserverGroup, callbacks: NodeCallbacks) -> None:
        self.draggedNode: Any = None
        self._recordNode, self._volumeNode = recordNode, recordNode.GetNodeReference(VOLUME_REFERENCE)
        self._observers, self._callbacks = observers, callbacks
        self._nodes: dict[str, Any] = {}
        self._writtenComponents: dict[str, Any] = {}
        self._writtenPoints: dict[str, np.ndarray] = {}
        self._maskGeometry = np.eye(4)
        self._maskStructures: tuple[str, ...] = ()

    def __getitem__(self, role: str) -> Any:
        return self._nodes[role]

    def __iter__(self) -> Iterator[str]:
        return iter(self._nodes)

    def __len__(self) -> int:
        return len(self._nodes)

    @property
    def hierarchyItemId(self) -> int:
        """The subject hierarchy item that is the parent of the nodes, or 0."""
        hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
        itemIds = (hierarchy.GetItemByDataNode(node) for node in self.values() if node.GetScene())
        parentIds = (hierarchy.GetItemParent(itemId) for itemId in itemIds if itemId)
        return next((parentId for parentId in parentIds if parentId != hierarchy.GetSceneItemID()), 0)

    @property
    def isAligned(self) -> bool:
        """Whether the volume is under the alignment transform."""
        return ALIGNMENT_ROLE in self and self._volumeNode.GetParentTransformNode() is self[ALIGNMENT_ROLE]

    @property
    def deletedRoles(self) -> list[str]:
        """The roles whose nodes were removed from the scene by something else."""
        return [role for role, node in self.items() if not node.GetScene()]

    @property
    def userSegmentNames(self) -> list[str]:
        """The names of the segments that the user added, which are not measured."""
        node = self.get(SEGMENTATION_SUBJECT)
        return segmentations.listUserSegments(node, self._maskStructures) if node else []

    def setAligned(self, isAligned: bool) -> None:
        """Put the volume under the alignment transform, or back under its original transform."""
        recordNode, volumeNode = self._recordNode, self._volumeNode
        isAlignmentDeleted = recordNode.GetParameter(IS_ALIGNED_PARAMETER) and not volumeNode.GetParentTransformNode()
        if isAligned and not self.isAligned and ALIGNMENT_ROLE in self:
            recordNode.SetNodeReferenceID(ORIGINAL_TRANSFORM_REFERENCE, volumeNode.GetTransformNodeID())
            volumeNode.SetAndObserveTransformNodeID(self[ALIGNMENT_ROLE].GetID())
        elif not isAligned and (self.isAligned or isAlignmentDeleted):
            volumeNode.SetAndObserveTransformNodeID(recordNode.GetNodeReferenceID(ORIGINAL_TRANSFORM_REFERENCE))
        recordNode.SetParameter(IS_ALIGNED_PARAMETER, TRUE_VALUE if self.isAligned else "")

    def writeResult(self, geometry: ResultGeometry) -> None:
        """Add, remove and update nodes until they display `geometry.result`."""
        components = listComponents(geometry.result)
        if ALIGNMENT_ROLE not in components:
            self.setAligned(False)
        with self._observers.suppressEvents(), slicer.util.RenderBlocker():
            for role in [role for role in components if role not in self]:
                self.attachNode(role, node_writer.createNode(self._volumeNode, role, components[role]))
            if SEGMENTATION_SUBJECT in components:
                self._maskStructures = components[SEGMENTATION_SUBJECT].structures
            elif self.userSegmentNames and self[SEGMENTATION_SUBJECT].GetScene():
                # No result stores the user's segments, so undo could not restore them: their node stays in the scene.
                segmentations.removeStructures(self._detachNode(SEGMENTATION_SUBJECT), self._maskStructures)
            for role in self.keys() - components.keys():
                self.removeNode(role)
            for role, component in components.items():
                node = self[role]
                if self._writtenComponents.get(role) is component or self._isFrozenByDrag(role) or not node.GetScene():
                    continue
                node_writer.writeNode(geometry, role, component, node)
                self.markWritten(role, component)
                if isMarkupsNode(node):
                    self._writtenPoints[role] = slicer.util.arrayFromMarkupsControlPoints(node)
            self.syncTransforms()

    def markWritten(self, role: str, component: Any) -> None:
        """Record that the node of `role` displays `component`, so that `writeResult` skips it."""
        self._writtenComponents[role] = component

    def invalidate(self, *roles: str) -> None:
        """Make the next `writeResult` rewrite the nodes of `roles`."""
        for role in roles:
            self._writtenComponents.pop(role, None)

    def attachNode(self, role: str, node: Any) -> None:
        """Reference and observe `node`, and move it from the root of the subject hierarchy to this case's item."""
        hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
        rootId = hierarchy.GetSceneItemID()
        itemId = hierarchy.GetItemByDataNode(node) or hierarchy.CreateItem(rootId, node)
        if hierarchy.GetItemParent(itemId) == rootId:
            parentId = self.hierarchyItemId or hierarchy.CreateFolderItem(rootId, self._recordNode.GetName())
            hierarchy.SetItemParent(itemId, parentId)
        self._recordNode.SetNodeReferenceID(role, node.GetID())
        self._nodes[role] = node
        if isMarkupsNode(node):
            self._observeMarkups(role, node)
        elif role == SEGMENTATION_SUBJECT:
            self._maskGeometry = segmentations.getReferenceGeometry(node)
            # Also during batch processing: a change that is missed would leave the previous mask's numbers on display.
            for event in (*segmentations.listSegmentEvents(), node.TransformModifiedEvent):
                self._observers.add(node, event, self._callbacks.onMaskChanged)

    def removeNode(self, role: str) -> None:
        """Remove the node of `role` from the scene, and the case's subject hierarchy item if that is then empty."""
        hierarchy, parentId = slicer.mrmlScene.GetSubjectHierarchyNode(), self.hierarchyItemId
        node = self._detachNode(role)
        if itemId := hierarchy.GetItemByDataNode(node):
            hierarchy.RemoveItem(itemId, False)
        if node.GetScene():
            if node.IsA("vtkMRMLDisplayableNode") and node.GetDisplayNode():
                slicer.mrmlScene.RemoveNode(node.GetDisplayNode())  # views keep rendering an orphaned display node
            slicer.mrmlScene.RemoveNode(node)
        if parentId and not hierarchy.GetNumberOfItemChildren(parentId):
            hierarchy.RemoveItem(parentId)

    def syncTransforms(self) -> None:
        """Put the markups and the segmentation under the volume's parent transform."""
        transformId = self._volumeNode.GetTransformNodeID()
        with self._observers.suppressEvents():
            for role, node in self.items():
                if not node.GetScene() or role in (ALIGNMENT_ROLE, TABLE_ROLE):
                    continue
                if node.GetTransformNodeID() != transformId:
                    if role == SEGMENTATION_SUBJECT and self._callbacks.isVolumeValid():
                        segmentations.revertHardening(node, self._volumeNode, self._maskGeometry)
                    node.SetAndObserveTransformNodeID(transformId)
                if role == SEGMENTATION_SUBJECT:
                    self._maskGeometry = segmentations.getReferenceGeometry(node)

    def isBeingHardened(self, role: str) -> bool:
        """Return whether hardening has transformed a node's points but not yet removed its parent transform."""
        node = self[role]
        if self.draggedNode or node.GetParentTransformNode() is None or role not in self._writtenPoints:
            return False
        points, writtenPoints = slicer.util.arrayFromMarkupsControlPoints(node), self._writtenPoints[role]
        hardenedPoints = transform_points(volumes.getRigidToWorld(self._volumeNode), writtenPoints)
        return (
            points.shape == writtenPoints.shape
            and np.allclose(points, hardenedPoints, atol=1e-4)
            and not np.allclose(points, writtenPoints)
        )

    def _observeMarkups(self, role: str, node: Any) -> None:
        onChanged = partial(self._callbacks.onMarkupsChanged, role)
        for event, handler in (
            (node.PointModifiedEvent, onChanged),
            (node.PointPositionUndefinedEvent, onChanged),
            (node.TransformModifiedEvent, onChanged),
            ("ModifiedEvent", onChanged),
            (node.PointStartInteractionEvent, self._callbacks.onDragStarted),
            (node.PointEndInteractionEvent, self._callbacks.onDragEnded),
        ):
            self._observers.add(node, event, handler, skipInBatch=True)

    def _detachNode(self, role: str) -> Any:
        node = self._nodes.pop(role)
        self.invalidate(role)
        self._recordNode.RemoveNodeReferenceIDs(role)
        self._observers.removeFrom(node)
        return node

    def _isFrozenByDrag(self, role: str) -> bool:
        """Return whether writing the node would move the dragged points, or rotate the volume under the cursor."""
        if self.draggedNode is None:
            return False
        if role == ALIGNMENT_ROLE:
            return self.isAligned
        return self[role] is self.draggedNode and not role.startswith(CALIPER_PREFIX)
