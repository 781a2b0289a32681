"""Converts between volume nodes and the engine's `Volume` and `Image`.

A node attribute stores the metadata that the node's geometry cannot express, above all the trusted scale.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from sonoplane.core.errors import InputError
from sonoplane.core.image import Image, to_grayscale
from sonoplane.core.json_files import FORMAT_VERSION
from sonoplane.core.limits import check_image_size
from sonoplane.core.volume import Volume
from sonoplane.interactive.node_inputs import create_raw_volume
from sonoplane.readers.loaded_frames import recover_image
from sonoplane.results.schema import parse_calibration, serialize_calibration, serialize_volume_metadata
from SonoPlaneLib.scene import volumes
from SonoPlaneLib.stored_names import SCAN_METADATA_ATTRIBUTE

USER_SCALE_SOURCE = "given"
VOLUME_SUFFIXES = (".nrrd", ".nhdr", ".mha", ".mhd", ".nii", ".gz")  # formats that never contain a cine
REASON_KEYS = ("doubts", "reason_records")  # the metadata that stays valid when the spacing changes


def isImage(volumeNode: Any) -> bool:
    """Return whether the node is a 2D image or a cine, as far as that is known without opening its file."""
    return 1 in volumes.getVoxels(volumeNode).shape[:3] or "scale" in _readMetadata(volumeNode)


def readVolume(volumeNode: Any) -> Volume:
    """Return a raw `Volume` that shares the node's voxels, in LPS without parent transforms.

    Raises:
        InputError: If the node is empty, is a 2D image or a cine, or is under a non-rigid transform.
    """
    volumes.getRigidToWorld(volumeNode)
    if isImage(volumeNode) or _recoverImage(volumeNode):
        raise InputError("This is a 2D image or a cine, not a volume. Measure it in the Biometry module.")
    metadata = _readMetadata(volumeNode)
    if not np.allclose(metadata.get("spacing", 0), volumeNode.GetSpacing(), rtol=1e-5):
        metadata = _selectReasons(metadata)
    return create_raw_volume(volumes.getVoxels(volumeNode), volumes.RAS_LPS @ volumes.getIjkToRas(volumeNode), metadata)


def readImage(volumeNode: Any) -> Image:
    """Return the node's pixels with their true scale, which Slicer's readers usually discard.

    Raises:
        InputError: If the node is empty, is a 3D volume, or is under a non-rigid transform.
    """
    volumes.getRigidToWorld(volumeNode)
    metadata = _readMetadata(volumeNode)
    if "scale" in metadata and metadata["checksum"] == volumes.computeChecksum(volumeNode):
        image, spacing = parse_calibration(metadata["scale"], readFrames(volumeNode)), _getPixelSpacing(volumeNode)
        storedSpacing = [metadata["spacing"][axis] for axis in volumes.getImageAxes(volumeNode)[:2]]
        return image if np.allclose(spacing, storedSpacing, rtol=1e-5) or 1 in spacing else image.apply_scale(spacing)
    recoveredImage = _recoverImage(volumeNode)
    if recoveredImage is None:
        raise InputError("This is a 3D volume. Find its planes in Plane Localizer first, or open a cine with Load.")
    if _getSourcePath(volumeNode):  # saving the scene replaces that file by a copy without the scale
        _writeCalibration(volumeNode, recoveredImage)
    return recoveredImage


def readFrames(volumeNode: Any) -> list[np.ndarray]:
    """Return the frames of a 2D image or cine as uint8 arrays of shape (rows, columns)."""
    frames = np.moveaxis(volumes.getVoxels(volumeNode), 2 - volumes.getImageAxes(volumeNode)[2], 0)
    check_image_size("The image", frames.shape[2], frames.shape[1], len(frames))
    return [to_grayscale(frame) for frame in frames]


def addScan(scan: Volume | Image, name: str) -> Any:
    """Add a volume node for `scan`, with its metadata and a unique name that starts with `name`."""
    name = slicer.mrmlScene.GenerateUniqueName(name)
    if isinstance(scan, Volume):
        volumeNode = slicer.util.addVolumeFromArray(scan.voxels, volumes.RAS_LPS @ scan.index_to_world, name)
        _writeMetadata(volumeNode, serialize_volume_metadata(scan))
        return volumeNode
    indexToLps = np.eye(4)
    indexToLps[:3] = np.column_stack([scan.directions, np.cross(*scan.directions.T), scan.origin])
    volumeNode = slicer.util.addVolumeFromArray(np.stack(scan.frames), volumes.RAS_LPS @ indexToLps, name)
    volumeNode.GetDisplayNode().SetAutoWindowLevel(False)
    volumeNode.GetDisplayNode().SetWindowLevelMinMax(0, 255)
    setScale(volumeNode, scan)
    return volumeNode


def setScale(volumeNode: Any, image: Image) -> None:
    """Store the calibration of `image`, and make it the node's spacing if all ultrasound regions have the same."""
    scales = {region.mm_per_pixel for region in image.regions}
    if len(scales) == 1 and (scale := scales.pop()):
        spacing = np.array(volumeNode.GetSpacing())
        spacing[volumes.getImageAxes(volumeNode)[:2]] = scale
        volumeNode.SetSpacing(*spacing)
    _writeCalibration(volumeNode, image)


def setSpacing(volumeNode: Any, spacingMm: Sequence[float]) -> None:
    """Set the user's voxel spacing along i, j and k. It is trusted, even if it is exactly 1."""
    volumeNode.SetSpacing(*spacingMm)
    metadata = _selectReasons(_readMetadata(volumeNode))
    _writeMetadata(volumeNode, metadata | {"spacing_known": True, "scale_source": USER_SCALE_SOURCE})


def hasUserSpacing(volumeNode: Any) -> bool:
    """Return whether `setSpacing` was called for the node."""
    return _readMetadata(volumeNode).get("scale_source") == USER_SCALE_SOURCE


def _getPixelSpacing(volumeNode: Any) -> list[float]:
    return [volumeNode.GetSpacing()[axis] for axis in volumes.getImageAxes(volumeNode)[:2]]


def _recoverImage(volumeNode: Any) -> Image | None:
    path = _getSourcePath(volumeNode)
    if isImage(volumeNode) or (path is not None and path.suffix.lower() not in VOLUME_SUFFIXES):
        return recover_image(readFrames(volumeNode), _getPixelSpacing(volumeNode), path)
    return None


def _getSourcePath(volumeNode: Any) -> Path | None:
    """Return the file of the node's single DICOM instance or of its storage node, if there is either."""
    uids, storageNode = (volumeNode.GetAttribute("DICOM.instanceUIDs") or "").split(), volumeNode.GetStorageNode()
    database = getattr(slicer, "dicomDatabase", None)
    name = (
        database.fileForInstance(uids[0]) if len(uids) == 1 and database else storageNode and storageNode.GetFileName()
    )
    return Path(name) if name else None


def _readMetadata(volumeNode: Any) -> dict[str, Any]:
    metadata = json.loads(volumeNode.GetAttribute(SCAN_METADATA_ATTRIBUTE) or "{}")
    if (version := metadata.get("format", FORMAT_VERSION)) != FORMAT_VERSION:
        raise InputError(
            f"{SCAN_METADATA_ATTRIBUTE} has format {version!r}; this SonoPlane reads {FORMAT_VERSION}. "
            "Update the extension."
        )
    return metadata


def _writeMetadata(volumeNode: Any, metadata: dict[str, Any]) -> None:
    document = {"format": FORMAT_VERSION, "spacing": volumeNode.GetSpacing()} | metadata
    volumeNode.SetAttribute(SCAN_METADATA_ATTRIBUTE, json.dumps(document))


def _writeCalibration(volumeNode: Any, image: Image) -> None:
    _writeMetadata(volumeNode, {"scale": serialize_calibration(image), "checksum": volumes.computeChecksum(volumeNode)})


def _selectReasons(metadata: dict[str, Any]) -> dict[str, Any]:
    return {key: metadata.get(key, []) for key in REASON_KEYS}
