import os
import pickle

import numpy as np
import pytest
import SimpleITK as sitk
from readers.scanner_files import assert_volumes_equal

from sonoplane import InputError
from sonoplane.core.geometry import Plane, build_affine, sample_rotation, transform_points
from sonoplane.core.limits import MAX_BYTES
from sonoplane.core.reasons import Reason
from sonoplane.core.volume import Volume
from sonoplane.readers.volume import read_volume


@pytest.mark.parametrize("name", ["a.nrrd", "a.nhdr", "a.nii", "a.nii.gz", "a.mha", "a.mhd", "é 头 b.nrrd"])
def test_voxels_and_geometry_round_trip_in_every_format(name, small_volume, tmp_path):
    sitk.WriteImage(small_volume.to_image(), str(tmp_path / name))
    assert_volumes_equal(read_volume(tmp_path / name), small_volume)


@pytest.mark.parametrize("name", ["a.nrrd", "a.nii", "a.nii.gz", "a.mha"])
def test_suffix_is_case_insensitive(name, small_volume, tmp_path):
    sitk.WriteImage(small_volume.to_image(), str(tmp_path / name))
    assert_volumes_equal(read_volume((tmp_path / name).rename(tmp_path / name.upper())), small_volume)


@pytest.mark.parametrize("fraction", [0, 0.02, 0.6, 0.99])
@pytest.mark.parametrize("name", ["a.nrrd", "a.nii", "a.nii.gz", "a.mha"])
@pytest.mark.parametrize("is_compressed", [False, True])
def test_truncated_file_gives_one_error_line_and_exit_status_2(
    name, fraction, is_compressed, small_volume, tmp_path, run_command
):
    path = tmp_path / name
    sitk.WriteImage(small_volume.to_image(), str(path), is_compressed)
    path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    status, stdout, stderr = run_command("locate", path, "--json")
    assert (status, stdout, stderr.count("\n")) == (2, "", 1)
    assert name in stderr


@pytest.mark.parametrize(
    ("sizes", "message"),
    [("100000 100000 100000", "over the limit"), ("64 64 1", "not a 3D volume"), ("9 9 9 4", "sequence of volumes")],
)
def test_invalid_shape_is_rejected_from_the_header(sizes, message, tmp_path):
    header = f"NRRD0004\ntype: uchar\ndimension: {len(sizes.split())}\nsizes: {sizes}\nencoding: raw\n\n"
    (tmp_path / "a.nrrd").write_text(header)
    with pytest.raises(InputError, match=message):
        read_volume(tmp_path / "a.nrrd")


def test_byte_limit_applies_to_the_header_and_the_file_size(tmp_path):
    path = tmp_path / "a.nrrd"
    header = "NRRD0004\ntype: double\ndimension: 4\nsizes: 3 600 600 600\nkinds: vector domain domain domain\n"
    path.write_text(f"{header}endian: little\nencoding: raw\n\n")
    with pytest.raises(InputError, match="24 bytes is over the limit"):
        read_volume(path)
    os.truncate(path, MAX_BYTES + 1)
    with pytest.raises(InputError, match="2,147,483,649 bytes is over the limit"):
        read_volume(path)


@pytest.mark.parametrize("spacing", [(0, 1, 1), (1, 1), (-1, 1, 1), (np.nan, 1, 1), "abc"])
def test_invalid_spacing_is_rejected(spacing, small_volume):
    with pytest.raises(InputError, match="three positive numbers"):
        read_volume(small_volume.to_image(), spacing)


@pytest.mark.parametrize("padding", [0, -1024, 255, np.nan])
def test_padding_of_any_value_becomes_background(padding, small_volume):
    voxels = np.pad(small_volume.voxels.astype(np.float32), 5, constant_values=padding)
    volume = read_volume(sitk.GetImageFromArray(voxels))
    np.testing.assert_array_equal(volume.voxels - volume.background, np.pad(small_volume.voxels, 5))


@pytest.mark.parametrize("seed", range(10))
def test_sampling_matches_world_coordinates_at_every_pyramid_level(seed):
    rng = np.random.default_rng(seed)
    matrix = build_affine(
        sample_rotation(rng) * rng.uniform(0.3, 0.8, 3) * [1, 1, rng.choice([-1, 1])], rng.normal(0, 30, 3)
    )
    slope = rng.normal(size=3)
    world = transform_points(matrix, np.indices((70, 81, 93))[::-1].transpose(1, 2, 3, 0))
    volume = Volume((1000 + world @ slope).astype(np.float32), matrix)
    plane, step = Plane.from_vectors(volume.center, *rng.normal(size=(2, 3))), rng.uniform(0.2, 2.5)
    right, up = np.meshgrid([-step, 0, step], [step, 0, -step])
    expected = 1000 + plane.center @ slope + right * (plane.x_axis @ slope) + up * (plane.y_axis @ slope)
    np.testing.assert_allclose(volume.sample_slice(plane, step, 3), expected, atol=0.01)


@pytest.mark.parametrize("name", ["a.nhdr", "a.mhd"])
@pytest.mark.parametrize("is_compressed", [False, True])
def test_truncated_detached_data_file_is_rejected(name, is_compressed, small_volume, tmp_path):
    sitk.WriteImage(small_volume.to_image(), tmp_path / name, is_compressed)
    data_path = max(tmp_path.iterdir(), key=os.path.getsize)
    os.truncate(data_path, data_path.stat().st_size - 32)
    with pytest.raises(InputError, match="truncated"):
        read_volume(tmp_path / name)


def test_truncated_colour_nifti_is_rejected(small_volume, tmp_path):
    path = tmp_path / "a.nii"
    sitk.WriteImage(sitk.Compose([small_volume.to_image()] * 3), path)
    assert_volumes_equal(read_volume(path), small_volume)
    os.truncate(path, path.stat().st_size - 32)
    with pytest.raises(InputError, match="truncated"):
        read_volume(path)


def test_user_spacing_replaces_the_spacing_only(small_volume):
    volume = read_volume(small_volume, (1, 1, 1))
    np.testing.assert_allclose(volume.index_to_world * [*small_volume.spacing, 1], small_volume.index_to_world)
    assert (volume.is_spacing_known, volume.scale_source) == (True, "given")


def test_raw_volume_is_preprocessed_and_keeps_its_metadata(small_volume):
    colour_voxels, reasons = np.stack([small_volume.voxels] * 3, axis=3), (Reason.from_text("Check it."),)
    raw_volume = Volume(
        colour_voxels, small_volume.index_to_world, scale_source="NRRD header", reasons=reasons, is_preprocessed=False
    )
    volume = read_volume(pickle.loads(pickle.dumps(raw_volume)))
    assert_volumes_equal(volume, small_volume)
    assert (volume.is_preprocessed, volume.scale_source, volume.reasons) == (True, "NRRD header", reasons)


@pytest.mark.parametrize(
    ("spacing", "metadata", "expected"),
    [(1, {}, False), (1, {"scale_source": "given"}, True), (0.5, {}, True), (0.5, {"is_spacing_known": False}, False)],
)
def test_unit_spacing_of_a_raw_volume_is_a_placeholder_unless_given(spacing, metadata, expected, small_volume):
    raw_volume = Volume(small_volume.voxels, build_affine(spacing * np.eye(3)), is_preprocessed=False, **metadata)
    assert read_volume(raw_volume).is_spacing_known == expected


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("diagonal", [(1, 1, 0), (1, 1, np.nan)])
def test_raw_volume_with_a_degenerate_grid_is_rejected(diagonal, small_volume):
    with pytest.raises(InputError, match="do not describe a 3D grid"):
        read_volume(Volume(small_volume.voxels, build_affine(np.diag(diagonal)), is_preprocessed=False))
