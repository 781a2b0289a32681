"""Time the modules on Slicer's core, with software rendering: slicer_modules.py OUTPUT.json PART [ARGUMENT ...]."""

import json
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

sys.path.insert(0, str(Path(__file__).parents[1] / "slicer" / "harness"))

import slicer
from timing import time_call
from user_actions import click_button, get_world_position, open_panel, start_desktop, to_ras_offset, wait_for_tasks

MOUSE_MOVE_COUNT = 30


def time_logic(desktop, path, anatomy_or_scale):
    """Time a module's logic. The first call starts the worker and loads the models."""
    from Biometry import BiometryLogic
    from PlaneLocalizer import PlaneLocalizerLogic

    if path.endswith(".png"):
        node = slicer.util.addVolumeFromArray(np.array(Image.open(path))[None])  # the harness cannot read PNG
        run_logic = partial(BiometryLogic().measure, node, float(anatomy_or_scale))
    else:
        run_logic = partial(PlaneLocalizerLogic().locate, slicer.util.loadVolume(path), anatomy_or_scale)
    yield {"Logic, cold (s)": time_call(run_logic, 1), "Logic, warm (s)": time_call(run_logic, 5)}


def time_dragging(desktop):
    red, green, yellow = desktop.core.views.values()
    panel = process_sample("PlaneLocalizer")
    yield time_drag("Caliper", red, panel.case.nodes["caliper.BPD"], 0, [red])
    yield time_drag("Landmark", yellow, panel.case.nodes["landmarks"], 2, [red, green, yellow])
    slicer.mrmlScene.Clear(0)
    yield time_drag("Ellipse", red, process_sample("Biometry").case.nodes["caliper.HC"], 0, [red])


def process_sample(module_name):
    """Open a module's panel, load its sample scan and apply the module. Return the panel."""
    panel = open_panel(module_name)
    click_button(panel.ui.sampleButton)
    click_button(panel.ui.applyButton)
    return panel


def time_drag(title, view, node, point_index, rendered_views):
    """Time each mouse move until the nodes and the panel are updated, and until `rendered_views` are rendered."""

    def render_views():
        for rendered_view in rendered_views:
            rendered_view.render()

    render_views()
    start_ras, durations_s = get_world_position(node, point_index), []
    pixels = [view.to_pixel(start_ras + to_ras_offset(view, 0, -0.2 * step)) for step in range(MOUSE_MOVE_COUNT + 3)]
    view.send_events(pixels[0], "MouseMove", "LeftButtonPress")
    for pixel in pixels[3:]:
        start_time = time.perf_counter()
        view.send_events(pixel, "MouseMove")
        slicer.app.processEvents()
        update_s = time.perf_counter() - start_time
        render_views()
        durations_s.append([update_s, time.perf_counter() - start_time])
    view.send_events(pixels[-1], "LeftButtonRelease")
    wait_for_tasks()
    if (distance_mm := np.linalg.norm(get_world_position(node, point_index) - start_ras)) < 1:
        raise RuntimeError(f"{title}: control point {point_index} moved {distance_mm:.2f} mm, expected at least 1 mm")
    update_ms, total_ms = (round(1000 * duration_s) for duration_s in np.median(durations_s, axis=0))
    return {"Dragged": title, "Nodes and panel (ms)": update_ms, "With the views drawn (ms)": total_ms}


if __name__ == "__main__":
    output_path, benchmark_name, *arguments = sys.argv[1:]
    run_benchmark = {"logic": time_logic, "dragging": time_dragging}[benchmark_name]
    with tempfile.TemporaryDirectory() as home_directory:
        desktop = start_desktop(Path(home_directory))
        Path(output_path).write_text(json.dumps(list(run_benchmark(desktop, *arguments))))
        desktop.close()
