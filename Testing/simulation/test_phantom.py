import json

import numpy as np
import pytest

from sonoplane import InputError
from sonoplane.biometry.growth.intergrowth import compute_median_mm
from sonoplane.core.geometry import Plane, normalize_vectors
from sonoplane.readers.volume import read_volume
from sonoplane.simulation.phantom import simulate_phantom


def test_seed_determines_the_volume_and_its_ground_truth(tmp_path, run_command):
    assert run_command("phantom", "fetal-brain", tmp_path / "a.nrrd", "--seed", 7)[0] == 0
    expected = simulate_phantom("fetal-brain", 7)
    assert json.loads((tmp_path / "a.json").read_text()) == expected.ground_truth
    saved_volume = read_volume(tmp_path / "a.nrrd")
    np.testing.assert_array_equal(saved_volume.voxels, expected.volume.voxels)


@pytest.mark.parametrize("weeks", [16, 36])
def test_measurements_match_the_requested_age_and_abnormalities(weeks):
    phantom = simulate_phantom("fetal-brain", 1, weeks=weeks, atrium_mm=11, cerebellum_factor=0.7, voxels_across=20)
    lengths_mm = {name: measurement["mm"] for name, measurement in phantom.ground_truth["measurements"].items()}
    assert lengths_mm["HC"] == pytest.approx(compute_median_mm("HC", weeks), rel=0.08)
    assert lengths_mm["TCD"] == pytest.approx(0.7 * compute_median_mm("TCD", weeks), rel=0.03)
    assert lengths_mm["Vp"] == pytest.approx(11)


def test_ground_truth_bpd_endpoints_lie_on_the_skull(phantom, phantom_labels):
    def sample_intensity(point):
        plane = Plane.from_vectors(point, phantom_labels.planes["TT"].normal)
        return phantom.volume.sample_slice(plane, 0.3, 3).mean()

    start, end = np.array(phantom.ground_truth["measurements"]["BPD"]["points"])
    direction = normalize_vectors(end - start)
    for endpoint, inward in ((start, direction), (end, -direction)):
        assert sample_intensity(endpoint + 1.2 * inward) > 1.5 * sample_intensity(endpoint + 5 * inward)


@pytest.mark.parametrize("arguments", [["spleen", "a.nrrd"], ["fetal-brain", "a.nrrd", "--weeks", 50]])
def test_invalid_arguments_are_rejected(arguments, run_command):
    exit_status, _, stderr = run_command("phantom", *arguments)
    assert (exit_status, stderr.count("\n")) == (2, 1)


def test_save_overwrites_a_phantom_but_not_another_file(phantom, tmp_path):
    phantom.save(tmp_path / "a.nrrd")
    phantom.save(tmp_path / "a.nrrd")
    (tmp_path / "b.nrrd").write_text("a real scan")
    with pytest.raises(InputError, match="does not belong to a phantom"):
        phantom.save(tmp_path / "b.nrrd")
    assert (tmp_path / "b.nrrd").read_text() == "a real scan"
