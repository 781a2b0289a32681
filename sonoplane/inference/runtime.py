"""Loading and execution of the ONNX networks of a model set."""

import hashlib
import os
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sonoplane.core.anatomy import Anatomy
from sonoplane.core.atlas import Atlases, parse_atlases
from sonoplane.core.errors import InputError
from sonoplane.core.model_directory import MANIFEST_FILE_NAME, ModelDirectory, get_aligner, resolve_model_directory
from sonoplane.inference.manifest import read_manifest

if TYPE_CHECKING:
    from onnxruntime import InferenceSession


class ModelSet:
    """Networks that were trained to work together. Loading never executes code from the directory.

    Attributes:
        directory: Contains the manifest and the networks.
        licence: The licence of the weights.
        settings: The migrated settings of the manifest. Read a required setting with `get_setting`.
    """

    def __init__(self, directory: Path) -> None:
        manifest = read_manifest(directory)
        self.directory = directory
        self.licence = manifest.licence
        self.settings = manifest.settings
        self._checksums = manifest.checksums
        self._sessions: dict[str, InferenceSession] = {}

    @property
    def aligner(self) -> str:
        return get_aligner(self.settings)

    @property
    def real_scan_digests(self) -> list[str]:
        """The `Volume.digest` of each real volume that a plane model set was trained on."""
        return self.get_setting("real_scans")

    @property
    def is_simulated_only(self) -> bool:
        return not self.real_scan_digests

    @property
    def reference_fit(self) -> dict[str, float]:
        """The typical `logit` and `error` (in organ radii) of a dense pose fit on the training data."""
        return {key: self.get_setting("usual_fit", key) for key in ("logit", "error")}

    def get_setting(self, *keys: str) -> Any:
        """Return a required setting. Each further key selects an entry of a nested object.

        Raises:
            InputError: If the manifest lacks the setting.
        """
        value: Any = self.settings
        for depth, key in enumerate(keys, start=1):
            if not isinstance(value, dict) or key not in value:
                name = ".".join(keys[:depth])
                raise InputError(f"{self.directory / MANIFEST_FILE_NAME}: the setting {name!r} is missing")
            value = value[key]
        return value

    def load_atlases(self, anatomy: Anatomy) -> Atlases:
        """Parse the atlas of each plane of `anatomy`.

        Raises:
            InputError: If an atlas is missing or invalid.
        """
        return parse_atlases({name: self.get_setting("atlases", name) for name in anatomy.planes}, anatomy)

    def describe(self) -> dict[str, str]:
        """Return the entry for a result's `models`. The version is a digest of the weights."""
        digest = hashlib.sha256("".join(sorted(self._checksums.values())).encode()).hexdigest()
        return {"name": self.directory.name, "version": digest[:12], "licence": self.licence}

    def run_network(self, name: str, *inputs: np.ndarray) -> list[np.ndarray]:
        """Return the outputs of `<name>.onnx`, which is loaded on first use.

        Raises:
            InputError: If the file is missing, fails its checksum, or is rejected by ONNX Runtime.
        """
        if name not in self._sessions:
            self._sessions[name] = self._load_session(self.directory / f"{name}.onnx")
        return run_session(self._sessions[name], *inputs)

    def _load_session(self, path: Path) -> "InferenceSession":
        """Verify the checksum of a network file and open it."""
        if not path.is_file():
            raise InputError(f"{path}: this model file is missing")
        network_bytes = path.read_bytes()
        if hashlib.sha256(network_bytes).hexdigest() != self._checksums.get(path.name):
            raise InputError(f"{path}: this model file is damaged (its checksum differs from {MANIFEST_FILE_NAME})")
        try:
            return open_session(network_bytes)
        except ImportError:
            raise
        except Exception as error:  # ONNX Runtime's errors have no narrower common base class
            raise InputError(f"{path}: ONNX Runtime cannot use this network ({error})") from error


_load_cached_model_set = cache(ModelSet)


def load_model_set(name: str, models: ModelDirectory = None) -> ModelSet:
    """Load the model set `name` from the model directory `models`, once per process.

    Raises:
        InputError: If its manifest is missing or invalid.
    """
    return _load_cached_model_set(resolve_model_directory(models) / name)


def clear_model_cache() -> None:
    """Discard all loaded model sets. Call it after rewriting a model directory."""
    _load_cached_model_set.cache_clear()


def open_session(network_bytes: bytes) -> "InferenceSession":
    """Create a CPU session for a serialized ONNX network, with `SONOPLANE_THREADS` threads and no telemetry."""
    # ONNX Runtime sends usage data to Microsoft unless this is set before it is imported.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime  # imported lazily, because Slicer's main process uses the engine without it

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ.get("SONOPLANE_THREADS", min(4, os.cpu_count() or 1)))
    # Several small networks alternate, and the threads of idle sessions would spin on the cores that the next needs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(network_bytes, options, providers=["CPUExecutionProvider"])


def run_session(session: "InferenceSession", *inputs: np.ndarray) -> list[np.ndarray]:
    """Return all outputs of `session`. `inputs` are in the order in which the network declares them."""
    names = [node.name for node in session.get_inputs()]
    return session.run(None, dict(zip(names, inputs, strict=True)))
