"""The labelled volumes of one anatomy, read and validated before training."""

import hashlib
import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from sonoplane.core.anatomy import Anatomy
from sonoplane.core.anatomy_loading import load_anatomy
from sonoplane.core.errors import InputError
from sonoplane.core.labels import Labels
from sonoplane.core.volume import Volume
from sonoplane.inference.calipers.custom_lengths import list_custom_lengths
from sonoplane.readers.label_discovery import LabelledScan, find_labelled_scans
from sonoplane.readers.reference_labels import read_reference_labels
from sonoplane.readers.volume import read_volume
from sonoplane_training.datasets.anatomy_definition import complete_definition
from sonoplane_training.datasets.label_validation import find_label_errors, load_validation_models


@dataclass(frozen=True)
class LabelledVolume:
    """A loaded volume with its labels, in LPS, and the files that they came from."""

    scan: LabelledScan
    labels: Labels
    volume: Volume

    @property
    def patient_id(self) -> str | None:
        """The label's "patient", normalised so that letter case and JSON type do not matter."""
        patient = self.scan.document.get("patient")
        return None if patient in (None, "") else str(patient).strip().casefold()


@dataclass(frozen=True)
class VolumeDataset:
    """The labelled volumes of one anatomy, held in memory."""

    anatomy: Anatomy
    entries: list[LabelledVolume]

    @property
    def digest(self) -> str:
        """The SHA-256 of the anatomy definition, the label files and the masks."""
        chunks = [json.dumps(self.anatomy.definition).encode()]
        chunks += [entry.scan.label_path.read_bytes() for entry in self.entries]
        chunks += [entry.labels.segmentation.labels.tobytes() for entry in self.entries if entry.labels.segmentation]
        return hashlib.sha256(b"".join(chunks)).hexdigest()

    def format_summary(self) -> str:
        """Format the numbers of scans and patients as one line."""
        anonymous_count = sum(entry.patient_id is None and not entry.scan.is_simulated for entry in self.entries)
        warning = f'; {anonymous_count} have no "patient", and each counts as a patient' if anonymous_count else ""
        return f"{len(self.entries)} scans of {len(self.group_by_patient())} patients{warning}"

    def count_labels(self) -> dict[str, int]:
        """Count the label files that have each "plane NAME", each custom "measurement NAME", and a "mask"."""
        all_labels = [entry.labels for entry in self.entries]
        counts = {f"plane {name}": sum(name in labels.planes for labels in all_labels) for name in self.anatomy.planes}
        for name in list_custom_lengths(self.anatomy):
            counts[f"measurement {name}"] = sum(name in labels.caliper_endpoints for labels in all_labels)
        if self.anatomy.structures:
            counts["mask"] = sum(bool(labels.segmentation) for labels in all_labels)
        return counts

    def check_label_coverage(self) -> None:
        """Raise `InputError` if no label file has one of the anatomy's planes or custom measurements.

        Masks, and the planes that are fitted to them, are optional, because fine-tuning needs neither.
        """
        fitted_planes = self.anatomy.cavity.fitted_planes if self.anatomy.cavity else ()
        optional_items = {"mask", *(f"plane {name}" for name in fitted_planes)}
        missing_items = [
            item for item, count in self.count_labels().items() if not count and item not in optional_items
        ]
        if missing_items:
            raise InputError(f"no label file has the {' or the '.join(missing_items)}")

    def group_by_patient(self) -> list[list[LabelledVolume]]:
        """Group the entries that are connected by an equal "patient" or by equal voxels."""
        groups: list[tuple[set[str], list[LabelledVolume]]] = []
        for entry in self.entries:
            keys = {entry.volume.digest} | ({f"patient {entry.patient_id}"} if entry.patient_id else set())
            overlapping_groups = [group for group in groups if group[0] & keys]
            groups = [group for group in groups if not group[0] & keys]
            merged_keys = keys.union(*(group_keys for group_keys, _ in overlapping_groups))
            merged_entries = [member for _, members in overlapping_groups for member in members]
            groups.append((merged_keys, [*merged_entries, entry]))
        return [members for _, members in groups]

    def split_by_patient(self, test_fraction: float, seed: int) -> tuple["VolumeDataset", "VolumeDataset"]:
        """Return a training set, and a test set with about `test_fraction` of the real and the simulated patients."""
        if not 0 < test_fraction < 1:
            raise InputError(f"--share is {test_fraction:g}; expected a fraction between 0 and 1")
        if seed < 0:
            raise InputError(f"--seed is {seed}; expected at least 0")
        rng, patients, test_entries = np.random.default_rng(seed), self.group_by_patient(), []
        for is_simulated in (False, True):
            stratum = [group for group in patients if group[0].scan.is_simulated == is_simulated]
            count = int(np.clip(round(test_fraction * len(stratum)), 1, len(stratum) - 1)) if len(stratum) > 1 else 0
            test_indices = sorted(rng.permutation(len(stratum))[:count])
            test_entries += [entry for index in test_indices for entry in stratum[index]]
        if not test_entries:
            raise InputError("a split needs at least 2 real patients or 2 simulated scans")
        test_files = {entry.scan.label_path for entry in test_entries}
        training_entries = [entry for entry in self.entries if entry.scan.label_path not in test_files]
        return VolumeDataset(self.anatomy, training_entries), VolumeDataset(self.anatomy, test_entries)

    def check_disjoint(self, held_out: "VolumeDataset") -> None:
        """Raise `InputError` if a patient is in both this dataset and `held_out`."""
        training_ids = {id(entry) for entry in self.entries}
        for group in VolumeDataset(self.anatomy, self.entries + held_out.entries).group_by_patient():
            if len({id(entry) in training_ids for entry in group}) > 1:
                label_files = ", ".join(str(entry.scan.label_path) for entry in group)
                raise InputError(f"a patient is both trained on and held out: {label_files}")


def read_volume_dataset(
    paths: Sequence[Path], anatomy: Anatomy | str, model_directory: Path | None = None
) -> VolumeDataset:
    """Read and validate labelled volumes.

    Args:
        paths: Directories of labelled scans, or single label files. Labels of 2D images are skipped.
        anatomy: An anatomy, its name, or the path of a definition file.
        model_directory: May define the anatomy, and supplies the networks that validate the labels.

    Raises:
        InputError: With one line for every validation error, or if no volume contains the organ.
    """
    errors: list[str] = []
    search = find_labelled_scans(paths, errors)
    if skipped_message := search.format_skipped():
        print(skipped_message, file=sys.stderr)
    scans = [scan for scan in search.scans if not scan.is_image]
    if isinstance(anatomy, str):
        is_file = anatomy.lower().endswith(".json")
        anatomy = complete_definition(Path(anatomy), scans) if is_file else load_anatomy(anatomy, model_directory)
    model_set, entries = load_validation_models(anatomy, model_directory), []
    for scan in tqdm(scans, "reading", mininterval=10, delay=5):
        try:
            labels = read_reference_labels(scan.document, scan.label_path, anatomy)
            volume = read_volume(scan.scan_path)
        except InputError as error:
            errors.append(str(error))
            continue
        entries.append(LabelledVolume(scan, labels, volume))
        coordinate_system = str(scan.document.get("coordinate_system", "LPS")).strip().upper()
        label_errors = find_label_errors(volume, labels, coordinate_system, anatomy, model_set)
        errors += [f"{scan.label_path}: {message}" for message in label_errors]
    if errors:
        raise InputError("\n".join(errors))
    if not any(entry.labels.has_organ for entry in entries):
        raise InputError(f"{', '.join(map(str, paths))}: no volume has landmarks or a mask")
    return VolumeDataset(anatomy, entries)
