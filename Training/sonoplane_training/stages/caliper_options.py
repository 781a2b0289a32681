"""The options of `sonoplane-train calipers`, and the optimisation schedules that follow from them."""

from dataclasses import dataclass
from pathlib import Path

from sonoplane_training.loop import Schedule

# The step count and learning rate of training from scratch, by checkpoint name.
SCHEDULES = {
    "rim": (4000, 3e-3),
    "first-views": (1500, 2e-3),
    "views": (10000, 2e-3),
    "last-rim": (4000, 1.5e-3),
    "last-views": (7000, 8e-4),
    "overview": (4000, 2e-3),
    "detail": (4000, 2e-3),
    "body": (9000, 2e-3),
}
WEIGHT_DECAY = 0.05


@dataclass(frozen=True, kw_only=True)
class CaliperOptions:
    """Options that apply to all three model sets for 2D images.

    Attributes:
        output_directory: The model directory to write.
        base_directory: The model directory to fine-tune, and to copy the untrained sets from.
        checkpoint_root: The parent of the checkpoint directories, or None for the runner's default.
        backbone_name: The backbone for training from scratch, or None to fine-tune the sets of `base_directory`.
        saf_steepness: SAF's a, or None for the mean squared error alone.
        step_multiplier: Multiplies the step counts of `SCHEDULES`.
        seed: Seeds the initial weights and the samples.
        device: A torch device name.
        has_public_data: Whether the cases include the public data sets, which the model card then credits.
    """

    output_directory: Path
    base_directory: Path
    checkpoint_root: Path | None
    backbone_name: str | None
    saf_steepness: float | None
    step_multiplier: float
    seed: int
    device: str
    has_public_data: bool

    @property
    def is_fine_tuning(self) -> bool:
        """Whether training continues from the sets of `base_directory`."""
        return self.backbone_name is None

    def build_schedule(self, checkpoint_name: str) -> Schedule:
        """Build the schedule of a key of `SCHEDULES`. Fine-tuning uses a tenth of the learning rate."""
        step_count, learning_rate = SCHEDULES[checkpoint_name]
        return Schedule(
            max(1, round(step_count * self.step_multiplier)),
            learning_rate / 10 if self.is_fine_tuning else learning_rate,
            WEIGHT_DECAY,
            self.seed + checkpoint_name.startswith("last"),  # the last round must not repeat the previous samples
            self.device,
        )
