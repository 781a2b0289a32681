"""Discovery of label files and their scans, excluding results that no user has verified."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sonoplane.core.errors import InputError
from sonoplane.core.json_files import read_json
from sonoplane.core.output_index import is_unedited_output
from sonoplane.readers.uterus_dataset import find_uterus_cases

MASK_SUFFIX = ".seg.nrrd"
_LABEL_KEYS = {"landmarks", "planes", "measurements", "status", "segmentation"}
_NON_IMAGE_KEYS = {"anatomy", "landmarks", "planes", "images", "segmentation"}
_IMAGE_KEYS = {"view", "mm_per_pixel", "measurements"}
_NON_SCAN_SUFFIXES = (".json", ".raw", ".zraw", ".txt", ".csv", ".html")


@dataclass(frozen=True)
class LabelledScan:
    """A scan with its label document.

    Attributes:
        label_path: The label file, or the mask of a scan that has no JSON file.
        scan_path: The image or volume.
        document: The JSON object of the label.
    """

    label_path: Path
    scan_path: Path
    document: dict[str, Any]

    @property
    def is_simulated(self) -> bool:
        return self.document.get("labelled_by") == "simulator"

    @property
    def is_automatic(self) -> bool:
        """Whether the label is a model's output, so that it is not an independent reference for that model."""
        return self.document.get("labelled_by") == "automatic"

    @property
    def is_image(self) -> bool:
        """Whether the scan is a 2D image, as opposed to a volume or an examination."""
        return not self.document.keys() & _NON_IMAGE_KEYS and bool(self.document.keys() & _IMAGE_KEYS)


@dataclass(frozen=True)
class LabelSearch:
    """The outcome of `find_labelled_scans`.

    Attributes:
        scans: The usable labels.
        unedited_count: The number of results that were skipped because they are unchanged since SonoPlane wrote them.
        rejected_count: The number of files that were skipped because they have `"review": "rejected"`.
    """

    scans: list[LabelledScan] = field(default_factory=list)
    unedited_count: int = 0
    rejected_count: int = 0

    def format_skipped(self) -> str:
        """Describe the skipped files in one line, which is empty if there are none."""
        counts = {"unedited result(s)": self.unedited_count, "rejected review(s)": self.rejected_count}
        description = " and ".join(f"{count} {noun}" for noun, count in counts.items() if count)
        return description and f"skipped {description}"


def find_labelled_scans(paths: Iterable[Path], errors: list[str] | None = None) -> LabelSearch:
    """Find label files and pair them with their scans. Other JSON files, such as markups, are ignored.

    Rejected reviews and SonoPlane's unedited results are not ground truth, so they are skipped and counted. A result
    is a label once it or its mask is edited, or once it is copied to another name or directory.

    Args:
        paths: Directory trees or single label files.
        errors: If given, receives the message for each unusable label file, and the search continues.

    Raises:
        InputError: If a path has no label, or, without `errors`, if a label file is unreadable or has no scan.
    """
    searches = []
    for path in paths:
        search = _search_path(path, errors)
        if not search.scans and not errors:
            raise InputError("; ".join(filter(None, [f"{path}: no label files found", search.format_skipped()])))
        searches.append(search)
    return LabelSearch(
        [scan for search in searches for scan in search.scans],
        sum(search.unedited_count for search in searches),
        sum(search.rejected_count for search in searches),
    )


def is_mask_file(path: Path) -> bool:
    """Return whether `path` has the suffix of a Slicer segmentation."""
    return path.name.lower().endswith(MASK_SUFFIX)


def _search_path(root: Path, errors: list[str] | None) -> LabelSearch:
    scans, unedited_count, rejected_count = [], 0, 0
    paths = sorted(root.rglob("*")) if root.is_dir() else [root]
    masks = {path.with_name(path.name[: -len(MASK_SUFFIX)] + ".json"): path for path in paths if is_mask_file(path)}
    dataset_documents = find_uterus_cases(root)
    label_paths = [path for path in paths if path.suffix.lower() == ".json" or (path == root and not masks)]
    for label_path in [*label_paths, *dataset_documents]:
        try:
            document = dataset_documents.get(label_path) or read_json(label_path)
            if mask_path := masks.pop(label_path, None):
                document = {"segmentation": mask_path.name} | document
            if document.get("review") == "rejected":
                rejected_count += 1
            elif not _is_label_document(document):
                continue
            elif _is_unedited_result(label_path, document):
                unedited_count += 1
            else:
                scans.append(LabelledScan(label_path, _find_scan(label_path, document.get("source")), document))
        except InputError as error:
            if errors is None:
                raise
            errors.append(str(error))
    for label_path, mask_path in masks.items():
        if len(scan_paths := _find_scans_by_name(label_path)) == 1 and not is_unedited_output(mask_path):
            scans.append(LabelledScan(mask_path, scan_paths[0], {"segmentation": mask_path.name}))
    return LabelSearch(scans, unedited_count, rejected_count)


def _is_label_document(document: Mapping[str, Any]) -> bool:
    """Exclude anatomy definitions, which also have landmarks and planes, by their key `semi_axes_mm`."""
    return bool(document.keys() & _LABEL_KEYS) and "semi_axes_mm" not in document


def _is_unedited_result(label_path: Path, document: Mapping[str, Any]) -> bool:
    """Return whether a result, and its mask file if that exists, are unchanged since SonoPlane wrote them."""
    if not is_unedited_output(label_path):
        return False
    mask_name = document.get("segmentation")
    if isinstance(mask_name, str) and (mask_path := label_path.parent / mask_name).exists():
        return is_unedited_output(mask_path)
    return True


def _find_scan(label_path: Path, source: object) -> Path:
    """Return the only scan with the name of `label_path`, or else the path in the label's `source` field."""
    scan_paths = _find_scans_by_name(label_path)
    if len(scan_paths) == 1:
        return scan_paths[0]
    if source and (label_path.parent / str(source)).exists():
        return label_path.parent / str(source)
    if scan_paths:
        raise InputError(f'{label_path}: {len(scan_paths)} scans have its name; specify the scan in "source"')
    raise InputError(f"{label_path}: its scan is missing ({source or 'no file in its directory has its name'})")


def _find_scans_by_name(label_path: Path) -> list[Path]:
    """Return the possible scans in the directory of `label_path` that have its stem."""
    return [
        path
        for path in label_path.parent.iterdir()
        if label_path.stem in (path.name, path.stem, path.name.removesuffix(".nii.gz"))
        and path.suffix.lower() not in _NON_SCAN_SUFFIXES
        and not is_mask_file(path)
        and path != label_path
    ]
