"""Time every feature through every interface, with the papers' networks as baselines. Linux only: it reads /proc.

python Testing/benchmarks [PART ...] [--volume FILE] [--uterus FILE] [--image FILE --mm-per-pixel X]

The inputs are simulated, with seeds that no model was trained on. The options add real scans.
"""

import argparse
import tempfile
from pathlib import Path

from batch_benchmarks import measure_memory_limit, time_batches
from engine_benchmarks import compare_with_baselines, time_fetal_scans, time_uterus_scans
from inputs import BenchmarkInputs
from slicer_benchmarks import time_slicer_dragging, time_slicer_logic
from sonoplane_training.tables import format_markdown_table

# By PART name. Each function takes the inputs and returns the rows of a table.
BENCHMARKS = {
    "goals": compare_with_baselines,
    "engine": time_fetal_scans,
    "uterus": time_uterus_scans,
    "batch": time_batches,
    "limits": measure_memory_limit,
    "slicer": time_slicer_logic,
    "dragging": time_slicer_dragging,
}

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("benchmark_names", nargs="*", metavar="PART", help=f"{', '.join(BENCHMARKS)} (default: all)")
parser.add_argument("--volume", type=Path, metavar="FILE", help="a real head volume")
parser.add_argument("--uterus", type=Path, metavar="FILE", help="a real uterus volume")
parser.add_argument("--image", type=Path, metavar="FILE", help="a real head image")
parser.add_argument("--mm-per-pixel", type=float, metavar="X", help="the pixel spacing of --image")
arguments = parser.parse_args()
if unknown_names := set(arguments.benchmark_names) - BENCHMARKS.keys():
    parser.error(f"unknown PART {', '.join(sorted(unknown_names))}: expected any of {', '.join(BENCHMARKS)}")
with tempfile.TemporaryDirectory() as directory:
    inputs = BenchmarkInputs(
        Path(directory), arguments.volume, arguments.uterus, arguments.image, arguments.mm_per_pixel
    )
    for name in arguments.benchmark_names or BENCHMARKS:
        print(f"## {name}\n\n{format_markdown_table(list(BENCHMARKS[name](inputs)))}\n", flush=True)
