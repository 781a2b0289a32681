"""Loading of model sets and their networks."""

import hashlib
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from sonoplane import InputError
from sonoplane.core.model_directory import SHIPPED_MODEL_DIRECTORY
from sonoplane.inference.runtime import clear_model_cache, load_model_set


def update_manifest(directory, fields):
    path = directory / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def write_invalid_network(directory):
    (directory / "finder.onnx").write_bytes(b"invalid")
    update_manifest(directory, {"sha256": {"finder.onnx": hashlib.sha256(b"invalid").hexdigest()}})


@pytest.mark.parametrize(
    ("corrupt_model_set", "message"),
    [
        (lambda directory: (directory / "finder.onnx").unlink(), "finder.onnx: this model file is missing"),
        (lambda directory: (directory / "finder.onnx").write_bytes(b"0"), "finder.onnx: this model file is damaged"),
        (write_invalid_network, "finder.onnx: ONNX Runtime cannot use this network"),
        (lambda directory: (directory / "model.json").unlink(), "model.json: No such file"),
        (lambda directory: (directory / "model.json").write_text('{"format": 1}'), "field 'licence' is missing"),
        (lambda directory: update_manifest(directory, {"format": 99}), "model.json: model format 99"),
        (lambda directory: update_manifest(directory, {"settings": None}), "model.json: settings is None"),
    ],
)
def test_error_names_the_invalid_file(corrupt_model_set, message, tmp_path):
    corrupt_model_set(shutil.copytree(SHIPPED_MODEL_DIRECTORY / "fetal-brain", tmp_path / "fetal-brain"))
    with pytest.raises(InputError, match=message):
        load_model_set("fetal-brain", tmp_path).run_network("finder", np.zeros((1, 48, 48, 48), np.float32))


def test_runtime_starts_without_telemetry(tmp_path):
    """With telemetry on, ONNX Runtime stores a device identifier and an event queue in the user's cache directory."""
    script = (
        "import os, sys; from sonoplane.core.model_directory import SHIPPED_MODEL_DIRECTORY;"
        "from sonoplane.inference.runtime import open_session; assert 'onnxruntime' not in sys.modules;"
        "open_session((SHIPPED_MODEL_DIRECTORY / 'fetal-brain/termination.onnx').read_bytes());"
        "assert os.environ['ORT_DISABLE_TELEMETRY'] == '1'"
    )
    environment = {"HOME": str(tmp_path), "SYSTEMROOT": os.environ.get("SYSTEMROOT", "")}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
    assert not list(tmp_path.iterdir())


def test_model_set_is_cached_until_the_cache_is_cleared():
    model_set = load_model_set("fetal-brain")
    assert load_model_set("fetal-brain", SHIPPED_MODEL_DIRECTORY) is model_set
    clear_model_cache()
    assert load_model_set("fetal-brain") is not model_set


def test_shipped_model_sets_are_small_and_have_cards():
    assert sum(path.stat().st_size for path in SHIPPED_MODEL_DIRECTORY.rglob("*")) < 25e6
    assert all((directory / "card.md").is_file() for directory in SHIPPED_MODEL_DIRECTORY.iterdir())
