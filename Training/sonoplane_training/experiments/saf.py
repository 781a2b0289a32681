"""Zhou 2023's head circumference from four landmarks, trained with and without SAF."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure

from sonoplane.core.ellipse import Ellipse
from sonoplane.core.errors import InputError
from sonoplane.inference.calipers.heatmaps import Heatmaps
from sonoplane.inference.calipers.sampling import SamplingGrid
from sonoplane.readers.hc18_dataset import HC18_TABLE_FILE_NAME, read_hc18
from sonoplane.readers.label_discovery import find_labelled_scans
from sonoplane.readers.labels import ImageLabel, read_image_label
from sonoplane_training.datasets.image_cases import CaseSampler, ImageCase, load_image_case
from sonoplane_training.datasets.image_public_data import is_held_out, select_held_out
from sonoplane_training.datasets.image_samples import HeatmapTask, ImageSample, build_sample, jitter_grid
from sonoplane_training.datasets.image_views import HEAD_DIAMETERS, fit_landmark_ellipse, label_head_diameters
from sonoplane_training.loop import Schedule, fit_network
from sonoplane_training.losses.caliper_heatmaps import HeatmapLoss, fit_dod_directions
from sonoplane_training.networks.caliper_heatmaps import HeatmapNetwork
from sonoplane_training.tables import format_markdown_table, format_paired_p_value


@dataclass(frozen=True)
class SafResult:
    """The outcome of a backbone and a SAF steepness.

    Attributes:
        errors_mm: Absolute HC errors, of shape (seeds, test images).
        gate_open_fraction: The fraction of training steps in which SAF was part of the loss.
    """

    errors_mm: np.ndarray
    gate_open_fraction: float


def split_head_labels(directory: Path) -> tuple[list[ImageLabel], list[ImageLabel]]:
    """Split the images that have a scale and an HC ellipse into training labels and held-out labels, by patient."""
    if (directory / HC18_TABLE_FILE_NAME).is_file():
        labels = read_hc18(directory)
    else:
        labels = [read_image_label(scan) for scan in find_labelled_scans([directory]).scans if scan.is_image]
    head_labels = [
        label for label in labels if "HC" in label.lengths_mm and isinstance(label.shapes.get("HC"), Ellipse)
    ]
    training_labels = [label for label in head_labels if not is_held_out(label.patient)]
    test_labels = select_held_out(head_labels)
    if not training_labels or not test_labels:
        raise InputError(
            f"{directory}: {len(head_labels)} images have a scale and an HC ellipse, too few to split by patient"
        )
    return training_labels, test_labels


class SafExperiment:
    """The paper's protocol: inputs of `input_side` pixels around the reference contour, rotated freely in training."""

    def __init__(self, training_labels: list[ImageLabel], test_labels: list[ImageLabel], input_side: int) -> None:
        self._sampler = CaseSampler((1, [label_head_diameters(load_image_case(label)) for label in training_labels]))
        self._test_cases = [(load_image_case(label), label) for label in test_labels]
        self._input_side = input_side
        # The paper's sigma is 3 pixels in a heatmap of 96. Below 1 pixel a Gaussian no longer encodes its centre.
        self._task = HeatmapTask(HEAD_DIAMETERS, ("head",), self._draw_sample, heatmap_sigma=max(1.0, input_side / 128))
        self._dod_directions = fit_dod_directions(self._task, self._sampler)

    def evaluate_configuration(
        self, backbone_name: str, steepness: int | None, schedule: Schedule, seed_count: int
    ) -> SafResult:
        """Train and test a network for each seed. `steepness` is SAF's a, or None for no SAF."""
        errors_mm, gate_open_fractions = [], []
        for seed in range(seed_count):
            torch.manual_seed(seed)
            network = HeatmapNetwork(backbone_name, *self._task.output_counts, pretrained=True)
            loss = HeatmapLoss(network, self._task, self._sampler, self._dod_directions, steepness, schedule.device)
            fit_network(network, loss.compute_losses, replace(schedule, seed=seed))
            errors_mm.append([self._compute_error_mm(network.cpu(), case, label) for case, label in self._test_cases])
            gate_open_fractions.append(sum(loss.gate_states) / max(len(loss.gate_states), 1))
        return SafResult(np.array(errors_mm), float(np.mean(gate_open_fractions)))

    def _build_grid(self, case: ImageCase) -> SamplingGrid:
        assert case.contour is not None
        side = self._input_side
        return SamplingGrid(case.contour.center, np.eye(2) * 2.5 * case.contour.semi_a / side, (side, side))

    def _draw_sample(self, case: ImageCase, rng: np.random.Generator) -> ImageSample:
        grid = jitter_grid(self._build_grid(case), rng, rng.uniform(-np.pi, np.pi), 0.03, self._input_side / 64)
        return replace(build_sample(case, grid), mask=None)

    def _compute_error_mm(self, network: HeatmapNetwork, case: ImageCase, label: ImageLabel) -> float:
        assert label.mm_per_pixel is not None
        grid = self._build_grid(case)
        with torch.no_grad():
            output = network(torch.tensor(grid.sample_image(case.image))[None, None])[0][0].numpy()
        endpoint_heatmaps = dict(zip(HEAD_DIAMETERS, (output[:2], output[2:4]), strict=True))
        ellipse = fit_landmark_ellipse(Heatmaps(grid.downsample(), endpoint_heatmaps, output[4], {}))
        return abs(ellipse.perimeter * label.mm_per_pixel[0] - label.lengths_mm["HC"])


def write_report(results: dict[tuple[str, int | None], SafResult], output_directory: Path) -> str:
    """Write `table.md` and `errors.png` for `results`, which are by (backbone, steepness), and return the table.

    Each t-test is against the same backbone without SAF.
    """
    rows = []
    for (backbone_name, steepness), result in results.items():
        errors_mm, baseline_mm = result.errors_mm, results[backbone_name, None].errors_mm
        row = {
            "Backbone": backbone_name,
            "SAF": f"a = {steepness}" if steepness else "none",
            "Mean (mm)": errors_mm.mean(),
            "Median (mm)": np.median(errors_mm),
            "By seed": ", ".join(f"{mean_mm:.2f}" for mean_mm in errors_mm.mean(axis=1)),
        }
        if steepness:
            row["Gate open"] = f"{100 * result.gate_open_fraction:.0f} %"
            row["p, over images"] = format_paired_p_value(errors_mm.mean(axis=0), baseline_mm.mean(axis=0))
            row["p, over seeds"] = format_paired_p_value(errors_mm.mean(axis=1), baseline_mm.mean(axis=1))
        rows.append(row)
    figure = Figure((7, 1 + 0.4 * len(rows)), layout="constrained")
    axes = figure.subplots()
    axes.boxplot(
        [result.errors_mm.ravel() for result in results.values()],
        orientation="horizontal",
        tick_labels=[f"{row['Backbone']}, {row['SAF']}" for row in rows],
    )
    axes.set(xlabel="Absolute HC error (mm)", xscale="symlog", xlim=0)
    axes.invert_yaxis()
    figure.savefig(output_directory / "errors.png")
    table = format_markdown_table(rows)
    (output_directory / "table.md").write_text(table + "\n", encoding="utf-8")
    return table
