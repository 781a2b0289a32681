import os

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from readers.dicom_files import ENCODINGS, build_region, write_dicom
from readers.fuzzing import FIXED_UID, find_identification_offsets, find_name_offsets, fuzz_reader, generate_corruptions
from readers.scanner_files import (
    assert_volumes_equal,
    build_sequence,
    write_enhanced,
    write_itk_series,
    write_private,
    write_series,
)

from sonoplane import InputError
from sonoplane.core.geometry import build_affine
from sonoplane.core.volume import Volume
from sonoplane.readers.image import read_image
from sonoplane.readers.input_type import is_volume
from sonoplane.readers.volume import read_volume


@pytest.mark.parametrize("write", [write_series, write_enhanced])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_encoding_gives_the_same_voxels_and_geometry(write, encoding, small_volume, tmp_path):
    attenuated_volume = Volume(
        small_volume.voxels // np.arange(1, 13, dtype=np.uint8)[:, None, None], small_volume.index_to_world
    )
    volume = read_volume(write(attenuated_volume, tmp_path / "scan", encoding))
    np.testing.assert_allclose(volume.index_to_world, small_volume.index_to_world, atol=1e-4)
    assert np.corrcoef(volume.voxels.ravel(), attenuated_volume.voxels.ravel())[0, 1] > (
        0.99 if "jpeg" in encoding else 0.9999
    )
    assert volume.is_spacing_known
    assert not volume.reasons


@pytest.mark.parametrize("write", [write_series, write_enhanced])
def test_shear_is_preserved(write, small_volume, tmp_path):
    sheared_volume = Volume(
        small_volume.voxels, small_volume.index_to_world @ build_affine([[1, 0, 0], [0, 1, 0.06], [0, 0, 1]])
    )
    assert_volumes_equal(read_volume(write(sheared_volume, tmp_path / "scan")), sheared_volume)


@pytest.mark.parametrize("modality", ["US", "OT", "CT"])
def test_simpleitk_series_keeps_its_scale(modality, small_volume, tmp_path):
    assert_volumes_equal(read_volume(write_itk_series(small_volume, tmp_path / "scan", modality)), small_volume)


def test_simpleitk_multiframe_file_is_a_volume(small_volume, tmp_path):
    sitk.WriteImage(small_volume.to_image(), str(tmp_path / "a.dcm"))
    assert is_volume(tmp_path / "a.dcm")
    assert_volumes_equal(read_volume(tmp_path / "a.dcm"), small_volume)
    assert_volumes_equal(read_volume(tmp_path), small_volume)
    with pytest.raises(InputError, match="use `locate`"):
        read_image(tmp_path / "a.dcm")


def test_series_scale_comes_from_its_ultrasound_region(small_volume, tmp_path):
    large_volume = Volume(np.tile(small_volume.voxels, (1, 3, 3)), small_volume.index_to_world)
    write_series(
        large_volume, tmp_path, regions=[build_region((0, 0, 47, 41), spacing_cm=(0.03, 0.04))], PixelSpacing=None
    )
    assert_volumes_equal(read_volume(tmp_path), large_volume)


@pytest.mark.parametrize(
    "fields", [{"PixelSpacing": None}, {"PixelSpacing": [1, 1]}, {"regions": [build_region((0, 0, 99, 99))]}]
)
def test_series_without_a_valid_scale_has_unknown_spacing(fields, small_volume, tmp_path):
    assert not read_volume(write_series(small_volume, tmp_path, **fields)).is_spacing_known


def test_rescale_slope_applies_per_slice(small_volume, tmp_path):
    even_volume = Volume(small_volume.voxels // 2 * 2, small_volume.index_to_world)
    path = next(write_series(even_volume, tmp_path).iterdir())
    dataset = pydicom.dcmread(path)
    dataset.PixelData, dataset.RescaleSlope, dataset.RescaleIntercept = (dataset.pixel_array // 2).tobytes(), 2, 0
    dataset.save_as(path)
    assert_volumes_equal(read_volume(tmp_path), even_volume)


def test_slice_path_selects_its_series(small_volume, tmp_path):
    slices = list(write_series(small_volume, tmp_path).iterdir())
    (tmp_path / "notes.txt").write_text("not a slice")
    write_dicom(tmp_path / "screenshot", small_volume.voxels[0])
    assert_volumes_equal(read_volume(tmp_path), small_volume)
    write_series(Volume(small_volume.voxels[::-1], small_volume.index_to_world), tmp_path)
    with pytest.raises(InputError, match="2 DICOM series"):
        read_volume(tmp_path)
    assert_volumes_equal(read_volume(slices[3]), small_volume)


def test_series_with_a_truncated_or_duplicate_slice_is_rejected(small_volume, tmp_path):
    slice_path = next(write_series(small_volume, tmp_path).glob("*-004"))
    data = slice_path.read_bytes()
    slice_path.write_bytes(data[:-50])
    with pytest.raises(InputError, match=f"{slice_path.name}.*truncated"):
        read_volume(tmp_path)
    slice_path.write_bytes(data[:300])
    with pytest.raises(InputError, match="not evenly spaced"):
        read_volume(tmp_path)
    slice_path.write_bytes(data)
    (tmp_path / "copy").write_bytes(data)
    with pytest.raises(InputError, match="not evenly spaced"):
        read_volume(tmp_path)


def test_only_tissue_frames_of_the_first_time_point_are_used(small_volume, tmp_path):
    with_flow = read_volume(write_enhanced(small_volume, tmp_path / "a", blank_volumes=[(0.0, "FLOW_POWER")]))
    time_series = read_volume(write_enhanced(small_volume, tmp_path / "b", blank_volumes=[(0.5, "TISSUE_INTENSITY")]))
    assert_volumes_equal(with_flow, small_volume)
    assert_volumes_equal(time_series, small_volume)
    assert not with_flow.reasons
    assert "2 volumes in time" in time_series.reasons[0].text


@pytest.mark.parametrize(
    "fields",
    [
        {"FrameTime": 33},
        {"PixelSpacing": [0.3, 0.3], "SpacingBetweenSlices": 0.5, "ImagePositionPatient": [0, 0, 0]},
        {"SOPClassUID": pydicom.uid.MultiFrameGrayscaleByteSecondaryCaptureImageStorage},
    ],
)
def test_cine_is_never_a_volume(fields, small_volume, tmp_path):
    path = write_dicom(tmp_path / "cine", small_volume.voxels, **fields)
    assert not is_volume(path)
    with pytest.raises(InputError, match="a cine"):
        read_volume(path)


def test_real_scanner_images_are_not_volumes(shared_data):
    paths = list((shared_data / "dicom_us").glob("*.dcm"))
    assert len(paths) == 9
    for path in paths:
        assert not is_volume(path)
        with pytest.raises(InputError, match="use `measure`"):
            read_volume(path)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"Rows": 60_000, "Columns": 60_000, "NumberOfFrames": 100_000}, "over the limit"),
        ({"PerFrameFunctionalGroupsSequence": build_sequence()}, "no positions"),
    ],
)
def test_invalid_header_is_rejected(fields, message, small_volume, tmp_path):
    with pytest.raises(InputError, match=message):
        read_volume(write_enhanced(small_volume, tmp_path / "a", **fields))


def test_unsupported_vendor_format_error_advises_an_export(tmp_path):
    (tmp_path / "a.mvl").write_bytes(b"anything")
    assert is_volume(tmp_path / "a.mvl")
    with pytest.raises(InputError, match=r"Samsung.*export"):
        read_volume(tmp_path / "a.mvl")
    with pytest.raises(InputError, match=r"MovieGroup.*export"):
        read_volume(write_private(tmp_path / "b", "GEMS_Ultrasound_MovieGroup_001", b"data"))


def test_corrupt_header_is_rejected_or_read_correctly_and_never_quoted(small_volume, tmp_path, capfd, caplog):
    path = write_enhanced(small_volume, tmp_path / "a", SOPInstanceUID=FIXED_UID)
    data = path.read_bytes()

    volumes, messages = fuzz_reader(read_volume, path, generate_corruptions(data, find_name_offsets(data)), 10)
    assert not messages
    corruptions = generate_corruptions(data, find_identification_offsets(data))
    more_volumes, messages = fuzz_reader(read_volume, path, corruptions)
    assert more_volumes and messages
    for volume in volumes + more_volumes:
        assert_volumes_equal(volume, small_volume)
        assert volume.is_spacing_known

    corruptions = generate_corruptions(data, range(132, len(data) - small_volume.voxels.size))
    volumes, messages = fuzz_reader(read_volume, path, corruptions, 120)
    assert min(len(volumes), len(messages)) > 20
    assert all(np.isfinite(volume.index_to_world).all() for volume in volumes)
    assert capfd.readouterr() == ("", "")
    assert not caplog.records


@pytest.mark.parametrize("encoding", ["grey", "rgb", "rle", "jpeg-ybr"])
def test_truncated_multiframe_volume_is_rejected(encoding, small_volume, tmp_path):
    path = write_enhanced(small_volume, tmp_path / "scan.dcm", encoding)
    for length in np.linspace(path.stat().st_size - 32, 0, 12, dtype=int):
        os.truncate(path, length)
        with pytest.raises(InputError, match=path.name):
            read_volume(path)
