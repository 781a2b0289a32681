"""`sonoplane-train calipers`, with a few steps per stage."""

import json
import re
import shutil

import numpy as np
import pytest
from sonoplane_training.commands.calipers import MODEL_SET_KEYS
from sonoplane_training.stages.caliper_model_sets import CALIPER_MODEL_SETS

import sonoplane
from sonoplane.core.model_directory import SHIPPED_MODEL_DIRECTORY
from sonoplane.inference.runtime import ModelSet

FEMUR_LABEL = {"view": "femur", "measurements": {"FL": {"points": [[100, 150], [220, 170]]}}}
HEAD_LABEL = {
    "view": "TV",
    "measurements": {
        "HC": {"ellipse": {"center": [160, 160], "semi_axes": [110, 80]}},
        "Vp": {"points": [[200, 180], [200, 200]]},
    },
}
SHORT_RUN = ("--effort", 0.0003)


@pytest.fixture
def output_directory(tmp_path_factory):
    """A path outside the label directory, which does not exist yet."""
    return tmp_path_factory.mktemp("training") / "models"


def write_label(image_path, document):
    image_path.with_suffix(".json").write_text(json.dumps(document))


def copy_image(image_path):
    return shutil.copy(image_path, image_path.with_stem("copy"))


def read_card(model_directory, set_name):
    return (model_directory / set_name / "card.md").read_text(encoding="utf-8")


def get_version(model_directory, set_name):
    return ModelSet(model_directory / set_name).describe()["version"]


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_command_offers_every_model_set():
    assert tuple(CALIPER_MODEL_SETS) == MODEL_SET_KEYS


def test_corrected_result_fine_tunes_models_that_measure_and_get_new_card(
    head_image, head_image_file, output_directory, run_training
):
    initial_result = sonoplane.measure(head_image_file, head_image.step_mm)
    write_label(head_image_file, initial_result.to_dict() | {"view": "TT"})
    exit_status, stdout, _ = run_training("calipers", head_image_file.parent, "--out", output_directory, *SHORT_RUN)
    assert exit_status == 0
    assert "fetal-views/last-round: trained 3 steps\n" in stdout
    assert "fetal-body: unchanged" in stdout

    shipped_version = get_version(SHIPPED_MODEL_DIRECTORY, "fetal-views")
    version, card = get_version(output_directory, "fetal-views"), read_card(output_directory, "fetal-views")
    assert version != shipped_version
    assert f"**Version:** {version}" in card
    assert f"Fine-tuned from version {shipped_version}" in card
    assert "Real images: 1." in card
    assert "## Measured error\n\nNot measured" in card
    assert "results-calipers.md" not in card
    assert head_image_file.name not in card
    assert get_version(output_directory, "fetal-body") == get_version(SHIPPED_MODEL_DIRECTORY, "fetal-body")
    assert read_card(output_directory, "fetal-body") == read_card(SHIPPED_MODEL_DIRECTORY, "fetal-body")

    images = np.random.default_rng(0).random((1, 1, 128, 160), dtype=np.float32)
    shipped_logits, logits = (
        ModelSet(directory / "fetal-views").run_network("views", images)[1]
        for directory in (SHIPPED_MODEL_DIRECTORY, output_directory)
    )
    assert logits == pytest.approx(shipped_logits, abs=1e-4)  # labels of a single view must not change the classifier
    result = sonoplane.measure(head_image_file, head_image.step_mm, models=output_directory)
    assert result.biometry.mm["HC"] == pytest.approx(initial_result.biometry.mm["HC"], rel=0.02)


def test_second_run_with_new_labels_is_refused_in_same_output_and_trains_in_new_output(
    head_image_file, output_directory, run_training
):
    command = ("calipers", head_image_file.parent, *SHORT_RUN)
    write_label(head_image_file, FEMUR_LABEL)
    assert "fetal-body/body: trained 3 steps\n" in run_training(*command, "--out", output_directory)[1]
    first_version = get_version(output_directory, "fetal-body")

    exit_status, stdout, _ = run_training(*command, "--out", output_directory)  # the same labels resume
    assert exit_status == 0
    assert "3 restored from checkpoints" in stdout
    assert get_version(output_directory, "fetal-body") == first_version

    files = read_files(output_directory)
    exit_status, stdout, stderr = run_training(*command, "--out", output_directory, "--saf", 4)
    assert (exit_status, stdout) == (2, "")
    assert "(saf)" in stderr

    # The head's label would train fetal-views first, so the refusal must precede all training.
    write_label(copy_image(head_image_file), HEAD_LABEL)
    write_label(head_image_file, FEMUR_LABEL | {"measurements": {"FL": {"points": [[100, 150], [225, 170]]}}})
    exit_status, stdout, stderr = run_training(*command, "--out", output_directory)
    assert (exit_status, stdout) == (2, "")
    assert "(data)" in stderr
    assert "choose a new --out" in stderr
    assert run_training(*command, "--models", output_directory, "--out", output_directory)[:2] == (2, "")
    assert read_files(output_directory) == files

    second_directory = output_directory.with_name("models-2")
    _, stdout, _ = run_training(*command, "--only", "body", "--models", output_directory, "--out", second_directory)
    assert "fetal-body/body: trained 3 steps\n" in stdout
    assert get_version(second_directory, "fetal-body") != first_version
    assert f"Fine-tuned from version {first_version}" in read_card(second_directory, "fetal-body")


def test_training_from_scratch_replaces_every_network_and_card(
    head_image_file, phantom_file, output_directory, run_training
):
    write_label(head_image_file, FEMUR_LABEL)
    write_label(copy_image(head_image_file), HEAD_LABEL)
    options = ("--from-scratch", "--backbone", "compact", "--effort", 0.0001, "--out", output_directory)
    exit_status, stdout, _ = run_training("calipers", head_image_file.parent, phantom_file.parent, *options)
    assert exit_status == 0
    assert len(re.findall(r": trained [12] steps$", stdout, re.MULTILINE)) == 6
    for model_set in CALIPER_MODEL_SETS.values():
        settings = ModelSet(output_directory / model_set.name).settings
        assert settings.keys() == ModelSet(SHIPPED_MODEL_DIRECTORY / model_set.name).settings.keys()
        assert {network_settings["backbone"] for network_settings in settings.values()} == {"compact"}
        card = read_card(output_directory, model_set.name)
        assert f"**Version:** {get_version(output_directory, model_set.name)}" in card
        assert "Trained from scratch." in card
    result = sonoplane.measure(head_image_file, 0.3, models=output_directory)
    assert result.to_dict()["models"][0]["version"] == get_version(output_directory, "fetal-views")


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ((), "no labelled images"),
        (("--backbone", "hrnet"), "--backbone hrnet requires --from-scratch"),
        (("--effort", 0), "--effort is 0"),
        (("--models", "missing-directory"), "--models missing-directory"),
    ],
)
def test_invalid_arguments_are_refused_without_output(options, expected_message, output_directory, run_training):
    exit_status, _, stderr = run_training("calipers", "--out", output_directory, *options)
    assert exit_status == 2
    assert expected_message in stderr
    assert not output_directory.exists()
