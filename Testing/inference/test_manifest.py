"""Required settings, and the migration of stored manifests."""

import json
import shutil
from pathlib import Path

import pytest

from sonoplane import InputError, locate
from sonoplane.core.anatomy_loading import load_anatomy
from sonoplane.core.model_directory import SHIPPED_MODEL_DIRECTORY
from sonoplane.inference.runtime import ModelSet

STORED_MODELS = Path(__file__).parents[1] / "fixtures" / "format_1" / "model_manifests"
ATLAS_ONLY_REFERENCE_FIT = {"logit": 9.19, "error": 0.0253}


def read_stored_manifest(name):
    return json.loads((STORED_MODELS / name / "model.json").read_text())


def create_model_set(directory, settings):
    """Create a model set without networks, from the stored manifest of the same name and other `settings`."""
    directory.mkdir()
    (directory / "model.json").write_text(json.dumps(read_stored_manifest(directory.name) | {"settings": settings}))
    return ModelSet(directory)


@pytest.mark.parametrize(
    ("name", "is_simulated_only"), [("fetal-brain", False), ("fetal-abdomen", True), ("uterus", True)]
)
def test_stored_plane_manifest_gains_only_the_aligner_settings(name, is_simulated_only):
    model_set, stored = ModelSet(STORED_MODELS / name), read_stored_manifest(name)
    assert model_set.settings == stored["settings"] | {"aligner": "dense_pose", "found_fraction": 0}
    assert (model_set.licence, model_set.is_simulated_only) == (stored["licence"], is_simulated_only)
    assert model_set.reference_fit == stored["settings"]["usual_fit"]
    anatomy = load_anatomy(name, STORED_MODELS)
    assert anatomy.aligner == model_set.aligner
    assert list(model_set.load_atlases(anatomy)) == list(stored["settings"]["atlases"])


@pytest.mark.parametrize("name", ["fetal-views", "fetal-body", "fetal-brain-calipers"])
def test_stored_image_manifest_is_unchanged(name):
    assert ModelSet(STORED_MODELS / name).settings == read_stored_manifest(name)["settings"]


@pytest.mark.parametrize(("stored", "expected"), [({}, 48), ({"slice_pixels": 96}, 96)])
def test_slice_pixels_has_a_default(stored, expected, tmp_path):
    settings = read_stored_manifest("fetal-abdomen")["settings"]
    del settings["slice_pixels"]
    assert create_model_set(tmp_path / "fetal-abdomen", settings | stored).get_setting("slice_pixels") == expected


@pytest.mark.parametrize("fine_tuning_settings", [{}, {"size": "standard", "real_scans": ["0123", "unrecorded"]}])
def test_atlas_only_brain_manifest_and_its_derivatives_are_migrated(fine_tuning_settings, tmp_path):
    settings = {"atlases": read_stored_manifest("fetal-brain")["settings"]["atlases"]} | fine_tuning_settings
    model_set = create_model_set(tmp_path / "fetal-brain", settings)
    assert model_set.real_scan_digests == fine_tuning_settings.get("real_scans", ["unrecorded"])
    assert (model_set.get_setting("size"), model_set.is_simulated_only) == ("standard", False)
    assert model_set.reference_fit == ATLAS_ONLY_REFERENCE_FIT


def test_atlas_only_manifest_of_another_organ_gets_no_brain_settings(tmp_path):
    model_set = create_model_set(
        tmp_path / "uterus", {"atlases": read_stored_manifest("uterus")["settings"]["atlases"]}
    )
    with pytest.raises(InputError, match=r"model\.json: the setting 'real_scans' is missing"):
        _ = model_set.is_simulated_only


@pytest.mark.parametrize("setting", ["usual_fit", "usual_fit.error", "real_scans", "atlases.TV"])
def test_locate_names_a_missing_setting(setting, phantom, tmp_path):
    shutil.copytree(SHIPPED_MODEL_DIRECTORY, tmp_path / "models")
    path = tmp_path / "models" / "fetal-brain" / "model.json"
    manifest = json.loads(path.read_text())
    parent, _, key = setting.rpartition(".")
    del (manifest["settings"][parent] if parent else manifest["settings"])[key]
    path.write_text(json.dumps(manifest))
    with pytest.raises(InputError, match=rf"model\.json: the setting '{setting}' is missing"):
        locate(phantom.volume, models=tmp_path / "models")


def test_atlas_only_brain_model_set_locates_and_evaluates(phantom, phantom_result, phantom_file, tmp_path, run_command):
    shutil.copytree(SHIPPED_MODEL_DIRECTORY, tmp_path / "models")
    path = tmp_path / "models" / "fetal-brain" / "model.json"
    manifest = json.loads(path.read_text())
    path.write_text(json.dumps(manifest | {"settings": {"atlases": manifest["settings"]["atlases"]}}))
    result = locate(phantom.volume, models=tmp_path / "models")
    assert result.biometry.mm == phantom_result.biometry.mm
    assert not any("simulated" in reason for reason in result.reasons)
    assert run_command("evaluate", phantom_file.parent, "--poses", 0, "--models", tmp_path / "models")[0] == 0
