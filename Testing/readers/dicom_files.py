"""Writing of grayscale frames as DICOM ultrasound, in the encodings that scanners use."""

import io

import numpy as np
from PIL import Image
from pydicom import Dataset, uid
from pydicom.dataset import FileDataset, FileMetaDataset
from pydicom.encaps import encapsulate


def build_region(bounds, spacing_cm=(0.02, 0.02), spatial_format=1, units=(3, 3)):
    item = Dataset()
    item.RegionLocationMinX0, item.RegionLocationMinY0, item.RegionLocationMaxX1, item.RegionLocationMaxY1 = bounds
    item.RegionSpatialFormat, item.RegionDataType = spatial_format, 1
    item.PhysicalUnitsXDirection, item.PhysicalUnitsYDirection = units
    item.PhysicalDeltaX, item.PhysicalDeltaY = spacing_cm
    return item


def write_dicom(path, frames, encoding="grey", regions=(), **fields):
    frames = np.reshape(frames, (-1, *np.shape(frames)[-2:]))
    dataset = FileDataset(path, {}, preamble=bytes(128), file_meta=FileMetaDataset())
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.SOPClassUID, dataset.SOPInstanceUID = uid.UltrasoundMultiFrameImageStorage, uid.generate_uid()
    dataset.Modality, dataset.PatientName = "US", "Madeup^Name"
    dataset.NumberOfFrames, dataset.Rows, dataset.Columns = frames.shape
    dataset.BitsAllocated, dataset.BitsStored, dataset.HighBit, dataset.PixelRepresentation = 8, 8, 7, 0
    dataset.SamplesPerPixel, dataset.PhotometricInterpretation = 1, "MONOCHROME2"
    dataset.PixelData = frames.tobytes()
    dataset.SequenceOfUltrasoundRegions = list(regions)
    ENCODINGS[encoding](dataset, frames)
    dataset.update(fields)
    if hasattr(dataset, "pixel_array_options"):
        dataset.save_as(path, enforce_file_format=True)
    else:
        dataset.is_little_endian, dataset.is_implicit_VR = True, False
        dataset.save_as(path, write_like_original=False)
    return path


def _encode_colour(dataset, interpretation, channels, planar=0):
    dataset.SamplesPerPixel, dataset.PhotometricInterpretation, dataset.PlanarConfiguration = 3, interpretation, planar
    dataset.PixelData = np.stack(channels, axis=1 if planar else -1).tobytes()


def _encode_monochrome1(dataset, frames):
    dataset.PhotometricInterpretation, dataset.PixelData = "MONOCHROME1", (255 - frames).tobytes()


def _encode_twelve_bits(dataset, frames):
    dataset.BitsAllocated, dataset.BitsStored, dataset.HighBit = 16, 12, 11
    dataset.PixelData = (frames.astype("<u2") * 16).tobytes()


def _encode_palette(dataset, frames):
    permutation = np.random.default_rng(0).permutation(256)
    dataset.PhotometricInterpretation, dataset.PixelData = "PALETTE COLOR", permutation[frames].astype("u1").tobytes()
    for offset in (1, 2, 3):
        dataset.add_new(0x00281100 + offset, "US", [256, 0, 16])
        dataset.add_new(0x00281200 + offset, "OW", (np.argsort(permutation) * 257).astype("<u2").tobytes())


def _build_compressor(interpretation, syntax, pillow_format, **options):
    def encode_frames(dataset, frames):
        if interpretation:
            _encode_colour(dataset, interpretation, [frames] * 3)
        streams = [io.BytesIO() for _ in frames]
        for frame, stream in zip(frames, streams, strict=True):
            Image.fromarray(frame).convert("RGB" if interpretation else "L").save(stream, pillow_format, **options)
        dataset.file_meta.TransferSyntaxUID = syntax
        dataset.PixelData = encapsulate([stream.getvalue() for stream in streams])
        dataset["PixelData"].is_undefined_length, dataset["PixelData"].VR = True, "OB"

    return encode_frames


ENCODINGS = {
    "grey": lambda dataset, frames: None,
    "monochrome1": _encode_monochrome1,
    "twelve-bits": _encode_twelve_bits,
    "palette": _encode_palette,
    "rgb": lambda dataset, frames: _encode_colour(dataset, "RGB", [frames] * 3),
    "rgb-planar": lambda dataset, frames: _encode_colour(dataset, "RGB", [frames] * 3, planar=1),
    "ybr": lambda dataset, frames: _encode_colour(dataset, "YBR_FULL", [frames, *[np.full_like(frames, 128)] * 2]),
    "rle": lambda dataset, frames: dataset.compress(uid.RLELossless),
    "jpeg-grey": _build_compressor(None, uid.JPEGBaseline8Bit, "JPEG", quality=95),
    "jpeg-ybr": _build_compressor("YBR_FULL_422", uid.JPEGBaseline8Bit, "JPEG", quality=95),
    "jpeg-ybr-labelled-rgb": _build_compressor("RGB", uid.JPEGBaseline8Bit, "JPEG", quality=95),
    "jpeg-2000": _build_compressor("RGB", uid.JPEG2000Lossless, "JPEG2000", no_jp2=True),
}
