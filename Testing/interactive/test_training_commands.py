import shlex
from pathlib import Path

import pytest

from sonoplane.interactive.training_commands import build_training_arguments, format_training_commands


def test_directory_name_is_quoted():
    label_directory = Path("/data/it's; $(x) `y`/labels")
    command = format_training_commands(label_directory, None, None).splitlines()[1]
    assert shlex.split(command)[:3] == ["sonoplane-train", "calipers", str(label_directory)]


@pytest.mark.parametrize("anatomy_name", [None, "fetal-brain"])
def test_each_training_round_has_an_unused_output_directory(anatomy_name, tmp_path):
    for expected_name in ("models", "models-2", "models-3"):
        arguments = build_training_arguments(tmp_path / "labels", anatomy_name, None)
        assert arguments[-2:] == ["--out", str(tmp_path / expected_name)]
        (tmp_path / expected_name).mkdir()
