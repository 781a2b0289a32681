"""A Comprehensive SR that follows TID 5000, the OB-GYN Ultrasound Procedure Report (PS3.16)."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from math import isfinite
from pathlib import Path

from highdicom import sr
from highdicom.coding_schemes import CodingSchemeIdentificationItem
from pydicom import Dataset, uid
from pydicom.sr.coding import Code

from sonoplane.biometry.growth.charts import Centile
from sonoplane.biometry.measurement_set import Biometry
from sonoplane.core.json_files import read_json
from sonoplane.core.version import __version__
from sonoplane.core.views import QUANTITIES
from sonoplane.export.dicom.study import EQUIPMENT
from sonoplane.results.base import Result

CODES = read_json(Path(__file__).with_name("codes.json"))
PRIVATE_SCHEME = "99SONOPLANE"
DEVICE_UID = "2.25.160843702518433961175620957413298604117"
SERIES_NUMBER = 9002
MM, DAYS, GRAMS = Code("mm", "UCUM", "mm"), Code("d", "UCUM", "days"), Code("g", "UCUM", "g")
PERCENTILE = Code("{percentile}", "UCUM", "percentile")
EQUATION, TABLE_OF_VALUES = Code("121420", "DCM", "Equation"), Code("121424", "DCM", "Table of Values")
CONTAINS, HAS_OBS_CONTEXT, INFERRED_FROM = "CONTAINS", "HAS OBS CONTEXT", "INFERRED FROM"


def build_structured_report(result: Result, images: Sequence[Dataset], source_images: Mapping[str, Dataset]) -> Dataset:
    """Build the report of `result`. It omits every measurement that has no scale.

    Args:
        result: An automatic or edited result.
        images: The exported images, whose patient and study the report takes.
        source_images: The image that each measurement lies on, by measurement name.
    """
    root = sr.ContainerContentItem(Code("125000", "DCM", "OB-GYN Ultrasound Procedure Report"), False, "5000")
    image_references = [_build_image_reference(image, CONTAINS) for image in images]
    items = [
        sr.CodeContentItem(Code("121005", "DCM", "Observer Type"), Code("121007", "DCM", "Device"), HAS_OBS_CONTEXT),
        sr.UIDRefContentItem(Code("121012", "DCM", "Device Observer UID"), DEVICE_UID, HAS_OBS_CONTEXT),
        sr.TextContentItem(Code("121013", "DCM", "Device Observer Name"), f"SonoPlane {__version__}", HAS_OBS_CONTEXT),
        _build_container(Code("111028", "DCM", "Image Library"), image_references),
        _build_summary(result),
        *_build_measurement_sections(result.biometry, source_images),
    ]
    root.ContentSequence = sr.ContentSequence(items)
    return sr.ComprehensiveSR(
        evidence=images,
        content=root,
        series_instance_uid=uid.generate_uid(None),
        series_number=SERIES_NUMBER,
        sop_instance_uid=uid.generate_uid(None),
        instance_number=1,
        is_complete=True,
        series_description=f"SonoPlane biometry: {result.status} (research, not diagnosis)",
        coding_schemes=[CodingSchemeIdentificationItem(PRIVATE_SCHEME, name="SonoPlane's own codes")],
        **EQUIPMENT,  # type: ignore[arg-type]
    )


def _build_summary(result: Result) -> sr.ContentItem:
    models = ", ".join("{name} {version} ({licence})".format_map(model) for model in result.models)
    comments = [f"For research, not diagnosis. Status: {result.status}.", *result.reasons, f"Models: {models}."]
    items: list[sr.ContentItem] = [
        sr.TextContentItem(Code("121106", "DCM", "Comment"), comment, CONTAINS) for comment in comments
    ]
    if growth_items := _build_growth_items(result.biometry):
        items.append(_build_container(Code("125008", "DCM", "Fetus Summary"), growth_items))
    return _build_container(Code("121111", "DCM", "Summary"), items)


def _build_growth_items(biometry: Biometry) -> list[sr.ContentItem]:
    items = []
    if biometry.ga_days is not None:
        items.append(_build_numeric_item(Code("18185-9", "LN", "Gestational Age"), biometry.ga_days, DAYS))
    if age := biometry.estimated_age:
        method = _build_method_item(EQUATION, age.formula)
        items.append(
            _build_numeric_item(Code("11888-5", "LN", "Composite Ultrasound Age"), int(age.value), DAYS, method)
        )
    if weight := biometry.weight:
        method = _build_method_item(EQUATION, weight.formula)
        items.append(_build_numeric_item(Code("11727-5", "LN", "Estimated Weight"), round(weight.value), GRAMS, method))
        items += _build_centile_items(Code("11767-1", "LN", "EFW percentile rank"), weight.centile)
    return items


def _build_measurement_sections(biometry: Biometry, source_images: Mapping[str, Dataset]) -> list[sr.ContentItem]:
    groups_by_section: dict[str, list[sr.ContentItem]] = {section: [] for section in CODES["sections"]}
    for name, mm in biometry.mm.items():
        entry = CODES["measurements"].get(name) or {"section": "other", "code": _build_private_code(name)}
        children: list[sr.ContentItem] = []
        if name in QUANTITIES and (convention := QUANTITIES[name].convention):
            concept = Code("370129005", "SCT", "Measurement Method")
            children.append(sr.CodeContentItem(concept, _build_private_code(convention), "HAS CONCEPT MOD"))
        if name in source_images:
            children.append(_build_image_reference(source_images[name], INFERRED_FROM))
        items = [
            _build_numeric_item(Code(*entry["code"]), round(mm, 2), MM, *children),
            *_build_centile_items(Code("125012", "DCM", "Growth Percentile Rank"), biometry.centiles.get(name)),
        ]
        groups_by_section[entry["section"]].append(_build_container(Code("125005", "DCM", "Biometry Group"), items))
    return [
        _build_container(Code(*CODES["sections"][section]), groups)
        for section, groups in groups_by_section.items()
        if groups
    ]


def _build_centile_items(concept: Code, centile: Centile | None) -> list[sr.ContentItem]:
    """Return one item, or none if `centile` has no numeric value."""
    if centile is None or not isfinite(centile.z):
        return []
    method = _build_method_item(TABLE_OF_VALUES, centile.chart)
    return [_build_numeric_item(concept, centile.to_dict()["centile"], PERCENTILE, method)]


def _build_method_item(concept: Code, method: str) -> sr.ContentItem:
    """Encode a title such as "Hadlock 1985 (HC, AC, FL)", without any caution that follows a semicolon."""
    title = method.partition(";")[0]
    publication, _, inputs = title.removesuffix(")").partition(" (")
    standard_code = CODES["methods"].get(f"{publication} ({', '.join(sorted(inputs.split(', ')))})")
    code = Code(*standard_code) if standard_code else _build_private_code(title)
    return sr.CodeContentItem(concept, code, INFERRED_FROM)


def _build_private_code(meaning: str) -> Code:
    """Hash `meaning` into a code value, so rewording a convention, formula or chart title changes its code."""
    return Code(hashlib.sha256(meaning.encode()).hexdigest()[:12].upper(), PRIVATE_SCHEME, meaning[:64])


def _build_image_reference(image: Dataset, relationship: str) -> sr.ContentItem:
    concept = Code("121112", "DCM", "Source of Measurement")
    return sr.ImageContentItem(concept, image.SOPClassUID, image.SOPInstanceUID, relationship_type=relationship)


def _build_numeric_item(concept: Code, value: float, unit: Code, *children: sr.ContentItem) -> sr.ContentItem:
    item = sr.NumContentItem(concept, value, unit, relationship_type=CONTAINS)
    if children:
        item.ContentSequence = sr.ContentSequence(children)
    return item


def _build_container(concept: Code, items: Iterable[sr.ContentItem]) -> sr.ContentItem:
    container = sr.ContainerContentItem(concept, False, relationship_type=CONTAINS)
    container.ContentSequence = sr.ContentSequence(list(items))
    return container
