"""The `model.json` of a model set, and the migration of settings that older manifests omit."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sonoplane.core.errors import InputError
from sonoplane.core.json_files import read_json
from sonoplane.core.model_directory import DENSE_POSE_ALIGNER, MANIFEST_FILE_NAME

MANIFEST_FORMAT = 1
DEFAULT_SLICE_PIXELS = 48  # the side of the agent's input slices
_BRAIN_MODEL_SET = "fetal-brain"
_UNRECORDED_DIGEST = "unrecorded"  # in `real_scans`, it stands for real training volumes whose digests are unknown


@dataclass(frozen=True)
class Manifest:
    """The description of a model set.

    Attributes:
        licence: The licence of the weights.
        checksums: The hexadecimal SHA-256 of each network, by file name.
        settings: The values that belong with the weights, after migration.
    """

    licence: str
    checksums: dict[str, str]
    settings: dict[str, Any]


def read_manifest(model_set_directory: Path) -> Manifest:
    """Read and migrate the manifest of a model set.

    Raises:
        InputError: If the manifest is unreadable, has another format, or has a missing or mistyped field.
    """
    path = model_set_directory / MANIFEST_FILE_NAME
    document = read_json(path)
    if document.get("format") != MANIFEST_FORMAT:
        raise InputError(f"{path}: model format {document.get('format')!r}, but this SonoPlane reads {MANIFEST_FORMAT}")
    for field_name, field_type in (("licence", str), ("settings", dict), ("sha256", dict)):
        if field_name not in document:
            raise InputError(f"{path}: the field {field_name!r} is missing")
        if not isinstance(document[field_name], field_type):
            raise InputError(f"{path}: {field_name} is {document[field_name]!r}; expected a {field_type.__name__}")
    settings = _migrate_settings(model_set_directory.name, document["settings"])
    return Manifest(document["licence"], document["sha256"], settings)


def _migrate_settings(model_set_name: str, settings: dict[str, Any]) -> dict[str, Any]:
    """Add the settings that a stored plane model set may omit, with the values that their absence implies."""
    if "atlases" not in settings:
        return settings
    defaults = {"aligner": DENSE_POSE_ALIGNER, "found_fraction": 0, "slice_pixels": DEFAULT_SLICE_PIXELS}
    # Atlas-only manifests all describe the same brain networks. A set that was fine-tuned from those inherits the
    # marker in `real_scans`, and lacks `usual_fit` unless its landmark network was retrained.
    is_atlas_only = settings.keys() == {"atlases"}
    is_derived = _UNRECORDED_DIGEST in (settings.get("real_scans") or ())
    if model_set_name == _BRAIN_MODEL_SET and (is_atlas_only or is_derived):
        defaults |= {
            "size": "standard",
            "real_scans": [_UNRECORDED_DIGEST],
            "usual_fit": {"logit": 9.19, "error": 0.0253},
        }
    return defaults | settings
