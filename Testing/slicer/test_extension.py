"""Installs the extension with CMake, and runs the tests in `integration/` on the installed files.

They run in a separate process, since they create a Qt application, an OpenGL context and a stand-in for `qt`.
"""

import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

TEST_DIRECTORY = Path(__file__).parent
REPOSITORY_ROOT = TEST_DIRECTORY.parents[1]


def list_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory) for path in paths if path.suffix != ".pyc" and path.name != "CMakeLists.txt"}


@pytest.fixture(scope="module")
def install_directory(tmp_path_factory):
    if not shutil.which("cmake"):
        pytest.skip("cmake is not installed")
    build, prefix = tmp_path_factory.mktemp("build"), tmp_path_factory.mktemp("prefix")
    subprocess.run(
        ["cmake", "-S", REPOSITORY_ROOT, "-B", build, f"-DSlicer_DIR={TEST_DIRECTORY / 'cmake-standin'}"], check=True
    )
    subprocess.run(["cmake", "--install", build, "--prefix", prefix], check=True, stdout=subprocess.DEVNULL)
    return prefix / "lib" / "Slicer-5.12"


@pytest.fixture(scope="module")
def run_integration_tests(tmp_path_factory):
    if not find_spec("slicer_core") or not find_spec("PySide6"):
        pytest.skip("Slicer's core is not installed: pip install '.[slicer]'")
    script = "import ctypes, PySide6.QtWidgets; ctypes.CDLL('libEGL.so.1')"
    library_check = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    if library_check.returncode:
        pytest.skip(f"a system library that Slicer's core needs is missing: {library_check.stderr.splitlines()[-1]}")

    def run_pytest(*arguments, module_directory=""):
        command = [
            sys.executable,
            "-m",
            "pytest",
            TEST_DIRECTORY / "integration",
            "--basetemp",
            tmp_path_factory.mktemp("integration"),
        ]
        environment = os.environ | {"MODULE_DIR": str(module_directory)}
        return subprocess.run([*command, "-q", *arguments], env=environment, check=False).returncode

    return run_pytest


def test_every_file_is_packaged_once(install_directory):
    expected = list_files(REPOSITORY_ROOT / "PlaneLocalizer") | list_files(REPOSITORY_ROOT / "Biometry")
    for package in (REPOSITORY_ROOT / "sonoplane", REPOSITORY_ROOT / "Resources" / "SonoPlaneLib"):
        expected |= {package.name / path for path in list_files(package)}
    assert list_files(install_directory / "qt-scripted-modules") == expected
    assert list_files(install_directory / "cli-modules") == list_files(REPOSITORY_ROOT / "Resources" / "SonoPlaneBatch")
    assert any(path.is_relative_to("sonoplane/export/html/templates") for path in expected)
    assert {path.stem for path in expected if path.parent == Path()} == {"PlaneLocalizer", "Biometry"}


def test_index_entry_and_icon_meet_the_catalogue_rules():
    from PIL import Image

    assert {"$schema", "category", "scm_url"} <= json.loads(
        (REPOSITORY_ROOT / "Resources" / "SonoPlane.json").read_text()
    ).keys()
    assert "project(SonoPlane)" in (REPOSITORY_ROOT / "CMakeLists.txt").read_text()
    assert Image.open(REPOSITORY_ROOT / "Resources" / "SonoPlane.png").size == (128, 128)


def test_installed_extension_passes_the_integration_tests(run_integration_tests, install_directory):
    assert run_integration_tests(module_directory=install_directory / "qt-scripted-modules") == 0


def test_checkout_loads_without_installation(run_integration_tests):
    assert run_integration_tests("-k", "startup") == 0
