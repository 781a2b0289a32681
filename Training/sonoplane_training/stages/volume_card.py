"""The model card of an anatomy's model set, with its error on held-out scans."""

from pathlib import Path
from typing import Any

from sonoplane.evaluation.volume_trials import VolumeProtocol
from sonoplane.evaluation.volumes import evaluate_volumes
from sonoplane.inference.calipers.custom_lengths import list_custom_lengths
from sonoplane.quality.alignment import check_training_data
from sonoplane_training.datasets.volume_dataset import VolumeDataset
from sonoplane_training.model_card import ModelCard
from sonoplane_training.network_names import ALIGNER_NETWORK_NAMES, list_missing_networks
from sonoplane_training.runner import TrainingRun
from sonoplane_training.stages.volume_recipe import VolumeRecipe
from sonoplane_training.tables import format_markdown_table


def build_volume_card(recipe: VolumeRecipe, held_out: VolumeDataset | None, run: TrainingRun) -> ModelCard:
    """Describe the trained set, and evaluate it and the start set on `held_out`."""
    anatomy, options, sampler = recipe.anatomy, recipe.options, recipe.sampler
    rehearsal_note = f" {sampler.rehearsal_count} further phantoms were mixed in." if sampler.rehearsal_count else ""
    reasons = check_training_data(anatomy, is_simulated_only=run.load_model_set().is_simulated_only)
    return ModelCard(
        purpose=f"Finds the planes {', '.join(anatomy.planes)} of the {anatomy.organ}.",
        data=f"{len(sampler.real)} real scans, {len(sampler.simulated)} simulated ones, "
        f"and {len(sampler.negative_volumes)} without the organ.{rehearsal_note}",
        recipe=f"`sonoplane-train planes`, size {recipe.size_name}, effort {options.step_multiplier:g}, "
        f"seed {options.seed}.",
        measured_error=_describe_error(recipe, held_out, run),
        limitations=[
            *(f"{reason.text} Its results are at best `review`." for reason in reasons),
            "It is untested on scanners, ages and abnormalities that the held-out scans do not show.",
        ],
    )


def _describe_error(recipe: VolumeRecipe, held_out: VolumeDataset | None, run: TrainingRun) -> list[str]:
    network_names = [*ALIGNER_NETWORK_NAMES[recipe.anatomy.aligner], "agent", "termination"]
    network_names += ["lengths"] if list_custom_lengths(recipe.anatomy) else []
    if missing_names := list_missing_networks(run.directory, network_names):
        return [f"Not measured: these networks are still to be trained: {', '.join(missing_names)}."]
    if held_out is None:
        return ["Not measured: no scans were held out. Run the same command again with `--held-out`."]
    rows = _evaluate_models("before fine-tuning", run.config.base_directory, held_out) if recipe.start_set else []
    rows += _evaluate_models("these models", run.config.output_directory, held_out)
    return [
        f"On the scans of {len(held_out.group_by_patient())} held-out patients, as stored. Angle and offset are means "
        "over all planes of the scans in which the organ was detected.",
        format_markdown_table(rows),
    ]


def _evaluate_models(title: str, model_directory: Path, held_out: VolumeDataset) -> list[dict[str, Any]]:
    """Return one table row per type of label: real, simulated or automatic."""
    scans, rows = [entry.scan for entry in held_out.entries], []
    protocol = VolumeProtocol(pose_count=0, models=model_directory, anatomy_name=held_out.anatomy.name)
    for scan_type, metrics in evaluate_volumes(scans, protocol).items():
        mean_errors = metrics["planes"].get("mean", {})
        rows.append(
            {
                "Models": title,
                "Scans": f"{metrics['scans']} {scan_type}",
                "Angle (degrees)": mean_errors.get("angle_deg"),
                "Offset (mm)": mean_errors.get("offset_mm"),
                "Over 10 degrees or not found": metrics["over_10_deg_or_not_found"],
                **{status: f"{100 * fraction:.0f} %" for status, fraction in metrics["shares"].items()},
            }
        )
    return rows
