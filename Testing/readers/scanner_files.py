"""Writing of a `Volume` in the formats of scanners and other programs."""

import struct

import numpy as np
import SimpleITK as sitk
from pydicom import Dataset, dcmread, uid
from readers.dicom_files import write_dicom

from sonoplane.core.geometry import transform_points


def assert_volumes_equal(actual, expected):
    np.testing.assert_allclose(actual.index_to_world, expected.index_to_world, atol=1e-4)
    np.testing.assert_array_equal(actual.voxels, expected.voxels)


def build_sequence(**fields):
    dataset = Dataset()
    dataset.update(fields)
    return [dataset]


def compute_slice_geometry(volume):
    """Return Pixel Spacing, the orientation, and each slice's position."""
    axes = volume.index_to_world[:3, :3] / volume.spacing
    positions = transform_points(volume.index_to_world, np.outer(range(len(volume.voxels)), [0, 0, 1]))
    return [np.round(values, 6).tolist() for values in (volume.spacing[1::-1], axes[:, :2].T.ravel(), positions)]


def write_series(volume, directory, encoding="grey", **fields):
    """Write slices with shuffled file names that have no suffix."""
    directory.mkdir(exist_ok=True, parents=True)
    series_uid, (spacing, axes, positions) = uid.generate_uid(), compute_slice_geometry(volume)
    series_fields = {
        "SOPClassUID": uid.UltrasoundImageStorage,
        "SeriesInstanceUID": series_uid,
        "PixelSpacing": spacing,
    }
    for name, pixels, position in zip(shuffle_indices(len(positions)), volume.voxels, positions, strict=True):
        geometry_fields = {"ImageOrientationPatient": axes, "ImagePositionPatient": position}
        write_dicom(
            directory / f"{series_uid[-6:]}-{name:03}", pixels, encoding, **series_fields | geometry_fields | fields
        )
    return directory


def shuffle_indices(count):
    return np.random.default_rng(1).permutation(count).tolist()


def write_enhanced(volume, path, encoding="grey", blank_volumes=(), **fields):
    """Write Enhanced US Volume with shuffled frames. `blank_volumes` lists (time, data type) of extra volumes."""
    spacing, axes, positions = compute_slice_geometry(volume)
    frames, groups = [], []
    for time, data_type in [*blank_volumes, (0.0, "TISSUE_INTENSITY")]:
        for index in shuffle_indices(len(positions)):
            frames.append(volume.voxels[index] * ((time, data_type) not in blank_volumes))
            groups += build_sequence(
                PlanePositionVolumeSequence=build_sequence(ImagePositionVolume=positions[index]),
                TemporalPositionSequence=build_sequence(TemporalPositionTimeOffset=time),
                ImageDataTypeSequence=build_sequence(DataType=data_type),
            )
    shared = build_sequence(
        PixelMeasuresSequence=build_sequence(PixelSpacing=spacing),
        PlaneOrientationVolumeSequence=build_sequence(ImageOrientationVolume=axes),
    )
    fields = {"SharedFunctionalGroupsSequence": shared, "PerFrameFunctionalGroupsSequence": groups} | fields
    return write_dicom(path, frames, encoding, SOPClassUID=uid.EnhancedUSVolumeStorage, **fields)


def write_itk_series(volume, directory, modality):
    directory.mkdir()
    image, series_uid, (_, axes, positions) = volume.to_image(), uid.generate_uid(), compute_slice_geometry(volume)
    writer = sitk.ImageFileWriter()
    writer.KeepOriginalImageUIDOn()
    for index, position in enumerate(positions):
        itk_slice = image[:, :, index]
        for key, values in {
            "0008|0060": [modality],
            "0020|000e": [series_uid],
            "0020|0032": position,
            "0020|0037": axes,
        }.items():
            itk_slice.SetMetaData(key, "\\".join(map(str, values)))
        writer.SetFileName(str(directory / f"{index}.dcm"))
        writer.Execute(itk_slice)
    return directory


def serialize_kretz_items(items):
    return b"KRETZFILE 1.0   " + b"".join(struct.pack("<HHI", *tag, len(data)) + data for tag, data in items.items())


def build_kretz_items(
    compute_intensity, sample_count, beam_angles, fan_angles, step_mm=0.3, sample_offset=20, axis_offset=-50
):
    """Sample `compute_intensity`, a function of LPS points, along a sweep. Angles are from the probe's axis."""
    fan, beam, radius = np.meshgrid(
        fan_angles, beam_angles, (sample_offset + np.arange(sample_count)) * step_mm, indexing="ij", sparse=True
    )
    from_axis = radius * np.cos(beam) + axis_offset * step_mm
    ras = radius * np.sin(beam), -from_axis * np.sin(fan), from_axis * np.cos(fan) - axis_offset * step_mm
    voxels = compute_intensity(np.stack(np.broadcast_arrays(*ras), axis=-1) * [-1, -1, 1])
    return {
        (0x0110, 2): b"Madeup^Name",
        **{(0xC000, number): struct.pack("<H", count) for number, count in enumerate(voxels.shape[::-1], 1)},
        (0xC100, 1): struct.pack("<d", step_mm / 1000),
        (0xC200, 1): struct.pack("<d", sample_offset),
        (0xC200, 2): struct.pack("<d", axis_offset),
        (0xC300, 1): (np.pi / 2 + fan_angles).astype("<f8").tobytes(),
        (0xC300, 2): (np.pi / 2 + beam_angles).astype("<f8").tobytes(),
        (0xD000, 1): np.rint(voxels).astype(np.uint8).tobytes(),
    }


def write_private(path, creator, payload):
    """Write a screenshot with a private element."""
    screenshot = dcmread(write_dicom(path, np.full((60, 80), 9, np.uint8), SOPClassUID=uid.UltrasoundImageStorage))
    screenshot.add_new(0x7FE10011, "LO", creator)
    screenshot.add_new(0x7FE11101, "OB", payload)
    screenshot.save_as(path)
    return path
