"""The planes and size of a head do not depend on its file format or axis order."""

from itertools import permutations

import numpy as np
import pytest
import SimpleITK as sitk
from readers.scanner_files import build_kretz_items, serialize_kretz_items, write_enhanced, write_private, write_series
from scipy import ndimage

import sonoplane
from sonoplane.core.geometry import build_affine, transform_points
from sonoplane.core.plane_errors import compute_angle_deg
from sonoplane.readers.volume import read_volume


@pytest.fixture(scope="module", params=["simulated", "real"])
def head(request, phantom):
    is_real = request.param == "real"
    volume = (
        read_volume(request.getfixturevalue("shared_data") / "heads_3d" / "23w.nrrd") if is_real else phantom.volume
    )
    return volume, sonoplane.locate(volume)


def assert_results_agree(result, reference, transform=None):
    expected = {
        name: plane.transform(np.eye(4) if transform is None else transform) for name, plane in reference.planes.items()
    }
    angle = max(compute_angle_deg(result.planes[name], plane) for name, plane in expected.items())
    relative_change = abs(result.biometry.mm["HC"] / reference.biometry.mm["HC"] - 1)
    print(f"{angle:.2f} degrees, HC {relative_change:.2%}")
    assert angle < 1
    assert relative_change < 0.01


def build_itk_writer(name):
    def write_volume(volume, path):
        sitk.WriteImage(volume.to_image(), str(path.with_name(name)), compressionLevel=1)
        return path.with_name(name)

    return write_volume


WRITERS = {
    **{name: build_itk_writer(name) for name in ("a.nii", "a.mha", "a.dcm")},
    "series": lambda volume, path: write_series(volume, path, "monochrome1"),
    "enhanced-palette": lambda volume, path: write_enhanced(volume, path, "palette"),
    "enhanced-jpeg": lambda volume, path: write_enhanced(volume, path, "jpeg-ybr"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_result_is_independent_of_the_file_format(name, head, tmp_path):
    assert_results_agree(sonoplane.locate(WRITERS[name](head[0], tmp_path / "scan")), head[1])


@pytest.mark.parametrize("permutation_index", range(6))
def test_result_is_independent_of_the_axis_order(permutation_index, head):
    permuted = sitk.PermuteAxes(head[0].to_image(), list(permutations(range(3)))[permutation_index])
    assert_results_agree(
        sonoplane.locate(sitk.Flip(permuted, [bool((permutation_index + 1) >> axis & 1) for axis in range(3)])), head[1]
    )


def test_kretz_beams_give_the_same_result_with_status_review(head, tmp_path):
    volume, reference = head
    to_probe = build_affine(np.eye(3), [0, 0, 130] - reference.atlas_to_volume[:3, 3])

    def compute_intensity(points):
        indices = transform_points(np.linalg.inv(to_probe @ volume.index_to_world), points)
        return ndimage.map_coordinates(volume.voxels, np.moveaxis(indices, -1, 0)[::-1], order=1)

    angles = np.linspace(-0.45, 0.45, 200)
    data = serialize_kretz_items(build_kretz_items(compute_intensity, 200, angles, angles[::-1], 0.6, 115, -10))
    result = sonoplane.locate(write_private(tmp_path / "IM1", "KRETZ_US", data))
    assert result.status == "review"
    assert "Kretz" in result.reasons[0]
    assert_results_agree(result, reference, to_probe)
