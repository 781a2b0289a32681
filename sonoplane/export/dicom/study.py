"""The patient and study attributes of exported objects."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pydicom import DataElement, Dataset, config
from pydicom.datadict import dictionary_VR
from pydicom.uid import generate_uid

from sonoplane.core.errors import InputError
from sonoplane.core.version import __version__
from sonoplane.readers.dicom.header import open_dicom
from sonoplane.readers.dicom.volume import find_volume_files
from sonoplane.readers.formats import detect_format

EQUIPMENT = {"manufacturer": "SonoPlane", "manufacturer_model_name": "SonoPlane", "software_versions": __version__}
COPIED_KEYWORDS = (
    *("PatientName", "PatientID", "IssuerOfPatientID", "PatientBirthDate", "PatientSex"),
    *("StudyInstanceUID", "StudyID", "StudyDate", "StudyTime", "AccessionNumber", "ReferringPhysicianName"),
)
LEGACY_SEPARATORS = {"DA": ".", "TM": ":"}  # by value representation, as in the date 1994.11.05


def read_study(sources: Sequence[Path]) -> Dataset:
    """Read the patient and study of the first DICOM source. Without one, create a study with no patient.

    Raises:
        InputError: If the DICOM sources differ in patient name or ID. The message quotes neither.
    """
    studies = {source: study for source in sources if (study := _read_study_attributes(source)) is not None}
    study = next(iter(studies.values()), Dataset())
    for source, other_study in studies.items():
        if any(other_study.get(keyword) != study.get(keyword) for keyword in ("PatientName", "PatientID")):
            raise InputError(
                f"{source}: PatientName or PatientID differs from that of the other images; a report has one patient"
            )
    study.SpecificCharacterSet = "ISO_IR 192"
    study.StudyInstanceUID = study.get("StudyInstanceUID") or generate_uid(None)
    return study


def _read_study_attributes(source: Path) -> Dataset | None:
    """Return None if `source` is not DICOM."""
    path = find_volume_files(source)[0] if source.is_dir() else source
    if detect_format(path) != "DICOM":
        return None
    study = Dataset()
    with open_dicom(path) as header:
        for keyword in filter(header.get, COPIED_KEYWORDS):
            vr = dictionary_VR(keyword)
            text = str(header.get(keyword)).replace(LEGACY_SEPARATORS.get(vr, ""), "")
            # An invalid date or time is omitted. An invalid identifier is copied, because it links the study's objects.
            with suppress(ValueError):
                validation_mode = config.RAISE if vr in LEGACY_SEPARATORS else config.IGNORE
                study.add(DataElement(keyword, vr, text, validation_mode=validation_mode))
    return study
