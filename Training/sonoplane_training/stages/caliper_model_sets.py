"""The three model sets for 2D images: their stages, licences and model cards."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial

from sonoplane.core.views import ORGANS
from sonoplane.inference.calipers.recognition import VIEW_MODEL_SET
from sonoplane_training.datasets.image_cases import ImageDataset
from sonoplane_training.model_card import ModelCard
from sonoplane_training.runner import RunConfig, Stage, TrainingRun, check_run, copy_missing_model_sets, run_stages
from sonoplane_training.stages.caliper_body import build_body_stages, select_body_dataset
from sonoplane_training.stages.caliper_intracranial import build_intracranial_stages, select_intracranial_dataset
from sonoplane_training.stages.caliper_options import CaliperOptions
from sonoplane_training.stages.caliper_views import build_view_stages, select_view_dataset

HC18_CREDIT = "HC18 (van den Heuvel et al., PLoS ONE 13(8), 2018; CC BY 4.0)"
FETAL_PLANES_CREDIT = "FETAL_PLANES_DB (Burgos-Artizzu et al., Scientific Reports 10:10200, 2020; CC BY 4.0)"
TRANSVENTRICULAR_CREDIT = "transventricular images (Alzubaidi et al., Data in Brief 51:109708, 2023; CC BY 4.0)"
BENCHMARK_CREDIT = "the multicentre benchmark's calipers (Di Vece et al., arXiv:2512.16710; CC BY-NC-SA 4.0)"


@dataclass(frozen=True)
class CaliperModelSet:
    """The definition of a model set for training.

    Attributes:
        name: The name of its directory.
        licence: The licence of its weights.
        purpose: The first sentence of its model card.
        public_sources: The public data that it is trained on with `--data`.
        select_dataset: Returns the cases that it is trained on, or None if no label is usable.
        build_stages: Builds its stages from those cases. It may load the preceding sets from the output directory.
    """

    name: str
    licence: str
    purpose: str
    public_sources: tuple[str, ...]
    select_dataset: Callable[[ImageDataset], ImageDataset | None]
    build_stages: Callable[[ImageDataset, CaliperOptions], list[Stage]]


# By the values of `--only`, in training order.
CALIPER_MODEL_SETS = {
    "views": CaliperModelSet(
        VIEW_MODEL_SET,
        "CC BY 4.0",
        "Classifies the view of a 2D fetal ultrasound image, and measures HC, BPD and OFD.",
        (HC18_CREDIT, FETAL_PLANES_CREDIT, TRANSVENTRICULAR_CREDIT),
        select_view_dataset,
        build_view_stages,
    ),
    "brain": CaliperModelSet(
        ORGANS["head"].intracranial_model_set,
        "CC BY 4.0",
        f"Measures Vp, FTD, TCD and CM inside a head contour from `{VIEW_MODEL_SET}`.",
        (TRANSVENTRICULAR_CREDIT, f"{FETAL_PLANES_CREDIT} with model-labelled FTD, TCD and CM"),
        select_intracranial_dataset,
        build_intracranial_stages,
    ),
    "body": CaliperModelSet(
        ORGANS["abdomen"].model_set,
        "CC BY-NC-SA 4.0",
        "Measures AC, TAD and APAD on the abdomen, and FL.",
        (FETAL_PLANES_CREDIT, BENCHMARK_CREDIT),
        select_body_dataset,
        build_body_stages,
    ),
}


def train_caliper_model_sets(set_keys: Collection[str], dataset: ImageDataset, options: CaliperOptions) -> None:
    """Train the sets that `set_keys` selects from `CALIPER_MODEL_SETS`, skipping those without a usable label.

    Raises:
        InputError: Before anything is written, if the output holds a run with other data or options.
    """
    model_sets = [model_set for key, model_set in CALIPER_MODEL_SETS.items() if key in set_keys]
    datasets = {model_set.name: model_set.select_dataset(dataset) for model_set in model_sets}
    labels_digest = dataset.compute_digest()
    configs = {model_set.name: _build_config(model_set, labels_digest, options) for model_set in model_sets}
    for name, config in configs.items():
        if datasets[name]:
            check_run(config)
    copy_missing_model_sets(options.base_directory, options.output_directory)
    for model_set in model_sets:
        if (cases := datasets[model_set.name]) and (stages := model_set.build_stages(cases, options)):
            run_stages(configs[model_set.name], stages, partial(_build_card, model_set, cases, options))
        else:
            print(f"{model_set.name}: unchanged, because no label is usable for it")


def _build_config(model_set: CaliperModelSet, labels_digest: str, options: CaliperOptions) -> RunConfig:
    return RunConfig(
        model_set_name=model_set.name,
        output_directory=options.output_directory,
        base_directory=options.base_directory,
        is_fine_tuning=options.is_fine_tuning,
        labels_digest=labels_digest,
        options={
            "backbone": options.backbone_name,
            "saf": options.saf_steepness,
            "effort": options.step_multiplier,
            "seed": options.seed,
        },
        licence=model_set.licence,
        checkpoint_root=options.checkpoint_root,
    )


def _build_card(
    model_set: CaliperModelSet, dataset: ImageDataset, options: CaliperOptions, run: TrainingRun
) -> ModelCard:
    data = f"Real images: {len(dataset.real_cases)}. Simulated images: {len(dataset.simulated_cases)}."
    if options.has_public_data:
        data += f" The real images include the training split of: {'; '.join(model_set.public_sources)}."
    flags = f"--effort {options.step_multiplier:g} --saf {options.saf_steepness or 0} --seed {options.seed}"
    if not options.is_fine_tuning:
        flags += f" --from-scratch --backbone {options.backbone_name}"
    recipe = f"`sonoplane-train calipers {flags}`."
    if options.backbone_name not in (None, "compact"):
        recipe += " The backbone starts from timm's ImageNet weights (Apache-2.0)."
    return ModelCard(
        purpose=model_set.purpose,
        data=data,
        recipe=recipe,
        measured_error=[
            "Not measured: the figures of other versions do not apply to these weights. Run "
            "`sonoplane evaluate LABELS --models DIR` on the labels of held-out patients."
        ],
        limitations=["It is untested on scanners, gestational ages and abnormalities that its training data lacks."],
    )
