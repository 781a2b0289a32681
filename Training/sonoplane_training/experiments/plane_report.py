"""The tables and plots of a comparison of plane localisation methods. Real and simulated scans are never pooled."""

import csv
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from sonoplane_training.experiments.plane_comparison import SONOPLANE_METHOD, ComparisonResults
from sonoplane_training.tables import format_markdown_table, format_paired_p_value

Rows = list[dict[str, Any]]
METRIC_TITLES = {"angle_deg": "Ang (degrees)", "dis_mm": "Dis (mm)", "ssim": "SSIM"}
# The paper's claims, each as the method that should be better and its baseline.
CLAIMS = (
    ("ADT-LSTM*", "Regist"),
    ("ADT-LSTM*", "AT-LSTM"),
    ("ADT-LSTM*", "ADT-LSTM"),
    (SONOPLANE_METHOD, "Regist"),
    (SONOPLANE_METHOD, "Max-Step"),
)


def write_plane_report(results: ComparisonResults, output_directory: Path) -> str:
    """Write `tables.md`, `scores.csv` and the plots, and return the text of `tables.md`."""
    sections = []
    for scan_type in _list_distinct(results.runs, "kind"):
        runs, metrics = _filter_rows(results.runs, kind=scan_type), _filter_rows(results.metrics, kind=scan_type)
        undetected_count = len(_filter_rows(runs, is_detected=False))
        sections.append(
            f"# {scan_type.capitalize()} scans\n\n{len(runs)} runs on {len(_list_distinct(runs, 'scan'))} scans. "
            f"The organ was not detected in {undetected_count}, which no figure includes."
        )
        if metrics:
            sections += _format_tables(metrics, _filter_rows(results.circumferences, kind=scan_type))
            _plot_errors(metrics).savefig(output_directory / f"{scan_type}-errors.png")
            curves = _filter_rows(results.angle_curves, kind=scan_type)
            _plot_angle_curves(curves).savefig(output_directory / f"{scan_type}-steps.png")
    with (output_directory / "scores.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(results.metrics[0]) if results.metrics else [])
        writer.writeheader()
        writer.writerows(results.metrics)
    text = "\n\n".join(sections)
    (output_directory / "tables.md").write_text(text + "\n", encoding="utf-8")
    return text


def _format_tables(metrics: Rows, circumferences: Rows) -> list[str]:
    methods = _list_distinct(metrics, "method")
    sections = [
        f"## {' / '.join(METRIC_TITLES.values())}\n\nSteps and seconds are for one plane.",
        format_markdown_table([_build_mean_row(metrics, method) for method in methods]),
        f"## Paired t-tests against {SONOPLANE_METHOD}: p for Ang / Dis / SSIM",
        format_markdown_table([_build_t_test_row(metrics, method) for method in methods if method != SONOPLANE_METHOD]),
        "## The paper's claims: change in Ang, averaged over each run's planes",
        format_markdown_table([_build_claim_row(metrics, method, baseline) for method, baseline in CLAIMS]),
    ]
    if circumferences:
        names = _list_distinct(circumferences, "measurement")
        rows = [_build_agreement_row(_filter_rows(circumferences, measurement=name)) for name in names]
        sections += ["## Circumference on the predicted plane against the true one", format_markdown_table(rows)]
    return sections


def _build_mean_row(metrics: Rows, method: str) -> dict[str, Any]:
    row: dict[str, Any] = {"Method": method}
    for plane in _list_distinct(metrics, "plane"):
        means = (np.mean(_get_column(metrics, key, method=method, plane=plane)) for key in METRIC_TITLES)
        row[plane] = "{:.1f} / {:.2f} / {:.2f}".format(*means)
    return row | {key.capitalize(): np.mean(_get_column(metrics, key, method=method)) for key in ("steps", "seconds")}


def _build_t_test_row(metrics: Rows, method: str) -> dict[str, str]:
    row = {"Method": method}
    for plane in _list_distinct(metrics, "plane"):
        row[plane] = " / ".join(
            format_paired_p_value(
                _get_column(metrics, key, method=method, plane=plane),
                _get_column(metrics, key, method=SONOPLANE_METHOD, plane=plane),
            )
            for key in METRIC_TITLES
        )
    return row


def _build_claim_row(metrics: Rows, method: str, baseline: str) -> dict[str, Any]:
    runs = _list_distinct(metrics, "run")
    angles_deg, baseline_angles_deg = (
        np.array([np.mean(_get_column(metrics, "angle_deg", method=name, run=run)) for run in runs])
        for name in (method, baseline)
    )
    return {
        "Method": method,
        "Against": baseline,
        "Degrees": np.mean(angles_deg - baseline_angles_deg),
        "p": format_paired_p_value(angles_deg, baseline_angles_deg),
    }


def _build_agreement_row(rows: Rows) -> dict[str, Any]:
    predicted_mm, true_mm = _get_column(rows, "predicted_mm"), _get_column(rows, "true_mm")
    return {
        "Measurement": rows[0]["measurement"],
        "Runs": len(rows),
        "Dice": f"{_get_column(rows, 'dice').mean():.3f}",
        "Difference (mm)": np.abs(predicted_mm - true_mm).mean(),
        "Difference (%)": 100 * np.abs(predicted_mm / true_mm - 1).mean(),
        "p": format_paired_p_value(predicted_mm, true_mm),
    }


def _plot_errors(metrics: Rows) -> Figure:
    methods, figure = _list_distinct(metrics, "method")[::-1], Figure((11, 5.5), layout="constrained")
    for axes, (key, title) in zip(figure.subplots(1, 3, sharey=True), METRIC_TITLES.items(), strict=True):
        columns = [_get_column(metrics, key, method=method) for method in methods]
        axes.boxplot(columns, orientation="horizontal", flierprops={"ms": 2})
        axes.set(xlabel=title, yticks=range(1, len(methods) + 1), yticklabels=methods)
        if key != "ssim":
            axes.set_xscale("symlog", linthresh=1)
            axes.set_xlim(left=0)
    return figure


def _plot_angle_curves(curves: Rows) -> Figure:
    figure = Figure((6, 4), layout="constrained")
    axes = figure.subplots()
    for plane in _list_distinct(curves, "plane"):
        axes.plot(_get_column(curves, "angles_deg", plane=plane).mean(axis=0), label=plane)
    axes.set(xlabel="Steps from the warm start", ylabel="Mean Ang (degrees)", ylim=0)
    axes.legend()
    return figure


def _filter_rows(rows: Rows, **expected_values: Any) -> Rows:
    return [row for row in rows if all(row[key] == value for key, value in expected_values.items())]


def _list_distinct(rows: Rows, key: str) -> list[Any]:
    return list(dict.fromkeys(row[key] for row in rows))


def _get_column(rows: Rows, key: str, **expected_values: Any) -> np.ndarray:
    return np.array([row[key] for row in _filter_rows(rows, **expected_values)], dtype=float)
