"""The table and the cohort page, which are regenerated from the case records and the label files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sonoplane.batch.entries import Entry, read_entries
from sonoplane.batch.layout import COHORT_PAGE_FILE_NAME, TABLE_FILE_NAME, THUMBNAIL_FILE_NAME, read_batch_manifest
from sonoplane.export.file_names import REPORT_FILE_NAME
from sonoplane.export.html.cohort_page import CohortCard, write_cohort_page
from sonoplane.export.output_directory import stage_output_files
from sonoplane.export.table import EXAMINATION_PREFIX, NO_SCALE_SOURCE, write_table


def write_overview(output_directory: Path) -> None:
    """Write `results.csv` and `index.html`. A previous file that the user has edited is kept under another name."""
    entries = read_entries(output_directory, sort_by_status=False)
    reviewed_entries = [(entry, entry.read_reviewed_row()) for entry in entries]
    # An examination's values derive from the automatic calipers, so a correction or rejection invalidates them.
    overridden_directories = {
        entry.case_directory for entry, row in reviewed_entries if row.get("review", "accepted") != "accepted"
    }
    table_rows, cards = [], []
    for entry, row in reviewed_entries:
        card = _build_card(output_directory, entry, row)
        examination_values = {name: value for name, value in entry.cells.items() if name.startswith(EXAMINATION_PREFIX)}
        table_row = {name: value for name, value in row.items() if name not in examination_values}
        if entry.case_directory not in overridden_directories:
            table_row |= examination_values
        report_link = card.report_path and card.report_path.as_posix()
        table_rows.append(table_row | {"source": entry.source, "exam": entry.examination_id, "report": report_link})
        cards.append(card)
    pending_count = len(read_batch_manifest(output_directory).input_names) - len(entries)
    with stage_output_files(output_directory) as staging_directory:
        write_table(staging_directory / TABLE_FILE_NAME, table_rows)
        write_cohort_page(staging_directory / COHORT_PAGE_FILE_NAME, cards, TABLE_FILE_NAME, pending_count)


def _build_card(output_directory: Path, entry: Entry, row: dict[str, Any]) -> CohortCard:
    """Link the automatic report and thumbnail only if the user has not replaced their values."""
    decision, lengths_mm = row.get("review", ""), _get_lengths_mm(row)
    report_paths, thumbnail_names = [entry.label_path.with_suffix(".html")] if decision else [], []
    if entry.status != "error" and decision in ("", "accepted") and lengths_mm == _get_lengths_mm(entry.cells):
        report_paths.append(entry.case_directory / REPORT_FILE_NAME)
        thumbnail_names = [THUMBNAIL_FILE_NAME, f"{(entry.image_index or 0) + 1}-{THUMBNAIL_FILE_NAME}"]
    scale_notes = ["No scale, so no millimetres."] if row.get("scale_source") == NO_SCALE_SOURCE else []
    return CohortCard(
        title=entry.source,
        status=row["status"],
        reasons=[*row["reasons"], *scale_notes],
        lengths_mm=lengths_mm,
        review_decision=decision,
        report_path=_find_link_target(report_paths, output_directory),
        thumbnail_path=_find_link_target([entry.case_directory / name for name in thumbnail_names], output_directory),
    )


def _get_lengths_mm(row: dict[str, Any]) -> dict[str, float]:
    return {name.removesuffix("_mm"): value for name, value in row.items() if name.endswith("_mm")}


def _find_link_target(candidates: Sequence[Path], output_directory: Path) -> Path | None:
    """Return the first candidate that exists, relative to `output_directory`."""
    return next((path.relative_to(output_directory) for path in candidates if path.exists()), None)
