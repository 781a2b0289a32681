import pickle

import numpy as np
import pytest

from sonoplane.core.geometry import build_affine, build_rotation
from sonoplane.core.reasons import Reason
from sonoplane.core.volume import Volume, build_image

INDEX_TO_WORLD = build_affine(build_rotation([0.3, -0.5, 0.2]) * [0.4, 0.5, -0.6], [5, -7, 9])


@pytest.fixture
def voxels():
    return np.random.default_rng(0).integers(3, 200, (32, 36, 40), dtype=np.uint8)


@pytest.mark.parametrize("is_preprocessed", [True, False])
def test_pickle_contains_the_fields_but_not_the_pyramid(is_preprocessed, voxels):
    metadata = {
        "is_spacing_known": False,
        "scale_source": "given",
        "reasons": (Reason.from_text("Check the scale."),),
        "is_resampled": True,
        "is_preprocessed": is_preprocessed,
    }
    volume = Volume(voxels, INDEX_TO_WORLD, 3.0, **metadata)
    frame = build_affine(2 * np.eye(3), volume.center)
    expected = volume.sample_grid(frame, (4, 5, 6))
    payload = pickle.dumps(volume)
    assert len(payload) < voxels.nbytes + 2000
    restored = pickle.loads(payload)
    assert {name: getattr(restored, name) for name in metadata} == metadata
    np.testing.assert_array_equal(restored.sample_grid(frame, (4, 5, 6)), expected)


def test_only_a_preprocessed_volume_copies_its_voxels(voxels):
    assert not np.shares_memory(Volume(voxels, INDEX_TO_WORLD).voxels, voxels)
    assert Volume(voxels, INDEX_TO_WORLD, is_preprocessed=False).voxels is voxels


def test_raw_volume_keeps_the_geometry_and_channels_of_an_image(voxels):
    rgb_voxels = np.stack([voxels, voxels // 2, voxels // 3], axis=-1)
    volume = Volume.from_image(build_image(rgb_voxels, INDEX_TO_WORLD))
    assert not volume.is_preprocessed
    np.testing.assert_array_equal(volume.voxels, rgb_voxels)
    np.testing.assert_allclose(volume.index_to_world, INDEX_TO_WORLD, atol=1e-12)
