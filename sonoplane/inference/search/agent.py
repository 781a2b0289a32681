"""The agent's greedy search for standard planes."""

from dataclasses import dataclass, field

import numpy as np

from sonoplane.core.anatomy import Anatomy
from sonoplane.core.geometry import Plane, build_affine, build_rotation
from sonoplane.core.search import PlaneErrorEstimate, SearchTrace
from sonoplane.core.volume import Volume
from sonoplane.inference.arrays import standardize_crops
from sonoplane.inference.runtime import ModelSet
from sonoplane.inference.search.episode import MAX_STEP_COUNT, Episode
from sonoplane.inference.search.slices import build_orthogonal_frames, sample_orthogonal_slices
from sonoplane.inference.search.termination import TerminationHistory, list_termination_steps

# The columns of the encoder's output, which locates the standard plane relative to the input slices
TILT_COLUMNS = slice(0, 2)  # the x and y of its normal
OFFSET_COLUMN = 2  # in organ radii
LOG_ERROR_COLUMNS = slice(3, 5)  # the logarithms of the expected errors in the tilt and the offset
ROTATION_COLUMN = 5  # the in-plane rotation to the canonical orientation, in radians
ORIENTATION_LOGIT_COLUMN = 6  # the logit that the slices are near the canonical orientation


@dataclass
class _SearchState:
    """The steps of a running search."""

    episode: Episode
    plane_index: int  # among the anatomy's planes
    planes: list[Plane] = field(default_factory=list)
    q_values: list[np.ndarray] = field(default_factory=list)
    encoder_outputs: list[np.ndarray] = field(default_factory=list)
    termination: TerminationHistory = field(default_factory=TerminationHistory)

    def to_trace(self) -> SearchTrace:
        """Freeze the search at the step that the termination network chose."""
        chosen_index = self.termination.chosen_index
        output = self.encoder_outputs[chosen_index]
        tilt_std_rad, offset_std = np.exp(output[LOG_ERROR_COLUMNS]).tolist()
        tilt_rad, offset = float(np.linalg.norm(output[TILT_COLUMNS])), float(output[OFFSET_COLUMN])
        estimate = PlaneErrorEstimate(tilt_rad, offset, tilt_std_rad, offset_std)
        return SearchTrace(tuple(self.planes), tuple(self.q_values), chosen_index, estimate)


def search_planes(
    episodes: dict[str, Episode],
    model_set: ModelSet,
    *,
    is_warm_start: bool,
    adt: bool = True,
    max_step_count: int = MAX_STEP_COUNT,
) -> dict[str, SearchTrace]:
    """Search for all planes as a single batch, until adaptive dynamic termination (ADT) stops each.

    Args:
        episodes: By plane name. They are advanced in place.
        model_set: Contains the agent and termination networks.
        is_warm_start: Whether the initial planes come from an alignment. It is an input of the termination network.
        adt: If false, every search takes `max_step_count` steps, and the best step is chosen afterwards.
        max_step_count: With 0, a trace holds only the initial plane.

    Returns:
        The trace of each search, by plane name.
    """
    states = _create_states(episodes)
    running, termination_steps = list(states.values()), list_termination_steps(max_step_count, adt)
    for step in range(max_step_count + 1):
        _take_step(running, model_set)
        if step in termination_steps:
            q_values = np.array([state.q_values for state in running])
            warm_start_flags = np.full(len(running), is_warm_start, dtype=np.float32)
            outputs = model_set.run_network("termination", q_values, warm_start_flags)[0]
            for state, output in zip(running, outputs, strict=True):
                state.termination.record_termination_step(output, step)
            running = [state for state in running if not state.termination.has_converged]
        if not running:
            break
    return {name: state.to_trace() for name, state in states.items()}


def search_all_steps(episodes: dict[str, Episode], model_set: ModelSet) -> dict[str, SearchTrace]:
    """Take `MAX_STEP_COUNT` steps in each episode without the termination network. Each `chosen_index` is 0."""
    states = _create_states(episodes)
    for _ in range(MAX_STEP_COUNT + 1):
        _take_step(list(states.values()), model_set)
    return {name: state.to_trace() for name, state in states.items()}


def orient_plane(
    volume: Volume, anatomy: Anatomy, model_set: ModelSet, name: str, plane: Plane, scale_factor: float
) -> Plane:
    """Rotate an LPS `plane` about its normal, and flip it, to the canonical orientation of the standard plane `name`.

    The agent is trained near that orientation, whereas a user's plane may have any.
    """
    flips, angles = [np.eye(3), np.diag([1, -1, -1])], np.radians(np.arange(0, 360, 30))
    rotations = [flip @ build_rotation([0, 0, angle]) for flip in flips for angle in angles]
    side, plane_frame = model_set.get_setting("slice_pixels"), plane.to_frame(scale_factor)
    frame_sets = [build_orthogonal_frames(plane_frame @ build_affine(matrix), anatomy, side) for matrix in rotations]
    slices = [sample_orthogonal_slices(volume, frames, side=side) for frames in frame_sets]
    _, outputs = _run_agent(model_set, slices, [list(anatomy.planes).index(name)] * len(slices))
    best_index = int(np.argmax(outputs[:, ORIENTATION_LOGIT_COLUMN]))
    rotation = rotations[best_index] @ build_rotation([0, 0, outputs[best_index, ROTATION_COLUMN]])
    return Plane.from_frame(plane.to_frame() @ build_affine(rotation))


def _create_states(episodes: dict[str, Episode]) -> dict[str, _SearchState]:
    return {name: _SearchState(episode, list(episode.anatomy.planes).index(name)) for name, episode in episodes.items()}


def _take_step(states: list[_SearchState], model_set: ModelSet) -> None:
    """Record each episode's plane and the agent's outputs, then apply the action with the highest Q-value."""
    slices = [state.episode.sample_slices(model_set.get_setting("slice_pixels")) for state in states]
    outputs = _run_agent(model_set, slices, [state.plane_index for state in states])
    for state, q_values, encoder_output in zip(states, *outputs, strict=True):
        state.planes.append(state.episode.plane)
        state.q_values.append(q_values)
        state.encoder_outputs.append(encoder_output)
        state.episode.apply_action(int(np.argmax(q_values)))


def _run_agent(model_set: ModelSet, slices: list[np.ndarray], plane_indices: list[int]) -> list[np.ndarray]:
    """Return the Q-values and the encoder outputs for a batch of orthogonal slices."""
    return model_set.run_network("agent", standardize_crops(np.stack(slices)), np.array(plane_indices))
