"""The digests that name cases and detect changes.

They are stored in batch directories and label files, so a change to any hash input invalidates existing batches and
their review decisions.
"""

import hashlib
import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from sonoplane.batch.inputs import BatchInput
from sonoplane.core.model_directory import MANIFEST_FILE_NAME
from sonoplane.readers.formats import check_file_size


def compute_stat_fingerprint(inputs: Sequence[BatchInput]) -> str:
    """Digest the inputs' fields, file sizes and timestamps. No scan is read, so resuming is fast."""
    return _compute_digest(
        [[_serialize_input(batch_input), _describe_files(batch_input, _read_stat)] for batch_input in inputs]
    )


def compute_input_fingerprint(batch_input: BatchInput) -> str:
    """Digest the options of an input and the bytes of its files."""
    checksums = _describe_files(batch_input, _compute_file_checksum)
    return _compute_digest([batch_input.options, batch_input.validation_error, checksums])


def compute_model_digests(model_directory: Path) -> dict[str, str]:
    """Return the digest of each model set's manifest, by the name of the set."""
    manifest_paths = sorted(model_directory.glob(f"*/{MANIFEST_FILE_NAME}"))
    return {path.parent.name: _compute_digest(path.read_bytes().hex()) for path in manifest_paths}


def build_unique_name(title: str, identity: object) -> str:
    """Return a name that is valid on every file system and in a URL.

    Args:
        title: The text for the readable prefix.
        identity: A JSON value, whose digest distinguishes names with equal prefixes.
    """
    prefix = re.sub(r"[^A-Za-z0-9]+", "-", title).strip("-")[-40:].lstrip("-")
    return f"{prefix or 'scan'}-{_compute_digest(identity)[:12]}"


def _compute_digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def _serialize_input(batch_input: BatchInput) -> dict[str, Any]:
    return {
        "source": batch_input.source,
        "path": batch_input.path,
        "slices": batch_input.slice_paths,
        "exam": batch_input.examination_id,
        "options": batch_input.options,
        "problem": batch_input.validation_error,
    }


def _describe_files(batch_input: BatchInput, describe_file: Callable[[Path], object]) -> list[object] | None:
    """Describe each file of an input, or return None if any is unreadable. The scan's reader reports the cause."""
    try:
        return [describe_file(path) for path in batch_input.list_files()]
    except (OSError, ValueError):
        return None


def _read_stat(path: Path) -> list[int]:
    stat = path.stat()
    return [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]


def _compute_file_checksum(path: Path) -> str:
    check_file_size(path)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
