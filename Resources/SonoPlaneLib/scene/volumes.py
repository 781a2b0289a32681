"""The voxels and geometry of volume nodes."""

import zlib
from typing import Any

import numpy as np
import slicer
import vtk

from sonoplane.core.errors import InputError
from sonoplane.core.geometry import TO_LPS

RAS_LPS = TO_LPS["RAS"]  # converts in both directions


def getIjkToRas(volumeNode: Any) -> np.ndarray:
    """Return the 4 x 4 matrix from a voxel index to RAS millimetres, without parent transforms."""
    matrix = vtk.vtkMatrix4x4()
    volumeNode.GetIJKToRASMatrix(matrix)
    return slicer.util.arrayFromVTKMatrix(matrix)


def getPixelToRas(volumeNode: Any) -> np.ndarray:
    """Return the 4 x 4 matrix from (column, row, frame) to RAS millimetres, without parent transforms."""
    return getIjkToRas(volumeNode)[:, [*getImageAxes(volumeNode), 3]]


def getLinearToWorld(volumeNode: Any) -> np.ndarray:
    """Return the parent transforms as a 4 x 4 RAS matrix, or the identity if they are not linear."""
    parent = volumeNode.GetParentTransformNode()
    isLinear = parent and parent.IsTransformToWorldLinear()
    return slicer.util.arrayFromTransformMatrix(parent, toWorld=True) if isLinear else np.eye(4)


def getRigidToWorld(volumeNode: Any) -> np.ndarray:
    """Return the parent transforms as a 4 x 4 RAS matrix.

    Raises:
        InputError: If they do not preserve lengths.
    """
    parent, matrix = volumeNode.GetParentTransformNode(), getLinearToWorld(volumeNode)
    advice = "Remove the volume from the transform, or harden the transform if it gives the true shape."
    if parent and not parent.IsTransformToWorldLinear():
        raise InputError(f"The volume is under a warp, which changes lengths and bends planes. {advice}")
    if not np.allclose(np.linalg.svd(matrix[:3, :3], compute_uv=False), 1, atol=2e-3):
        raise InputError(f"The volume is under a transform that scales or shears it, which changes lengths. {advice}")
    return matrix


def getVoxels(volumeNode: Any) -> np.ndarray:
    """Return the node's array, indexed [k, j, i], without copying it.

    Raises:
        InputError: If `volumeNode` is None or empty.
    """
    if volumeNode is None or volumeNode.GetImageData() is None or not volumeNode.GetImageData().GetNumberOfPoints():
        raise InputError("The volume node has no voxels. Select another volume.")
    return slicer.util.arrayFromVolume(volumeNode)


def computeChecksum(volumeNode: Any) -> int:
    """Return the CRC-32 of the voxels."""
    return zlib.crc32(np.ascontiguousarray(getVoxels(volumeNode)).data)


def getImageAxes(volumeNode: Any) -> list[int]:
    """Return the IJK axes (0 to 2) that index the columns, rows and frames of a 2D image or cine."""
    dimensions = volumeNode.GetImageData().GetDimensions()
    frameAxis = dimensions.index(1) if 1 in dimensions and dimensions[2] > 1 else 2
    return [*(axis for axis in range(3) if axis != frameAxis), frameAxis]
