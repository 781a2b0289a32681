"""Pairing of label files with scans, and the exclusion of results that no user has verified."""

import json
import shutil

import pytest

from sonoplane import InputError
from sonoplane.core.output_index import OUTPUT_INDEX_FILE_NAME, compute_checksum, write_output_index
from sonoplane.readers.label_discovery import find_labelled_scans

LABEL = {"landmarks": {"genu": [1, -19, 0], "splenium": [2, 8, 5], "vermis": [3, 22, -8]}}


@pytest.fixture
def result_path(tmp_path):
    """An unedited result with a mask and markups, in an output directory next to its scan."""
    output_directory = tmp_path / "out"
    output_directory.mkdir()
    (tmp_path / "scan.nrrd").touch()
    document = LABEL | {"status": "ok", "source": str(tmp_path / "scan.nrrd"), "segmentation": "segmentation.seg.nrrd"}
    (output_directory / "result.json").write_text(json.dumps(document))
    (output_directory / "segmentation.seg.nrrd").write_text("automatic mask")
    (output_directory / "landmarks.mrk.json").write_text(json.dumps({"markups": []}))
    write_output_index(output_directory, {path.name: compute_checksum(path) for path in output_directory.iterdir()})
    return output_directory / "result.json"


def list_label_names(directory):
    return [scan.label_path.name for scan in find_labelled_scans([directory]).scans]


def test_label_files_are_paired_with_their_scans(tmp_path):
    (tmp_path / "out").mkdir()
    for name in ("a.nii.gz", "b.v2.nrrd", "c.mha"):
        (tmp_path / name).touch()
    for name, fields in (("a.json", {}), ("b.v2.json", {}), ("out/result.json", {"source": "../c.mha"})):
        (tmp_path / name).write_text(json.dumps(LABEL | fields))
    (tmp_path / "out/landmarks.mrk.json").write_text(json.dumps({"markups": [{"controlPoints": []}]}))
    search = find_labelled_scans([tmp_path])
    assert [scan.scan_path.name for scan in search.scans] == ["a.nii.gz", "b.v2.nrrd", "c.mha"]
    assert search.format_skipped() == ""
    (tmp_path / "a.nii.gz").unlink()
    with pytest.raises(InputError, match=r"a\.json: its scan is missing"):
        find_labelled_scans([tmp_path])
    errors = []
    assert len(find_labelled_scans([tmp_path], errors).scans) == 2
    assert len(errors) == 1


def test_unedited_result_is_not_a_label(result_path):
    for path in (result_path, result_path.parent):
        with pytest.raises(InputError, match=r"no label files found; skipped 1 unedited result\(s\)$"):
            find_labelled_scans([path])


def test_edited_result_is_a_label(result_path, tmp_path):
    result_path.write_text(result_path.read_text().replace("-19", "-18"))
    assert list_label_names(tmp_path) == ["result.json"]


def test_result_with_an_edited_mask_is_a_label(result_path, tmp_path):
    result_path.with_name("segmentation.seg.nrrd").write_text("corrected mask")
    assert list_label_names(tmp_path) == ["result.json"]


@pytest.mark.parametrize("name", ["scan.json", "result.json", "out/scan.json"])
def test_copied_result_is_a_label(name, result_path, tmp_path):
    shutil.copy(result_path, tmp_path / name)
    search = find_labelled_scans([tmp_path])
    assert ([scan.label_path for scan in search.scans], search.unedited_count) == ([tmp_path / name], 1)


def test_result_without_a_readable_index_is_a_label(result_path, tmp_path):
    result_path.with_name(OUTPUT_INDEX_FILE_NAME).write_text("[")
    assert list_label_names(tmp_path) == ["result.json"]


def test_rejected_review_is_skipped_with_its_mask(result_path, tmp_path):
    (tmp_path / "scan.json").write_text(json.dumps(LABEL | {"review": "rejected"}))
    (tmp_path / "scan.seg.nrrd").touch()
    (tmp_path / "accepted.json").write_text(json.dumps(LABEL | {"labelled_by": "automatic", "source": "scan.nrrd"}))
    search = find_labelled_scans([tmp_path])
    assert [(scan.label_path.name, scan.is_automatic) for scan in search.scans] == [("accepted.json", True)]
    assert search.format_skipped() == "skipped 1 unedited result(s) and 1 rejected review(s)"
