import json
import os
from pathlib import Path

import pytest
from PIL import Image

from sonoplane.cli.main import main
from sonoplane.core.anatomy_loading import load_anatomy
from sonoplane.core.label_parsing import parse_label_mapping
from sonoplane.core.plane_image import PlaneImage
from sonoplane.pipelines.volume import locate
from sonoplane.readers.reference_labels import read_reference_labels
from sonoplane.simulation.phantom import simulate_demo_phantom, simulate_phantom

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the real scans in ../shared/data are absent")
    return SHARED_DATA


@pytest.fixture(scope="session")
def uterus_dataset():
    directory = Path(os.environ.get("SONOPLANE_DATA", "")) / "uterus"
    if not (directory / "annotations").is_dir():
        pytest.skip("SONOPLANE_DATA does not name a directory that contains UterUS as uterus/")
    return directory


@pytest.fixture
def run_command(capfd):
    """A function that runs `sonoplane ...` and returns the exit status, stdout (parsed after --json) and stderr."""

    def run_main(*arguments):
        exit_status = main([str(argument) for argument in arguments])
        stdout, stderr = capfd.readouterr()
        return exit_status, json.loads(stdout) if stdout and "--json" in arguments else stdout, stderr

    return run_main


@pytest.fixture(scope="session")
def brain_anatomy():
    return load_anatomy("fetal-brain")


@pytest.fixture(scope="session")
def phantom():
    """A normal head that no model was trained on."""
    return simulate_phantom("fetal-brain", seed=3, weeks=22, atrium_mm=6, cerebellum_factor=1, voxels_across=120)


@pytest.fixture(scope="session")
def phantom_labels(phantom, brain_anatomy):
    return parse_label_mapping(phantom.ground_truth, brain_anatomy)


@pytest.fixture(scope="session")
def phantom_lengths_mm(phantom):
    return {name: entry["mm"] for name, entry in phantom.ground_truth["measurements"].items()}


@pytest.fixture(scope="session")
def phantom_file(phantom, tmp_path_factory):
    path = tmp_path_factory.mktemp("phantom") / "head.nrrd"
    phantom.save(path)
    return path


@pytest.fixture(scope="session")
def phantom_result(phantom):
    return locate(phantom.volume)


@pytest.fixture(scope="session")
def head_image(phantom, phantom_labels, phantom_lengths_mm):
    """The phantom's transthalamic plane as a 2D image."""
    return PlaneImage.from_volume(phantom.volume, phantom_labels.planes["TT"], phantom_lengths_mm["OFD"])


@pytest.fixture
def head_image_file(head_image, tmp_path):
    Image.fromarray(head_image.pixels).save(tmp_path / "head.png")
    return tmp_path / "head.png"


@pytest.fixture(scope="session")
def uterus_anatomy():
    return load_anatomy("uterus")


@pytest.fixture(scope="session")
def uterus_phantom():
    """A transvaginal scan of an arcuate uterus that no model was trained on."""
    return simulate_demo_phantom("uterus")


@pytest.fixture(scope="session")
def uterus_labels(uterus_phantom, uterus_anatomy):
    return read_reference_labels(uterus_phantom.ground_truth, Path("phantom"), uterus_anatomy)
