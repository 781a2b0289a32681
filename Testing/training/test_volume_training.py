"""`sonoplane-train planes`, from labelled volumes to a model directory that `locate` uses."""

import json
import re
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sonoplane_training.commands.planes import STAGE_NAMES
from sonoplane_training.datasets import length_batches
from sonoplane_training.datasets.volume_dataset import read_volume_dataset
from sonoplane_training.networks.sizes import NETWORK_SIZES
from sonoplane_training.onnx_files import read_weights
from sonoplane_training.stages import lengths
from sonoplane_training.stages.volume_training import STAGE_FUNCTIONS
from sonoplane_training.stages.volume_workloads import FINE_TUNING_WORKLOAD, WORKLOADS
from training.pear_scans import write_pear_scan

import sonoplane
from sonoplane.core.geometry import Plane
from sonoplane.core.model_directory import SHIPPED_MODEL_DIRECTORY
from sonoplane.core.plane_errors import compute_angle_deg, compute_offset_mm
from sonoplane.inference.runtime import load_model_set
from sonoplane.results.schema import parse_editable_result, serialize_editable_result

FORMAT_1_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "format_1" / "training"
MINIMAL_EFFORT = 0.001
LENGTH_STEP_COUNT, LENGTH_BATCH_SIZE = 300, 8


@pytest.fixture
def length_losses(monkeypatch):
    """Gives the `lengths` stage enough steps to converge at `MINIMAL_EFFORT`, and collects the loss of each."""
    monkeypatch.setattr(length_batches, "BATCH_SIZE", LENGTH_BATCH_SIZE)
    for workload in WORKLOADS.values():
        monkeypatch.setitem(workload.step_counts, "lengths", round(LENGTH_STEP_COUNT / MINIMAL_EFFORT))
    total_losses, compute_length_losses = [], lengths.compute_length_losses

    def record_losses(network, batch):
        losses = compute_length_losses(network, batch)
        total_losses.append(sum(loss.item() for loss in losses.values()))
        return losses

    monkeypatch.setattr(lengths, "compute_length_losses", record_losses)
    return total_losses


def compute_label_length_mm(measurement_label):
    return np.linalg.norm(np.subtract(*measurement_label["points"]))


def test_every_stage_name_has_a_function_and_step_counts():
    assert set(STAGE_NAMES) == set(STAGE_FUNCTIONS) == set(FINE_TUNING_WORKLOAD.step_counts)


def test_a_new_anatomy_needs_only_a_definition_and_labels(
    pear_directory, tmp_path, run_training, run_command, length_losses
):
    model_directory, split_directory = tmp_path / "models", tmp_path / "split"
    anatomy_arguments = ["--anatomy", pear_directory / "pear.json"]
    assert run_training("split", pear_directory, *anatomy_arguments, "--out", split_directory)[0] == 0
    arguments = ["--held-out", split_directory / "test", "--borrow", "fetal-brain", "--effort", MINIMAL_EFFORT]
    status, stdout, stderr = run_training(
        "planes", split_directory / "train", *anatomy_arguments, *arguments, "--out", model_directory
    )
    assert status == 0, stderr
    assert f"pear/lengths: trained {LENGTH_STEP_COUNT} steps" in stdout
    assert np.mean(length_losses[-10:]) < np.mean(length_losses[:10]) / 2
    card = (model_directory / "pear" / "card.md").read_text()
    assert "4 real scans" in card
    assert re.search(r"\| these models +\| 2 real +\|", card)

    label = write_pear_scan(tmp_path / "new.nrrd", 99)
    result = sonoplane.locate(tmp_path / "new.nrrd", "pear", label, models=model_directory)
    true_plane = Plane.from_vectors(**label["planes"]["waist"])
    assert compute_angle_deg(result.planes["waist"], true_plane) < 0.1
    assert compute_offset_mm(result.planes["waist"], true_plane) < 0.05
    expected_mm = compute_label_length_mm(label["measurements"]["core"])
    assert result.biometry.mm == {"core": pytest.approx(expected_mm, rel=0.1)}
    arguments = ["--models", model_directory, "--poses", 0, "--landmarks", 0, "--json"]
    metrics = run_command("evaluate", split_directory / "train", *arguments)[1]
    assert metrics["real"]["scans_that_the_models_trained_on"] == 4

    stored_json = json.dumps(serialize_editable_result(result))
    shutil.rmtree(model_directory)
    assert parse_editable_result(json.loads(stored_json)).to_dict() == result.to_dict()


def test_a_shipped_anatomy_gains_a_plane_and_a_measurement(
    phantom, phantom_labels, brain_anatomy, tmp_path, run_training, length_losses
):
    true_planes, ground_truth = phantom_labels.planes, phantom.ground_truth
    coronal_plane = Plane.from_vectors(true_planes["TT"].center, true_planes["TT"].x_axis, true_planes["MSP"].normal)
    callosum_label = {"points": [ground_truth["landmarks"][name] for name in ("genu", "splenium")]}
    phantom.save(tmp_path / "scans" / "a.nrrd")
    label = ground_truth | {
        "planes": ground_truth["planes"] | {"CO": coronal_plane.to_dict()},
        "measurements": {"CC": callosum_label},
    }
    (tmp_path / "scans" / "a.json").write_text(json.dumps(label))
    definition = brain_anatomy.definition | {
        "planes": brain_anatomy.definition["planes"] | {"CO": {"title": "Coronal"}},
        "measurements": brain_anatomy.measurements | {"CC": "MSP"},
    }
    (tmp_path / "fetal-brain.json").write_text(json.dumps(definition))
    arguments = ["--anatomy", tmp_path / "fetal-brain.json", "--start-from", "shipped", "--effort", MINIMAL_EFFORT]
    assert run_training("planes", tmp_path / "scans", *arguments, "--out", tmp_path / "models")[0] == 0
    assert np.mean(length_losses[-10:]) < np.mean(length_losses[:10]) / 2
    result = sonoplane.locate(phantom.volume, models=tmp_path / "models")
    assert compute_angle_deg(result.searches["CO"].planes[0], coronal_plane) < 6
    assert compute_angle_deg(result.searches["TT"].planes[0], true_planes["TT"]) < 6
    assert result.biometry.mm["CC"] == pytest.approx(compute_label_length_mm(callosum_label), rel=0.1)


def test_a_killed_run_resumes_to_the_same_networks(pear_directory, tmp_path, run_training):
    arguments = ["planes", pear_directory, "--anatomy", pear_directory / "pear.json"]
    arguments += ["--stages", "finder", "lengths", "--effort", 0.008]
    command = [sys.executable, "-m", "sonoplane_training.cli", *map(str, arguments), "--out", tmp_path / "killed"]
    with subprocess.Popen(command) as process:
        while process.poll() is None and not (tmp_path / "killed/checkpoints/pear/finder.pt").exists():
            time.sleep(0.01)
        process.kill()
    assert not (tmp_path / "killed/pear/card.md").exists()
    status, stdout, _ = run_training(*arguments, "--out", tmp_path / "killed")
    assert status == 0
    assert "pear/finder: trained 0 steps" in stdout
    assert run_training(*arguments, "--out", tmp_path / "complete")[0] == 0
    assert (tmp_path / "killed/pear/model.json").read_text() == (tmp_path / "complete/pear/model.json").read_text()


def test_fine_tuning_changes_the_weights_and_never_replaces_another_run(phantom_file, tmp_path, run_training):
    arguments = ["planes", phantom_file.parent, "--out", tmp_path, "--start-from", SHIPPED_MODEL_DIRECTORY]
    assert run_training(*arguments, "--effort", 0.0001, "--stages", "finder")[0] == 0
    assert load_model_set("fetal-brain", tmp_path).describe() != load_model_set("fetal-brain").describe()
    assert "Fine-tuned from version" in (tmp_path / "fetal-brain" / "card.md").read_text()
    status, _, stderr = run_training(*arguments, "--effort", 0.5)
    assert status == 2
    assert "other data or settings (effort)" in stderr


def test_the_decoys_stage_accepts_other_organs_and_changes_both_pose_networks(phantom_file, tmp_path, run_training):
    phantom_arguments = ["--count", 0, "--others", 1, "--voxels-across", 40]
    assert run_training("phantoms", "fetal-brain", tmp_path / "others", *phantom_arguments)[0] == 0
    arguments = ["--start-from", "shipped", "--effort", 0.0001, "--stages", "decoys", "--out", tmp_path / "out"]
    assert run_training("planes", phantom_file.parent, tmp_path / "others", *arguments)[0] == 0
    trained_directory = tmp_path / "out" / "fetal-brain"
    changed_names = {
        path.stem
        for path in (SHIPPED_MODEL_DIRECTORY / "fetal-brain").glob("*.onnx")
        if path.read_bytes() != (trained_directory / path.name).read_bytes()
    }
    assert changed_names == {"pose", "landmarks"}
    assert "1 without the organ" in (trained_directory / "card.md").read_text()


def test_a_stage_requires_the_preceding_ones(phantom_file, tmp_path, run_training):
    status, _, stderr = run_training("planes", phantom_file.parent, "--out", tmp_path, "--stages", "agent")
    assert status == 2
    assert "agent.onnx: missing" in stderr


@pytest.mark.parametrize(("option", "value"), [("--effort", 0), ("--seed", -1), ("--batch-size", 1)])
def test_an_invalid_option_is_named_with_its_value(option, value, pear_directory, tmp_path, run_training):
    arguments = ["--anatomy", pear_directory / "pear.json", "--out", tmp_path / "models", option, value]
    status, _, stderr = run_training("planes", pear_directory, *arguments)
    assert status == 2
    assert f"{option} is {value};" in stderr


def test_the_vgg_agent_trains_and_exports(phantom_file, tmp_path, monkeypatch, run_training):
    monkeypatch.setitem(NETWORK_SIZES, "paper", replace(NETWORK_SIZES["paper"], slice_pixels=64))  # for speed
    arguments = ["--size", "paper", "--stages", "encoder", "agent", "--effort", 0.0001, "--out", tmp_path]
    assert run_training("planes", phantom_file.parent, *arguments)[0] == 0
    assert (tmp_path / "fetal-brain" / "agent.onnx").stat().st_size == pytest.approx(2 * 14.8e6, rel=0.03)


def test_a_format_1_model_set_fine_tunes(pear_directory, tmp_path, run_training):
    arguments = ["--anatomy", "pear", "--start-from", FORMAT_1_DIRECTORY, "--stages", "lengths", "--effort", 0.01]
    status, stdout, stderr = run_training("planes", pear_directory, *arguments, "--out", tmp_path / "models")
    assert status == 0, stderr
    assert "pear/lengths: trained 3 steps" in stdout  # the fine-tuning schedule
    start_set, trained_set = (load_model_set("pear", path) for path in (FORMAT_1_DIRECTORY, tmp_path / "models"))
    start_weights, trained_weights = (
        read_weights(model_set.directory / "lengths.onnx") for model_set in (start_set, trained_set)
    )
    assert trained_set.describe()["version"] != start_set.describe()["version"]
    assert trained_weights["down.0.0.0.weight"] == pytest.approx(start_weights["down.0.0.0.weight"], abs=0.01)


def test_a_format_1_fingerprint_is_compared_on_the_keys_that_it_has(pear_directory, tmp_path, run_training):
    output_directory = shutil.copytree(FORMAT_1_DIRECTORY, tmp_path / "models")
    # The label files hold floats whose last digits depend on the platform, so the stored digest cannot be reproduced.
    fingerprint_path = output_directory / "checkpoints" / "pear" / "run.json"
    digest = read_volume_dataset([pear_directory], str(pear_directory / "pear.json")).digest
    fingerprint_path.write_text(json.dumps(json.loads(fingerprint_path.read_text()) | {"data": digest}))
    arguments = ["planes", pear_directory, "--anatomy", pear_directory / "pear.json", "--out", output_directory]
    arguments += ["--stages", "lengths", "--effort", 0.002]
    assert "other data or settings (seed)" in run_training(*arguments, "--seed", 1)[2]
    assert run_training(*arguments)[0] == 0
