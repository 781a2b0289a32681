"""Segmentation files (`.seg.nrrd`) that 3D Slicer opens."""

from pathlib import Path

import SimpleITK as sitk

from sonoplane.core.segmentation import Segmentation

SEGMENTATION_FILE = "segmentation.seg.nrrd"
SEGMENT_COLORS = ((0.35, 0.8, 1.0), (1.0, 0.65, 0.3), (0.55, 0.9, 0.5), (0.9, 0.5, 0.9))  # RGB, by label


def write_segmentation(path: Path, mask: Segmentation) -> None:
    """Write `mask` on its whole grid, with one named segment per structure."""
    image = mask.to_image()
    for index, structure in enumerate(mask.structures):
        fields = {
            "ID": structure,
            "Name": structure,
            "LabelValue": index + 1,
            "Layer": 0,
            "Color": " ".join(map(str, SEGMENT_COLORS[index % len(SEGMENT_COLORS)])),
            "Extent": " ".join(f"0 {count - 1}" for count in mask.grid_size),
        }
        for key, value in fields.items():
            image.SetMetaData(f"Segment{index}_{key}", str(value))
    image.SetMetaData("Segmentation_MasterRepresentation", "Binary labelmap")
    image.SetMetaData("Segmentation_ContainedRepresentationNames", "Binary labelmap|Closed surface|")
    sitk.WriteImage(image, str(path), useCompression=True, compressionLevel=1, imageIO="NrrdImageIO")
