"""The components of a result, each of which a node displays, and their coordinates in the scene."""

from typing import Any

import numpy as np

from sonoplane.core.errors import InputError
from sonoplane.core.geometry import build_affine, transform_points
from sonoplane.core.measurement import Measurement
from sonoplane.core.reasons import CALIPER_PREFIX, LANDMARKS_SUBJECT, PLANE_PREFIX, SEGMENTATION_SUBJECT
from sonoplane.interactive.handles import compute_handles
from sonoplane.results.image import ImageResult
from sonoplane.results.schema import EditableResult
from sonoplane.results.volume import VolumeResult
from SonoPlaneLib.scene import volumes
from SonoPlaneLib.stored_names import ALIGNMENT_ROLE, CONTOUR_PREFIX, TABLE_ROLE

CONTOUR_POINT_COUNT = 16  # a spline through this many points matches an ellipse to within 0.2 %
VOXEL_HALF_WIDTH = 0.51  # in voxels, with a margin for rounding


def listComponents(result: EditableResult) -> dict[str, Any]:
    """Return the object that each role's node displays. A node is outdated only if that object's identity changes."""
    components: dict[str, Any] = {}
    if isinstance(result, VolumeResult):
        components |= {LANDMARKS_SUBJECT: result.landmarks} if result.landmarks else {}
        components |= {} if result.atlas_to_volume is None else {ALIGNMENT_ROLE: result.atlas_to_volume}
        components |= {SEGMENTATION_SUBJECT: result.mask} if result.mask else {}
        components |= {PLANE_PREFIX + name: plane for name, plane in result.planes.items()}
    for name, measurement in result.measurements.items():
        if measurement.is_ellipse or measurement.waypoints is not None:
            components[CONTOUR_PREFIX + name] = measurement
        components[CALIPER_PREFIX + name] = measurement
    return components | ({TABLE_ROLE: result} if result.is_found else {})


def getComponentName(role: str) -> str:
    """Return the plane or measurement name in a role such as `plane.TT`."""
    return role.rpartition(".")[2]


class ResultGeometry:
    """Converts between result coordinates and the RAS millimetres under the volume's parent transform.

    Result coordinates are LPS millimetres for a volume, and (column, row) for an image.

    Attributes:
        resultToRas: The 4 x 4 conversion. For an image, its third input is the offset from the measured frame.
    """

    def __init__(self, volumeNode: Any, result: EditableResult) -> None:
        self.volumeNode, self.result = volumeNode, result
        self.resultToRas = volumes.RAS_LPS
        if isinstance(result, ImageResult):
            self.resultToRas = volumes.getPixelToRas(volumeNode) @ build_affine(np.eye(3), [0, 0, result.frame])

    def toRas(self, points: np.ndarray) -> np.ndarray:
        """Convert result coordinates, shape (n, 2) or (n, 3), to RAS, shape (n, 3)."""
        return transform_points(self.resultToRas, np.pad(points, [(0, 0), (0, 3 - points.shape[1])]))

    def fromRas(self, pointsRas: np.ndarray) -> np.ndarray:
        """Convert RAS points, shape (n, 3), to result coordinates."""
        points = transform_points(np.linalg.inv(self.resultToRas), pointsRas)
        return points[:, :2] if isinstance(self.result, ImageResult) else points

    def getHandlePoints(self, measurement: Measurement) -> np.ndarray:
        """Return the RAS control points by which `measurement` is dragged, shape (2, 3) or (4, 3)."""
        return self.toRas(compute_handles(measurement))

    def getContourPoints(self, measurement: Measurement) -> np.ndarray:
        """Return the RAS control points of an ellipse or a curved length, shape (n, 3)."""
        return self.toRas(measurement.sample_path(CONTOUR_POINT_COUNT))

    def getLandmarkPoints(self) -> dict[int, np.ndarray]:
        """Return the RAS positions of a volume's landmarks, by their index in the anatomy."""
        assert isinstance(self.result, VolumeResult)
        names, points = self.result.anatomy.landmarks, self.result.landmarks
        return {index: self.toRas(points[name][None])[0] for index, name in enumerate(names) if name in points}

    def checkInsideScan(self, points: np.ndarray, description: str) -> None:
        """Raise an `InputError` that starts with `description` if `points`, in result coordinates, leave the scan."""
        indices = transform_points(np.linalg.inv(volumes.getIjkToRas(self.volumeNode)), self.toRas(points))
        lastIndex = np.array(self.volumeNode.GetImageData().GetDimensions()) - 1
        if (indices < -VOXEL_HALF_WIDTH).any() or (indices > lastIndex + VOXEL_HALF_WIDTH).any():
            raise InputError(f"{description} would lie outside the scan.")
