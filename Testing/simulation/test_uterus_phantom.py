import numpy as np
import pytest

from sonoplane.core.geometry import Plane
from sonoplane.simulation.uterus import Uterus


def test_ground_truth_indentation_lies_on_the_endometrial_boundary(uterus_phantom, uterus_labels):
    foot, apex = uterus_labels.caliper_endpoints["fundal_indentation"]
    direction, normal = (apex - foot) / np.linalg.norm(apex - foot), uterus_labels.planes["C"].normal
    myometrium, endometrium = (
        uterus_phantom.volume.sample_slice(Plane.from_vectors(apex + offset_mm * direction, normal), 0.4, 5).mean()
        for offset_mm in (-2.5, 2.5)
    )
    assert endometrium > 1.25 * myometrium


@pytest.mark.parametrize("seed", range(8))
def test_straightening_inverts_bending(seed):
    rng = np.random.default_rng(seed)
    uterus, points = Uterus(rng), rng.uniform([-25, -12, -40], [25, 12, 38], (30, 3))
    bent_points = np.array([uterus._bend_point(*point) for point in points])
    np.testing.assert_allclose(uterus._straighten_points(bent_points.T).T, points, atol=1e-6)


def test_a_septum_is_deeper_than_a_normal_indentation():
    def list_depths_mm(form):
        calipers = [Uterus(np.random.default_rng(seed), form).compute_calipers() for seed in range(8)]
        return [np.linalg.norm(np.subtract(*entry["fundal_indentation"])) for entry in calipers]

    assert max(list_depths_mm("normal")) < 5 < 9 < min(list_depths_mm("septate"))


def test_a_parameter_of_another_organ_is_rejected(run_command):
    exit_status, _, stderr = run_command("phantom", "uterus", "a.nrrd", "--weeks", 20)
    assert (exit_status, stderr) == (2, "sonoplane: a uterus phantom has no parameter weeks\n")
