import argparse
import json
import shutil
import sys
from types import SimpleNamespace

import pytest

from sonoplane import InputError
from sonoplane.cli.dispatch import dispatch_command
from sonoplane.cli.evaluate import format_metrics
from sonoplane.cli.main import COMMANDS, main
from sonoplane.cli.progress import ProgressBar, track_progress


def test_the_command_names_are_stable():
    assert list(COMMANDS) == ["locate", "measure", "batch", "phantom", "demo", "evaluate"]


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_prints_its_help(name, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([name, "--help"])
    assert f"usage: sonoplane {name}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("error", "expected_status", "expected_stderr"),
    [
        (InputError("a.png: unreadable"), 2, "program: a.png: unreadable\n"),
        (OSError("disk full"), 2, "program: disk full\n"),
        (MemoryError(), 2, "program: ran out of memory\n"),
        (KeyboardInterrupt(), 130, ""),
    ],
)
def test_an_error_becomes_an_exit_status(error, expected_status, expected_stderr, capsys):
    def raise_error(arguments):
        raise error

    commands = {"table-key": SimpleNamespace(add_arguments=lambda parser: None, run_command=raise_error)}
    assert dispatch_command(argparse.ArgumentParser(prog="program"), commands, ["table-key"]) == expected_status
    assert capsys.readouterr().err == expected_stderr


def test_dicom_requires_an_output_directory(head_image_file, run_command):
    assert run_command("measure", head_image_file, "--dicom") == (2, "", "sonoplane: --dicom requires --out\n")


def test_progress_in_a_log_is_a_few_complete_lines(capsys):
    assert list(track_progress(range(50))) == list(range(50))
    first_line, last_line, remainder = capsys.readouterr().err.split("\n")
    assert " 0/50 " in first_line
    assert " 50/50 " in last_line
    assert "\r" not in first_line + last_line
    assert not remainder


def test_progress_on_a_terminal_is_redrawn_from_the_resumed_count(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    progress_bar = ProgressBar()
    for finished_count in (3, 4, 5):
        progress_bar.update_counts(finished_count, 5)
    progress_bar.close()
    stderr = capsys.readouterr().err
    assert stderr.count("\n") == 1
    assert [f" {count}/5 " in stderr for count in (0, 3, 4, 5)] == [False, True, True, True]


def test_metrics_are_formatted_as_nested_lines_and_tables():
    planes = {"TT": {"angle_deg": 1.234}, "mean": {"angle_deg": 10.0, "ssim": 0.5}}
    assert format_metrics({"real": {"scans": 2, "within_5_deg": 2 / 3, "planes": planes, "empty": {}}}) == [
        "real",
        "  scans: 2",
        "  within_5_deg: 0.667",
        "  planes",
        "            angle_deg    ssim",
        "    TT           1.23",
        "    mean        10.00    0.50",
    ]


@pytest.mark.parametrize(("flag", "value"), [("--poses", -1), ("--seed", -1), ("--landmarks", "nan")])
def test_evaluate_names_an_invalid_option(flag, value, tmp_path, run_command):
    exit_status, _, stderr = run_command("evaluate", tmp_path, flag, value)
    assert exit_status == 2
    assert f"{flag} is {value};" in stderr


def test_evaluate_counts_skipped_files_and_separates_automatic_labels(head_image_file, tmp_path, run_command):
    run_command("measure", head_image_file, "--mm-per-pixel", 0.3, "--out", tmp_path / "unreviewed")
    document = json.loads((tmp_path / "unreviewed" / "result.json").read_text())
    label_fields = {"manual": {}, "automatic": {"labelled_by": "automatic"}, "rejected": {"review": "rejected"}}
    for stem, fields in label_fields.items():
        shutil.copy(head_image_file, tmp_path / f"{stem}.png")
        (tmp_path / f"{stem}.json").write_text(json.dumps(document | fields))
    exit_status, stdout, _ = run_command("evaluate", tmp_path)
    assert exit_status == 0
    assert {line for line in stdout.splitlines() if line[0] != " "} == {"images", "automatic_images", "skipped"}
    assert "skipped\n  unedited: 1\n  rejected: 1\n" in stdout
