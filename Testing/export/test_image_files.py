import numpy as np
import pytest
from export.manual_results import SCALE, build_manual_result

from sonoplane.core.image import Image, UltrasoundRegion
from sonoplane.core.json_files import read_json
from sonoplane.export.image_files import write_image_files


def test_only_a_markup_with_its_true_length_is_named_as_calibrated(tmp_path):
    regions = [UltrasoundRegion(0, 0, 150, 300, SCALE), UltrasoundRegion(150, 0, 300, 300, (0.6, 0.6))]
    result = (
        build_manual_result(Image([np.full((300, 300), 90, np.uint8)], regions))
        .edited("BPD", [[50, 50], [50, 200]])
        .edited("OFD", [[200, 50], [200, 150]])
        .edited("FL", [[100, 250], [200, 250]])
    )
    write_image_files(result, tmp_path)
    markups = {markup["name"]: markup for markup in read_json(tmp_path / "calipers.mrk.json")["markups"]}
    assert list(markups) == ["BPD", "OFD (no scale)", "FL (no scale)"]
    start, end = (np.array(point["position"]) for point in markups["BPD"]["controlPoints"])
    assert np.linalg.norm(end - start) == pytest.approx(result.biometry.mm["BPD"])
