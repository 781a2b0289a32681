"""The import rules that the contracts in pyproject.toml cannot express."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
DESKTOP_PACKAGES = {"slicer", "qt", "ctk", "vtk", "PySide6", "PlaneLocalizer", "Biometry", "SonoPlaneLib"}
TRAINING_PACKAGES = {"torch", "onnx", "sonoplane_training"}
EXTENSION_DIRECTORIES = ["PlaneLocalizer", "Biometry", "Resources"]


def list_imported_packages(directory):
    names = set()
    for path in (ROOT / directory).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                names |= {alias.name.split(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and node.module:
                names.add(node.module.split(".")[0])
    return names


def test_engine_imports_only_its_declared_libraries():
    libraries = {"sonoplane", "numpy", "scipy", "SimpleITK", "skimage", "PIL", "pydicom", "onnxruntime"}
    libraries |= {"chardet", "clevercsv", "distributed", "filelock", "highdicom", "jinja2", "tabulate", "tqdm"}
    assert list_imported_packages("sonoplane") - set(sys.stdlib_module_names) <= libraries


@pytest.mark.parametrize(
    ("directory", "forbidden"),
    [
        ("Training", DESKTOP_PACKAGES),
        *((directory, TRAINING_PACKAGES | {"onnxruntime", "PySide6"}) for directory in EXTENSION_DIRECTORIES),
    ],
)
def test_training_and_slicer_modules_import_only_the_engine(directory, forbidden):
    imported = list_imported_packages(directory)
    assert "sonoplane" in imported
    assert not imported & forbidden


def test_help_does_not_import_numpy():
    script = "import sys, sonoplane.cli.main; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"
