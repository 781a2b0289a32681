"""The stages of `fetal-brain-calipers`: the networks `overview` and `detail`."""

from sonoplane.inference.calipers.recognition import VIEW_MODEL_SET
from sonoplane.inference.calipers.sampling import DETAIL_SHAPE, FRAME_SHAPE
from sonoplane.inference.runtime import ModelSet
from sonoplane_training.datasets.caliper_intracranial import (
    DETAIL_TASK,
    OVERVIEW_TASK,
    build_intracranial_sampler,
    select_intracranial_cases,
)
from sonoplane_training.datasets.image_cases import ImageDataset, pseudo_label_heads
from sonoplane_training.runner import Stage, TrainingRun
from sonoplane_training.stages.caliper_heatmaps import HeatmapTrainer
from sonoplane_training.stages.caliper_options import CaliperOptions


def select_intracranial_dataset(dataset: ImageDataset) -> ImageDataset | None:
    """Return the cases that train the set, or None if none has an intracranial caliper."""
    dataset = select_intracranial_cases(dataset)
    return dataset if any(case.calipers for case in [*dataset.real_cases, *dataset.simulated_cases]) else None


def build_intracranial_stages(dataset: ImageDataset, options: CaliperOptions) -> list[Stage]:
    """Align the heads with `fetal-views` of the output directory, and build the stages.

    Returns:
        The two stages, or an empty list if no case with a caliper has a labelled or a detected contour.
    """
    view_set = ModelSet(options.output_directory / VIEW_MODEL_SET)
    dataset = ImageDataset(
        pseudo_label_heads(dataset.real_cases, view_set), pseudo_label_heads(dataset.simulated_cases, view_set)
    )
    overview_sampler = build_intracranial_sampler(dataset, with_negatives=True)
    detail_sampler = build_intracranial_sampler(dataset, with_negatives=False)
    overview_state = {}

    def train_overview(run: TrainingRun) -> None:
        trainer = HeatmapTrainer(run, options, "overview", OVERVIEW_TASK, overview_sampler)
        trainer.fit_network(run, overview_sampler, "overview")
        trainer.export_network(run, FRAME_SHAPE)
        overview_state.update(trainer.network.state_dict())

    def train_detail(run: TrainingRun) -> None:
        trainer = HeatmapTrainer(run, options, "detail", DETAIL_TASK, detail_sampler)
        if not options.is_fine_tuning:
            trainer.network.load_state_dict(overview_state)
        trainer.fit_network(run, detail_sampler, "detail")
        trainer.export_network(run, DETAIL_SHAPE)

    return [Stage("overview", train_overview), Stage("detail", train_detail)] if detail_sampler.cases else []
