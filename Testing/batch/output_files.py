"""Inspection of a batch's output directory."""

import csv


def read_table(output_directory):
    """Return the rows of `results.csv` by source, asserting that no source is repeated."""
    with (output_directory / "results.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    rows_by_source = {row["source"]: row for row in rows}
    assert len(rows_by_source) == len(rows)
    return rows_by_source


def read_result_mtimes(output_directory):
    """Return the modification time of each completed case's result, by case name."""
    paths = (record_path.with_name("result.json") for record_path in output_directory.glob("cases/*/case.json"))
    return {path.parent.name: path.stat().st_mtime_ns for path in paths if path.exists()}


def list_rewritten_cases(previous_mtimes, mtimes):
    """Return the first word of the name of each case that is new or has another modification time."""
    return sorted(name.partition("-")[0] for name in mtimes if mtimes[name] != previous_mtimes.get(name))
