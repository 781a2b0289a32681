"""The pixels and scale of every 2D file format."""

import os

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image
from readers.dicom_files import ENCODINGS, build_region, write_dicom
from readers.fuzzing import FIXED_UID, find_identification_offsets, find_name_offsets, fuzz_reader, generate_corruptions

from sonoplane import InputError
from sonoplane.readers.image import read_image

RAMP = np.rint(np.add.outer(np.linspace(0, 55, 90), np.linspace(0, 200, 120))).astype(np.uint8)
FRAME_BOUNDS = (0, 0, 119, 89)


def get_scales(image):
    return [
        ultrasound_region.mm_per_pixel and pytest.approx(ultrasound_region.mm_per_pixel, abs=1e-6)
        for ultrasound_region in image.regions
    ]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_dicom_encoding_gives_the_same_frames(tmp_path, encoding):
    frames = np.array([RAMP, RAMP[::-1], RAMP[:, ::-1]])  # the frame count equals the channel count of RGB
    image = read_image(
        write_dicom(tmp_path / "no extension é 图", frames, encoding, [build_region(FRAME_BOUNDS, (0.02, 0.03))])
    )
    assert np.abs(np.subtract(image.frames, frames, dtype=int)).max() <= 3
    assert get_scales(image) == [(0.2, 0.3)]


@pytest.mark.parametrize(
    ("name", "expected", "has_reasons", "frame_count"),
    [
        ("OBXXXX1A", [0.262288], False, 1),
        ("OBXXXX1A_rle_2frame", [0.262288], False, 2),
        ("examples_palette", [0.262288], True, 1),
        ("JPGLosslessP14SV1_1s_1f_8b", [0.254767], False, 1),
        ("aloka_dual_palette16", [0.382653, 0.382653], False, 1),
        ("examples_ybr_color", [None], True, 30),
        ("US1_J2KR", [None], False, 1),
        ("color-pl", [None], False, 1),
        ("ExplVR_BigEnd", [None], False, 1),
    ],
)
def test_scale_of_real_scanner_files(shared_data, name, expected, has_reasons, frame_count):
    image = read_image(shared_data / "dicom_us" / f"{name}.dcm")
    assert get_scales(image) == [spacing_mm and (spacing_mm, spacing_mm) for spacing_mm in expected]
    assert (bool(image.reasons), len(image.frames)) == (has_reasons, frame_count)


def test_only_tissue_regions_are_used_and_each_keeps_its_scale(tmp_path):
    trace = build_region((0, 60, 119, 89), (0.01, -0.5), spatial_format=3, units=(4, 7))
    tissue_regions = [build_region((0, 0, 59, 59), (0.02, 0.02)), build_region((60, 0, 119, 59), (0.04, 0.04))]
    colour_box = build_region((10, 10, 50, 50), (0.02, 0.02))
    image = read_image(write_dicom(tmp_path / "a.dcm", RAMP, regions=[trace, colour_box, *tissue_regions]))
    assert get_scales(image) == [(0.2, 0.2), (0.4, 0.4)]


@pytest.mark.parametrize("second", [build_region((10, 10, 70, 70), (0.04, 0.04)), build_region((0, 0, 239, 179))])
def test_inconsistent_regions_give_no_scale(tmp_path, second):
    image = read_image(write_dicom(tmp_path / "a.dcm", RAMP, regions=[build_region(FRAME_BOUNDS), second]))
    assert get_scales(image) == [None]
    assert "no millimetres" in image.reasons[0].text
    assert not image.apply_scale(0.3).reasons


def test_pixel_spacing_lists_the_row_spacing_first(tmp_path):
    image = read_image(write_dicom(tmp_path / "a.dcm", RAMP, PixelSpacing=[0.2, 0.4]))
    assert get_scales(image) == [(0.4, 0.2)]
    assert get_scales(read_image(write_dicom(tmp_path / "b.dcm", RAMP, PixelSpacing=[1, 1]))) == [None]


def test_user_scale_keeps_the_pixel_aspect(tmp_path):
    image = read_image(write_dicom(tmp_path / "a.dcm", RAMP, PixelAspectRatio=[4, 3]))
    assert (get_scales(image), get_scales(image.apply_scale(0.3))) == ([None], [(0.3, 0.4)])


@pytest.mark.parametrize("scale", [0, -0.2, float("nan"), float("inf"), "wide", (0.1, 0.2, 0.3), (0.1, 50)])
def test_invalid_scale_is_rejected(scale):
    with pytest.raises(InputError, match="mm per pixel"):
        read_image(sitk.GetImageFromArray(RAMP)).apply_scale(scale)


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("a.png", "L"),
        ("a.png", "RGBA"),
        ("a.png", "P"),
        ("a.png", "I;16"),
        ("a.tif", "F"),
        ("a.JPG", "RGB"),
        ("a.bmp", "L"),
    ],
)
def test_print_resolution_is_never_a_scale(tmp_path, name, mode):
    raster = Image.fromarray(RAMP.astype(np.uint16) * 257) if mode == "I;16" else Image.fromarray(RAMP).convert(mode)
    raster.save(tmp_path / name, dpi=(96, 96))
    for source in (tmp_path / name, sitk.ReadImage(tmp_path / name)):
        image = read_image(source)
        assert np.abs(image.frames[0].astype(int) - RAMP).max() <= 3
        assert get_scales(image) == [None]


@pytest.mark.parametrize("flat_axis", [None, 0, 1, 2])
def test_single_slice_nrrd_keeps_its_spacing_and_origin(tmp_path, flat_axis):
    image = sitk.GetImageFromArray(RAMP if flat_axis is None else np.expand_dims(RAMP, 2 - flat_axis))
    spacing, index = [0.2, 0.3], [7, 11]
    if flat_axis is not None:
        spacing.insert(flat_axis, 1.0)
        index.insert(flat_axis, 0)
    image.SetSpacing(spacing)
    image.SetOrigin([5.0, -6.0, 7.0][: len(spacing)])
    sitk.WriteImage(image, tmp_path / "a.nrrd")
    actual = read_image(tmp_path / "a.nrrd")
    assert np.array_equal(actual.frames, [RAMP])
    assert get_scales(actual) == [(0.2, 0.3)]
    assert actual.to_lps(np.array([7, 11]), (0.2, 0.3))[: len(spacing)] == pytest.approx(
        image.TransformIndexToPhysicalPoint(index)
    )


def test_invalid_image_file_error_names_the_cause(tmp_path):
    sitk.WriteImage(sitk.Image(9, 9, 9, sitk.sitkUInt8), tmp_path / "volume.nrrd")
    (tmp_path / "notes.png").write_text("not an image " * 30)
    (tmp_path / "empty.dcm").touch()
    (tmp_path / "huge.nrrd").write_text("NRRD0004\ntype: uchar\ndimension: 2\nsizes: 100000 100000\nencoding: raw\n\n")
    write_dicom(tmp_path / "huge.dcm", RAMP, Rows=60000, Columns=60000)
    intact_data = write_dicom(tmp_path / "truncated.dcm", RAMP).read_bytes()
    (tmp_path / "truncated.dcm").write_bytes(intact_data[: len(intact_data) // 2])
    causes = {
        "volume.nrrd": "use `locate`",
        "notes.png": "not a PNG",
        "empty.dcm": "not a PNG",
        "missing.png": "No such file",
        "huge.nrrd": "exceed the limits",
        "huge.dcm": "exceed the limits",
        "truncated.dcm": "truncated",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=f"{name}: .*{cause}"):
            read_image(tmp_path / name)


def assert_images_equal(actual, expected):
    np.testing.assert_array_equal(actual.frames, expected.frames)
    assert (actual.regions, actual.reasons) == (expected.regions, expected.reasons)


@pytest.mark.parametrize("encoding", ["grey", "palette", "rle", "jpeg-ybr"])
def test_corrupt_dicom_header_is_rejected_or_read_correctly(tmp_path, encoding):
    path = write_dicom(tmp_path / "a.dcm", RAMP, encoding, [build_region(FRAME_BOUNDS)], SOPInstanceUID=FIXED_UID)
    data, expected = path.read_bytes(), read_image(path)

    images, messages = fuzz_reader(read_image, path, generate_corruptions(data, find_name_offsets(data)), 10)
    assert not messages
    more_images, messages = fuzz_reader(read_image, path, generate_corruptions(data, find_identification_offsets(data)))
    assert more_images and messages
    for image in images + more_images:
        assert_images_equal(image, expected)

    images, messages = fuzz_reader(read_image, path, generate_corruptions(data, range(128, 900)), 60)
    assert images and messages
    assert all(image.frames[0].dtype == np.uint8 for image in images)


NOISE_FRAMES = np.random.default_rng(0).integers(0, 256, (6, 40, 48), dtype=np.uint8)


def assert_truncation_is_rejected(path, data_path=None):
    """Truncate `data_path`, by default `path`, to decreasing lengths. All remove more than a checksum or end marker."""
    data_path = data_path or path
    read_image(path)
    for length in np.linspace(data_path.stat().st_size - 32, 0, 12, dtype=int):
        os.truncate(data_path, length)
        with pytest.raises(InputError, match=path.name):
            read_image(path)


@pytest.mark.parametrize("name", ["a.nrrd", "a.nhdr", "a.nii", "a.nii.gz", "a.mha", "a.mhd"])
@pytest.mark.parametrize("is_compressed", [False, True])
@pytest.mark.parametrize("component_count", [1, 3, 6])
def test_truncated_itk_image_is_rejected(tmp_path, capfd, name, is_compressed, component_count):
    pixels = np.moveaxis(NOISE_FRAMES[:component_count], 0, 2).squeeze()
    sitk.WriteImage(sitk.GetImageFromArray(pixels, isVector=component_count > 1), tmp_path / name, is_compressed)
    assert_truncation_is_rejected(tmp_path / name, max(tmp_path.iterdir(), key=os.path.getsize))
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.bmp", "a.tif"])
def test_truncated_raster_image_is_rejected(tmp_path, name):
    Image.fromarray(NOISE_FRAMES[0]).save(tmp_path / name)
    assert_truncation_is_rejected(tmp_path / name)


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("frame_count", [1, 3])
def test_truncated_dicom_image_is_rejected(tmp_path, encoding, frame_count):
    assert_truncation_is_rejected(write_dicom(tmp_path / "a.dcm", NOISE_FRAMES[:frame_count], encoding))


def test_tiff_that_ends_within_a_page_directory_is_rejected(tmp_path):
    path = tmp_path / "a.tif"
    first_page, *other_pages = map(Image.fromarray, NOISE_FRAMES[:3])
    first_page.save(path, save_all=True, append_images=other_pages, compression="tiff_lzw")
    assert len(read_image(path).frames) == 3
    data = path.read_bytes()
    directory_offset = int.from_bytes(data[4:8], "little")
    entry_count = int.from_bytes(data[directory_offset : directory_offset + 2], "little")
    os.truncate(path, directory_offset + 2 + 12 * entry_count + 1)  # within the link to the second page
    with pytest.raises(InputError, match="truncated"):
        read_image(path)
