"""The scans of the benchmarks. Each is simulated on first use."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from sonoplane.core.geometry import build_affine
from sonoplane.core.volume import Volume
from sonoplane.interactive.tasks import simulate_image
from sonoplane.simulation.phantom import Phantom, simulate_phantom

VOLUME_SIDES, IMAGE_WIDTHS = (128, 256, 512), (400, 1000, 2000)


@dataclass(frozen=True)
class BenchmarkScan:
    title: str
    path: Path
    anatomy: str | None = None  # None for an image
    mm_per_pixel: float | None = None


class BenchmarkInputs:
    """Simulated scans in `directory`, and the optional real scans of the command line."""

    def __init__(self, directory, head_path, uterus_path, image_path, mm_per_pixel):
        self.directory = directory
        self._real_heads = _list_real_scan("Real head", head_path, anatomy="fetal-brain")
        self._real_uteri = _list_real_scan("Real uterus", uterus_path, anatomy="uterus")
        self._real_images = _list_real_scan("Real head image", image_path, mm_per_pixel=mm_per_pixel)

    def get_volume(self, side_voxels, anatomy="fetal-brain"):
        return _write_volume(self.directory, anatomy, side_voxels)

    def get_image(self, width_px, plane_name="TT", anatomy="fetal-brain"):
        return _write_image(self.directory, anatomy, plane_name, width_px)

    def list_head_volumes(self):
        return [*self._real_heads, *map(self.get_volume, VOLUME_SIDES)]

    def list_uterus_volumes(self):
        return [*self._real_uteri, *(self.get_volume(side_voxels, "uterus") for side_voxels in VOLUME_SIDES)]

    def list_head_images(self):
        return [*self._real_images, *map(self.get_image, IMAGE_WIDTHS)]


def _list_real_scan(title, path, anatomy=None, mm_per_pixel=None):
    return [BenchmarkScan(title, path.absolute(), anatomy, mm_per_pixel)] if path else []


@cache
def _write_volume(directory, anatomy, side_voxels):
    """Resample a phantom to a cube of `side_voxels`."""
    phantom = simulate_phantom(anatomy, seed=500 + side_voxels)
    center, side_mm = phantom.volume.bounding_cube
    directions = phantom.volume.index_to_world[:3, :3] / phantom.volume.spacing
    frame = build_affine(directions * side_mm / side_voxels, center)
    voxels = phantom.volume.sample_grid(frame, (side_voxels,) * 3).astype(np.uint8)
    index_to_world = frame @ build_affine(np.eye(3), [-(side_voxels - 1) / 2] * 3)
    path = directory / f"{anatomy}-{side_voxels}.nrrd"
    Phantom(Volume(voxels, index_to_world), phantom.ground_truth).save(path)
    return BenchmarkScan(f"{anatomy}, {side_voxels} cubed", path, anatomy)


@cache
def _write_image(directory, anatomy, plane_name, width_px):
    """Centre a plane of a phantom in a 4:3 frame."""
    image = simulate_image(simulate_phantom(anatomy, seed=700, weeks=24), plane_name)
    height_px, path = 3 * width_px // 4, directory / f"{plane_name}-{width_px}.png"
    frame = Image.new("L", (width_px, height_px))
    frame.paste(Image.fromarray(image.frames[0]).resize((height_px, height_px)), ((width_px - height_px) // 2, 0))
    frame.save(path)
    mm_per_pixel = image.regions[0].mm_per_pixel[0] * len(image.frames[0]) / height_px
    return BenchmarkScan(f"{plane_name} image, {width_px} wide", path, None, mm_per_pixel)
