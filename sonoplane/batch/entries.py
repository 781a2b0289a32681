"""Reading of a batch's output: an entry for each input, with the user's review decision if there is any."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sonoplane.batch.layout import CASES_DIRECTORY_NAME, LABELS_DIRECTORY_NAME, RECORD_FILE_NAME, read_batch_manifest
from sonoplane.batch.records import read_record
from sonoplane.core.errors import InputError
from sonoplane.core.json_files import read_json
from sonoplane.export.file_names import RESULT_FILE_NAME
from sonoplane.export.table import build_row

STATUS_ORDER = ("review", "not-found", "error", "ok")


@dataclass(frozen=True, slots=True)
class Entry:
    """A processed input.

    Attributes:
        source: The path relative to the input directory, or as the CSV manifest gives it.
        path: The absolute path of the scan.
        input_type: `volume` or `image`, or None for a failed input.
        examination_id: Empty for an independent scan.
        options: The given values of `anatomy`, `view`, `ga` and `mm_per_pixel`.
        cells: The automatic values of the table's row, by column name.
        case_directory: The directory of the output files.
        label_path: The file that stores the review decision. It exists only after a review.
        fingerprint: The digest of the scan and its options.
        image_index: The index of an image in its examination's result.
    """

    source: str
    path: Path
    input_type: str | None
    examination_id: str
    options: dict[str, Any]
    cells: dict[str, Any]
    case_directory: Path
    label_path: Path
    fingerprint: str | None
    image_index: int | None

    @property
    def status(self) -> str:
        return self.cells["status"]

    @property
    def reasons(self) -> list[str]:
        return self.cells["reasons"]

    @property
    def label_fields(self) -> dict[str, Any]:
        """The fields that bind a label file to the current state of this input."""
        fields = {"source": str(self.path), "stamp": self.fingerprint}
        return fields | {"patient": self.examination_id} if self.examination_id else fields

    def read_automatic_result(self) -> dict[str, Any] | None:
        """Read the JSON document of this input's result. A failed input has none."""
        if self.status == "error":
            return None
        document = read_json(self.case_directory / RESULT_FILE_NAME)
        return document["images"][self.image_index] if "images" in document else document

    def read_reviewed_row(self) -> dict[str, Any]:
        """Return the values of the label file by column name, or `cells` if it is missing, unreadable or stale."""
        if self.status == "error" or not self.label_path.exists():
            return self.cells
        try:
            label = read_json(self.label_path)
            row, decision = build_row(label), str(label.get("review", "corrected"))
        except (InputError, AttributeError, KeyError, TypeError, ValueError):
            return self._build_fallback_row(f"The label file {self.label_path.name} cannot be read")
        if label.get("stamp", self.fingerprint) != self.fingerprint:
            return self._build_fallback_row("The scan or its options changed after it was reviewed")
        if decision == "rejected":
            return {"status": "not-found", "reasons": ["Rejected by a user."], "review": decision}
        if row["status"] not in STATUS_ORDER:
            row["status"] = "review"
        if self.input_type == "volume" and "scale_source" in self.cells:
            row.setdefault("scale_source", self.cells["scale_source"])
        return row | {"review": decision}

    def _build_fallback_row(self, cause: str) -> dict[str, Any]:
        """Return the automatic values, with a reason that explains why the label was not applied."""
        return self.cells | {
            "status": "review" if self.status == "ok" else self.status,
            "reasons": [f"{cause}, so these values are automatic.", *self.reasons],
        }


def read_entries(output_directory: Path, *, sort_by_status: bool = True) -> list[Entry]:
    """Read the entries of the completed cases, in input order. `sort_by_status` groups them by `STATUS_ORDER`."""
    manifest, entries_by_name = read_batch_manifest(output_directory), {}
    for case_name in manifest.case_names:
        case_directory = output_directory / CASES_DIRECTORY_NAME / case_name
        record = read_record(case_directory / RECORD_FILE_NAME)
        for row in record["rows"] if record else []:
            entries_by_name[row["name"]] = Entry(
                source=row["source"],
                path=Path(row["path"]),
                input_type=row.get("kind"),
                examination_id=row["exam"],
                options=row["options"],
                cells=row["cells"],
                case_directory=case_directory,
                label_path=output_directory / LABELS_DIRECTORY_NAME / f"{row['name']}.json",
                fingerprint=row.get("stamp"),
                image_index=row.get("index"),
            )
    entries = [entries_by_name[name] for name in manifest.input_names if name in entries_by_name]
    return sorted(entries, key=lambda entry: STATUS_ORDER.index(entry.status)) if sort_by_status else entries
