"""The initial planes, the actions and the stopping rule of the agent's search."""

import numpy as np
import pytest

from sonoplane.core.atlas import compute_initial_planes, select_atlases
from sonoplane.core.geometry import Plane, build_affine, build_rotation, sample_rotation
from sonoplane.core.labels import Labels
from sonoplane.core.plane_errors import compute_angle_deg
from sonoplane.inference.search.agent import OFFSET_COLUMN, search_planes
from sonoplane.inference.search.episode import ACTION_COUNT, Episode


class FakeModelSet:
    """An agent that always moves along the normal and reports its call index as the offset, with scripted ADT."""

    def __init__(self, termination_outputs):
        self.termination_outputs, self.agent_call_count = iter(termination_outputs), 0

    def get_setting(self, name):
        return {"slice_pixels": 48}[name]

    def run_network(self, name, *inputs):
        if name == "termination":
            return [np.array([next(self.termination_outputs)])]
        encoder_output = np.zeros((1, 7))
        encoder_output[0, OFFSET_COLUMN] = self.agent_call_count
        self.agent_call_count += 1
        return [np.eye(ACTION_COUNT)[[3]], encoder_output]


def run_search(volume, anatomy, initial_plane, model_set):
    episodes = {"TT": Episode(volume, anatomy, initial_plane, initial_plane.center, 1.0)}
    return search_planes(episodes, model_set, is_warm_start=True)["TT"]


def test_each_plane_selects_the_most_typical_case_as_its_atlas(brain_anatomy):
    rng, cases = np.random.default_rng(0), []
    for tt_tilt_deg, tc_tilt_deg in [(-8, 2), (1, -9), (7, 12)]:
        planes = brain_anatomy.planes | {
            name: brain_anatomy.planes[name].transform(build_affine(build_rotation([np.radians(tilt_deg), 0, 0])))
            for name, tilt_deg in (("TT", tt_tilt_deg), ("TC", tc_tilt_deg))
        }
        pose = build_affine(rng.uniform(0.5, 2) * sample_rotation(rng), rng.normal(0, 30, 3))
        cases.append(Labels(brain_anatomy.landmarks, planes).transform(pose))
    planes = compute_initial_planes(brain_anatomy, select_atlases(cases, brain_anatomy), brain_anatomy.landmarks)
    assert compute_angle_deg(planes["TT"], brain_anatomy.planes["TT"]) == pytest.approx(1)
    assert compute_angle_deg(planes["TC"], brain_anatomy.planes["TC"]) == pytest.approx(2)


@pytest.mark.parametrize("action", range(ACTION_COUNT))
def test_action_moves_the_plane_and_its_opposite_reverts_it(action, phantom, brain_anatomy):
    initial_plane = Plane.from_vectors([1, 2, 3], [0, 0, 1])
    episode = Episode(phantom.volume, brain_anatomy, initial_plane, initial_plane.center, 2.0)

    def compute_displacement():
        distance_mm = abs(episode.plane.compute_signed_distance(initial_plane.center))
        return compute_angle_deg(episode.plane, initial_plane), distance_mm

    episode.apply_action(action)
    expected = (0, 1) if action % 4 == 3 else (1, 0)  # 1 degree, to first order
    assert compute_displacement() == pytest.approx(expected, abs=0.03)
    episode.apply_action((action + 4) % ACTION_COUNT)
    assert sum(compute_displacement()) < 0.05


@pytest.mark.parametrize(
    ("termination_outputs", "step_count", "chosen_index"),
    [([0, 0, 0], 6, 0), ([0.02, 0.04, 0.051, 0.049, 0.05], 10, 5), ([9] * 38, 75, 75)],
)
def test_search_stops_after_three_equal_predictions_and_chooses_that_step(
    termination_outputs, step_count, chosen_index, phantom, phantom_labels, brain_anatomy
):
    initial_plane = phantom_labels.planes["TT"]
    trace = run_search(phantom.volume, brain_anatomy, initial_plane, FakeModelSet(termination_outputs))
    assert (len(trace.planes) - 1, trace.chosen_index) == (step_count, chosen_index)
    assert initial_plane.compute_signed_distance(trace.plane.center) == pytest.approx(0.5 * chosen_index)
    assert trace.estimate.offset == chosen_index


def test_concatenated_trace_keeps_the_choice_of_the_continuation(phantom, phantom_labels, brain_anatomy):
    model_set = FakeModelSet([0.02] * 3 + [0.01] * 3)
    first = run_search(phantom.volume, brain_anatomy, phantom_labels.planes["TT"], model_set)
    continuation = run_search(phantom.volume, brain_anatomy, first.plane, model_set)
    trace = first.concatenate(continuation)
    assert trace.plane is continuation.plane
    assert trace.estimate == continuation.estimate != first.estimate
    assert (len(trace.to_dict()["steps"]), trace.to_dict()["chosen"]) == (14, 8)
