"""The slow operations that Slicer submits to its worker, apart from `locate`, `refine` and `measure`.

The worker preloads this module, and through it those three pipelines.
"""

from pathlib import Path

import sonoplane.pipelines.image
import sonoplane.pipelines.refinement  # noqa: F401
from sonoplane.core.anatomy_loading import load_anatomy
from sonoplane.core.atlas import fit_label_pose
from sonoplane.core.geometry import compute_scale_factor
from sonoplane.core.image import Image
from sonoplane.core.label_parsing import parse_label_mapping
from sonoplane.core.model_directory import ModelDirectory
from sonoplane.core.plane_image import PlaneImage
from sonoplane.core.volume import Volume
from sonoplane.pipelines import remeasurement
from sonoplane.readers.image import read_image
from sonoplane.readers.input_type import is_volume
from sonoplane.readers.volume import read_volume
from sonoplane.results.volume import VolumeResult
from sonoplane.simulation.phantom import Phantom, simulate_demo_phantom

Scan = Volume | Image


def load_scan(path: Path) -> Scan:
    """Read `path` as a volume or as an image, according to its header."""
    return read_volume(path) if is_volume(path) else read_image(path)


def simulate_volume(anatomy_name: str) -> Volume:
    """Simulate the demonstration scan of an anatomy."""
    return simulate_demo_phantom(anatomy_name).volume


def simulate_image(phantom: Phantom | None = None, plane_name: str = "TC") -> Image:
    """Sample a ground truth plane of `phantom` as a calibrated image. The default is the demonstration head."""
    phantom = phantom or simulate_demo_phantom("fetal-brain")
    anatomy = load_anatomy(phantom.ground_truth["anatomy"])
    labels = parse_label_mapping(phantom.ground_truth, anatomy)
    organ_length_mm = 2 * anatomy.radius_mm * compute_scale_factor(fit_label_pose(labels, anatomy))
    plane_image = PlaneImage.from_volume(phantom.volume, labels.planes[plane_name], organ_length_mm)
    return Image.from_frames([plane_image.pixels], (plane_image.step_mm, plane_image.step_mm), "simulator")


def remeasure_volume(raw_volume: Volume, result: VolumeResult, models: ModelDirectory) -> VolumeResult:
    """Preprocess `raw_volume`, then check the stale landmarks of `result` and measure its stale planes."""
    return remeasurement.remeasure_result(read_volume(raw_volume), result, models)


def recompute_from_mask(raw_volume: Volume, result: VolumeResult, models: ModelDirectory) -> VolumeResult:
    """Preprocess `raw_volume`, then derive the landmarks, planes and measurements of `result` from its mask."""
    return remeasurement.recompute_from_mask(read_volume(raw_volume), result, models)
