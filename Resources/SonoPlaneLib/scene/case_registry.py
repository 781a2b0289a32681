"""The cases in the scene, tracked as it is loaded and closed and as nodes are deleted."""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any

import slicer

from sonoplane.core.errors import InputError
from sonoplane.results.schema import EditableResult
from SonoPlaneLib.events import createSingleShotTimer
from SonoPlaneLib.scene.case import Case
from SonoPlaneLib.scene.records import createRecordNode, listRecordNodes
from SonoPlaneLib.stored_names import CURRENT_CASE_REFERENCE, VOLUME_REFERENCE


class CaseRegistry:
    """All cases of the scene. A volume can have several, of which exactly one is current.

    Attributes:
        cases: The cases, in order of creation.
        listeners: Called with a case that has changed, or with None when cases were restored or removed.
        restoreError: Why a result in a loaded scene could not be opened, or None.
    """

    def __init__(self) -> None:
        self.cases: list[Case] = []
        self.listeners: list[Callable[[Case | None], None]] = []
        self.restoreError: str | None = None
        # Deferred, since deleting a subject hierarchy branch raises a separate event for each of its nodes.
        self._deletionTimer = createSingleShotTimer(self._syncDeletedNodes)
        scene = slicer.mrmlScene
        scene.AddObserver(scene.StartCloseEvent, self._handleSceneClose)
        scene.AddObserver(scene.NodeRemovedEvent, self._handleNodeRemoval)

    def __contains__(self, case: Case | None) -> bool:
        return case in self.cases

    def listCases(self, volumeNode: Any) -> list[Case]:
        """Return the cases of `volumeNode`, in order of creation."""
        return [case for case in self.cases if case.volumeNode is volumeNode]

    def getCurrentCase(self, volumeNode: Any) -> Case | None:
        """Return the selected case of `volumeNode`, by default its latest, or None if it has no case."""
        cases = self.listCases(volumeNode)
        selectedCases = [
            case for case in cases if case.recordNode is volumeNode.GetNodeReference(CURRENT_CASE_REFERENCE)
        ]
        return (selectedCases or cases)[-1] if cases else None

    def setCurrentCase(self, case: Case) -> None:
        """Make `case` the current case of its volume."""
        for otherCase in self.listCases(case.volumeNode):
            if otherCase is not case:
                otherCase.nodes.setAligned(False)
        case.volumeNode.SetNodeReferenceID(CURRENT_CASE_REFERENCE, case.recordNode.GetID())
        self._notifyListeners(case)

    def addResult(self, volumeNode: Any, result: EditableResult) -> Case:
        """Replace the result of the volume's current case or, if the user has edited that case, add a new case."""
        if case := self.getCurrentCase(volumeNode):
            case.syncMask()
            if not case.result.edits and not case.nodes.userSegmentNames and type(case.result) is type(result):
                case.restart(result)
                return case
        case = Case.create(createRecordNode(volumeNode), result, self._notifyListeners)
        self.cases.append(case)
        self.setCurrentCase(case)
        return case

    def removeCase(self, case: Case) -> None:
        """Remove `case` and its nodes from the scene."""
        self.cases.remove(case)
        case.removeFromScene()
        self._notifyListeners(None)

    def restoreCases(self) -> None:
        """Create a case for each record node that has none, after a scene was loaded."""
        knownRecordNodes = [case.recordNode for case in self.cases]
        for recordNode in listRecordNodes():
            if recordNode not in knownRecordNodes and recordNode.GetNodeReference(VOLUME_REFERENCE):
                try:
                    self.cases.append(case := Case.restore(recordNode, self._notifyListeners))
                    case.syncNodes()
                except InputError as error:
                    self.restoreError = f"A result in this scene cannot be opened: {error}"
                    logging.warning(self.restoreError)
        self._notifyListeners(None)

    def _syncDeletedNodes(self) -> None:
        for case in list(self.cases):
            deletedCount = len(case.nodes.deletedRoles)
            if deletedCount and deletedCount == len(case.nodes):
                self.removeCase(case)
            elif deletedCount:
                case.syncNodes()

    def _handleNodeRemoval(self, *_: object) -> None:
        for case in list(self.cases):
            if case in self and not all(map(slicer.mrmlScene.IsNodePresent, (case.volumeNode, case.recordNode))):
                self.cases.remove(case)
                case.release()
                self._notifyListeners(None)
        self._deletionTimer.start(0)

    def _handleSceneClose(self, *_: object) -> None:
        cases, self.cases, self.restoreError = self.cases, [], None
        for case in cases:
            case.release()
        self._notifyListeners(None)

    def _notifyListeners(self, case: Case | None) -> None:
        if case is None or case in self:
            for listener in self.listeners:
                listener(case)


@cache
def getCaseRegistry() -> CaseRegistry:
    """Return the application's `CaseRegistry`, creating it on first use."""
    return CaseRegistry()
