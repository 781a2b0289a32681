"""A measurement on its growth chart, as SVG."""

from functools import cache

import numpy as np

from sonoplane.biometry.growth.charts import Chart
from sonoplane.export.html.rendering import render_template

CENTILES = (3, 50, 97)
LEFT, RIGHT, TOP, BOTTOM = 24, 156, 16, 126  # the bounds of the plot area, in the units of the view box
TICK_STEPS_MM = (10, 20, 50, 100, 200, 500, 1000)
MAX_TICK_INTERVAL_COUNT = 6


def render_growth_chart(chart: Chart, name: str, mm: float, ga_days: int | None) -> str:
    """Plot a measurement against the centile curves.

    Args:
        chart: A chart that covers the measurement.
        name: The measurement's name.
        mm: Its length, with BPD outer to outer.
        ga_days: The given age, at which the measurement is a point. Without an age in the chart's range it is a
            horizontal line, because at an age estimated from the size every fetus would appear average.

    Returns:
        An `svg` element as well-formed XML without a namespace. Its children have classes and no styles.
    """
    weeks, curves_mm = _compute_curves(chart, name)
    plotted_mm = chart.to_chart_convention(name, mm)
    max_mm = max(curves_mm.max(), plotted_mm)
    tick_step_mm = next(step for step in (*TICK_STEPS_MM, max_mm) if max_mm / step <= MAX_TICK_INTERVAL_COUNT)
    axis_limit_mm = tick_step_mm * np.ceil(max_mm / tick_step_mm)

    def to_x(week: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * float((week - weeks[0]) / (weeks[-1] - weeks[0])), 1)

    def to_y(length_mm: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * float(length_mm / axis_limit_mm), 1)

    lower_points, median_points, upper_points = (
        [f"{to_x(week)},{to_y(length_mm)}" for week, length_mm in zip(weeks, curve_mm, strict=True)]
        for curve_mm in curves_mm
    )
    return render_template(
        "growth_chart.svg",
        title=name if plotted_mm == mm else f"{name}, outer to inner",
        chart_title=chart.title,
        left=LEFT,
        right=RIGHT,
        top=TOP,
        bottom=BOTTOM,
        x_ticks=[(str(week), to_x(week)) for week in weeks[weeks % 5 == 0]],
        y_ticks=[(f"{tick_mm:.0f}", to_y(tick_mm)) for tick_mm in np.arange(0, axis_limit_mm + 1, tick_step_mm)],
        band_points=" ".join([*lower_points, *reversed(upper_points)]),
        median_points=" ".join(median_points),
        marker_x=to_x(ga_days / 7) if ga_days is not None and weeks[0] <= ga_days / 7 <= weeks[-1] else None,
        marker_y=to_y(plotted_mm),
    )


@cache
def _compute_curves(chart: Chart, name: str) -> tuple[np.ndarray, np.ndarray]:
    return chart.compute_curves(name, CENTILES)
