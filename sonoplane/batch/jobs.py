"""Grouping of inputs into jobs. A job is a case: a volume, an image, or the images of an examination."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from sonoplane.batch.fingerprints import build_unique_name, compute_model_digests
from sonoplane.batch.inputs import BatchInput
from sonoplane.batch.layout import CASES_DIRECTORY_NAME, BatchManifest
from sonoplane.core.errors import InputError
from sonoplane.core.model_directory import resolve_model_directory
from sonoplane.readers.input_type import is_volume


@dataclass(frozen=True)
class BatchSettings:
    """The settings that are common to the jobs of a run. Paths are absolute.

    Attributes:
        output_directory: The batch's output directory.
        model_directory: The models to use.
        model_digests: The digest of each model set's manifest, by the name of the set.
        is_dicom_enabled: Whether each case is also exported as DICOM.
    """

    output_directory: Path
    model_directory: Path
    model_digests: dict[str, str]
    is_dicom_enabled: bool

    @classmethod
    def from_options(cls, output_directory: Path, models: Path | None, is_dicom_enabled: bool) -> Self:
        """Resolve and digest `models`, or raise an InputError if it contains no model set."""
        model_directory = resolve_model_directory(models)
        model_digests = compute_model_digests(model_directory)
        if not model_digests:
            raise InputError(f"{model_directory}: contains no models")
        return cls(output_directory, model_directory, model_digests, is_dicom_enabled)


@dataclass(frozen=True)
class Job:
    """The unit of work that a worker receives.

    Attributes:
        name: The name of the case directory.
        inputs: A single input, or the images of an examination.
        input_names: The stem of each input's label file.
        settings: The settings of the run.
    """

    name: str
    inputs: list[BatchInput]
    input_names: list[str]
    settings: BatchSettings

    @property
    def case_directory(self) -> Path:
        return self.settings.output_directory / CASES_DIRECTORY_NAME / self.name


def plan_jobs(inputs: Sequence[BatchInput], settings: BatchSettings) -> tuple[list[Job], BatchManifest]:
    """Group `inputs` into jobs. Names do not depend on the order, so inputs can be added or sorted between runs."""
    source_counts: Counter[str] = Counter()
    jobs: dict[str, Job] = {}
    input_names = []
    for batch_input in inputs:
        source, examination_id = batch_input.source, batch_input.examination_id
        source_counts[source] += 1
        case_name = input_name = build_unique_name(Path(source).name, [source, source_counts[source]])
        if examination_id and not _is_readable_volume(batch_input):
            case_name = build_unique_name(f"exam-{examination_id}", examination_id)
        job = jobs.setdefault(case_name, Job(case_name, [], [], settings))
        job.inputs.append(batch_input)
        job.input_names.append(input_name)
        input_names.append(input_name)
    return list(jobs.values()), BatchManifest(list(jobs), input_names)


def _is_readable_volume(batch_input: BatchInput) -> bool:
    try:
        return is_volume(Path(batch_input.path))
    except (OSError, ValueError):
        return False
