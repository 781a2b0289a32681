"""Evaluates Yang 2021's baselines on held-out scans.

All searching methods share one agent, and all that use the warm start share one search.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from tqdm import tqdm

from sonoplane.core.atlas import fit_label_pose
from sonoplane.core.errors import InputError
from sonoplane.core.geometry import Plane, compute_scale_factor
from sonoplane.core.labels import Labels
from sonoplane.core.measurement import Measurement
from sonoplane.core.plane_errors import compute_angle_deg
from sonoplane.core.search import SearchTrace
from sonoplane.core.volume import Volume
from sonoplane.evaluation.perturbations import generate_perturbed_volumes
from sonoplane.evaluation.volume_trials import compute_plane_metrics
from sonoplane.inference.alignment.aligners import align_volume
from sonoplane.inference.runtime import load_model_set
from sonoplane.inference.search.agent import search_all_steps
from sonoplane.inference.search.episode import MAX_STEP_COUNT, Episode, create_warm_episodes
from sonoplane.inference.search.termination import TerminationHistory, list_termination_steps
from sonoplane.pipelines.plane_measurement import measure_planes
from sonoplane_training.datasets.search_traces import record_search_traces
from sonoplane_training.datasets.volume_cases import CaseSampler
from sonoplane_training.datasets.volume_dataset import VolumeDataset
from sonoplane_training.experiments.regression import PlaneRegressor
from sonoplane_training.experiments.termination_variants import TERMINATION_VARIANTS, StepRegressor
from sonoplane_training.loop import Schedule, fit_network
from sonoplane_training.stages.volume_workloads import scale_count

SONOPLANE_METHOD = "SonoPlane"
REGRESSION_STEP_COUNT, TERMINATION_STEP_COUNT = 600, 250
SEARCH_COUNT, WARPED_COPY_COUNT = 60, 24
ReturnValue = TypeVar("ReturnValue")


@dataclass
class ComparisonResults:
    """Table rows. Each has the "kind" of its scan, "real" or "simulated", and the index of its "run"."""

    metrics: list[dict[str, Any]] = field(default_factory=list)  # per plane and method: the rows of `scores.csv`
    angle_curves: list[dict[str, Any]] = field(default_factory=list)  # per plane: the angle error at each step
    circumferences: list[dict[str, Any]] = field(default_factory=list)
    runs: list[dict[str, Any]] = field(default_factory=list)


class _Prediction(NamedTuple):
    plane: Plane
    step_count: int
    duration_s: float


class PlaneComparison:
    """Trains the baselines on construction, and compares them with a trained model set."""

    def __init__(
        self,
        dataset: VolumeDataset,
        held_out: VolumeDataset,
        model_directory: Path | None,
        step_multiplier: float,
        seed: int,
        device: str,
    ) -> None:
        self._anatomy, self._held_out, self._seed = dataset.anatomy, held_out, seed
        self._model_directory, self._model_set = model_directory, load_model_set(dataset.anatomy.name, model_directory)
        for entry in held_out.entries:
            if entry.volume.digest in self._model_set.real_scan_digests:
                raise InputError(f"{entry.scan.scan_path}: the models trained on this scan, so it cannot be held out")

        sampler = CaseSampler(dataset, seed, scale_count(WARPED_COPY_COUNT, step_multiplier))
        torch.manual_seed(seed)
        self._plane_regressor = PlaneRegressor(self._anatomy)
        schedule = Schedule(scale_count(REGRESSION_STEP_COUNT, step_multiplier), seed=seed, device=device)
        fit_network(self._plane_regressor, partial(self._plane_regressor.compute_losses, sampler), schedule)

        search_count, rng = scale_count(SEARCH_COUNT, step_multiplier), np.random.default_rng(seed)
        traces = record_search_traces(sampler, self._model_set, search_count, rng, warm_start_interval=1)
        schedule = Schedule(scale_count(TERMINATION_STEP_COUNT, step_multiplier), 5e-3, seed=seed, device=device)
        self._step_regressors = {}
        for name, variant in TERMINATION_VARIANTS.items():
            torch.manual_seed(seed)
            network = StepRegressor(variant)
            fit_network(network, partial(network.compute_losses, traces, device), schedule)
            self._step_regressors[name] = network.cpu()

    def evaluate_methods(self, pose_count: int) -> ComparisonResults:
        """Evaluate every method on `pose_count` random poses of each held-out scan, or for 0 on the scan as stored."""
        results, rng = ComparisonResults(), np.random.default_rng(self._seed)
        for scan_index, entry in enumerate(tqdm(self._held_out.entries, "evaluating", mininterval=10)):
            if not entry.labels.planes:
                continue
            pose = fit_label_pose(entry.labels, self._anatomy)
            for volume, motion in generate_perturbed_volumes(entry.volume, pose, self._anatomy, pose_count, None, rng):
                run = {"kind": "simulated" if entry.scan.is_simulated else "real", "run": len(results.runs)}
                is_detected = self._evaluate_volume(volume, entry.labels.transform(motion), run, results, rng)
                results.runs.append(run | {"scan": scan_index, "is_detected": is_detected})
        return results

    def _evaluate_volume(
        self, volume: Volume, labels: Labels, run: dict[str, Any], results: ComparisonResults, rng: np.random.Generator
    ) -> bool:
        """Add the rows of one run. If the organ is not detected, no method gets any, so that the tests stay paired."""
        anatomy, model_set = self._anatomy, self._model_set
        scale_factor = compute_scale_factor(fit_label_pose(labels, anatomy))
        alignment, alignment_s = _time_call(lambda: align_volume(volume, anatomy, model_set))
        if alignment is None:
            return False
        atlases = model_set.load_atlases(anatomy)
        episodes = create_warm_episodes(volume, anatomy, atlases, alignment.landmarks, alignment.planes)
        searches, search_s = _time_call(lambda: search_all_steps(episodes, model_set))
        regressed_planes, regression_s = _time_call(lambda: self._plane_regressor.predict_planes(volume))
        cold_searches = self._search_from_random_planes(volume, rng)

        step_s, sonoplane_planes = search_s / (MAX_STEP_COUNT + 1) / len(episodes), {}
        for name, true_plane in labels.planes.items():
            search, cold_search = searches[name], cold_searches[name]
            cold_plane = cold_search.planes[_find_lowest_q_step(cold_search)]
            predictions = {
                "Regression": _Prediction(regressed_planes[name], 0, regression_s),
                "AVP": _Prediction(cold_plane, MAX_STEP_COUNT, MAX_STEP_COUNT * step_s),
            }
            for method, chosen_step, step_count, termination_s in self._apply_termination_rules(search):
                duration_s = alignment_s + step_count * step_s + termination_s
                predictions[method] = _Prediction(search.planes[chosen_step], step_count, duration_s)
            sonoplane_planes[name] = predictions[SONOPLANE_METHOD].plane
            for method, prediction in predictions.items():
                metrics = compute_plane_metrics(prediction.plane, true_plane, volume, scale_factor * anatomy.radius_mm)
                costs = {"steps": prediction.step_count, "seconds": prediction.duration_s}
                results.metrics.append(run | {"plane": name, "method": method} | metrics | costs)
            angles_deg = [compute_angle_deg(plane, true_plane) for plane in search.planes]
            results.angle_curves.append(run | {"plane": name, "angles_deg": angles_deg})
        rows = self._compare_circumferences(volume, sonoplane_planes, labels, scale_factor)
        results.circumferences += [run | row for row in rows]
        return True

    def _search_from_random_planes(self, volume: Volume, rng: np.random.Generator) -> dict[str, SearchTrace]:
        center = volume.bounding_cube[0]
        episodes = {
            name: Episode(volume, self._anatomy, Plane.from_vectors(center, *rng.normal(size=(2, 3))), center, 1.0)
            for name in self._anatomy.planes
        }
        return search_all_steps(episodes, self._model_set)

    def _apply_termination_rules(self, search: SearchTrace) -> Iterator[tuple[str, int, int, float]]:
        """Yield each rule's name, chosen step, number of steps taken, and duration in seconds."""
        yield "Regist", 0, 0, 0.0
        yield "Max-Step", MAX_STEP_COUNT, MAX_STEP_COUNT, 0.0
        yield "Low-Q", _find_lowest_q_step(search), MAX_STEP_COUNT, 0.0
        q_values = np.array(search.q_values)[None]
        for name, network in self._step_regressors.items():
            with torch.no_grad():
                outputs, duration_s = _time_call(partial(network, torch.from_numpy(q_values)))
            yield name, *replay_termination(outputs[0].tolist().__getitem__, network.variant.stops_early), duration_s

        def predict_best_step(step: int) -> float:
            inputs = q_values[:, : step + 1], np.ones(1, np.float32)
            return float(self._model_set.run_network("termination", *inputs)[0][0])

        steps, duration_s = _time_call(partial(replay_termination, predict_best_step, stops_early=True))
        yield SONOPLANE_METHOD, *steps, duration_s

    def _compare_circumferences(
        self, volume: Volume, predicted_planes: dict[str, Plane], labels: Labels, scale_factor: float
    ) -> Iterator[dict[str, Any]]:
        """Measure the predicted and the true planes, in the same orientation, with the same 2D model."""
        predicted_planes = {name: plane for name, plane in predicted_planes.items() if name in self._anatomy.views}
        true_planes = {
            name: Plane.from_vectors(
                labels.planes[name].center, labels.planes[name].orient_towards(plane.normal).normal, plane.x_axis
            )
            for name, plane in predicted_planes.items()
        }
        predicted_measurements, true_measurements = (
            measure_planes(volume, self._anatomy, planes, scale_factor, models=self._model_directory)[0].measurements
            for planes in (predicted_planes, true_planes)
        )
        for name, predicted in predicted_measurements.items():
            if predicted.is_ellipse and (reference := true_measurements.get(name)):
                dice = compute_ellipse_dice(predicted, reference)
                yield {"measurement": name, "predicted_mm": predicted.mm, "true_mm": reference.mm, "dice": dice}


def compute_ellipse_dice(predicted: Measurement, reference: Measurement) -> float:
    """Compute the Dice coefficient of two ellipses in space, with `predicted` projected onto `reference`'s plane."""
    to_unit_disc = np.linalg.pinv(reference.half_axes)
    points = np.mgrid[-2:2:201j, -2:2:201j].reshape(2, -1)
    offsets = points - (to_unit_disc @ (predicted.center - reference.center))[:, None]
    predicted_mask = np.hypot(*np.linalg.solve(to_unit_disc @ predicted.half_axes, offsets)) <= 1
    reference_mask = np.hypot(*points) <= 1
    return float(2 * np.sum(predicted_mask & reference_mask) / (predicted_mask.sum() + reference_mask.sum()))


def replay_termination(get_output: Callable[[int], float], stops_early: bool) -> tuple[int, int]:
    """Apply the engine's termination rule to a recorded search, and return the chosen step and the last step.

    Args:
        get_output: Returns the termination network's output at a step.
        stops_early: Whether the network is queried during the search, or only at its end.
    """
    history = TerminationHistory()
    for step in list_termination_steps(MAX_STEP_COUNT, stops_early):
        history.record_termination_step(get_output(step), step)
        if history.has_converged:
            break
    return history.chosen_index, step


def _find_lowest_q_step(search: SearchTrace) -> int:
    return int(np.argmin(np.mean(search.q_values, axis=1)))


def _time_call(function: Callable[[], ReturnValue]) -> tuple[ReturnValue, float]:
    start_time = perf_counter()
    return function(), perf_counter() - start_time
