import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from sonoplane_training.datasets import segmentation_batches
from sonoplane_training.datasets.segmentation_cases import DeviceVolume, SegmentationCase
from sonoplane_training.datasets.segmentation_crops import Crop

import sonoplane
from sonoplane.core.geometry import TO_LPS, Plane, transform_points
from sonoplane.core.segmentation import Segmentation
from sonoplane.evaluation.overlap import compute_dice
from sonoplane.export.segmentation import write_segmentation
from sonoplane.inference.alignment.grids import CROP_SHAPE
from sonoplane.inference.alignment.heatmaps import find_peaks
from sonoplane.inference.runtime import ModelSet
from sonoplane.simulation.phantom import simulate_phantom


@pytest.fixture
def build_sample(uterus_phantom, uterus_labels, uterus_anatomy, monkeypatch):
    """Builds a batch of one aligned crop without elastic deformation, and returns it with its frame."""
    monkeypatch.setattr(segmentation_batches, "MAX_ELASTIC_DISPLACEMENT", 0)
    frame = SegmentationCase(uterus_phantom.volume, uterus_labels, uterus_anatomy, "cpu", is_simulated=True).crop_frame

    def build_batch(labels, **fields):
        crop = Crop(
            SegmentationCase(uterus_phantom.volume, labels, uterus_anatomy, "cpu", is_simulated=True), frame, **fields
        )
        return segmentation_batches.build_batch([crop], CROP_SHAPE, "cpu", np.random.default_rng(0)), frame

    return build_batch


def test_training_samples_a_volume_as_the_engine_does(uterus_phantom, uterus_labels):
    frame, shape = uterus_labels.planes["S"].to_frame(1.1), (8, 12, 16)
    offsets = np.moveaxis(np.indices(shape)[::-1], 0, -1) - (np.array(shape[::-1]) - 1) / 2
    points = torch.tensor(transform_points(frame, offsets), dtype=torch.float32)
    sampled = DeviceVolume(uterus_phantom.volume, "cpu").sample_points(points, 1.1)
    np.testing.assert_allclose(sampled, uterus_phantom.volume.sample_grid(frame, shape), atol=0.02)


def test_the_engine_reads_the_landmarks_back_from_the_targets(build_sample, uterus_labels, uterus_anatomy):
    batch, frame = build_sample(uterus_labels)
    peaks = np.array([peak.position for peak in find_peaks(batch.heatmaps[0].numpy(), frame, uterus_anatomy).values()])
    for name in uterus_anatomy.required_landmarks:
        assert np.linalg.norm(peaks - uterus_labels.landmarks[name], axis=1).min() < 0.15
    mask_ml = float(batch.masks.sum()) * abs(np.linalg.det(frame)) / 1000
    assert mask_ml == pytest.approx(uterus_labels.segmentation.volumes_ml["cavity"], rel=0.02)


def test_missing_labels_are_not_trained_as_background(build_sample, uterus_labels):
    complete_batch, _ = build_sample(uterus_labels)
    partial_batch, _ = build_sample(
        replace(uterus_labels, landmarks={"horn_1": uterus_labels.landmarks["horn_1"]}, segmentation=None)
    )
    assert (complete_batch.mask_weights.item(), partial_batch.mask_weights.item()) == (1, 0)
    assert (partial_batch.heatmap_weights * partial_batch.heatmaps).max() > 0.7
    assert (partial_batch.heatmap_weights * (complete_batch.heatmaps - partial_batch.heatmaps)).max() < 1e-3


@pytest.mark.parametrize("mirrors_boundary", [False, True])
def test_a_crop_without_the_organ_has_empty_targets(mirrors_boundary, build_sample, uterus_labels):
    normal = uterus_labels.planes["C"].normal
    boundary = Plane.from_vectors(((uterus_labels.segmentation.points @ normal).min() - 2) * normal, normal)
    batch, _ = build_sample(uterus_labels, boundary=boundary, presence=0.0, mirrors_boundary=mirrors_boundary)
    assert batch.masks.max() == batch.heatmaps.max() == 0
    assert ((batch.inputs > -2).float().mean() > 0.6) == mirrors_boundary


def test_the_shipped_set_fine_tunes_on_masks_landmarks_or_both(uterus_phantom, uterus_labels, tmp_path, run_training):
    scan_directory = tmp_path / "scans"
    phantoms = [simulate_phantom("uterus", seed, voxels_across=80, form="normal") for seed in (2, 4, 5)]
    for index, phantom in enumerate(phantoms):
        phantom.save(scan_directory / f"{index}.nrrd")
    (scan_directory / "0.json").unlink()
    write_segmentation(scan_directory / "0.seg.nrrd", Segmentation.from_dict(phantoms[0].ground_truth["segmentation"]))
    landmarks = {"horn_1": phantoms[1].ground_truth["landmarks"]["horn_1"], "wall_bottom": [500, 0, 0]}
    (scan_directory / "1.json").write_text(json.dumps({"landmarks": landmarks}))
    arguments = ["--anatomy", "uterus", "--start-from", "shipped", "--effort", "0.001", "--out", tmp_path / "models"]
    status, _, stderr = run_training("planes", scan_directory, *arguments)
    assert status == 0, stderr
    result, shipped_result = (
        sonoplane.locate(uterus_phantom.volume, "uterus", models=path) for path in (tmp_path / "models", None)
    )
    assert result.models[0]["version"] != shipped_result.models[0]["version"]
    assert result.models[0]["licence"] == "CC BY-NC-SA 4.0"
    assert compute_dice(result.mask, uterus_labels.segmentation, "cavity") > 0.85


def test_landmarks_alone_train_dense_pose_from_scratch(uterus_phantom, tmp_path, run_training):
    uterus_phantom.save(tmp_path / "scans" / "a.nrrd")
    (tmp_path / "scans" / "a.json").write_text(json.dumps(uterus_phantom.ground_truth | {"segmentation": None}))
    arguments = ["--anatomy", "uterus", "--stages", "finder", "--effort", "0.001", "--out", tmp_path / "models"]
    assert run_training("planes", tmp_path / "scans", *arguments)[0] == 0
    assert ModelSet(tmp_path / "models" / "uterus").aligner == "dense_pose"


def test_labels_that_do_not_fit_their_scan_are_reported(uterus_phantom, uterus_labels, tmp_path, run_training):
    uterus_phantom.save(tmp_path / "scan.nrrd")
    ras_landmarks = {name: point.tolist() for name, point in uterus_labels.transform(TO_LPS["RAS"]).landmarks.items()}
    far_mask = uterus_labels.segmentation.transform(Plane.from_vectors([300, 0, 0], [0, 0, 1]).to_frame())
    for name, fields in {"ras": {"landmarks": ras_landmarks}, "far": {"segmentation": far_mask.to_dict()}}.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(fields | {"source": "scan.nrrd"}))
    status, _, stderr = run_training("check", tmp_path, "--anatomy", "uterus")
    assert status == 2
    far_error, ras_error = stderr.splitlines()
    assert "far.json: its mask lies outside the scan" in far_error
    assert "ras.json: its points fit the scan as RAS" in ras_error


def test_only_ok_results_become_pseudo_labels(uterus_phantom, phantom_file, tmp_path, run_training):
    uterus_phantom.save(tmp_path / "scan.nrrd")
    arguments = [tmp_path / "scan.nrrd", phantom_file, "--anatomy", "uterus", "--out", tmp_path / "labels"]
    assert run_training("pseudo-label", *arguments)[0] == 0
    (label_path,) = (tmp_path / "labels").iterdir()
    document = json.loads(label_path.read_text())
    assert (document["source"], document["labelled_by"]) == ("../scan.nrrd", "automatic")
    assert Segmentation.from_dict(document["segmentation"]).volumes_ml["cavity"] > 1
