"""Summary metrics of `locate` or `refine` on labelled volumes."""

from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from sonoplane.core.anatomy import DEFAULT_ANATOMY
from sonoplane.core.errors import InputError
from sonoplane.core.names import normalize_name
from sonoplane.core.plane_errors import compute_repeatability_deg
from sonoplane.evaluation.volume_trials import Metrics, Trial, VolumeProtocol, run_trials
from sonoplane.readers.label_discovery import LabelledScan


def evaluate_volumes(
    scans: Iterable[LabelledScan], protocol: VolumeProtocol, seed: int = 0
) -> dict[str, dict[str, Any]]:
    """Compute the metrics of docs/locating.md separately for each provenance of the labels.

    Returns:
        The metrics under `real`, `simulated` and `automatic`, for each group that has scans. `automatic` labels are
        results that a user accepted unchanged, so their errors show repeatability and not accuracy.

    Raises:
        InputError: If the scans have different anatomies.
    """
    trials_by_group: dict[str, list[Trial]] = {}
    first_anatomy_name = None
    for scan_index, scan in enumerate(scans):
        anatomy_name = scan.document.get("anatomy", protocol.anatomy_name or DEFAULT_ANATOMY)
        first_anatomy_name = first_anatomy_name or anatomy_name
        if normalize_name(anatomy_name) != normalize_name(first_anatomy_name):
            raise InputError(
                f"{scan.label_path}: anatomy is {anatomy_name!r}, but the previous labels have "
                f"{first_anatomy_name!r}; evaluate each anatomy separately"
            )
        group_name = "simulated" if scan.is_simulated else "automatic" if scan.is_automatic else "real"
        for trial in run_trials(scan, protocol, np.random.default_rng([seed, scan_index])):
            trials_by_group.setdefault(group_name, []).append(trial)
    return {group_name: _summarize_trials(trials) for group_name, trials in trials_by_group.items()}


def _summarize_trials(trials: Sequence[Trial]) -> dict[str, Any]:
    """Average the errors over the trials that detected the organ. Fractions and counts include every trial."""
    max_angles_deg = np.array(
        [max((metrics["angle_deg"] for metrics in trial.plane_metrics.values()), default=np.inf) for trial in trials]
    )
    statuses = np.array([trial.status for trial in trials])
    trials_by_scan: dict[Path, list[Trial]] = {}
    for trial in trials:
        trials_by_scan.setdefault(trial.scan_path, []).append(trial)
    scan_groups = list(trials_by_scan.values())
    return {
        "scans": len(scan_groups),
        "scans_that_the_models_trained_on": sum(group[0].is_training_scan for group in scan_groups),
        "runs": len(trials),
        "shares": {status: float(np.mean(statuses == status)) for status in ("ok", "review", "not-found")},
        "within_5_deg": float(np.mean(max_angles_deg <= 5)),
        "over_10_deg_or_not_found": int(np.sum(max_angles_deg > 10)),
        "over_10_deg_and_ok": int(np.sum((max_angles_deg > 10) & (statuses == "ok"))),
        "over_15_deg_and_ok": int(np.sum((max_angles_deg > 15) & (statuses == "ok"))),
        "planes": _summarize_planes(scan_groups),
        "by_status": {
            status: _average_metrics(rows)
            for status in ("ok", "review")
            if (rows := [row for trial in trials if trial.status == status for row in trial.plane_metrics.values()])
        },
        "measurements": _summarize_measurements(scan_groups),
    } | _summarize_structures(trials)


def _summarize_planes(scan_groups: list[list[Trial]]) -> dict[str, Metrics]:
    """Return each plane's mean metrics and its repeatability over a scan's poses, then the mean of the planes."""
    trials, summaries = list(chain(*scan_groups)), {}
    for name in dict.fromkeys(name for trial in trials for name in trial.plane_metrics):
        summaries[name] = _average_metrics([trial.plane_metrics[name] for trial in trials if name in trial.planes])
        planes_by_scan = [[trial.planes[name] for trial in group if name in trial.planes] for group in scan_groups]
        if angles_deg := [compute_repeatability_deg(planes) for planes in planes_by_scan if len(planes) > 1]:
            summaries[name]["repeatability_deg"] = float(np.mean(angles_deg))
    return summaries | {"mean": _average_metrics(list(summaries.values()))} if summaries else {}


def _summarize_measurements(scan_groups: list[list[Trial]]) -> dict[str, Metrics]:
    """Return each measurement's frequency, its error, and its coefficient of variation over a scan's poses."""
    trials, summaries = list(chain(*scan_groups)), {}
    for name in dict.fromkeys(name for trial in trials for name in trial.lengths_mm):
        lengths_by_scan = [
            [trial.lengths_mm[name] for trial in group if name in trial.lengths_mm] for group in scan_groups
        ]
        summaries[name] = {"given": sum(map(len, lengths_by_scan)) / len(trials)}
        length_pairs = [
            (trial.lengths_mm[name], trial.reference_lengths_mm[name])
            for trial in trials
            if name in trial.lengths_mm and name in trial.reference_lengths_mm
        ]
        if length_pairs:
            summaries[name]["error_mm"] = float(np.abs(np.diff(length_pairs)).mean())
            summaries[name]["true_mm"] = float(np.mean(length_pairs, axis=0)[1])
        repeated_lengths = [lengths for lengths in lengths_by_scan if len(lengths) > 1 and any(lengths)]
        if variations := [np.std(lengths, ddof=1) / np.mean(lengths) for lengths in repeated_lengths]:
            summaries[name]["spread_percent"] = 100 * float(np.mean(variations))
    return summaries


def _summarize_structures(trials: Sequence[Trial]) -> dict[str, Any]:
    """Return the mean metrics of each segmented structure, and the fraction of trials that have its volume."""
    summaries = {}
    for name in dict.fromkeys(name for trial in trials for name in trial.structure_metrics):
        rows = [trial.structure_metrics[name] for trial in trials if name in trial.structure_metrics]
        volume_count = sum("volume_error_percent" in row for row in rows)
        summaries[name] = _average_metrics(rows) | {"volume_given": volume_count / len(trials)}
    return {"structures": summaries} if summaries else {}


def _average_metrics(rows: list[Metrics]) -> Metrics:
    return {key: float(np.mean([row[key] for row in rows if key in row])) for key in dict.fromkeys(chain(*rows))}
