"""The package works outside the checkout, without torch and without a network."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DEMO_SCRIPT = """
import sys
def reject_socket_events(event, arguments):
    assert not event.startswith("socket."), event
sys.addaudithook(reject_socket_events)
sys.modules["torch"] = None
import sonoplane.cli.main
assert sonoplane.__file__.startswith(sys.argv[1]), sonoplane.__file__
sys.exit(sonoplane.cli.main.main(["demo"]))
"""


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_demo_runs_from_an_installed_copy(origin, tmp_path):
    def run_pip(*arguments):
        options = ["--quiet", "--no-deps", "--no-build-isolation", "--no-index"]
        subprocess.run([sys.executable, "-m", "pip", *map(str, arguments), *options], check=True)

    if origin == "wheel":
        run_pip("wheel", ROOT, "--wheel-dir", tmp_path)
        source = next(tmp_path.glob("*.whl"))
    elif (ROOT / ".git").exists():
        source = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("this is not a git checkout")
    site_directory = tmp_path / "site"
    run_pip("install", source, "--target", site_directory)
    environment = os.environ | {"PYTHONPATH": str(site_directory)}
    subprocess.run([sys.executable, "-c", DEMO_SCRIPT, str(site_directory)], cwd=tmp_path, env=environment, check=True)
    assert (tmp_path / "sonoplane-demo/overview.png").exists()
    assert "<svg" in (tmp_path / "sonoplane-demo/report.html").read_text(encoding="utf-8")
    for name in ("html/templates/cohort.html", "dicom/codes.json"):  # the data files that the demo does not read
        assert (site_directory / "sonoplane/export" / name).is_file()
