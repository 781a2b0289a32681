"""Detects whether a volume node still contains the scan from which a result was computed."""

import json
from typing import Any

import numpy as np

from sonoplane.core.errors import InputError
from SonoPlaneLib.scene import volumes


class VolumeFingerprint:
    """The voxel checksum and IJK-to-RAS matrix of a volume node.

    Attributes:
        text: The fingerprint as JSON: the stored `text` if the constructor got any, otherwise the node's state.
    """

    def __init__(self, volumeNode: Any, text: str | None = None) -> None:
        self._volumeNode = volumeNode
        self._checksum, self._checksumMTime = 0, 0
        self.text = text or json.dumps([self._getChecksum(), volumes.getIjkToRas(volumeNode).tolist()])

    def describeMismatch(self) -> str | None:
        """Return an error message if the node has changed or is under a non-rigid transform, otherwise None."""
        checksum, matrix = json.loads(self.text)
        try:
            volumes.getRigidToWorld(self._volumeNode)
            hasSameVoxels = checksum == self._getChecksum()
        except InputError as error:
            return str(error)
        if hasSameVoxels and np.allclose(matrix, volumes.getIjkToRas(self._volumeNode), atol=1e-4):
            return None
        return "The scan has changed since it was measured. Press Apply."

    def _getChecksum(self) -> int:
        """Return the current checksum, which is cached by the modification time of the image data."""
        imageData = self._volumeNode.GetImageData()
        if imageData is None or self._checksumMTime != imageData.GetMTime():
            self._checksum = volumes.computeChecksum(self._volumeNode)  # raises if there is no image data
            self._checksumMTime = imageData.GetMTime()
        return self._checksum
