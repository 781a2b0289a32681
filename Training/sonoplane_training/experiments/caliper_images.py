"""The figures of `docs/results-calipers.md`, on the held-out patients of the public data sets."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sonoplane.core.views import VIEWS
from sonoplane.evaluation.agreement import compute_icc
from sonoplane.evaluation.images import compute_image_metrics, get_reference_length, measure_labelled_images
from sonoplane.inference.calipers.recognition import VIEW_MODEL_SET, recognize_view
from sonoplane.inference.calipers.sampling import ImageCrop
from sonoplane.inference.runtime import ModelSet, load_model_set
from sonoplane.pipelines.calipers import detect_calipers
from sonoplane.pipelines.image import measure
from sonoplane.readers.hc18_dataset import read_hc18
from sonoplane.readers.labels import ImageLabel
from sonoplane_training.datasets.image_cases import load_image_case, pseudo_label_head
from sonoplane_training.datasets.image_public_data import (
    read_benchmark,
    read_caliper_table,
    read_transcerebellar,
    read_transventricular,
    read_view_labels,
    select_held_out,
)
from sonoplane_training.datasets.image_views import fit_landmark_ellipse
from sonoplane_training.experiments.caliper_volumes import (
    LengthPairs,
    Metrics,
    compute_length_response,
    evaluate_phantoms,
    evaluate_repeatability,
)

HEAD_RADIUS_MM = 31  # at 22 weeks


@dataclass(frozen=True)
class HeldOutEvaluation:
    """The inputs of `score-calipers`.

    Attributes:
        data_directory: The public data sets.
        label_directory: The project's transcerebellar labels.
        model_directory: The models to evaluate, or None for the shipped models.
        phantom_directory: Simulated heads, if there are any.
    """

    data_directory: Path
    label_directory: Path
    model_directory: Path | None
    phantom_directory: Path | None = None

    def list_evaluations(self) -> dict[str, Callable[[], Metrics]]:
        """Return a function that computes the metrics for each `PART` name."""
        data_directory = self.data_directory
        return {
            "hc18": lambda: self._evaluate_labels(read_hc18(data_directory / "hc18")),
            "hc18-landmarks": self._evaluate_landmark_method,
            "head": lambda: self._evaluate_labels(read_benchmark(data_directory, "head")),
            "abdomen": lambda: self._evaluate_labels(read_benchmark(data_directory, "abdomen")),
            "femur": lambda: self._evaluate_labels(read_benchmark(data_directory, "femur")),
            "transventricular": lambda: self._evaluate_labels(
                read_transventricular(data_directory), use_label_view=True
            ),
            "transcerebellar": lambda: self._evaluate_labels(self._read_transcerebellar(), use_label_view=True),
            "label-agreement": self._evaluate_label_agreement,
            "views": lambda: self._evaluate_labels(read_view_labels(data_directory)),
            "resized": self._evaluate_resized_structures,
            "phantoms": lambda: (
                evaluate_phantoms(self.phantom_directory, self.model_directory) if self.phantom_directory else {}
            ),
            "volumes": lambda: {
                path.stem: evaluate_repeatability(path, self.model_directory)
                for path in sorted(data_directory.glob("heads_3d/*.nrrd"))
            },
            "speed": self._time_views,
        }

    @property
    def _view_set(self) -> ModelSet:
        return load_model_set(VIEW_MODEL_SET, self.model_directory)

    def _read_transcerebellar(self) -> list[ImageLabel]:
        return read_transcerebellar(self.data_directory, self.label_directory)

    def _evaluate_labels(self, labels: list[ImageLabel], use_label_view: bool = False) -> Metrics:
        pairs = measure_labelled_images(select_held_out(labels), self.model_directory, use_label_view=use_label_view)
        return compute_image_metrics(pairs)

    def _evaluate_landmark_method(self) -> Metrics:
        """Evaluate Zhou 2023's HC from four landmarks, with the view network on whole images."""
        errors_mm = []
        for label in select_held_out(read_hc18(self.data_directory / "hc18")):
            ellipse = fit_landmark_ellipse(recognize_view(self._view_set, load_image_case(label).image).detail)
            errors_mm.append(abs(ellipse.scale_coordinates(label.mm_per_pixel or 1).perimeter - label.lengths_mm["HC"]))
        return {
            "images": len(errors_mm),
            "mean_absolute_error_mm": round(np.mean(errors_mm), 2),
            "sd": round(np.std(errors_mm), 2),
        }

    def _evaluate_label_agreement(self) -> Metrics:
        """Compare the two independent sets of model labels on all patients, as the ceiling for these calipers."""
        first_labels = {label.image_path: label for label in self._read_transcerebellar()}
        second_labels = read_caliper_table(
            self.data_directory, self.label_directory / "transcerebellar_second.csv", "TC"
        )
        contours = [pseudo_label_head(load_image_case(label), self._view_set).contour for label in second_labels]
        metrics = {}
        for name in VIEWS["TC"].intracranial_calipers:
            rows, relative_rows = [], []
            for second_label, contour in zip(second_labels, contours, strict=True):
                labels = (second_label, first_labels[second_label.image_path])
                if all(name in label.shapes for label in labels):
                    rows.append(np.array([get_reference_length(label, name) for label in labels]))
                    if contour:
                        relative_rows.append(rows[-1] / contour.perimeter)
            lengths = np.array(rows)
            metrics[name] = {
                "images": len(lengths),
                "icc": compute_icc(lengths),
                "icc_relative_to_hc": compute_icc(relative_rows),
                "mean_absolute_difference_percent": round(100 * np.abs(lengths[:, 0] / lengths[:, 1] - 1).mean(), 1),
            }
        return metrics

    def _evaluate_resized_structures(self) -> Metrics:
        """Evaluate real images with a resized structure. Lengths are in head radii, so zoom adds no slope."""
        ventricle_labels = select_held_out(read_transventricular(self.data_directory))
        cerebellum_labels = select_held_out(self._read_transcerebellar())
        return {
            "Vp": self._evaluate_resized_caliper(ventricle_labels, "Vp", target_lengths_mm=(10, 15, 20)),
            "TCD": self._evaluate_resized_caliper(cerebellum_labels, "TCD", scale_factors=(0.85, 0.7)),
            "CM": self._evaluate_resized_caliper(cerebellum_labels, "CM", target_lengths_mm=(11, 15)),
        }

    def _evaluate_resized_caliper(
        self,
        labels: list[ImageLabel],
        name: str,
        *,
        scale_factors: tuple[float, ...] = (),
        target_lengths_mm: tuple[float, ...] = (),
    ) -> Metrics:
        """Measure `name` unchanged, at `scale_factors`, and at `target_lengths_mm` in a head of `HEAD_RADIUS_MM`."""
        length_pairs: LengthPairs = []
        for label in (label for label in labels if name in label.shapes):
            case = pseudo_label_head(load_image_case(label), self._view_set)
            if case.contour is None:
                continue
            endpoints, head_radius = case.calipers[name], case.contour.radius
            relative_length = float(np.linalg.norm(endpoints[1] - endpoints[0])) / head_radius
            # The cisterna magna grows away from the occipital bone, which stays fixed.
            outer_endpoint = endpoints[np.argmax(case.contour.compute_relative_radius(endpoints))]
            center = outer_endpoint if name == "CM" else endpoints.mean(axis=0)
            disc_radius = 1.1 * np.linalg.norm(endpoints - center, axis=1).max()
            target_factors = [length_mm / HEAD_RADIUS_MM / relative_length for length_mm in target_lengths_mm]
            for scale_factor in (1, *scale_factors, *target_factors):
                image = _magnify_disc(case.image, center, disc_radius, scale_factor, head_radius / 4)
                caliper = detect_calipers(image, VIEWS[str(label.view)], self.model_directory).measurements.get(name)
                measured_length = caliper.compute_length() / head_radius if caliper else None
                length_pairs.append((relative_length * scale_factor, measured_length))
        return compute_length_response(length_pairs)

    def _time_views(self) -> Metrics:
        """Time `measure` from file to result, in a warm process."""
        labels, metrics = select_held_out(read_view_labels(self.data_directory)), {}
        for view in VIEWS:
            image_paths, durations_s = [label.image_path for label in labels if label.view == view][:15], []
            for image_path in [image_paths[0], *image_paths]:  # the first call loads the networks
                start_time = time.perf_counter()
                measure(image_path, 0.15, view, models=self.model_directory).to_dict()
                durations_s.append(time.perf_counter() - start_time)
            metrics[view] = {
                "median_ms": round(1000 * np.median(durations_s[1:])),
                "slowest_ms": round(1000 * max(durations_s[1:])),
            }
        return metrics


def _magnify_disc(image: ImageCrop, center: np.ndarray, radius: float, scale_factor: float, margin: float) -> ImageCrop:
    """Magnify a disc. Training uses another warp, so the networks have not learned the artefacts of this warp."""
    offsets = np.indices(image.size.astype(int), dtype=np.float32).T - center.astype(np.float32)
    distances = np.hypot(offsets[..., 0], offsets[..., 1]) + 1e-6
    outer_radius = max(scale_factor, 1) * radius + margin
    source_distances = np.interp(distances, [0, scale_factor * radius, outer_radius], [0, radius, outer_radius])
    source_points = center + offsets * np.where(distances < outer_radius, source_distances / distances, 1)[..., None]
    return ImageCrop(np.rint(255 * image.sample_points(source_points, 1)).astype(np.uint8))
