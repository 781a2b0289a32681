"""The 2D networks, and their compatibility with stored ONNX files. No test downloads pretrained weights."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from sonoplane_training.commands.calipers import BACKBONE_NAMES
from sonoplane_training.networks.caliper_contour import ContourNetwork
from sonoplane_training.networks.caliper_heatmaps import HeatmapNetwork
from sonoplane_training.networks.image_backbones import BACKBONE_BUILDERS
from sonoplane_training.onnx_files import export_network, load_weights, read_weights
from torch.optim.swa_utils import update_bn

from sonoplane.core.model_directory import SHIPPED_MODEL_DIRECTORY
from sonoplane.core.views import ORGANS
from sonoplane.inference.calipers.contour_band import BAND_SHAPE
from sonoplane.inference.calipers.sampling import DETAIL_SHAPE, FRAME_SHAPE
from sonoplane.inference.runtime import load_model_set

# Tensor shapes by name, of networks with 5 heatmaps and 6 classes exported before the backbones came from timm.
STORED_TENSOR_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "format_1" / "image_networks"
MODEL_SET_NAMES = {organ.model_set for organ in ORGANS.values()} | {ORGANS["head"].intracranial_model_set}
SHIPPED_NETWORK_PATHS = sorted(
    path for name in MODEL_SET_NAMES for path in (SHIPPED_MODEL_DIRECTORY / name).glob("*.onnx")
)


def test_command_offers_every_backbone():
    assert tuple(BACKBONE_BUILDERS) == BACKBONE_NAMES


@pytest.mark.parametrize("backbone_name", BACKBONE_BUILDERS)
def test_backbone_predicts_heatmaps_at_stride_4_and_receives_gradients(backbone_name):
    network = HeatmapNetwork(backbone_name, heatmap_count=4, class_count=3, pretrained=False).train()
    heatmaps, logits = network(torch.rand(2, 1, 64, 96))
    (heatmaps.mean() + logits.mean()).backward()
    assert (heatmaps.shape, logits.shape) == ((2, 4, 16, 24), (2, 3))
    assert any(parameter.grad is not None and parameter.grad.any() for parameter in network.backbone.parameters())


@pytest.mark.parametrize("path", SHIPPED_NETWORK_PATHS, ids=lambda path: path.stem)
def test_shipped_network_loads_strictly_and_matches_its_onnx_outputs(path):
    model_set, name = load_model_set(path.parent.name), path.stem
    if name == ORGANS["head"].contour_network:
        network, input_shape = ContourNetwork(), BAND_SHAPE
    else:
        settings = model_set.get_setting(name)
        output_counts = 2 * len(settings["pairs"]) + 1, len(settings["classes"])
        network = HeatmapNetwork(settings["backbone"], *output_counts, pretrained=False)
        input_shape = DETAIL_SHAPE if name == "detail" else FRAME_SHAPE
    load_weights(network, path)
    images = np.random.default_rng(0).random((2, 1, *input_shape), dtype=np.float32)
    with torch.no_grad():
        outputs = network.eval()(torch.tensor(images))
    for actual, expected in zip(outputs, model_set.run_network(name, images), strict=True):
        np.testing.assert_allclose(actual.numpy(), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("backbone_name", ["compact", "efficientnet", "hrnet"])
def test_unshipped_backbone_exports_format_1_tensors_and_reloads_strictly(backbone_name, tmp_path):
    stored_shapes = json.loads((STORED_TENSOR_DIRECTORY / f"{backbone_name}.json").read_text())
    torch.manual_seed(0)
    images = torch.rand(2, 1, 64, 96)
    network, path = HeatmapNetwork(backbone_name, 5, 6, pretrained=False), tmp_path / "network.onnx"
    for tensor in network.state_dict().values():
        if tensor.ndim == 1:
            tensor += 0.05 * torch.rand_like(tensor)  # as after training; equal tensors are slow to export
    update_bn([images], network)  # with the initial statistics, HRNet's activations grow to 1e6
    export_network(network, (images,), path)
    assert {name: list(weight.shape) for name, weight in read_weights(path).items()} == stored_shapes
    load_weights(network, path)
