"""The Python API in a warm process, and the command in a cold process. Every time includes reading the file."""

from functools import partial

import numpy as np
from sonoplane_training.experiments.speed import AGENT_PASS_COUNT, build_agent_benchmark, build_hrnet_benchmark
from timing import SONOPLANE_COMMAND, profile_process, time_call, time_command

import sonoplane
from sonoplane.evaluation.perturbations import sample_initial_plane


def compare_with_baselines(inputs):
    """Time the engine and the papers' networks in the same process and on the same cores."""
    agent_s = time_call(build_agent_benchmark(), 1)
    for scan in [*inputs.list_head_volumes(), *inputs.list_head_images(), inputs.get_image(1000, "TC")]:
        measurement_count = len(_run_engine(scan).biometry.measurements)
        baseline_s = agent_s if scan.anatomy else time_call(build_hrnet_benchmark(measurement_count), 3)
        engine_s = time_call(partial(_run_engine, scan))
        yield {
            "Input": scan.title,
            "Measurements": measurement_count,
            "SonoPlane (s)": f"{engine_s:.3f}",
            "Baseline": f"{AGENT_PASS_COUNT} x VGG16-BN" if scan.anatomy else f"{measurement_count} x HRNet-W18",
            "Baseline (s)": baseline_s,
            "Times faster": f"{baseline_s / engine_s:.0f}",
        }


def time_fetal_scans(inputs):
    volumes = [*inputs.list_head_volumes(), inputs.get_volume(256, "fetal-abdomen")]
    images = [*inputs.list_head_images(), inputs.get_image(1000, "AM", "fetal-abdomen")]
    yield from _time_scans([*volumes, *images], inputs)
    yield {"Input": "`demo`"} | _profile_command(["demo", "--out", inputs.directory / "demo"])
    yield {"Input": "`--help`"} | _profile_command(["--help"])


def time_uterus_scans(inputs):
    return _time_scans(inputs.list_uterus_volumes(), inputs)


def _run_engine(scan):
    if scan.anatomy:
        return sonoplane.locate(scan.path, scan.anatomy, ga="24w0d")
    return sonoplane.measure(scan.path, scan.mm_per_pixel, ga="24w0d")


def _time_scans(scans, inputs):
    for scan in scans:
        result = _run_engine(scan)
        row = {"Input": scan.title, "Status": result.status, "API, warm (s)": time_call(partial(_run_engine, scan), 5)}
        if scan.anatomy:
            name, plane = next(iter(result.planes.items()))
            initial_plane = sample_initial_plane(plane, np.random.default_rng(0)).to_dict()
            row["`refine` (s)"] = time_call(partial(sonoplane.refine, scan.path, name, initial_plane, scan.anatomy), 3)
            arguments = ["locate", scan.path, "--anatomy", scan.anatomy]
        else:
            scale_arguments = ["--mm-per-pixel", str(scan.mm_per_pixel)] if scan.mm_per_pixel else []
            arguments = ["measure", scan.path, *scale_arguments]
        yield row | _profile_command([*arguments, "--ga", "24w0d", "--out", inputs.directory / "out"])


def _profile_command(arguments):
    peak_mb = max(profile_process([*SONOPLANE_COMMAND, *arguments]).peak_memory_mb)
    return {"Command with report, cold (s)": time_command(arguments, 3), "Peak (MB)": peak_mb}
