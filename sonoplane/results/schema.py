"""The stored form of results in scenes and label files: `to_dict()`, and under `editing` the state that it lacks.

Reasons are stored as sentences. `reason_records` beside them gives their codes; a sentence without a record loads as
`ReasonCode.STORED_TEXT`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sonoplane.biometry.growth.charts import get_chart
from sonoplane.biometry.measurement_set import Biometry
from sonoplane.core.anatomy_loading import load_dense_pose_anatomy
from sonoplane.core.anatomy_parsing import parse_anatomy
from sonoplane.core.errors import InputError
from sonoplane.core.image import Image, UltrasoundRegion
from sonoplane.core.json_files import FORMAT_VERSION
from sonoplane.core.label_parsing import parse_plane
from sonoplane.core.measurement import Measurement
from sonoplane.core.reasons import CALIPER_PREFIX, PLANE_PREFIX, SCALE_SUBJECT, Reason
from sonoplane.core.search import SearchTrace
from sonoplane.core.segmentation import Segmentation
from sonoplane.core.volume import Volume
from sonoplane.results.image import ImageResult
from sonoplane.results.volume import VolumeResult

EditableResult = VolumeResult | ImageResult
Document = Mapping[str, Any]


def serialize_editable_result(result: EditableResult) -> dict[str, Any]:
    """Serialize `result` so that editing can continue. An image's pixels are not included."""
    editing = {
        "format": FORMAT_VERSION,
        "edits": sorted(result.edits),
        "biometry": _serialize_biometry(result.biometry),
    }
    if isinstance(result, ImageResult):
        editing |= _serialize_reasons("remarks", result.stage_reasons)
        editing |= {"frame": result.frame, "scale": serialize_calibration(result.image)}
    else:
        editing |= _serialize_volume_state(result)
    return result.to_dict() | {"editing": editing}


def parse_editable_result(document: Document, frames: Sequence[np.ndarray] = ()) -> EditableResult:
    """Parse the output of `serialize_editable_result`. `frames` are an image's pixels, each (rows, columns).

    Raises:
        InputError: If `document` has another format or layout.
    """
    try:
        editing = document["editing"]
        if editing["format"] != FORMAT_VERSION:
            raise InputError(f"editing.format is {editing['format']!r}; this SonoPlane reads {FORMAT_VERSION}")
        fields = {
            "is_found": document["status"] != "not-found",
            "models": document["models"],
            "biometry": _parse_biometry(editing["biometry"]),
            "edits": frozenset(editing["edits"]),
        }
        if "anatomy" in document:
            return _parse_volume_result(document, fields)
        return _parse_image_result(document, fields, frames)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"not a result that SonoPlane saved for editing ({error!r})") from None


def serialize_calibration(image: Image) -> dict[str, Any]:
    """Serialize the ultrasound regions of `image`, their scales and the reasons about them."""
    regions = [
        {
            "left": region.left,
            "top": region.top,
            "right": region.right,
            "bottom": region.bottom,
            "mm_per_pixel": region.mm_per_pixel,
        }
        for region in image.regions
    ]
    document = {"panes": regions, "source": image.scale_source, "aspect": image.pixel_aspect}
    return document | _serialize_reasons("doubts", image.reasons)


def parse_calibration(document: Document, frames: Sequence[np.ndarray]) -> Image:
    """Create an image from `frames` and the output of `serialize_calibration`."""
    regions = [
        UltrasoundRegion(
            entry["left"], entry["top"], entry["right"], entry["bottom"], _parse_scale(entry["mm_per_pixel"])
        )
        for entry in document["panes"]
    ]
    reasons = tuple(_parse_reason(document, text, SCALE_SUBJECT) for text in document["doubts"])
    return Image(frames, regions, document["source"], reasons, document["aspect"])


def serialize_volume_metadata(volume: Volume) -> dict[str, Any]:
    """Serialize what the reader determined about `volume` beyond its voxels and geometry."""
    metadata = {"spacing_known": volume.is_spacing_known, "scale_source": volume.scale_source}
    return metadata | _serialize_reasons("doubts", volume.reasons)


def apply_volume_metadata(volume: Volume, metadata: Document) -> None:
    """Set the fields of `volume` from the output of `serialize_volume_metadata`. Any key may be absent."""
    volume.is_spacing_known = metadata.get("spacing_known", volume.is_spacing_known)
    volume.scale_source = metadata.get("scale_source", volume.scale_source)
    volume.reasons = tuple(_parse_reason(metadata, text) for text in metadata.get("doubts", ()))


def _serialize_volume_state(result: VolumeResult) -> dict[str, Any]:
    plane_reasons: dict[str, list[str]] = {}
    for reason in result.plane_reasons:
        plane_reasons.setdefault(reason.subject.removeprefix(PLANE_PREFIX), []).append(reason.text)
    state = {
        "remarks": [reason.text for reason in result.general_reasons],
        "plane_doubts": plane_reasons,
        "reason_records": [reason.to_dict() for reason in result.stage_reasons],
        "stale": sorted(result.stale_subjects),
        "moved": list(result.manual_planes),
        "calibrated": bool(result.is_calibrated),
        "size": result.scale_factor,
        "definition": result.anatomy.definition,  # so that it opens without the model directory that defined it
    }
    return state | {"mask": result.mask.to_dict()} if result.mask else state


def _parse_volume_result(document: Document, fields: dict[str, Any]) -> VolumeResult:
    editing, planes = document["editing"], document["planes"]
    name, definition = document["anatomy"], editing.get("definition")
    reasons = [_parse_reason(editing, text) for text in editing["remarks"]]
    for plane_name, texts in editing["plane_doubts"].items():
        reasons += [_parse_reason(editing, text, PLANE_PREFIX + plane_name) for text in texts]
    return VolumeResult(
        anatomy=parse_anatomy(name, definition, "the saved result") if definition else load_dense_pose_anatomy(name),
        stage_reasons=tuple(reasons),
        landmarks={key: np.array(point, dtype=float) for key, point in document["landmarks"].items()},
        searches={key: _parse_search(key, plane["search"]) for key, plane in planes.items() if "search" in plane},
        manual_planes={key: parse_plane(planes[key], key) for key in editing["moved"]},
        atlas_to_volume=_parse_array(document["atlas_to_volume"]),
        mask=Segmentation.from_dict(editing["mask"]) if "mask" in editing else None,
        midline=_parse_array(document.get("midline")),
        is_calibrated=editing["calibrated"],
        scale_source=document.get("scale_source"),
        scale_factor=editing["size"],
        stale_subjects=frozenset(editing["stale"]),
        **fields,
    )


def _parse_search(name: str, document: Document) -> SearchTrace:
    planes = [parse_plane(step, name) for step in document["steps"]]
    return SearchTrace.from_steps(
        planes, [np.array(step["q_values"]) for step in document["steps"]], document["chosen"]
    )


def _parse_image_result(document: Document, fields: dict[str, Any], frames: Sequence[np.ndarray]) -> ImageResult:
    editing = document["editing"]
    reasons = tuple(
        # Without records, these are the sentences that a new scale must clear.
        _parse_reason(editing, text, SCALE_SUBJECT if "scale" in text or text in editing["scale"]["doubts"] else "")
        for text in editing["remarks"]
    )
    return ImageResult(
        image=parse_calibration(editing["scale"], frames),
        source=document.get("source"),
        view=document["view"],
        frame=editing["frame"],
        mm_per_pixel=_parse_scale(document["mm_per_pixel"]),
        stage_reasons=reasons,
        **fields,
    )


def _serialize_biometry(biometry: Biometry) -> dict[str, Any]:
    return {
        "calipers": {name: _serialize_measurement(value) for name, value in biometry.measurements.items()},
        "omitted": {name: reason.text for name, reason in biometry.omitted.items()},
        "reason_records": [reason.to_dict() for reason in biometry.omitted.values()],
        "ga_days": biometry.ga_days,
        "chart": biometry.chart_name,
    }


def _parse_biometry(document: Document) -> Biometry:
    measurements = {name: _parse_measurement(name, entry) for name, entry in document["calipers"].items()}
    omitted = {name: _parse_reason(document, text) for name, text in document["omitted"].items()}
    return Biometry(measurements, omitted, document["ga_days"], get_chart(document["chart"]).name)


def _serialize_measurement(measurement: Measurement) -> dict[str, Any]:
    document = {
        "points": measurement.points.tolist(),
        "scale": measurement.scale,
        "confidence": measurement.confidence,
        "plane": measurement.plane,
        "doubt": measurement.reason and measurement.reason.text,
    }
    if measurement.reason:
        document["reason_records"] = [measurement.reason.to_dict()]
    if measurement.waypoints is not None:
        document["waypoints"] = measurement.waypoints.tolist()
    return document


def _parse_measurement(name: str, document: Document) -> Measurement:
    points, waypoints = np.array(document["points"], dtype=float), _parse_array(document.get("waypoints"))
    return Measurement(
        points=points,
        scale=_parse_scale(document["scale"]),
        confidence=document["confidence"],
        plane=document["plane"],
        reason=_parse_reason(document, document["doubt"], CALIPER_PREFIX + name) if document["doubt"] else None,
        waypoints=None if waypoints is None else waypoints.reshape(-1, points.shape[-1]),
    )


def _serialize_reasons(key: str, reasons: Sequence[Reason]) -> dict[str, Any]:
    return {key: [reason.text for reason in reasons], "reason_records": [reason.to_dict() for reason in reasons]}


def _parse_reason(document: Document, text: str, default_subject: str = "") -> Reason:
    """Return the entry of the document's `reason_records` that has the message `text`, or else wrap `text`."""
    records = map(Reason.from_dict, document.get("reason_records", ()))
    return next((reason for reason in records if reason.text == text), Reason.from_text(text, default_subject))


def _parse_array(values: Sequence[Any] | None) -> np.ndarray | None:
    return None if values is None else np.array(values, dtype=float)


def _parse_scale(values: Sequence[float] | None) -> Any:
    return None if values is None else tuple(values)
