"""GE Kretz volumes. The layout follows the reverse engineering of SlicerHeart, and is untested on real files."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from pathlib import Path

import numpy as np

from sonoplane.core.errors import InputError
from sonoplane.core.geometry import build_affine
from sonoplane.core.limits import check_volume_size
from sonoplane.core.reasons import Reason, ReasonCode
from sonoplane.core.volume import Volume
from sonoplane.readers.formats import KRETZ_SIGNATURE
from sonoplane.readers.scan_conversion import BeamGeometry, resample_to_cartesian

_Tag = tuple[int, int]  # group, element
_FILE_HEADER_LENGTH = 16
_ITEM_HEADER = struct.Struct("<HHI")  # group, element, payload length
_MAX_ITEM_COUNT = 100_000
_SAMPLE_COUNT, _BEAM_COUNT, _FAN_COUNT = (0xC000, 1), (0xC000, 2), (0xC000, 3)
_RADIAL_STEP, _FIRST_SAMPLE_OFFSET, _SWEEP_AXIS_OFFSET = (0xC100, 1), (0xC200, 1), (0xC200, 2)
_FAN_ANGLES, _BEAM_ANGLES = (0xC300, 1), (0xC300, 2)
_VOXELS, _CARTESIAN_SPACING = (0xD000, 1), (0x0010, 0x22)
_CINE_GROUPS = (0xD400, 0xD600)
_RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0])
_EXPORT_ADVICE = "save it again in GE 4D View as one volume, with wavelet compression set to none"


def is_kretz_volume(data: bytes) -> bool:
    """Return whether Kretz `data` declare more than one fan of beams, even if they are otherwise unreadable."""
    return any(tag == _FAN_COUNT and int.from_bytes(payload[:2], "little") > 1 for tag, payload, _ in _iter_items(data))


def parse_kretz_volume(data: bytes, path: Path) -> Volume:
    """Parse Kretz `data` as a raw volume, with scan conversion unless they are already Cartesian.

    Args:
        data: A `.vol` file, or the private element of a DICOM file.
        path: The file that error messages name.

    Raises:
        InputError: If `data` are compressed, truncated, corrupt, too large or a 4D cine.
    """
    items = _KretzItems.from_bytes(data, path)
    size = [int(items.parse_values(tag, "size", "<u2")[0]) for tag in (_SAMPLE_COUNT, _BEAM_COUNT, _FAN_COUNT)]
    check_volume_size(path, size)
    voxels = _parse_voxels(items, size)
    if items.is_truncated:  # with its angles missing, a sweep could be mistaken for a Cartesian grid
        raise items.build_error("a truncated GE Kretz file")
    is_resampled = _FAN_ANGLES in items.payloads or _BEAM_ANGLES in items.payloads
    if is_resampled:
        voxels, origin_ras, spacing_mm = resample_to_cartesian(voxels, _parse_beam_geometry(items, size))
    else:
        origin_ras, spacing_mm = np.zeros(3), _parse_cartesian_spacing_mm(items)
    return Volume(
        voxels,
        build_affine(_RAS_TO_LPS * spacing_mm, _RAS_TO_LPS @ origin_ras),
        scale_source="GE Kretz beam geometry" if is_resampled else "GE Kretz voxel size",
        reasons=(Reason(ReasonCode.KRETZ_UNVERIFIED),),
        is_resampled=is_resampled,
        is_preprocessed=False,
    )


@dataclass(frozen=True)
class _KretzItems:
    """The payload of the first item with each tag."""

    path: Path
    payloads: dict[_Tag, memoryview]
    is_truncated: bool

    @classmethod
    def from_bytes(cls, data: bytes, path: Path) -> "_KretzItems":
        if not data.startswith(KRETZ_SIGNATURE):
            raise InputError(f"{path}: not a GE Kretz volume, or a compressed volume; {_EXPORT_ADVICE}")
        payloads: dict[_Tag, memoryview] = {}
        is_truncated = False
        for tag, payload, declared_length in _iter_items(data):
            payloads.setdefault(tag, payload)
            is_truncated = len(payload) < declared_length
        return cls(path, payloads, is_truncated)

    def parse_values(self, tag: _Tag, field_name: str, dtype: str = "<f8", count: int = 1) -> np.ndarray:
        payload = self.payloads.get(tag, b"")
        values = np.frombuffer(payload, dtype) if len(payload) == count * np.dtype(dtype).itemsize else np.empty(0)
        if len(values) != count or not (np.abs(values) < 1e6).all():
            raise self.build_error(f"a corrupt GE Kretz file or an unknown variant (no valid {field_name})")
        return values

    def build_error(self, cause: str) -> InputError:
        return InputError(f"{self.path}: {cause}; {_EXPORT_ADVICE}")


def _iter_items(data: bytes) -> Iterator[tuple[_Tag, memoryview, int]]:
    """Yield each item's tag, payload and declared length, which exceeds the last payload of a truncated file."""
    view, offset = memoryview(data), _FILE_HEADER_LENGTH
    for _ in range(_MAX_ITEM_COUNT):
        if offset + _ITEM_HEADER.size > len(data):
            return
        group, element, length = _ITEM_HEADER.unpack_from(data, offset)
        offset += _ITEM_HEADER.size + length
        yield (group, element), view[offset - length : offset], length


def _parse_voxels(items: _KretzItems, size: list[int]) -> np.ndarray:
    if _VOXELS not in items.payloads:
        cause = "a 4D cine" if any(group in _CINE_GROUPS for group, _ in items.payloads) else "probably compressed"
        raise items.build_error(f"a GE Kretz file without uncompressed voxels, {cause}")
    byte_count, voxel_count = len(items.payloads[_VOXELS]), prod(size)
    if byte_count not in (voxel_count, voxel_count + voxel_count % 2):
        cause = "compressed or truncated" if byte_count < voxel_count else "corrupt or an unknown variant"
        raise items.build_error(f"a GE Kretz file with {byte_count:,} bytes for {voxel_count:,} voxels, {cause}")
    return np.frombuffer(items.payloads[_VOXELS], np.uint8, voxel_count).reshape(size[::-1])


def _parse_beam_geometry(items: _KretzItems, size: list[int]) -> BeamGeometry:
    sample_count, beam_count, fan_count = size
    step_mm = 1000 * items.parse_values(_RADIAL_STEP, "radial step")[0]
    geometry = BeamGeometry(
        radii_mm=(items.parse_values(_FIRST_SAMPLE_OFFSET, "sample offset")[0] + np.arange(sample_count)) * step_mm,
        beam_angles=items.parse_values(_BEAM_ANGLES, "beam angles", count=beam_count) - np.pi / 2,
        fan_angles=items.parse_values(_FAN_ANGLES, "sweep angles", count=fan_count) - np.pi / 2,
        axis_depth_mm=-items.parse_values(_SWEEP_AXIS_OFFSET, "sweep axis offset")[0] * step_mm,
    )
    if not geometry.is_plausible:
        raise items.build_error("a GE Kretz file with an implausible beam geometry")
    return geometry


def _parse_cartesian_spacing_mm(items: _KretzItems) -> float:
    spacing = float(items.parse_values(_CARTESIAN_SPACING, "voxel size")[0])
    if not 1e-6 < spacing < 10:
        raise items.build_error(f"a GE Kretz file with the invalid voxel size {spacing:g}")
    # The unit is unconfirmed, but no voxel is as small as 0.01 mm or as large as 0.01 m.
    return 1000 * spacing if spacing < 0.01 else spacing
