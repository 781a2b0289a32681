"""The Slicer modules. `slicer_modules.py` times each input in a new process."""

import json
import sys
from pathlib import Path

from timing import profile_process


def time_slicer_logic(inputs):
    other_volumes = [inputs.get_volume(256, anatomy) for anatomy in ("fetal-abdomen", "uterus")]
    for scan in [*inputs.list_head_volumes(), *other_volumes, inputs.get_image(400), inputs.get_image(2000)]:
        anatomy_or_scale = scan.anatomy or str(scan.mm_per_pixel)
        (row,), (slicer_mb, *workers_mb) = _run_slicer_process(inputs, "logic", scan.path, anatomy_or_scale)
        yield {"Input": scan.title} | row | {"Slicer (MB)": slicer_mb, "Worker (MB)": max(workers_mb)}


def time_slicer_dragging(inputs):
    rows, _ = _run_slicer_process(inputs, "dragging")
    return rows


def _run_slicer_process(inputs, *arguments):
    """Return the rows that `slicer_modules.py` writes, and the peak memory of its processes in megabytes."""
    output_path, script_path = inputs.directory / "slicer.json", Path(__file__).with_name("slicer_modules.py")
    profile = profile_process([sys.executable, script_path, output_path, *arguments], stderr=None)
    if profile.exit_status:
        raise RuntimeError(
            f"{script_path.name} exited with status {profile.exit_status}; it requires pip install '.[slicer]'"
        )
    return json.loads(output_path.read_text()), profile.peak_memory_mb
