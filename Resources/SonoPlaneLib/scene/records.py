"""The record nodes in which a scene stores its cases. This module does not import the engine."""

from typing import Any

import slicer

from SonoPlaneLib.stored_names import RECORD_ATTRIBUTE, VOLUME_REFERENCE

RECORD_CLASS = "vtkMRMLScriptedModuleNode"


def createRecordNode(volumeNode: Any) -> Any:
    """Add an empty record node that refers to `volumeNode`."""
    name = slicer.mrmlScene.GenerateUniqueName(f"{volumeNode.GetName()} results")
    recordNode = slicer.mrmlScene.AddNewNodeByClass(RECORD_CLASS, name)
    recordNode.SetAttribute(RECORD_ATTRIBUTE, "1")
    recordNode.SetNodeReferenceID(VOLUME_REFERENCE, volumeNode.GetID())
    return recordNode


def listRecordNodes() -> list[Any]:
    """Return the record nodes in the scene."""
    return [node for node in slicer.util.getNodesByClass(RECORD_CLASS) if node.GetAttribute(RECORD_ATTRIBUTE)]
