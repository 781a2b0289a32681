"""Simulation of a volume and its ground truth: an organ in surrounding tissue, scanned from a random direction."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from sonoplane.core.anatomy_loading import load_anatomy
from sonoplane.core.errors import InputError
from sonoplane.core.geometry import build_affine, sample_rotation, transform_points
from sonoplane.core.json_files import FORMAT_VERSION, read_json, round_for_json, write_json
from sonoplane.core.segmentation import Segmentation
from sonoplane.core.volume import Volume
from sonoplane.simulation.acoustics import APPEARANCES, simulate_intensities
from sonoplane.simulation.fetal_abdomen import FetalAbdomen
from sonoplane.simulation.fetal_brain import FetalBrain
from sonoplane.simulation.noise import generate_smooth_noise
from sonoplane.simulation.organ import SimulatedOrgan
from sonoplane.simulation.probe import BEAM_GRID_SHAPE
from sonoplane.simulation.shapes import Shape, compute_occupancy, compute_surface_weight, transform_point_columns
from sonoplane.simulation.tissue import FLUID_SCATTER, Tissue
from sonoplane.simulation.uterus import Uterus

SIMULATED_ORGANS: dict[str, Callable[..., SimulatedOrgan]] = {
    "fetal-brain": FetalBrain,
    "fetal-abdomen": FetalAbdomen,
    "uterus": Uterus,
}
# For the demo and Slicer's sample data: a normal organ, and a seed that gives a clear scan of it.
DEMO_PARAMETERS: dict[str, dict[str, Any]] = {
    "fetal-brain": {"seed": 5, "weeks": 22, "atrium_mm": 6, "cerebellum_factor": 1},
    "fetal-abdomen": {"seed": 1, "weeks": 24},
    "uterus": {"seed": 1, "form": "arcuate", "endometrium_mm": 9, "fibroids": 0},
}
_PROVENANCE = "simulator"  # the value of `labelled_by`
_NEGATIVE_LABEL = {"status": "not-found"}


@dataclass(frozen=True)
class Phantom:
    """A simulated volume with its label document, whose coordinates are LPS millimetres."""

    volume: Volume
    ground_truth: dict[str, Any]

    def save(self, path: Path) -> None:
        """Write the volume to `path`, and the ground truth to the same path with the suffix `.json`.

        Raises:
            InputError: If `path` is not an NRRD file name, or either file exists and does not belong to a phantom.
        """
        if path.suffix.lower() != ".nrrd":
            raise InputError(f"{path}: the file name of a phantom must end in .nrrd")
        label_path = path.with_suffix(".json")
        existing_paths = [file for file in (path, label_path) if file.exists() and file.stat().st_size]
        is_phantom = label_path in existing_paths and read_json(label_path).get("labelled_by") == _PROVENANCE
        if existing_paths and not is_phantom:
            raise InputError(f"{existing_paths[0]}: exists and does not belong to a phantom; choose another name")
        path.parent.mkdir(parents=True, exist_ok=True)
        write_json(label_path, self.ground_truth)  # first, because its error for an unwritable directory is clearer
        sitk.WriteImage(
            self.volume.to_image(), str(path), useCompression=True, compressionLevel=1, imageIO="NrrdImageIO"
        )


def simulate_phantom(
    anatomy: str,
    seed: int = 0,
    *,
    voxels_across: int = 140,
    with_organ: bool = True,
    appearance: str = "usual",
    **organ_parameters: Any,
) -> Phantom:
    """Simulate a volume of an organ in a random pose.

    Args:
        anatomy: A key of `SIMULATED_ORGANS`.
        seed: Determines every random value.
        voxels_across: The number of voxels across the length of the organ.
        with_organ: If False, the volume contains only the surrounding tissue and is labelled `not-found`.
        appearance: A key of `APPEARANCES`.
        **organ_parameters: Arguments of the organ's class, which fix values that are otherwise sampled.

    Raises:
        InputError: If `anatomy` has no simulator, `seed` is negative, or an organ parameter is unknown or out of range.
    """
    if anatomy not in SIMULATED_ORGANS:
        raise InputError(f"no simulator for {anatomy!r}: choose from {', '.join(SIMULATED_ORGANS)}")
    if seed < 0:
        raise InputError(f"seed must be non-negative, not {seed}")
    if unknown_names := organ_parameters.keys() - inspect.signature(SIMULATED_ORGANS[anatomy]).parameters.keys():
        raise InputError(f"a {anatomy} phantom has no parameter {', '.join(sorted(unknown_names))}")
    rng = np.random.default_rng(seed)
    organ = SIMULATED_ORGANS[anatomy](rng, **organ_parameters)
    radius_mm = organ.radius_mm * organ.scale_factor
    probe, rotation, center = organ.sample_probe(rng)
    organ_to_probe = build_affine(rotation * organ.axis_scales, center - rotation @ (organ.axis_scales * organ.center))

    sample_points = transform_point_columns(np.linalg.inv(organ_to_probe), probe.compute_sample_points())
    tissue = _generate_surrounding_tissue(sample_points, rng)
    if with_organ:
        organ.paint_tissue(tissue)
    intensities = simulate_intensities(tissue, probe, APPEARANCES[appearance], rng)
    voxels, index_to_probe = probe.convert_scan(intensities, round(2 * radius_mm / voxels_across, 3))

    probe_to_world = build_affine(sample_rotation(rng), rng.uniform(-30, 30, 3)) @ build_affine(np.eye(3), -center)
    volume = Volume(voxels, probe_to_world @ index_to_probe)
    labels = (
        _serialize_organ(anatomy, organ, probe_to_world @ organ_to_probe, volume) if with_organ else _NEGATIVE_LABEL
    )
    return Phantom(volume, _build_label_header(anatomy, seed) | labels)


def simulate_negative_phantom(anatomy: str, seed: int, **options: Any) -> Phantom:
    """Simulate an organ other than `anatomy`, labelled as `not-found`. `options` are passed to `simulate_phantom`."""
    other_anatomies = [name for name in SIMULATED_ORGANS if name != anatomy]
    volume = simulate_phantom(other_anatomies[seed % len(other_anatomies)], seed, **options).volume
    return Phantom(volume, _build_label_header(anatomy, seed) | _NEGATIVE_LABEL)


def simulate_demo_phantom(anatomy: str) -> Phantom:
    """Simulate the phantom of `anatomy` that the demo and Slicer's sample data use."""
    return simulate_phantom(anatomy, **DEMO_PARAMETERS.get(anatomy, {}))


def _generate_surrounding_tissue(points: np.ndarray, rng: np.random.Generator) -> Tissue:
    """Generate layered tissue with pockets of fluid."""

    def generate_noise(*knot_counts: int) -> np.ndarray:
        return generate_smooth_noise(rng, BEAM_GRID_SHAPE, knot_counts)

    depth = np.linspace(0, 1, BEAM_GRID_SHAPE[2], dtype=np.float32)
    fluid_distance = generate_noise(4, 5, 5) + rng.uniform(-0.2, 1.3) + 3 * np.exp(-depth / 0.1)
    solid = compute_occupancy(-fluid_distance, 0.08)
    layers = np.exp(0.4 * generate_noise(5, 6, 24) + 0.3 * generate_noise(4, 4, 4))
    scatter = FLUID_SCATTER + solid * layers * rng.uniform(0.25, 0.8)
    reflectivity = rng.uniform(0.3, 1.5) * compute_surface_weight(fluid_distance, 0.06)
    return Tissue(points, scatter.ravel(), reflectivity.ravel(), (0.008 * solid - 0.002).ravel())


def _rasterize_structures(structures: dict[str, Shape], organ_to_world: np.ndarray, volume: Volume) -> Segmentation:
    """Label the non-zero voxels of `volume` that lie in a solid of `structures`."""
    labels, indices = np.zeros(volume.voxels.shape, np.uint8), np.argwhere(volume.voxels)
    index_to_organ = np.linalg.inv(organ_to_world) @ volume.index_to_world
    points = transform_point_columns(index_to_organ, indices[:, ::-1].T.astype(np.float32))
    for value, shape in enumerate(structures.values(), 1):
        candidates = np.flatnonzero(((shape.low < points.T) & (shape.high > points.T)).all(axis=1))
        labels[tuple(indices[candidates[shape.compute_distance(points[:, candidates]) < 0]].T)] = value
    return Segmentation.from_array(labels, volume.index_to_world, list(structures))


def _build_label_header(anatomy: str, seed: int) -> dict[str, Any]:
    return {
        "format": FORMAT_VERSION,
        "anatomy": anatomy,
        "coordinate_system": "LPS",
        "labelled_by": _PROVENANCE,
        "seed": seed,
    }


def _serialize_organ(anatomy: str, organ: SimulatedOrgan, organ_to_world: np.ndarray, volume: Volume) -> dict[str, Any]:
    """Return the label fields of `organ` in LPS millimetres."""
    plane_names, measurements = load_anatomy(anatomy).measurements, {}
    for name, points in organ.compute_calipers().items():
        points = transform_points(organ_to_world, points)
        length_mm = np.linalg.norm(np.diff(points, axis=0), axis=1).sum()
        measurements[name] = {"mm": round_for_json(length_mm, 2), "plane": plane_names[name]}
        if len(points) == 2:
            measurements[name]["points"] = round_for_json(points, 3)
    document: dict[str, Any] = {"gestational_age_days": round(7 * organ.weeks)} if organ.weeks else {}
    document["landmarks"] = {
        name: round_for_json(transform_points(organ_to_world, point), 3) for name, point in organ.landmarks.items()
    }
    document["planes"] = {name: plane.transform(organ_to_world).to_dict() for name, plane in organ.planes.items()}
    document["measurements"] = measurements
    if structures := organ.build_structures():
        document["segmentation"] = _rasterize_structures(structures, organ_to_world, volume).to_dict()
    return document
