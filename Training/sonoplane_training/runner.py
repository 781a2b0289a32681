"""Runs the stages that train one model set, and owns every file of the run.

A run writes `OUT/<set>/` (networks, manifest, model card) and `OUT/checkpoints/<set>/` (fingerprint, checkpoints).
"""

import hashlib
import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from sonoplane.core.errors import InputError
from sonoplane.core.json_files import read_json, write_json
from sonoplane.core.model_directory import MANIFEST_FILE_NAME
from sonoplane.inference.manifest import MANIFEST_FORMAT
from sonoplane.inference.runtime import ModelSet, clear_model_cache
from sonoplane_training.loop import LossFunction, Schedule, fit_network
from sonoplane_training.model_card import CARD_FILE_NAME, ModelCard
from sonoplane_training.onnx_files import borrow_weights, export_network, load_weights

FINGERPRINT_FILE_NAME = "run.json"


@dataclass(frozen=True, kw_only=True)
class RunConfig:
    """The inputs and outputs of a run.

    Attributes:
        model_set_name: The model set to train.
        output_directory: The model directory to write.
        base_directory: The model directory that supplies the sets which `output_directory` lacks.
        is_fine_tuning: Whether training continues from the set of the same name in `base_directory`.
        labels_digest: A digest of the training data, for the fingerprint.
        options: The options that affect the weights, for the fingerprint. They are stored as strings.
        licence: The licence of the trained weights.
        borrowed_directory: Another model set, whose weights initialise the networks where names and shapes overlap.
        checkpoint_root: The parent of the checkpoint directory. The default is `output_directory/checkpoints`.
        settings: The manifest settings that are known before training.
        documents: Further JSON files of the model set, by file name.
    """

    model_set_name: str
    output_directory: Path
    base_directory: Path
    is_fine_tuning: bool
    labels_digest: str
    options: Mapping[str, object]
    licence: str
    borrowed_directory: Path | None = None
    checkpoint_root: Path | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    documents: Mapping[str, dict[str, Any]] = field(default_factory=dict)

    @property
    def directory(self) -> Path:
        """The directory of the trained model set."""
        return self.output_directory / self.model_set_name

    @property
    def base_set_directory(self) -> Path:
        """The directory of the set of the same name in `base_directory`, which need not exist."""
        return self.base_directory / self.model_set_name

    @property
    def start_directory(self) -> Path | None:
        """The model set that is fine-tuned or borrowed from, or None for training from scratch."""
        return self.base_set_directory if self.is_fine_tuning else self.borrowed_directory

    @property
    def checkpoint_directory(self) -> Path:
        """The directory of the fingerprint and the checkpoints."""
        return (self.checkpoint_root or self.output_directory / "checkpoints") / self.model_set_name


@dataclass(frozen=True)
class Stage:
    """A named unit of training. The name appears in the output, and is the default name of its checkpoint."""

    name: str
    train: Callable[["TrainingRun"], None]


class TrainingRun:
    """The interface through which one stage reads and writes the files of a run.

    Attributes:
        trained_step_count: The optimiser steps that the stage has taken.
        restored_step_count: The steps that it skipped because a checkpoint already held them.
    """

    def __init__(self, config: RunConfig, stage_name: str = "") -> None:
        self.config, self.directory = config, config.directory
        self.trained_step_count = self.restored_step_count = 0
        self._stage_name = stage_name

    def initialize_network(self, network: nn.Module, name: str, partial_layers: Sequence[str] = ()) -> None:
        """Load the start weights of the network `name`, if the run has any.

        Fine-tuning requires every tensor outside `partial_layers` to match, as in `load_weights`.
        """
        if self.config.start_directory is None:
            return
        path = self.config.start_directory / f"{name}.onnx"
        if not self.config.is_fine_tuning:
            if path.exists():
                borrow_weights(network, path)
        elif path.exists():
            load_weights(network, path, partial_layers)
        else:
            print(f"{path} does not exist, so the network {name!r} starts from random weights", file=sys.stderr)

    def fit_network(
        self, network: nn.Module, compute_losses: LossFunction, schedule: Schedule, checkpoint_name: str | None = None
    ) -> None:
        """Optimise `network`, resuming from the checkpoint `checkpoint_name`, which defaults to the stage's name."""
        checkpoint_path = self.config.checkpoint_directory / f"{checkpoint_name or self._stage_name}.pt"
        step_count = fit_network(network, compute_losses, schedule, checkpoint_path)
        self.trained_step_count += step_count
        self.restored_step_count += schedule.step_count - step_count

    def export_network(
        self, network: nn.Module, name: str, examples: tuple[Tensor, ...], dynamic_axes: tuple[int, ...] = (0,)
    ) -> None:
        """Write `<name>.onnx` and the manifest, and delete the model card, which describes the previous weights."""
        (self.directory / CARD_FILE_NAME).unlink(missing_ok=True)
        export_network(network, examples, self.directory / f"{name}.onnx", dynamic_axes)
        self.update_settings({})

    def update_settings(self, settings: Mapping[str, Any]) -> None:
        """Merge `settings` into the manifest. Keys that other stages or the start set recorded are kept."""
        manifest_path = self.directory / MANIFEST_FILE_NAME
        previous_settings = read_json(manifest_path)["settings"] if manifest_path.exists() else {}
        self.directory.mkdir(parents=True, exist_ok=True)
        for file_name, document in self.config.documents.items():
            write_json(self.directory / file_name, document)
        write_manifest(self.directory, self.config.licence, {**previous_settings, **self.config.settings, **settings})

    def get_network_path(self, name: str) -> Path:
        """Return the exported file of the network `name`, or raise `InputError` if no stage has written it."""
        path = self.directory / f"{name}.onnx"
        if not path.exists():
            raise InputError(f"{path}: missing; train the preceding stages first")
        return path

    def load_model_set(self) -> ModelSet:
        """Load the model set as exported so far, bypassing the engine's cache."""
        return ModelSet(self.directory)


def run_stages(
    config: RunConfig, stages: Sequence[Stage], build_card: Callable[[TrainingRun], ModelCard]
) -> dict[str, int]:
    """Run `stages` in order, print the step count of each, and write a new model card.

    Repeating a call resumes it from its checkpoints.

    Returns:
        The number of steps that this call trained, by stage name.

    Raises:
        InputError: If `check_run` rejects `config`.
    """
    check_run(config)
    _prepare_directories(config)
    step_counts = {}
    for stage in stages:
        run = TrainingRun(config, stage.name)
        stage.train(run)
        step_counts[stage.name] = run.trained_step_count
        suffix = f" ({run.restored_step_count} restored from checkpoints)" if run.restored_step_count else ""
        print(f"{config.model_set_name}/{stage.name}: trained {run.trained_step_count} steps{suffix}", flush=True)
    clear_model_cache()  # label validation may have cached the weights that were in this directory before
    run = TrainingRun(config)
    print(f"wrote {_write_card(run, build_card(run))}")
    return step_counts


def check_run(config: RunConfig) -> None:
    """Check, without writing anything, that a run would resume only its own checkpoints and overwrite no other weights.

    Raises:
        InputError: If the stored fingerprint differs from that of `config`, if there are weights or checkpoints
            without a fingerprint, or if the output directory is the base directory.
    """
    if config.directory.resolve() == config.base_set_directory.resolve():
        raise InputError(f"--out {config.output_directory}: holds the models to start from; choose a new --out")
    fingerprint_path = config.checkpoint_directory / FINGERPRINT_FILE_NAME
    remedy = "choose a new --out" + (" and new --checkpoints" if config.checkpoint_root else "")
    if fingerprint_path.exists():
        # Older releases stored fewer keys, and their runs still resume. All of them stored "data".
        stored = {"data": None} | read_json(fingerprint_path)
        if changed_keys := [
            key for key, value in _build_fingerprint(config).items() if stored.get(key, value) != value
        ]:
            raise InputError(
                f"{config.checkpoint_directory}: holds a run with other data or settings "
                f"({', '.join(changed_keys)}); {remedy}"
            )
    elif any(config.checkpoint_directory.glob("*.pt")):
        raise InputError(f"{config.checkpoint_directory}: holds checkpoints without {FINGERPRINT_FILE_NAME}; {remedy}")
    elif config.directory.exists() and not _is_copy_of_base_set(config):
        raise InputError(f"{config.directory}: holds a model set from other data or settings; choose a new --out")


def copy_missing_model_sets(base_directory: Path, output_directory: Path, excluded_name: str | None = None) -> None:
    """Copy the model sets that `output_directory` lacks, so that it can replace `base_directory`."""
    for manifest_path in base_directory.glob(f"*/{MANIFEST_FILE_NAME}"):
        name = manifest_path.parent.name
        if name != excluded_name and not (output_directory / name).exists():
            shutil.copytree(manifest_path.parent, output_directory / name)


def write_manifest(directory: Path, licence: str, settings: Mapping[str, Any]) -> None:
    """Write the manifest that makes the networks in `directory` a model set."""
    checksums = _compute_checksums(directory)
    manifest = {"format": MANIFEST_FORMAT, "licence": licence, "sha256": checksums, "settings": dict(settings)}
    write_json(directory / MANIFEST_FILE_NAME, manifest)


def _compute_checksums(directory: Path) -> dict[str, str]:
    return {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in sorted(directory.glob("*.onnx"))}


def _build_fingerprint(config: RunConfig) -> dict[str, str]:
    start_checksums = _compute_checksums(config.start_directory) if config.start_directory else {}
    return {
        "data": config.labels_digest,
        **{key: str(value) for key, value in config.options.items()},
        "start_weights": hashlib.sha256("".join(start_checksums.values()).encode()).hexdigest(),
    }


def _is_copy_of_base_set(config: RunConfig) -> bool:
    """Return whether the set is only the copy that the run of another set left in the output directory."""
    checksums = _compute_checksums(config.directory)
    return bool(checksums) and checksums == _compute_checksums(config.base_set_directory)


def _prepare_directories(config: RunConfig) -> None:
    config.checkpoint_directory.mkdir(parents=True, exist_ok=True)
    write_json(config.checkpoint_directory / FINGERPRINT_FILE_NAME, _build_fingerprint(config))
    if not config.is_fine_tuning and _is_copy_of_base_set(config):
        shutil.rmtree(config.directory)  # its networks and settings must not mix with the new ones
    excluded_name = None if config.is_fine_tuning else config.model_set_name
    copy_missing_model_sets(config.base_directory, config.output_directory, excluded_name)


def _write_card(run: TrainingRun, card: ModelCard) -> Path:
    config = run.config
    if config.is_fine_tuning:
        start_version = ModelSet(config.base_set_directory).describe()["version"]
        origin = f"Fine-tuned from version {start_version}, whose card names the previous data."
    elif config.borrowed_directory:
        origin = f"Initialised from the weights of {config.borrowed_directory.name}."
    else:
        origin = "Trained from scratch."
    version = run.load_model_set().describe()["version"]
    text = card.format_markdown(name=config.model_set_name, version=version, licence=config.licence, origin=origin)
    path = run.directory / CARD_FILE_NAME
    path.write_text(text, encoding="utf-8")
    return path
