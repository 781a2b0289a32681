"""A case: the result for a volume node, its undo history, and the edits that the user makes through its nodes."""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import slicer

from sonoplane.core.errors import InputError
from sonoplane.core.image import Image
from sonoplane.core.reasons import SEGMENTATION_SUBJECT
from sonoplane.results.image_edits import apply_image_scale
from sonoplane.results.schema import EditableResult, parse_editable_result, serialize_editable_result
from sonoplane.results.volume import VolumeResult
from SonoPlaneLib.events import ObserverGroup, createSingleShotTimer
from SonoPlaneLib.scene import node_reader, scans
from SonoPlaneLib.scene.case_nodes import CaseNodes, NodeCallbacks
from SonoPlaneLib.scene.components import ResultGeometry, listComponents
from SonoPlaneLib.scene.fingerprint import VolumeFingerprint
from SonoPlaneLib.scene.markups import isMarkupsNode
from SonoPlaneLib.stored_names import (
    ALIGNMENT_ROLE,
    AUTOMATIC_RESULT_PARAMETER,
    FINGERPRINT_PARAMETER,
    RESULT_PARAMETER,
    VOLUME_REFERENCE,
)

MAX_UNDO_STEP_COUNT = 200


class Case:
    """The result is the source of truth: nodes are written from it, and a change to a node becomes an edit of it.

    Attributes:
        recordNode: The node that stores the case in a saved scene.
        volumeNode: The scan.
        result: The current, immutable result.
        automaticResult: The result before any edit.
        history: The undo stack.
        revision: A counter that every change of `result` increments, except background remeasurement.
        nodes: The nodes that display `result`.
        volumeError: Why `result` is invalid for the current state of `volumeNode`, or None.
        editError: Why the last edit of a node was rejected, or None.
    """

    def __init__(
        self,
        recordNode: Any,
        result: EditableResult,
        automaticResult: EditableResult,
        onChange: Callable[["Case"], None],
    ) -> None:
        self.recordNode, self.volumeNode = recordNode, recordNode.GetNodeReference(VOLUME_REFERENCE)
        self.result, self.automaticResult = result, automaticResult
        self.history: list[EditableResult] = []
        self.revision = 0
        self.volumeError: str | None = None
        self.editError: str | None = None
        self._onChange = onChange
        self._resultBeforeDrag: EditableResult | None = None
        self._fingerprint = VolumeFingerprint(self.volumeNode, recordNode.GetParameter(FINGERPRINT_PARAMETER))
        # Deferred, since the scene never finishes deleting a transform if a node is put back under it meanwhile.
        self._writeTimer = createSingleShotTimer(self._writeNodes)
        # Deferred, since an edit of a segmentation raises several events, between which the node is incomplete.
        self._maskTimer = createSingleShotTimer(self.syncMask)
        self._observers = ObserverGroup()
        callbacks = NodeCallbacks(
            onMarkupsChanged=self._handleMarkupsChange,
            onDragStarted=self._beginDrag,
            onDragEnded=self._endDrag,
            onMaskChanged=lambda _: self._maskTimer.start(0),
            isVolumeValid=lambda: self.volumeError is None,
        )
        self.nodes = CaseNodes(recordNode, self._observers, callbacks)
        for event in ("ModifiedEvent", self.volumeNode.ImageDataModifiedEvent, self.volumeNode.TransformModifiedEvent):
            self._observers.add(self.volumeNode, event, self._handleVolumeChange, skipInBatch=True)

    @classmethod
    def create(cls, recordNode: Any, result: EditableResult, onChange: Callable[["Case"], None]) -> "Case":
        """Create a case and its nodes in an empty `recordNode`. `onChange` is called after every change."""
        case = cls(recordNode, result, result, onChange)
        case.restart(result)
        return case

    @classmethod
    def restore(cls, recordNode: Any, onChange: Callable[["Case"], None]) -> "Case":
        """Restore the case that a loaded scene stores in `recordNode`.

        Raises:
            InputError: If a stored result is malformed or has a later format.
        """
        documents = [json.loads(recordNode.GetParameter(key)) for key in (RESULT_PARAMETER, AUTOMATIC_RESULT_PARAMETER)]
        frames = () if "anatomy" in documents[0] else scans.readFrames(recordNode.GetNodeReference(VOLUME_REFERENCE))
        result, automaticResult = (parse_editable_result(document, frames) for document in documents)
        case = cls(recordNode, result, automaticResult, onChange)
        for role in listComponents(result):
            if node := recordNode.GetNodeReference(role):
                case.nodes.attachNode(role, node)
        case.volumeError = case._fingerprint.describeMismatch()
        return case

    @property
    def name(self) -> str:
        return self.recordNode.GetName()

    @property
    def geometry(self) -> ResultGeometry:
        return ResultGeometry(self.volumeNode, self.result)

    @property
    def volumeResult(self) -> VolumeResult:
        """`result`, for a caller that has established that the scan is a volume."""
        assert isinstance(self.result, VolumeResult)
        return self.result

    def checkVolume(self) -> None:
        """Raise `volumeError` as an `InputError`, if there is any."""
        if self.volumeError:
            raise InputError(self.volumeError)

    def restart(self, automaticResult: EditableResult, result: EditableResult | None = None) -> None:
        """Replace the results and clear the history, after a run on the current state of the volume."""
        self.history = []
        self._setAutomaticResult(automaticResult)
        self._updateFingerprint()
        self._setResult(result or automaticResult)

    def applyEdit(self, result: EditableResult) -> None:
        """Replace the result as an undoable step. A whole drag is a single step.

        Raises:
            InputError: If the volume has changed since it was measured.
        """
        self.checkVolume()
        if result is not self.result:
            if self.nodes.draggedNode is None or self._resultBeforeDrag is self.result:
                self._pushHistory()
            self._setResult(result)

    def applyRemeasurement(self, result: EditableResult) -> None:
        """Replace the result by its remeasured version, without an undo step or a new revision."""
        self.result = result
        self._publishResult()

    def applyToHistory(self, update: Callable[[Any], EditableResult]) -> None:
        """Apply `update` to every stored result, for a change that undo and reset preserve, such as the age."""
        self.history = [update(result) for result in self.history]
        self._setAutomaticResult(update(self.automaticResult))
        self._setResult(update(self.result))

    def undo(self) -> None:
        """Revert the last edit, if there is any."""
        self.syncMask()
        if self.history:
            self._setResult(self.history.pop())

    def reset(self) -> None:
        """Return to the automatic result, as an undoable step."""
        self.syncMask()
        self.applyEdit(self.automaticResult)

    def setScale(self, image: Image) -> None:
        """Apply the scale of `image` to the volume node and to every stored result."""
        self.checkVolume()
        with self._observers.suppressEvents():
            scans.setScale(self.volumeNode, image)
        self._updateFingerprint()
        self.nodes.invalidate(*self.nodes)
        self.applyToHistory(partial(apply_image_scale, image=image))

    def syncMask(self) -> None:
        """Record a change to the segmentation node as an edit. Call this before the result is exported or replaced."""
        self._maskTimer.stop()
        node = self.nodes.get(SEGMENTATION_SUBJECT)
        if node is None or self._observers.isSuppressed:
            return
        with self._observers.suppressEvents():
            self.nodes.syncTransforms()
            result = node_reader.readNode(self.geometry, SEGMENTATION_SUBJECT, node if node.GetScene() else None)
        if result is self.result:
            self._onChange(self)  # the names of the user's segments may have changed
            return
        self._pushHistory()
        self.nodes.markWritten(SEGMENTATION_SUBJECT, listComponents(result).get(SEGMENTATION_SUBJECT))
        self._setResult(result)

    def syncNodes(self) -> None:
        """Record the unobserved changes to all nodes, deletions included, as a single edit."""
        deletedRoles = self.nodes.deletedRoles
        if ALIGNMENT_ROLE in deletedRoles:
            self.nodes.setAligned(False)
        for role in deletedRoles:
            self.nodes.removeNode(role)
        self.nodes.syncTransforms()
        result, originalComponents = self.result, listComponents(self.result)
        for role in [*deletedRoles, *self.nodes]:
            components = listComponents(result)
            isCurrent = role in components and components[role] is originalComponents.get(role)
            isReadable = role == SEGMENTATION_SUBJECT or not self.volumeError  # an unread mask would be overwritten
            if isCurrent and isReadable:
                with suppress(InputError):  # the node is rewritten from the unchanged result
                    result = node_reader.readNode(ResultGeometry(self.volumeNode, result), role, self.nodes.get(role))
        self.nodes.invalidate(*self.nodes)
        if result is not self.result:
            self._pushHistory()
        self._setResult(result)

    def release(self) -> None:
        """Stop observing, and lock the remaining markups, since their labels would no longer follow a drag."""
        self._observers.removeAll()
        self._writeTimer.stop()
        self._maskTimer.stop()
        for node in self.nodes.values():
            if isMarkupsNode(node) and node.GetScene():
                node.SetLocked(True)

    def removeFromScene(self) -> None:
        """Release the case, and remove its nodes and its record node."""
        self.nodes.setAligned(False)
        self.release()
        for role in list(self.nodes):
            self.nodes.removeNode(role)
        slicer.mrmlScene.RemoveNode(self.recordNode)

    def _pushHistory(self) -> None:
        self.history = [*self.history, self.result][-MAX_UNDO_STEP_COUNT:]

    def _setResult(self, result: EditableResult) -> None:
        self.revision += result is not self.result
        self.result = result
        self._publishResult()

    def _publishResult(self) -> None:
        """Write the result to its nodes and, except during a drag, to the record node. Then notify the listener."""
        self.editError = None
        self._writeNodes()
        if self.nodes.draggedNode is None:
            self._storeResult(RESULT_PARAMETER, self.result)
        self._onChange(self)

    def _setAutomaticResult(self, result: EditableResult) -> None:
        self.automaticResult = result
        self._storeResult(AUTOMATIC_RESULT_PARAMETER, result)

    def _storeResult(self, parameter: str, result: EditableResult) -> None:
        self.recordNode.SetParameter(parameter, json.dumps(serialize_editable_result(result)))

    def _writeNodes(self) -> None:
        self.nodes.writeResult(self.geometry)

    def _updateFingerprint(self) -> None:
        self._fingerprint = VolumeFingerprint(self.volumeNode)
        self.recordNode.SetParameter(FINGERPRINT_PARAMETER, self._fingerprint.text)
        self.volumeError = self._fingerprint.describeMismatch()

    def _reportEditError(self, message: str) -> None:
        self.editError = message
        self._onChange(self)

    def _handleMarkupsChange(self, role: str, node: Any) -> None:
        if self.volumeError or not node.GetScene() or self.nodes.isBeingHardened(role):
            return
        if node.GetTransformNodeID() != self.volumeNode.GetTransformNodeID():  # markups share the volume's transform
            self.nodes.invalidate(role)
            self._writeTimer.start(0)
            return
        try:
            self.applyEdit(node_reader.readNode(self.geometry, role, node))
        except InputError as error:
            if self.nodes.draggedNode is None:
                self.nodes.invalidate(role)
                self._writeNodes()
            self._reportEditError(str(error))

    def _beginDrag(self, node: Any) -> None:
        self.nodes.draggedNode, self._resultBeforeDrag = node, self.result

    def _endDrag(self, draggedNode: Any) -> None:
        editError, self.nodes.draggedNode = self.editError, None
        self.nodes.invalidate(*(role for role, node in self.nodes.items() if node is draggedNode))
        if editError and self._resultBeforeDrag is not self.result:  # a drag to an invalid position is reverted
            self.undo()
        else:
            self._publishResult()
        if editError:
            self._reportEditError(editError)

    def _handleVolumeChange(self, _volumeNode: Any) -> None:
        self.volumeError = self._fingerprint.describeMismatch()
        self.nodes.syncTransforms()
        self._onChange(self)
