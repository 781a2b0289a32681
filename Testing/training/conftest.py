import json
from importlib.util import find_spec

import pytest
from training.pear_scans import PEAR_DEFINITION, write_pear_scan

if not (find_spec("torch") and find_spec("sonoplane_training")):
    collect_ignore_glob = ["test_*.py"]


@pytest.fixture
def run_training(capfd):
    """Runs `sonoplane-train ...`, and returns its exit status, standard output and standard error."""
    from sonoplane_training.cli import main

    def run_command(*arguments):
        return main([str(argument) for argument in arguments]), *capfd.readouterr()

    return run_command


@pytest.fixture
def pear_directory(tmp_path):
    """Six labelled scans of three patients, and the anatomy definition `pear.json`."""
    directory = tmp_path / "pears"
    directory.mkdir()
    for seed, patient in enumerate([7, "7", "Ann", "ann ", "c", "c"]):
        write_pear_scan(directory / f"{seed}.nrrd", seed, patient=patient)
    (directory / "pear.json").write_text(json.dumps(PEAR_DEFINITION))
    return directory
