"""Segmentation nodes for masks. A node's coordinates are RAS, under the same transform as its volume."""

from typing import Any

import numpy as np
import slicer
import vtk
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from sonoplane.core.errors import InputError
from sonoplane.core.geometry import build_affine
from sonoplane.core.names import normalize_name
from sonoplane.core.segmentation import Segmentation
from sonoplane.export.segmentation import SEGMENT_COLORS
from sonoplane.interactive.labelmaps import has_same_labels, merge_labelmaps, split_labelmaps
from SonoPlaneLib.scene import volumes

LABELMAP = "Binary labelmap"
EDITOR_MODULE = "SegmentEditor"


def createNode(volumeNode: Any) -> Any:
    """Add an empty segmentation node under the transform of `volumeNode`."""
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", "Segmentation")
    node.CreateDefaultDisplayNodes()
    node.SetAndObserveTransformNodeID(volumeNode.GetTransformNodeID())
    node.GetDisplayNode().SetOpacity2DFill(0.12)
    return node


def listSegmentEvents() -> list[int]:
    """Return the events by which a segmentation node reports a change to its segments."""
    events = slicer.vtkSegmentation
    return [events.SourceRepresentationModified, events.SegmentAdded, events.SegmentRemoved, events.SegmentModified]


def findSegmentIds(node: Any, structures: tuple[str, ...]) -> dict[str, str]:
    """Return the segment ID of each structure that has a segment: by name or, if it was renamed, by ID."""
    segmentation = node.GetSegmentation()
    segmentIds = list(segmentation.GetSegmentIDs())
    idsByName = {
        normalize_name(segmentation.GetSegment(segmentId).GetName()): segmentId for segmentId in segmentIds[::-1]
    }
    matchedIds = {name: idsByName[normalize_name(name)] for name in structures if normalize_name(name) in idsByName}
    return {name: name for name in structures if name in segmentIds and name not in matchedIds.values()} | matchedIds


def listUserSegments(node: Any, structures: tuple[str, ...]) -> list[str]:
    """Return the names of the segments that belong to none of `structures`."""
    segmentation, structureIds = node.GetSegmentation(), findSegmentIds(node, structures).values()
    userIds = [segmentId for segmentId in segmentation.GetSegmentIDs() if segmentId not in structureIds]
    return [segmentation.GetSegment(segmentId).GetName() for segmentId in userIds]


def readMask(node: Any, reference: Segmentation) -> Segmentation:
    """Return the node's structures on the grid of `reference`, or `reference` itself if they equal it."""
    segmentIds = findSegmentIds(node, reference.structures)
    # Also without a structure's segment: `updateMask` makes this the source of the user's segments.
    if node.GetSegmentation().GetNumberOfSegments() and not node.GetSegmentation().ContainsRepresentation(LABELMAP):
        node.CreateBinaryLabelmapRepresentation()
    labelmaps = {name: _readLabelmap(node, segmentId) for name, segmentId in segmentIds.items()}
    mask = merge_labelmaps({name: labelmap for name, labelmap in labelmaps.items() if labelmap}, reference)
    return reference if has_same_labels(mask, reference) else mask


def updateMask(node: Any, mask: Segmentation, volumeNode: Any) -> None:
    """Write one segment per structure of `mask`, with its closed surface. Other segments are left unchanged.

    A node that equals `mask` is not rewritten, which preserves a finer grid and Segment Editor's undo history.
    """
    segmentation, segmentIds = node.GetSegmentation(), findSegmentIds(node, mask.structures)
    if segmentation.GetNumberOfSegments() and readMask(node, mask) is mask:
        return
    node.SetReferenceImageGeometryParameterFromVolumeNode(volumeNode)
    node.SetSourceRepresentationToBinaryLabelmap()
    for index, (name, labelmap) in enumerate(split_labelmaps(mask).items()):
        color = SEGMENT_COLORS[index % len(SEGMENT_COLORS)]
        segmentId = segmentIds.get(name) or segmentation.AddEmptySegment(name, name, color)
        segmentation.SeparateSegmentLabelmap(segmentId)  # a shared labelmap also holds other segments
        segment = segmentation.GetSegment(segmentId)
        segment.SetLabelValue(1)
        segment.GetRepresentation(LABELMAP).DeepCopy(_buildImage(labelmap))
        segment.GetRepresentation(LABELMAP).Modified()
    node.CreateClosedSurfaceRepresentation()


def removeStructures(node: Any, structures: tuple[str, ...]) -> None:
    """Remove the segments of `structures`, and keep the user's segments."""
    for segmentId in findSegmentIds(node, structures).values():
        node.RemoveSegment(segmentId)


def getReferenceGeometry(node: Any) -> np.ndarray:
    """Return the 4 x 4 index-to-RAS matrix of the node's reference geometry, which hardening transforms."""
    converter, matrix = slicer.vtkSegmentationConverter, vtk.vtkMatrix4x4()
    text = node.GetSegmentation().GetConversionParameter(converter.GetReferenceImageGeometryParameterName())
    converter.DeserializeImageGeometry(text, matrix, [0] * 6)
    return slicer.util.arrayFromVTKMatrix(matrix)


def revertHardening(node: Any, volumeNode: Any, previousGeometry: np.ndarray) -> None:
    """Move the segments back into the coordinates of `volumeNode` if its transform was hardened on `node` alone."""
    toWorld, geometry = volumes.getRigidToWorld(volumeNode), getReferenceGeometry(node)
    if np.allclose(geometry, toWorld @ previousGeometry, atol=1e-3) and not np.allclose(geometry, previousGeometry):
        node.ApplyTransformMatrix(slicer.util.vtkMatrixFromArray(np.linalg.inv(toWorld)))


def openEditor(node: Any, volumeNode: Any, structures: tuple[str, ...]) -> None:
    """Switch to Segment Editor, with the first structure of `node` selected."""
    if not hasattr(slicer.modules, EDITOR_MODULE.lower()):
        raise InputError("The Segment Editor module is not loaded. Enable it in the application settings.")
    slicer.util.selectModule(EDITOR_MODULE)
    editor = slicer.util.getModuleWidget(EDITOR_MODULE).editor
    editor.setSegmentationNode(node)
    editor.setSourceVolumeNode(volumeNode)
    editor.setCurrentSegmentID(findSegmentIds(node, structures).get(structures[0], ""))


def _readLabelmap(node: Any, segmentId: str) -> Segmentation | None:
    """Return a segment on the grid of its labelmap, in LPS, or None if it is empty."""
    segment, matrix = node.GetSegmentation().GetSegment(segmentId), vtk.vtkMatrix4x4()
    image = segment.GetRepresentation(LABELMAP)
    if image is None or image.IsEmpty() or image.GetPointData().GetScalars() is None:
        return None
    image.GetImageToWorldMatrix(matrix)
    indexToLps = (
        volumes.RAS_LPS @ slicer.util.arrayFromVTKMatrix(matrix) @ build_affine(np.eye(3), image.GetExtent()[::2])
    )
    values = vtk_to_numpy(image.GetPointData().GetScalars()).reshape(image.GetDimensions()[::-1])
    labelmap = Segmentation.from_array(values == segment.GetLabelValue(), indexToLps, [segmentId])
    return None if labelmap.is_empty else labelmap


def _buildImage(labelmap: Segmentation) -> Any:
    """Return `labelmap` as a vtkOrientedImageData whose extent is its bounding box plus one voxel."""
    firstIndex = np.array(labelmap.offset)
    lastIndex = firstIndex + labelmap.labels.shape[::-1] - 1
    # The surface filter fails on an extent of one voxel along any axis.
    padding = np.column_stack([firstIndex > 0, lastIndex + 1 < labelmap.grid_size]).astype(int)
    image = slicer.vtkOrientedImageData()
    image.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(volumes.RAS_LPS @ labelmap.index_to_world))
    image.SetExtent(np.column_stack([firstIndex - padding[:, 0], lastIndex + padding[:, 1]]).ravel().tolist())
    image.GetPointData().SetScalars(numpy_to_vtk(np.pad(labelmap.labels, padding[::-1]).ravel(), deep=True))
    return image
