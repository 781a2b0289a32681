import base64
import io
import os
import re
import shutil
import subprocess
from dataclasses import replace
from html import unescape
from pathlib import PurePath
from xml.etree import ElementTree

import numpy as np
import PIL.Image
import pytest
from export.manual_results import ELLIPSE_POINTS, LINE_POINTS, build_manual_result, build_uniform_image

import sonoplane
from sonoplane.biometry.growth.charts import CHARTS
from sonoplane.core.image import Image, UltrasoundRegion
from sonoplane.core.reasons import Reason
from sonoplane.core.views import QUANTITIES
from sonoplane.export.html.case_report import write_report
from sonoplane.export.html.cohort_page import CohortCard, write_cohort_page
from sonoplane.export.html.growth_chart import render_growth_chart
from sonoplane.results.examination import Examination

CONTENT_SECURITY_POLICY = "default-src 'none'; img-src 'self' file: data:; style-src 'unsafe-inline'"
SPECIAL_TEXT = "a \"quoted\" <mark>name</mark> & {{ 'braces' }}"


@pytest.fixture
def page_path(tmp_path):
    return tmp_path / "page.html"


def read_visible_text(path):
    return " ".join(unescape(re.sub(r"<style>.*</style>|<[^>]*>", " ", path.read_text(), flags=re.DOTALL)).split())


def read_embedded_images(path):
    payloads = re.findall(r'base64,([^"]+)', path.read_text())
    return [PIL.Image.open(io.BytesIO(base64.b64decode(payload))) for payload in payloads]


def assert_page_is_escaped(path, expected_count):
    assert read_visible_text(path).count(SPECIAL_TEXT) == expected_count
    assert "<mark>" not in path.read_text()
    assert f'http-equiv="Content-Security-Policy" content="{CONTENT_SECURITY_POLICY}"' in path.read_text()


def test_locate_writes_a_complete_and_self_contained_report(phantom_file, tmp_path, run_command):
    _, document, _ = run_command("locate", phantom_file, "--ga", "22w", "--out", tmp_path, "--json")
    report_path = tmp_path / "report.html"
    text, hc = read_visible_text(report_path), document["measurements"]["HC"]
    assert text.startswith(f"head.nrrd head.nrrd 3D scan, fetal head {document['status']}")
    hc_row = re.search(r"HC (?:doubtful )?([\d.]+) (below 1|above 99|\d+) Head circumference", text)
    assert float(hc_row[1]) == pytest.approx(hc["mm"], abs=0.056)
    assert float(hc_row[2].split()[-1]) == pytest.approx(hc["centile"], abs=1)
    for expected in ("22w0d", "INTERGROWTH-21st", "mm per voxel (NRRD header)", "not diagnosis", *document["reasons"]):
        assert expected in text
    assert all(model["version"] in text for model in document["models"])
    assert len(read_embedded_images(report_path)) == len(document["planes"])
    assert report_path.read_text().count("<circle") >= 3
    assert not re.search(r'(src|href)="(?!data:)|url\(|<script|<link', report_path.read_text())


def test_without_a_scale_the_report_has_no_millimetres_and_no_charts(head_image_file, tmp_path, run_command):
    run_command("measure", head_image_file, "--ga", "22w", "--out", tmp_path / "out")
    report_path = tmp_path / "out" / "report.html"
    assert "Scale none that can be trusted" in read_visible_text(report_path)
    assert not re.search(r"\d mm|\dw\dd", read_visible_text(report_path))
    assert "<svg" not in report_path.read_text()


def test_a_not_found_report_embeds_no_image(page_path):
    result = sonoplane.measure(Image.from_frames([np.zeros((200, 200), np.uint8)]))
    write_report(page_path, result)
    assert f"not-found {result.reasons[0]}" in read_visible_text(page_path)
    assert not read_embedded_images(page_path)


def test_a_correction_is_marked(head_image_file, page_path):
    result = sonoplane.measure(head_image_file, 0.3).edited("BPD", [[160, 60], [160, 260]])
    write_report(page_path, result, is_corrected=True)
    assert "corrected by a person" in read_visible_text(page_path)
    assert "BPD by hand 60.0" in read_visible_text(page_path)


@pytest.mark.parametrize(("banner", "region_top"), [(np.s_[:60], 0), (np.s_[:68], 68), (np.s_[:85, :75], 0)])
def test_a_banner_close_to_the_anatomy_is_excluded(banner, region_top, page_path):
    pixels = np.full((300, 300), 40, np.uint8)
    pixels[banner] = 255
    image = Image([pixels], [UltrasoundRegion(0, region_top, 300, 300)])
    write_report(page_path, build_manual_result(image, HC=ELLIPSE_POINTS))
    (overlay,) = read_embedded_images(page_path)
    assert np.asarray(overlay).min(axis=2).max() < 160  # the calipers are yellow, and only the banner is white


def test_the_report_escapes_its_title_and_reasons(page_path):
    result = build_manual_result(build_uniform_image(), HC=ELLIPSE_POINTS)
    write_report(page_path, replace(result, source=SPECIAL_TEXT, stage_reasons=(Reason.from_text(SPECIAL_TEXT),)))
    assert_page_is_escaped(page_path, expected_count=3)


@pytest.mark.parametrize("chart", CHARTS.values(), ids=CHARTS)
def test_a_median_size_is_drawn_on_the_median_curve(chart):
    svg = ElementTree.fromstring(render_growth_chart(chart, "HC", chart.compute_size("HC", 0, 25), 175))
    marker = svg.find("circle")
    assert f"{marker.get('cx')},{marker.get('cy')}" in svg.find("polyline").get("points").split()
    assert all("<circle" not in render_growth_chart(chart, "HC", 200, ga_days) for ga_days in (None, 97, 281))


def test_the_cohort_page_lists_review_cases_first(page_path):
    statuses = ("ok", "error", "review", "not-found")
    cards = [CohortCard(f"case-{status}", status, [], {}, "", None, None) for status in statuses]
    write_cohort_page(page_path, cards, "results.csv")
    assert re.findall(r"case-(\S+)", read_visible_text(page_path)) == ["review", "not-found", "error", "ok"]


def test_the_cohort_page_escapes_text_and_links(page_path):
    directory = PurePath("cases", "a #1")
    lengths_mm = {"HC": 180.04, "BPD": 50.0}
    card = CohortCard(SPECIAL_TEXT, "ok", [SPECIAL_TEXT], lengths_mm, SPECIAL_TEXT, directory / "r", directory / "t")
    write_cohort_page(page_path, [card], "results.csv", pending_count=2)
    assert_page_is_escaped(page_path, expected_count=3)
    assert "1 input, and 2 still to do" in read_visible_text(page_path)
    assert "HC 180.0, BPD 50.0 mm" in read_visible_text(page_path)
    assert re.findall(r'(?:href|src)="(cases.*?)"', page_path.read_text()) == ["cases/a%20%231/r", "cases/a%20%231/t"]


def test_the_longest_report_prints_on_one_sheet(page_path, tmp_path):
    browser = shutil.which("chromium") or pytest.skip("chromium is not installed")
    images = [
        replace(
            build_manual_result(
                build_uniform_image(), **{name: ELLIPSE_POINTS if name in ("HC", "AC") else LINE_POINTS}
            ),
            source=f"{name} " + "a long name " * 20,
            stage_reasons=(Reason.from_text("A reason. " * 9),),
        )
        for name in QUANTITIES
    ]
    models = [{"name": "fetal-brain-calipers", "version": "0" * 12, "licence": "CC BY-NC-SA 4.0"}] * 4
    examination = replace(Examination.from_images(images), models=models)
    write_report(page_path, examination, title="a long title " * 30, is_corrected=True)
    pdf_path = tmp_path / "page.pdf"
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
        *("--disable-sync", "--disable-component-update"),
        *(f"--user-data-dir={tmp_path / 'profile'}", f"--print-to-pdf={pdf_path}"),
    ]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    subprocess.run([browser, *flags, page_path], check=True, timeout=120)
    assert len(re.findall(rb"/Type /Page\b", pdf_path.read_bytes())) == 1
