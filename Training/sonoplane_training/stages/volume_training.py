"""Assembles the stages, run configuration and model card of one anatomy's model set."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from sonoplane.core.atlas import select_atlases, serialize_atlases
from sonoplane.core.labels import Labels
from sonoplane.core.model_directory import DEFINITION_FILE_NAME, SHIPPED_MODEL_DIRECTORY
from sonoplane.inference.calipers.custom_lengths import list_custom_lengths
from sonoplane.inference.runtime import ModelSet
from sonoplane_training.datasets.volume_dataset import VolumeDataset
from sonoplane_training.runner import RunConfig, Stage, TrainingRun, run_stages
from sonoplane_training.stages import dense_pose, lengths, search, segmentation
from sonoplane_training.stages.volume_card import build_volume_card
from sonoplane_training.stages.volume_recipe import VolumeRecipe

STAGE_FUNCTIONS: dict[str, Callable[[VolumeRecipe, TrainingRun], None]] = {
    "finder": dense_pose.train_finder,
    "pose": dense_pose.train_pose,
    "landmarks": dense_pose.train_landmarks,
    "decoys": dense_pose.train_on_hard_negatives,
    "localizer": segmentation.train_localizer,
    "segmenter": segmentation.train_segmenter,
    "encoder": search.train_encoder,
    "agent": search.train_agent,
    "termination": search.train_termination,
    "lengths": lengths.train_lengths,
}


def train_volume_models(
    recipe: VolumeRecipe, stage_names: Sequence[str], output_directory: Path, held_out: VolumeDataset | None = None
) -> dict[str, int]:
    """Run stages for the anatomy of `recipe`, and return the trained steps by stage name.

    Args:
        recipe: The dataset and options.
        stage_names: Keys of `STAGE_FUNCTIONS`, in the order in which they run.
        output_directory: The model directory to write.
        held_out: The scans on which the model card's error is measured.
    """
    stages = [Stage(name, partial(STAGE_FUNCTIONS[name], recipe)) for name in stage_names]
    return run_stages(_build_config(recipe, output_directory), stages, partial(build_volume_card, recipe, held_out))


def _build_config(recipe: VolumeRecipe, output_directory: Path) -> RunConfig:
    options = recipe.options
    borrowed_directory = SHIPPED_MODEL_DIRECTORY / options.borrowed_anatomy if options.borrowed_anatomy else None
    inherited_licence = _get_inherited_licence(recipe.start_set, borrowed_directory)
    return RunConfig(
        model_set_name=recipe.anatomy.name,
        output_directory=output_directory,
        base_directory=options.start_directory or SHIPPED_MODEL_DIRECTORY,
        is_fine_tuning=recipe.start_set is not None,
        labels_digest=recipe.dataset.digest,
        options={
            "start_from": options.start_directory,
            "borrow": options.borrowed_anatomy,
            "size": options.size_name,
            "effort": options.step_multiplier,
            "seed": options.seed,
            "batch_size": options.batch_size,
        },
        licence=options.licence or inherited_licence,
        borrowed_directory=borrowed_directory,
        settings=_build_settings(recipe),
        documents={DEFINITION_FILE_NAME: recipe.anatomy.definition},
    )


def _get_inherited_licence(start_set: ModelSet | None, borrowed_directory: Path | None) -> str:
    """Return the start set's licence. Weights that are borrowed from non-commercial ones stay non-commercial too."""
    if start_set:
        return start_set.licence
    borrowed_licence = ModelSet(borrowed_directory).licence if borrowed_directory else ""
    return borrowed_licence if "-NC" in borrowed_licence else "unspecified"


def _build_settings(recipe: VolumeRecipe) -> dict[str, Any]:
    start_settings = recipe.start_set.settings if recipe.start_set else {}
    real_entries = [entry for entry in recipe.dataset.entries if entry.labels.has_organ and not entry.scan.is_simulated]
    return {
        "aligner": recipe.anatomy.aligner,
        "size": recipe.size_name,
        "slice_pixels": recipe.size.slice_pixels,
        "real_scans": sorted({*start_settings.get("real_scans", []), *(entry.volume.digest for entry in real_entries)}),
        "simulated_scans": start_settings.get("simulated_scans", 0) + len(recipe.sampler.simulated),
        "atlases": serialize_atlases(select_atlases(_list_atlas_candidates(recipe), recipe.anatomy)),
        "lengths": list_custom_lengths(recipe.anatomy),
    }


def _list_atlas_candidates(recipe: VolumeRecipe) -> list[Labels]:
    """Return the labelled cases, and the definition itself for the planes that none of them has."""
    anatomy, candidates = recipe.anatomy, [case.labels for case in recipe.sampler.labelled]
    unlabelled_planes = {
        name: plane for name, plane in anatomy.planes.items() if not any(name in labels.planes for labels in candidates)
    }
    return [*candidates, Labels(anatomy.landmarks, unlabelled_planes)]
