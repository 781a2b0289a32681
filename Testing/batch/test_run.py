import errno
import json
import shutil

import filelock
import pytest
import SimpleITK as sitk
from batch.output_files import list_rewritten_cases, read_result_mtimes, read_table
from readers.dicom_files import build_region, write_dicom
from readers.scanner_files import write_series

import sonoplane
from sonoplane.batch.entries import read_entries
from sonoplane.batch.overview import write_overview
from sonoplane.batch.run import run_batch
from sonoplane.core.model_directory import SHIPPED_MODEL_DIRECTORY

pytestmark = pytest.mark.usefixtures("in_process")


def write_csv_manifest(directory, *lines):
    (directory / "list.csv").write_text("\n".join(lines), encoding="utf-8")
    return directory / "list.csv"


def test_mixed_tree_gives_a_row_per_input_and_no_patient_identifiers(
    write_scans, phantom, phantom_file, phantom_result, head_image, output_directory, run_command
):
    root = write_scans("a/scan.png", "b/scan.png", "é 头.png")
    shutil.copy(phantom_file, root)
    write_series(phantom.volume, root / "series", PatientID="MADEUP-42")
    regions = [build_region((0, 0, 319, 319), [head_image.step_mm / 10] * 2)]
    for name in ("IM1", "IM2"):
        write_dicom(
            root / "series" / name, head_image.pixels, regions=regions, SeriesInstanceUID="1.2.3", PatientID="MADEUP-42"
        )
    corrupt_files = {"junk.dcm": b"junk", "IM0": b"", "truncated.png": b"\x89PNG"}
    for name, payload in (corrupt_files | {"notes.txt": b"-", ".hidden": b"-"}).items():
        (root / name).write_bytes(payload)
    (root / "missing.nrrd").symlink_to(root / "nonexistent")
    (root / "a" / "loop").symlink_to(root)

    exit_status, stdout, stderr = run_command("batch", root, "--out", output_directory)
    rows = read_table(output_directory)
    assert exit_status == 1
    assert {source for source, row in rows.items() if row["status"] == "error"} == {*corrupt_files, "missing.nrrd"}
    assert all(source in row["reasons"] for source, row in rows.items() if row["status"] == "error")
    assert len(rows) == len({row["report"] or source for source, row in rows.items()}) == 11
    assert list(rows["series"])[:4] == ["source", "status", "reasons", "HC_mm"]
    for source in ("head.nrrd", "series"):
        assert float(rows[source]["HC_mm"]) == pytest.approx(phantom_result.biometry.mm["HC"], rel=0.01)
    assert float(rows["series/IM1"]["HC_mm"]) == round(sonoplane.measure(root / "series" / "IM1").biometry.mm["HC"], 2)
    assert (rows["a/scan.png"]["HC_mm"], rows["a/scan.png"]["scale_source"]) == ("", "none")
    assert "11/11" in stderr
    file_payloads = [path.read_bytes() for path in output_directory.rglob("*") if path.is_file()]
    for payload in [stdout.encode(), stderr.encode(), *file_payloads]:
        assert b"Madeup" not in payload and b"MADEUP" not in payload


def test_case_is_reprocessed_only_if_its_bytes_options_or_models_change(
    write_scans, head_image, output_directory, tmp_path
):
    root = write_scans("a.png", "b.png", "c.png", "d.png")
    model_directory = shutil.copytree(SHIPPED_MODEL_DIRECTORY, tmp_path / "models")

    def run_and_list_rewritten(*lines):
        previous_mtimes = read_result_mtimes(output_directory)
        run_batch(write_csv_manifest(root, "path,ga", *lines), output_directory, models=model_directory)
        return list_rewritten_cases(previous_mtimes, read_result_mtimes(output_directory))

    def modify_model_set(name):
        with (model_directory / name / "model.json").open("a") as manifest_file:
            manifest_file.write("\n")

    assert run_and_list_rewritten("a.png,", "b.png,22w3d") == ["a", "b"]
    (root / "a.png").touch()
    assert run_and_list_rewritten("c.png,", "b.png,157d", "a.png,") == ["c"]
    shutil.copyfile(write_dicom(tmp_path / "other", head_image.pixels), root / "a.png")
    assert run_and_list_rewritten("a.png,", "b.png,23w", "c.png,") == ["a", "b"]
    modify_model_set("fetal-brain")
    assert run_and_list_rewritten("a.png,", "c.png,") == []
    assert list(read_table(output_directory)) == ["a.png", "c.png"]
    next(output_directory.glob("cases/c-*/report.html")).unlink()
    assert run_and_list_rewritten("a.png,", "c.png,") == ["c"]
    modify_model_set("fetal-views")
    assert run_and_list_rewritten("a.png,", "c.png,") == ["a", "c"]


def test_change_in_detached_data_file_is_detected(head_image, output_directory, tmp_path):
    root = tmp_path / "in"
    root.mkdir()
    sitk.WriteImage(sitk.GetImageFromArray(head_image.pixels), str(root / "a.mhd"))
    assert [entry.cells.get("view") is None for entry in run_batch(root, output_directory)] == [False]
    (root / "a.raw").write_bytes(bytes(head_image.pixels.size))
    assert [entry.status for entry in run_batch(root, output_directory)] == ["not-found"]


def test_corrupted_input_loses_its_result_until_it_is_restored(write_scans, output_directory):
    run_batch(root := write_scans("a.png"), output_directory)
    (root / "a.png").write_bytes(b"corrupt")
    assert [entry.status for entry in run_batch(root, output_directory)] == ["error"]
    assert not [*output_directory.glob("cases/*/result.json"), *output_directory.glob("cases/*/report.html")]
    assert run_batch(write_scans("a.png"), output_directory)[0].read_automatic_result()["measurements"]


@pytest.mark.parametrize("relative_directory", [".", "results"])
def test_output_inside_the_input_directory_is_not_an_input(relative_directory, write_scans, run_command):
    root = write_scans("cases/a.png")
    run_command("measure", root / "cases" / "a.png", "--out", root / "previous")
    for _ in range(2):
        assert [entry.source for entry in run_batch(root, root / relative_directory)] == ["cases/a.png"]


def test_edited_output_files_are_kept_by_a_new_run(write_scans, output_directory):
    root = write_scans("a.png")
    case_directory = run_batch(write_csv_manifest(root, "path", "a.png"), output_directory)[0].case_directory
    for path in (case_directory / "result.json", output_directory / "results.csv"):
        path.write_text("corrected")
    run_batch(write_csv_manifest(root, "path,ga", "a.png,22w"), output_directory)
    assert (case_directory / "kept-1-result.json").read_text() == "corrected"
    assert (output_directory / "kept-1-results.csv").read_text() == "corrected"


def test_review_decisions_apply_to_the_table_until_the_input_changes(write_scans, output_directory):
    root = write_scans("a.png", "b.png", "c.png")
    run_batch(write_csv_manifest(root, "path,mm_per_pixel", "a.png,0.3", "b.png,0.3", "c.png,0.3"), output_directory)
    corrected, rejected, unreadable = read_entries(output_directory, sort_by_status=False)

    def write_label(entry, **fields):
        entry.label_path.parent.mkdir(exist_ok=True)
        entry.label_path.write_text(json.dumps(entry.read_automatic_result() | entry.label_fields | fields))

    write_label(corrected, review="corrected", measurements={"HC": {"mm": 190.5}})
    write_label(rejected, review="rejected")
    unreadable.label_path.write_text("{")
    label_text = corrected.label_path.read_text()
    write_overview(output_directory)
    rows = read_table(output_directory)
    expected_values = {"HC_mm": "190.5", "BPD_mm": "", "review": "corrected", "report": ""}
    assert {column: rows["a.png"][column] for column in expected_values} == expected_values
    assert (rows["b.png"]["status"], rows["b.png"]["HC_mm"]) == ("not-found", "")
    assert (rows["c.png"]["status"], float(rows["c.png"]["HC_mm"])) == ("review", unreadable.cells["HC_mm"])

    run_batch(write_csv_manifest(root, "path,mm_per_pixel", "a.png,0.33"), output_directory)
    row = read_table(output_directory)["a.png"]
    assert float(row["HC_mm"]) == pytest.approx(1.1 * corrected.cells["HC_mm"], abs=0.02)
    assert (row["status"], row["review"]) == ("review", "")
    assert corrected.label_path.read_text() == label_text


def test_examination_has_a_common_age_and_report_despite_a_missing_image(write_scans, output_directory):
    root = write_scans("a.png", "b.png", "c.png", "d.png", "e.png")
    lines = ["a.png,1,22w,0.3", "c.png,2,22w,0.3", "x.png,1,,", "b.png,1,,0.4", "d.png,2,23w,0.3", "e.png,,22.3,0.3"]
    entries = run_batch(write_csv_manifest(root, "path,exam,ga,mm_per_pixel", *lines), output_directory)
    rows = read_table(output_directory)
    assert list(rows) == [line.partition(",")[0] for line in lines]
    assert [row["status"] for row in rows.values()] == ["review", "error", "error", "review", "error", "error"]
    assert rows["a.png"]["report"] == rows["b.png"]["report"]
    assert rows["b.png"]["ga_days"] == "154"
    assert float(rows["b.png"]["HC_mm"]) == pytest.approx(float(rows["a.png"]["HC_mm"]) * 4 / 3, abs=0.02)
    assert "disagree on HC" in rows["a.png"]["reasons"]
    assert "different ages" in rows["c.png"]["reasons"]
    assert "line 7: gestational age '22.3'" in rows["e.png"]["reasons"]
    assert [entry.read_automatic_result()["mm_per_pixel"] for entry in entries[:2]] == [[0.3, 0.3], [0.4, 0.4]]
    examination = json.loads((entries[0].case_directory / "result.json").read_text())
    assert examination["reason_codes"][-1] == "image-failed"
    assert examination["reasons"][-1].startswith("x.png: ")


def test_pixel_scale_of_a_volume_is_ignored_with_a_reason(phantom_file, phantom_result, output_directory, tmp_path):
    (entry,) = run_batch(write_csv_manifest(tmp_path, "path,mm_per_pixel", f"{phantom_file},0.3"), output_directory)
    assert entry.status == "review"
    assert "pixel-scale-ignored" in entry.read_automatic_result()["reason_codes"]
    assert entry.cells["HC_mm"] == pytest.approx(phantom_result.biometry.mm["HC"], rel=0.01)


def test_file_names_are_escaped_in_csv_and_html(write_scans, output_directory):
    run_batch(write_scans("=1+1.png", "-2.png", "@x.png", "a;=cmd.png", '<script>"&.png'), output_directory)
    assert set(read_table(output_directory)) == {"'=1+1.png", "'-2.png", "'@x.png", "a;'=cmd.png", '<script>"&.png'}
    pages = [path.read_text() for path in output_directory.rglob("*.html")]
    assert not any("<script" in page for page in pages)
    assert sum("&lt;script&gt;&#34;&amp;.png" in page for page in pages) == 2


def test_invalid_arguments_give_a_single_line_and_write_nothing(write_scans, output_directory, run_command, tmp_path):
    root = write_scans("a.png")
    (tmp_path / "empty").mkdir()
    (tmp_path / "results.csv").write_text("path\nin/a.png")
    (tmp_path / "batch.json").write_text('{"unrelated": 1}')
    for arguments, expected_message in [
        ((tmp_path / "empty", "--out", output_directory), "contains no scans"),
        ((tmp_path / "missing", "--out", output_directory), "no such file"),
        ((root / "a.png", "--out", output_directory), "a.png"),
        ((root, "--out", output_directory, "--workers", 0), "at least 1"),
        ((root, "--out", output_directory, "--models", root), "contains no models"),
        ((tmp_path / "results.csv", "--out", tmp_path), "would replace this CSV manifest"),
        ((root, "--out", tmp_path), "batch.json"),
    ]:
        exit_status, _, stderr = run_command("batch", *arguments)
        assert (exit_status, stderr.count("\n")) == (2, 1)
        assert expected_message in stderr
    assert not output_directory.exists()
    assert (tmp_path / "batch.json").read_text() == '{"unrelated": 1}'


def test_concurrent_batch_in_the_same_directory_is_refused(write_scans, output_directory):
    root = write_scans("a.png")
    with pytest.raises(sonoplane.InputError, match="another batch"):
        run_batch(root, output_directory, progress=lambda *_: run_batch(root, output_directory))
    assert len(run_batch(root, output_directory)) == 1


@pytest.mark.parametrize("error", [NotImplementedError(), OSError(errno.ENOLCK, "No locks available")])
def test_batch_runs_on_a_file_system_without_locks(error, write_scans, output_directory, monkeypatch):
    def raise_error(_):
        raise error

    monkeypatch.setattr(filelock.FileLock, "acquire", raise_error)
    assert len(run_batch(write_scans("a.png"), output_directory)) == 1
