import numpy as np
import pytest
from PIL import Image
from readers.dicom_files import build_region, write_dicom

from sonoplane.readers.loaded_frames import recover_image

FRAME = np.zeros((90, 120), np.uint8)


def test_ultrasound_region_takes_precedence_over_the_loaded_spacing(tmp_path):
    path = write_dicom(tmp_path / "a.dcm", [FRAME] * 2, regions=[build_region((0, 0, 119, 89))])
    assert recover_image([FRAME] * 2, (0.5, 0.5), path).regions[0].mm_per_pixel == (0.2, 0.2)


def test_several_frames_without_a_cine_file_are_not_an_image(tmp_path):
    assert recover_image([FRAME] * 2, (0.5, 0.5), None) is None
    assert recover_image([FRAME] * 2, (0.5, 0.5), tmp_path / "deleted.dcm") is None


@pytest.mark.parametrize(("spacing_mm", "expected"), [(25.4 / 50, None), (1, None), (0.3, (0.3, 0.3))])
def test_loaded_spacing_applies_unless_it_is_a_reader_default(spacing_mm, expected, tmp_path):
    Image.fromarray(FRAME).save(tmp_path / "a.tif", dpi=(50, 50))
    assert recover_image([FRAME], (spacing_mm, spacing_mm), tmp_path / "a.tif").regions[0].mm_per_pixel == expected
