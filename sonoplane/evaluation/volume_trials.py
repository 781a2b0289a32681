"""Runs of `locate` or `refine` on perturbed copies of a labelled volume, with the errors of each run."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from skimage.metrics import structural_similarity

from sonoplane.biometry.cavity import CavityGeometry
from sonoplane.core.anatomy import DEFAULT_ANATOMY, Anatomy
from sonoplane.core.anatomy_loading import load_anatomy
from sonoplane.core.atlas import fit_label_pose
from sonoplane.core.geometry import Plane, build_affine, compute_scale_factor
from sonoplane.core.labels import Labels
from sonoplane.core.plane_errors import compute_angle_deg, compute_distance_mm, compute_offset_mm
from sonoplane.core.search import SearchTrace
from sonoplane.core.volume import Volume
from sonoplane.evaluation.overlap import compute_dice
from sonoplane.evaluation.perturbations import generate_perturbed_volumes, sample_initial_plane
from sonoplane.inference.runtime import load_model_set
from sonoplane.pipelines.refinement import refine
from sonoplane.pipelines.volume import locate
from sonoplane.readers.label_discovery import LabelledScan
from sonoplane.readers.reference_labels import read_reference_labels
from sonoplane.readers.volume import read_volume
from sonoplane.results.volume import VolumeResult

SSIM_SLICE_SIDE = 128  # pixels

Metrics = dict[str, float]


@dataclass(frozen=True)
class VolumeProtocol:
    """The conditions under which volumes are evaluated.

    Attributes:
        pose_count: The number of random poses of each scan. For 0, each scan is evaluated once, as it is stored.
        degradation: As in `degrade_volume`, or None.
        is_refinement: Whether to evaluate `refine` from a random initial plane, in place of `locate`.
        adt: Whether a refinement terminates adaptively.
        models: A model directory, in place of the shipped models.
        anatomy_name: The anatomy of label files that name none.
        landmark_error_mm: If set, `locate` receives the labelled landmarks with Gaussian noise of this RMS length.
    """

    pose_count: int = 4
    degradation: str | None = None
    is_refinement: bool = False
    adt: bool = True
    models: Path | None = None
    anatomy_name: str | None = None
    landmark_error_mm: float | None = None


@dataclass(frozen=True)
class Trial:
    """A run on a perturbed copy of a scan.

    Attributes:
        scan_path: The stored scan.
        is_training_scan: Whether the models were trained on the scan.
        status: The result's status.
        plane_metrics: By plane name.
        planes: The predicted planes, in the stored scan's LPS millimetres.
        lengths_mm: The predicted lengths, at the stored scan's size.
        reference_lengths_mm: The labelled lengths.
        structure_metrics: By the name of the segmented structure.
    """

    scan_path: Path
    is_training_scan: bool
    status: str
    plane_metrics: dict[str, Metrics]
    planes: dict[str, Plane]
    lengths_mm: dict[str, float]
    reference_lengths_mm: dict[str, float]
    structure_metrics: dict[str, Metrics]


def run_trials(scan: LabelledScan, protocol: VolumeProtocol, rng: np.random.Generator) -> Iterator[Trial]:
    """Yield a trial for each pose or, in a refinement, for each pose and plane. A scan needs planes or a mask."""
    anatomy = load_anatomy(protocol.anatomy_name or scan.document.get("anatomy", DEFAULT_ANATOMY), protocol.models)
    labels, stored_volume = read_reference_labels(scan.document, scan.label_path, anatomy), read_volume(scan.scan_path)
    if not labels.planes and not labels.segmentation:
        return
    is_training_scan = stored_volume.digest in load_model_set(anatomy.name, protocol.models).real_scan_digests
    reference_lengths_mm = _collect_labelled_lengths_mm(scan, labels)
    if set(anatomy.required_landmarks) <= labels.landmarks.keys():
        pose = fit_label_pose(labels, anatomy)
        reference_lengths_mm = _measure_reference_mask(labels, anatomy) | reference_lengths_mm
    else:
        center = labels.segmentation.points.mean(axis=0) if labels.segmentation else stored_volume.center
        pose = build_affine(np.eye(3), center)
    perturbed_volumes = generate_perturbed_volumes(
        stored_volume, pose, anatomy, protocol.pose_count, protocol.degradation, rng
    )
    for volume, motion in perturbed_volumes:
        reference = labels.transform(motion)
        radius_mm = anatomy.radius_mm * compute_scale_factor(motion @ pose)
        for result in _run_pipeline(volume, reference, anatomy, protocol, rng):
            searches = {name: search for name, search in result.searches.items() if name in reference.planes}
            yield Trial(
                scan_path=scan.scan_path,
                is_training_scan=is_training_scan,
                status=result.status,
                plane_metrics={
                    name: _compute_search_metrics(search, reference.planes[name], volume, radius_mm)
                    for name, search in searches.items()
                },
                planes={name: search.plane.transform(np.linalg.inv(motion)) for name, search in searches.items()},
                lengths_mm={name: mm / compute_scale_factor(motion) for name, mm in result.biometry.mm.items()},
                reference_lengths_mm=reference_lengths_mm,
                structure_metrics=_compute_structure_metrics(result, reference),
            )


def compute_plane_metrics(predicted: Plane, reference: Plane, volume: Volume, radius_mm: float) -> Metrics:
    """Compare two planes in the LPS millimetres of `volume`.

    Returns:
        `angle_deg`, `offset_mm`, `dis_mm` and `ssim`. SSIM compares slices that are centred on the reference and 10 %
        wider than an organ of `radius_mm`.
    """
    aligned_plane = Plane.from_vectors(
        predicted.project_points(reference.center), predicted.orient_towards(reference.normal).normal, reference.x_axis
    )
    step_mm = 2.2 * radius_mm / SSIM_SLICE_SIDE
    slices = [volume.sample_slice(plane, step_mm, SSIM_SLICE_SIDE) for plane in (aligned_plane, reference)]
    return {
        "angle_deg": compute_angle_deg(predicted, reference),
        "offset_mm": compute_offset_mm(predicted, reference),
        "dis_mm": compute_distance_mm(predicted, reference, volume.center),
        "ssim": structural_similarity(*slices, data_range=max(float(np.max(slices)), 1e-6)),
    }


def _collect_labelled_lengths_mm(scan: LabelledScan, labels: Labels) -> dict[str, float]:
    """Return each measurement's stored `mm`, or else the distance between its endpoints."""
    distances_mm = {
        name: float(np.linalg.norm(np.subtract(*endpoints))) for name, endpoints in labels.caliper_endpoints.items()
    }
    measurements = scan.document.get("measurements", {})
    return distances_mm | {name: entry["mm"] for name, entry in measurements.items() if entry.get("mm")}


def _measure_reference_mask(labels: Labels, anatomy: Anatomy) -> dict[str, float]:
    """Return the lengths in millimetres that the engine's definitions give on a reference mask."""
    if not (anatomy.cavity and labels.segmentation):
        return {}
    geometry = CavityGeometry(labels.segmentation, anatomy, labels.landmarks, labels.planes)
    paths = {name: geometry.apply_method(method) for name, method in anatomy.cavity.measurements.items()}
    return {
        name: float(np.linalg.norm(np.diff(path, axis=0), axis=1).sum())
        for name, path in paths.items()
        if path is not None
    }


def _run_pipeline(
    volume: Volume, reference: Labels, anatomy: Anatomy, protocol: VolumeProtocol, rng: np.random.Generator
) -> list[VolumeResult]:
    if protocol.is_refinement:
        initial_planes = {name: sample_initial_plane(plane, rng) for name, plane in reference.planes.items()}
        return [
            refine(volume, name, plane.to_dict(), anatomy.name, models=protocol.models, adt=protocol.adt)
            for name, plane in initial_planes.items()
        ]
    landmarks = None
    if protocol.landmark_error_mm is not None:
        axis_std_mm = protocol.landmark_error_mm / 3**0.5
        landmarks = {name: rng.normal(point, axis_std_mm) for name, point in reference.landmarks.items()}
    return [locate(volume, anatomy.name, landmarks, models=protocol.models)]


def _compute_search_metrics(search: SearchTrace, reference: Plane, volume: Volume, radius_mm: float) -> Metrics:
    return compute_plane_metrics(search.plane, reference, volume, radius_mm) | {
        "start_angle_deg": compute_angle_deg(search.planes[0], reference),
        "start_offset_mm": compute_offset_mm(search.planes[0], reference),
        "steps": len(search.planes) - 1,
        "kept_step_0": search.chosen_index == 0,
    }


def _compute_structure_metrics(result: VolumeResult, reference: Labels) -> dict[str, Metrics]:
    """Return Dice for each structure, and the volume error where the result has a volume."""
    if not (result.mask and reference.segmentation):
        return {}
    metrics = {}
    for name, reference_ml in reference.segmentation.volumes_ml.items():
        metrics[name] = {"dice": compute_dice(result.mask, reference.segmentation, name)}
        if reference_ml and (volume_ml := result.volumes_ml.get(name)) is not None:
            metrics[name]["volume_error_percent"] = 100 * abs(volume_ml / reference_ml - 1)
    return metrics
