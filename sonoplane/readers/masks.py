"""Label map files: Slicer segmentations (`.seg.nrrd`), and masks in any volume format."""

from itertools import count, takewhile
from pathlib import Path

import numpy as np

from sonoplane.core.errors import InputError
from sonoplane.core.names import normalize_name
from sonoplane.core.segmentation import Segmentation
from sonoplane.readers.formats import ITK_IMAGE_IOS, detect_format
from sonoplane.readers.itk import read_itk_header
from sonoplane.readers.volume import read_raw_volume


def read_mask(path: Path, structures: tuple[str, ...]) -> Segmentation:
    """Read a label map on its stored grid, which may differ from that of its volume.

    A Slicer segmentation is matched to `structures` by segment name. Otherwise structure n has the value n, and a
    single structure may have any constant non-zero value.

    Raises:
        InputError: If the file is unreadable, or its values cannot be matched to `structures`.
    """
    volume = read_raw_volume(path)
    layers = volume.voxels.reshape(*volume.voxels.shape[:3], -1)
    segments, labels = _read_segments(path), np.zeros(layers.shape[:3], np.uint8)
    if len(segments) > 1 or (segments and len(structures) > 1):
        for label, structure in enumerate(structures, 1):
            if normalize_name(structure) not in segments:
                raise InputError(f"{path}: no segment is named {structure!r} (segments: {', '.join(segments)})")
            layer, value = segments[normalize_name(structure)]
            labels[layers[..., layer] == value] = label
    else:
        values = np.unique(layers[layers != 0])
        if len(structures) == 1 and len(values) <= 1:
            labels[layers.any(axis=3)] = 1
        elif np.isin(values, np.arange(1, len(structures) + 1)).all():
            labels[:] = layers.max(axis=3)
        else:
            raise InputError(
                f"{path}: has the values {values[:8].tolist()}; expected one value per structure of {structures}"
            )
    return Segmentation.from_array(labels, volume.index_to_world, structures)


def _read_segments(path: Path) -> dict[str, tuple[int, int]]:
    """Return the layer and label value of each segment in a Slicer header, by normalized name."""
    if path.is_dir() or (file_format := detect_format(path)) not in ITK_IMAGE_IOS:
        return {}
    header = read_itk_header(path, file_format)
    fields = {key: header.GetMetaData(key) for key in header.GetMetaDataKeys() if key.startswith("Segment")}
    return {
        normalize_name(fields[f"Segment{index}_Name"]): (
            int(fields.get(f"Segment{index}_Layer", index)),
            int(fields.get(f"Segment{index}_LabelValue", 1)),
        )
        for index in takewhile(lambda index: f"Segment{index}_Name" in fields, count())
    }
