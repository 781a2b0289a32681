"""The stage of `fetal-body`: the network for the abdomen and the femur."""

from sonoplane.inference.calipers.sampling import FRAME_SHAPE
from sonoplane_training.datasets.caliper_body import BODY_TASK, build_body_sampler
from sonoplane_training.datasets.image_cases import ImageDataset
from sonoplane_training.runner import Stage, TrainingRun
from sonoplane_training.stages.caliper_heatmaps import HeatmapTrainer
from sonoplane_training.stages.caliper_options import CaliperOptions


def select_body_dataset(dataset: ImageDataset) -> ImageDataset | None:
    """Return the cases that train the set, or None if no abdomen or femur has a caliper."""
    cases = build_body_sampler(dataset.real_cases).cases
    return ImageDataset(cases, []) if any(case.calipers for case in cases) else None


def build_body_stages(dataset: ImageDataset, options: CaliperOptions) -> list[Stage]:
    """Build the single stage."""

    def train_body(run: TrainingRun) -> None:
        sampler = build_body_sampler(dataset.real_cases)
        trainer = HeatmapTrainer(run, options, "body", BODY_TASK, sampler)
        trainer.fit_network(run, sampler, "body")
        trainer.export_network(run, FRAME_SHAPE)

    return [Stage("body", train_body)]
