import struct

import numpy as np
import pytest
from hypothesis import strategies as st
from readers.fuzzing import find_name_offsets, fuzz_reader, generate_corruptions
from readers.scanner_files import assert_volumes_equal, build_kretz_items, serialize_kretz_items, write_private
from scipy import ndimage

from sonoplane import InputError
from sonoplane.core.geometry import transform_points
from sonoplane.readers import scan_conversion
from sonoplane.readers.input_type import is_volume
from sonoplane.readers.volume import read_volume

VOXELS = (0xD000, 1)


@pytest.fixture
def items():
    return build_kretz_items(
        lambda points: 5 * points[..., 2], 20, np.linspace(-0.4, 0.4, 10), np.linspace(-0.3, 0.3, 9), 1, 5, -2
    )


def write_kretz(items, tmp_path):
    (tmp_path / "a.vol").write_bytes(serialize_kretz_items(items))
    return tmp_path / "a.vol"


def test_sample_position_matches_the_published_formula(tmp_path):
    angles, voxels = np.linspace(-0.4, 0.4, 41), np.zeros((41, 41, 130), np.uint8)
    voxels[35, 30, 100] = 255  # at a sweep angle of 0.3 and a beam angle of 0.2
    volume = read_volume(write_kretz(build_kretz_items(lambda points: voxels, 130, angles, angles), tmp_path))
    lps = transform_points(volume.index_to_world, ndimage.center_of_mass(volume.voxels - volume.background)[::-1])
    np.testing.assert_allclose(lps * [-1, -1, 1], [7.1521, -5.9939, 34.3765], atol=0.1)


@pytest.mark.parametrize("seed", range(8))
def test_linear_ramp_is_recovered_for_any_probe_geometry(seed, tmp_path):
    rng = np.random.default_rng(seed)
    beams, fans = (rng.choice([-1, 1]) * (np.cumsum(rng.uniform(0.02, 0.04, count)) - 0.4) for count in (30, 25))
    slope = rng.choice([-1, 1], 3) * rng.uniform(1, 1.5, 3)

    def compute_ramp(points):
        return 128 + (points - [0, 0, 40]) @ slope

    volume = read_volume(
        write_kretz(build_kretz_items(compute_ramp, 50, beams, fans, 0.7, 30, rng.uniform(-20, 20)), tmp_path)
    )
    interior_indices = np.argwhere(ndimage.binary_erosion(volume.voxels > 0, iterations=2))
    assert len(interior_indices) > 20_000
    expected = compute_ramp(transform_points(volume.index_to_world, interior_indices[:, ::-1]))
    np.testing.assert_allclose(volume.voxels[*interior_indices.T], expected, atol=1.5)


def test_private_element_is_read_instead_of_the_screenshot(items, tmp_path):
    path = write_private(tmp_path / "IM1", "KRETZ_US", serialize_kretz_items(items))
    assert is_volume(path)
    volume = read_volume(path)
    np.testing.assert_array_equal(
        volume.voxels, (standalone_volume := read_volume(write_kretz(items, tmp_path))).voxels
    )
    assert volume.reasons == standalone_volume.reasons != ()


def test_single_fan_of_kretz_data_is_an_image(items, tmp_path):
    assert not is_volume(
        write_private(tmp_path / "a", "KRETZ_US", serialize_kretz_items(items | {(0xC000, 3): b"\1\0"}))
    )


@pytest.mark.parametrize("step", [0.0004, 0.4])
def test_cartesian_file_is_not_resampled(step, items, tmp_path):
    del items[0xC300, 1], items[0xC300, 2]
    volume = read_volume(write_kretz(items | {(0x0010, 0x22): struct.pack("<d", step)}, tmp_path))
    assert volume.voxels.tobytes() == items[VOXELS]
    np.testing.assert_allclose(volume.spacing, 0.4)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({VOXELS: None}, "probably compressed.*4D View"),
        ({VOXELS: None, (0xD600, 1): b"cine"}, "4D cine.*4D View"),
        ({VOXELS: bytes(100)}, "100 bytes for 1,800 voxels, compressed or truncated.*4D View"),
        ({VOXELS: bytes(3600)}, "unknown variant"),
        ({(0xC300, 1): None}, "sweep angles"),
        ({(0xC300, 1): None, (0xC300, 2): None}, "voxel size"),
        ({(0xC300, 2): bytes(80)}, "implausible beam geometry"),
        ({(0xC100, 1): struct.pack("<d", np.nan)}, "radial step"),
        ({(0xC100, 1): struct.pack("<d", 0.3)}, "implausible beam geometry"),
        ({(0xC000, number): b"\xff\xff" for number in (1, 2, 3)}, "over the limit"),
    ],
)
@pytest.mark.parametrize("is_in_dicom", [False, True])
def test_unreadable_file_error_names_the_cause(changes, message, is_in_dicom, items, tmp_path):
    items = {tag: data for tag, data in (items | changes).items() if data is not None}
    path = (
        write_private(tmp_path / "a", "KRETZ_US", serialize_kretz_items(items))
        if is_in_dicom
        else write_kretz(items, tmp_path)
    )
    assert is_volume(path)
    with pytest.raises(InputError, match=message):
        read_volume(path)


def test_user_spacing_is_rejected_for_beams(items, tmp_path):
    with pytest.raises(InputError, match="contains beams"):
        read_volume(write_kretz(items, tmp_path), (0.5, 0.5, 0.5))


def test_corrupt_patient_name_leaves_the_volume_unchanged(items, tmp_path):
    path = write_kretz(items, tmp_path)
    data, expected = path.read_bytes(), read_volume(path)
    volumes, messages = fuzz_reader(read_volume, path, generate_corruptions(data, find_name_offsets(data)), 10)
    assert volumes and not messages
    for volume in volumes:
        assert_volumes_equal(volume, expected)


def test_truncated_file_is_rejected(items, tmp_path):
    data = serialize_kretz_items(items)
    prefixes = st.integers(0, len(data) - 1).map(lambda length: data[:length])
    volumes, messages = fuzz_reader(read_volume, tmp_path / "a.vol", prefixes)
    assert messages and not volumes


def test_sweep_truncated_before_its_angles_is_not_read_as_cartesian(items, tmp_path):
    angle_items = {tag: items.pop(tag) for tag in [(0xC300, 1), (0xC300, 2)]}
    items |= {(0x0010, 0x22): struct.pack("<d", 0.4), (0x0110, 3): bytes(100)}
    path = write_kretz(items | angle_items, tmp_path)
    assert read_volume(path).is_resampled
    path.write_bytes(serialize_kretz_items(items)[:-50])
    with pytest.raises(InputError, match="truncated"):
        read_volume(path)


@pytest.mark.filterwarnings("error")
def test_corrupt_geometry_is_rejected_or_gives_a_bounded_grid(items, tmp_path, monkeypatch):
    monkeypatch.setattr(scan_conversion, "MAX_GRID_SIDE", 40)
    data = serialize_kretz_items(items)
    scalar_tags = st.sampled_from([(0xC100, 1), (0xC200, 1), (0xC200, 2)])
    scalar_values = st.floats() | st.builds(
        lambda sign, power: sign * 10**power, st.sampled_from([-1, 1]), st.floats(-6, 6)
    )
    corruptions = st.one_of(
        generate_corruptions(data, range(len(data) - len(items[VOXELS]))),
        st.builds(
            lambda start, length: data[:start] + data[start + length :], st.integers(0, 400), st.sampled_from([1, 8])
        ),
        st.builds(
            lambda tag, value: serialize_kretz_items(items | {tag: struct.pack("<d", value)}),
            scalar_tags,
            scalar_values,
        ),
    )
    volumes, messages = fuzz_reader(read_volume, tmp_path / "a.vol", corruptions, 200)
    assert min(len(volumes), len(messages)) > 22
    for volume in volumes:
        assert max(volume.voxels.shape) <= 42
        assert np.isfinite(volume.index_to_world).all()
