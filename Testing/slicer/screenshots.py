"""Renders the screenshots of docs/slicer.md from simulated scans.

Usage: python Testing/slicer/screenshots.py docs/images
"""

import sys
import tempfile
from pathlib import Path

from PIL import Image

sys.path.insert(0, str(Path(__file__).parent / "harness"))

import slicer
import user_actions

ALL_VIEWS = ("Red", "Green", "Yellow")


def save_screenshot(app, path, view_names):
    app.save_screenshot(path, view_names)
    Image.open(path).quantize(255, Image.Quantize.MAXCOVERAGE, 3, dither=Image.Dither.NONE).save(path, optimize=True)


def run_on_sample(module_name, *, age="22w0d", anatomy=None):
    """Clear the scene, press Sample and Apply in a module, and return its panel."""
    slicer.mrmlScene.Clear(0)
    panel = user_actions.open_panel(module_name)
    panel.ui.reviewSection.collapsed = panel.ui.advancedSection.collapsed = True
    if anatomy:
        user_actions.select_item(panel.ui.anatomyBox, anatomy)
    user_actions.click_button(panel.ui.sampleButton)
    user_actions.enter_text(panel.ui.ageEdit, age)
    user_actions.click_button(panel.ui.applyButton)
    return panel


def main(output_directory, home_directory):
    app = user_actions.start_desktop(home_directory)
    red_view = app.core.views["Red"]

    run_on_sample("PlaneLocalizer")
    save_screenshot(app, output_directory / "slicer-planes.png", ALL_VIEWS)

    run_on_sample("PlaneLocalizer", age="", anatomy="uterus")
    save_screenshot(app, output_directory / "slicer-uterus.png", ALL_VIEWS)

    panel = run_on_sample("Biometry")
    user_actions.drag_point(red_view, panel.case.nodes["caliper.TCD"], 1, user_actions.to_ras_offset(red_view, 0, -0.4))
    red_view.send_events((0, 0), "MouseMove")
    user_actions.wait_for_tasks()
    save_screenshot(app, output_directory / "slicer-biometry.png", ["Red"])
    app.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(sys.argv[1]), Path(temporary_directory))
