"""Files converted by an independent encoder, DCMTK, give the same output as their uncompressed originals."""

import os
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image
from readers.dicom_files import ENCODINGS, build_region, write_dicom
from readers.scanner_files import write_enhanced

import sonoplane
from sonoplane.readers.hc18_dataset import HC18_TABLE_FILE_NAME, read_csv_rows
from sonoplane.readers.image import read_image
from sonoplane.readers.volume import read_volume

LOSSLESS = {
    "implicit": "dcmconv +ti",
    "big-endian": "dcmconv +tb",
    "deflated": "dcmconv +td",
    "no-preamble": "dcmconv +ti -F",
    "dcmtk-rle": "dcmcrle",
    "jpeg-lossless": "dcmcjpeg +el",
    "jpeg-lossless-sv1": "dcmcjpeg +e1",
    "jpeg-ls": "dcmcjpls",
}
LOSSY = {
    "jpeg-baseline": "dcmcjpeg +eb",
    "jpeg-extended": "dcmcjpeg +ee +be",
    "jpeg-12-bits": "dcmcjpeg +ee +bt",
    "jpeg-ls-lossy": "dcmcjpls +en",
}


def convert_with_dcmtk(path, command):
    program, *options = command.split()
    if not shutil.which(program):
        pytest.skip("DCMTK is not installed")
    subprocess.run([program, *options, path, path.with_name("converted")], check=True)
    return path.with_name("converted")


@pytest.mark.parametrize("name", LOSSLESS)
@pytest.mark.parametrize("encoding", ["grey", "twelve-bits", "monochrome1", "rgb", "palette"])
def test_lossless_volume_equals_the_original(name, encoding, small_volume, tmp_path):
    original_path = write_enhanced(small_volume, tmp_path / "plain", encoding)
    volume = read_volume(convert_with_dcmtk(original_path, LOSSLESS[name]))
    np.testing.assert_allclose(volume.index_to_world, small_volume.index_to_world, atol=1e-4)
    intensities = volume.voxels - volume.background
    np.testing.assert_allclose(
        intensities / intensities.max(), small_volume.voxels / small_volume.voxels.max(), atol=1e-6
    )


@pytest.mark.parametrize("name", LOSSLESS | LOSSY)
@pytest.mark.parametrize("fraction", [0.7, 0.97])
def test_truncated_file_is_rejected(name, fraction, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (200, 200), dtype=np.uint8)
    path = convert_with_dcmtk(write_dicom(tmp_path / "plain", pixels), (LOSSLESS | LOSSY)[name])
    os.truncate(path, int(fraction * path.stat().st_size))
    with pytest.raises(sonoplane.InputError, match="converted"):
        read_image(path)


@pytest.mark.parametrize("name", [*ENCODINGS, *LOSSLESS, *LOSSY])
def test_real_image_gives_the_same_head_circumference(name, shared_data, tmp_path):
    row = read_csv_rows(shared_data / "hc18" / HC18_TABLE_FILE_NAME)[400]
    source, spacing_mm = shared_data / "hc18" / "training_set" / row["filename"], float(row["pixel size(mm)"])
    pixels = np.asarray(Image.open(source).convert("L"))
    regions = [build_region((0, 0, pixels.shape[1] - 1, pixels.shape[0] - 1), (spacing_mm / 10, spacing_mm / 10))]
    path = write_dicom(tmp_path / "plain", pixels, name if name in ENCODINGS else "grey", regions)
    if name not in ENCODINGS:
        path = convert_with_dcmtk(path, (LOSSLESS | LOSSY)[name])
    actual_mm, expected_mm = (
        sonoplane.measure(path).biometry.mm["HC"],
        sonoplane.measure(source, spacing_mm).biometry.mm["HC"],
    )
    print(f"HC {abs(actual_mm / expected_mm - 1):.3%}")
    assert actual_mm == pytest.approx(expected_mm, rel=0.01)
