"""The report of a case: a self-contained page that prints on one sheet, and holds no field of the scan's header."""

import base64
import io
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from math import ceil, sqrt
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from sonoplane.biometry.growth.age import format_age
from sonoplane.biometry.growth.charts import DEFAULT_CHART_NAME, format_centile, get_chart
from sonoplane.biometry.measurement_set import Biometry
from sonoplane.core.views import QUANTITIES, VIEWS
from sonoplane.core.volume import Volume
from sonoplane.export.html.growth_chart import render_growth_chart
from sonoplane.export.html.rendering import write_page
from sonoplane.export.images.overlay import render_overlay
from sonoplane.export.images.planes import render_plane_images
from sonoplane.export.source_images import select_source_images
from sonoplane.results.examination import Examination
from sonoplane.results.image import ImageResult
from sonoplane.results.volume import VolumeResult

MAX_PRINTED_REASON_LINES, CHARACTERS_PER_LINE = 8, 115  # the space for reasons on a full sheet
NO_SCALE_TEXT = "none that can be trusted, so no millimetres are given"


class _Figure(NamedTuple):
    jpeg_base64: str
    alt_text: str
    caption: str = ""


class _MeasurementRow(NamedTuple):
    name: str
    length_text: str
    centile_text: str
    description: str
    is_manual: bool
    needs_review: bool


class _Field(NamedTuple):
    label: str
    value: str
    note: str = ""


def write_report(
    path: Path,
    result: VolumeResult | ImageResult | Examination,
    volume: Volume | None = None,
    *,
    title: str = "",
    is_corrected: bool = False,
    plane_images: Mapping[str, Image.Image] | None = None,
) -> None:
    """Write the HTML report of `result`.

    Args:
        path: The HTML file.
        result: An automatic or edited result.
        volume: The scan of a `VolumeResult`.
        title: The heading. For a 2D result the default is the image's file name, or "Examination".
        is_corrected: Whether to mark the report as corrected by the user.
        plane_images: The output of `render_plane_images`, if the caller has it already.

    Raises:
        TypeError: If `result` is a `VolumeResult` and `volume` is None.
    """
    volumes_ml: Mapping[str, float | None] = {}
    if isinstance(result, VolumeResult):
        if volume is None:
            raise TypeError("volume is None; the report of a VolumeResult requires its volume")
        plane_images = plane_images or render_plane_images(result, volume)
        figures = [_Figure(_encode_jpeg(image), name) for name, image in plane_images.items()]
        subtitle, volumes_ml = f"3D scan, {result.anatomy.organ}", result.volumes_ml
        scale_texts = [_format_volume_scale(result, volume)]
    else:
        images = select_source_images(result).values()
        figures = [_build_image_figure(image, include_source=isinstance(result, Examination)) for image in images]
        scale_texts = [_format_image_scale(image) for image in images]
        if isinstance(result, Examination):
            title, subtitle = title or "Examination", f"{len(result.images)} images"
        else:
            title, subtitle = title or result.source or "", "2D image"
    biometry = result.biometry if result.is_found else Biometry()
    footer_fields = [
        _Field("Scale", "; ".join(dict.fromkeys(scale_texts)) if result.is_found else ""),
        _Field("Models", "; ".join("{name} {version} ({licence})".format_map(model) for model in result.models)),
    ]
    write_page(
        path,
        "case.html",
        title=title or "SonoPlane report",
        subtitle=subtitle,
        status=result.status,
        is_corrected=is_corrected,
        reasons=result.reasons,
        printed_reason_count=_count_printed_reasons(result.reasons),
        figures=figures,
        figure_column_count=ceil(sqrt(len(figures))),
        measurement_rows=_build_measurement_rows(biometry),
        omissions=biometry.omitted,
        volume_fields=[
            _Field(f"Volume, {name}", "no scale" if volume_ml is None else f"{volume_ml:.1f} ml")
            for name, volume_ml in volumes_ml.items()
        ],
        growth_fields=_build_growth_fields(biometry),
        growth_chart_svgs=[
            render_growth_chart(biometry.chart, name, mm, biometry.ga_days)
            for name, mm in biometry.mm.items()
            if name in biometry.chart.range_weeks
        ],
        chart_title=biometry.chart.title,
        footer_fields=[field for field in footer_fields if field.value],
    )


def _build_image_figure(result: ImageResult, include_source: bool) -> _Figure:
    view_title = VIEWS[result.view].title if result.view in VIEWS else "Image"
    frame_count = len(result.image.frames)
    frame_text = f"frame {result.frame} of 0 to {frame_count - 1}" if frame_count > 1 else None
    caption = ", ".join(filter(None, [view_title, frame_text, result.source if include_source else None]))
    return _Figure(_encode_jpeg(render_overlay(result)), view_title, caption)


def _encode_jpeg(image: Image.Image) -> str:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=88, subsampling=0)  # chroma subsampling would desaturate thin calipers
    return base64.b64encode(buffer.getvalue()).decode()


def _format_volume_scale(result: VolumeResult, volume: Volume) -> str:
    if not result.is_calibrated:
        return NO_SCALE_TEXT
    return f"{_join_dimensions(f'{spacing:.4g}' for spacing in volume.spacing)} mm per voxel ({volume.scale_source})"


def _format_image_scale(result: ImageResult) -> str:
    if result.mm_per_pixel is None:
        return NO_SCALE_TEXT
    distinct_spacings = dict.fromkeys(f"{spacing:.4g}" for spacing in result.mm_per_pixel)
    return f"{_join_dimensions(distinct_spacings)} mm per pixel ({result.image.scale_source or 'given'})"


def _join_dimensions(dimensions: Iterable[str]) -> str:
    return " \N{MULTIPLICATION SIGN} ".join(dimensions)


def _count_printed_reasons(reasons: Sequence[str]) -> int:
    cumulative_line_counts = accumulate(ceil(len(reason) / CHARACTERS_PER_LINE) for reason in reasons)
    return sum(line_count <= MAX_PRINTED_REASON_LINES for line_count in cumulative_line_counts)


def _build_measurement_rows(biometry: Biometry) -> list[_MeasurementRow]:
    rows, centiles = [], biometry.centiles
    for name, measurement in biometry.measurements.items():
        quantity = QUANTITIES.get(name)
        row = _MeasurementRow(
            name,
            length_text="no scale" if measurement.mm is None else f"{measurement.mm:.1f}",
            centile_text=format_centile(centiles.get(name)),
            description=", ".join(filter(None, [quantity.title, quantity.convention])) if quantity else "",
            is_manual=measurement.confidence is None,
            needs_review=measurement.reason is not None,
        )
        rows.append(row)
    return rows


def _build_growth_fields(biometry: Biometry) -> list[_Field]:
    """Return the given age, the estimated age and the weight, or nothing if no measurement relates to growth."""
    age, weight = biometry.estimated_age, biometry.weight
    if not age and not biometry.mm.keys() & get_chart(DEFAULT_CHART_NAME).range_weeks.keys():
        return []
    given_age_text = "none, so there are no centiles" if biometry.ga_days is None else format_age(biometry.ga_days)
    fields = [_Field("Age given", given_age_text)]
    if age:
        fields.append(_Field("Age by size", format_age(age.value), age.formula))
    if weight:
        centile_text = f", centile {format_centile(weight.centile)} ({weight.centile.chart})" if weight.centile else ""
        fields.append(_Field("Weight", f"{weight.value:.0f} g{centile_text}", weight.formula))
    return fields
