import shutil

import numpy as np
import onnx
import pytest
import torch
from sonoplane_training.networks.agent import Agent
from sonoplane_training.networks.length_unet import LengthUNet
from sonoplane_training.networks.pose_unet import PoseUNet
from sonoplane_training.networks.segmentation_unet import SegmentationUNet
from sonoplane_training.networks.sizes import NETWORK_SIZES
from sonoplane_training.networks.termination import TerminationNetwork
from sonoplane_training.onnx_files import borrow_weights, export_network, load_weights
from sonoplane_training.runner import write_manifest
from torch import nn

from sonoplane import InputError
from sonoplane.core.anatomy_loading import list_anatomies, load_anatomy
from sonoplane.core.model_directory import SHIPPED_MODEL_DIRECTORY
from sonoplane.inference.alignment.heatmaps import group_landmarks
from sonoplane.inference.calipers.custom_lengths import list_custom_lengths
from sonoplane.inference.runtime import load_model_set

SHIPPED_VOLUME_NETWORKS = [
    (name, path.stem) for name in list_anatomies() for path in sorted((SHIPPED_MODEL_DIRECTORY / name).glob("*.onnx"))
]


def build_network_and_inputs(network_name, anatomy, size):
    torch.manual_seed(0)
    cube = (torch.randn(1, 48, 48, 48),)
    match network_name:
        case "finder":
            return PoseUNet(1, 0, size.finder_channels), cube
        case "pose":
            return PoseUNet(4, 0, size.pose_channels), cube
        case "landmarks":
            return PoseUNet(4, len(anatomy.landmarks), size.pose_channels), cube
        case "localizer" | "segmenter":
            return SegmentationUNet(len(anatomy.structures), len(group_landmarks(anatomy))), cube
        case "agent":
            plane_count = len(anatomy.planes)
            slices = torch.randn(plane_count, 3, size.slice_pixels, size.slice_pixels)
            return Agent(plane_count, size), (slices, torch.arange(plane_count))
        case "termination":
            return TerminationNetwork(), (3 + torch.randn(16, 20, 8), torch.arange(16.0) % 2)
        case "lengths":
            return LengthUNet(len(list_custom_lengths(anatomy))), (torch.randn(1, 1, 96, 96),)
    raise AssertionError(f"no torch network for {network_name}.onnx")


@pytest.mark.parametrize(("anatomy_name", "network_name"), SHIPPED_VOLUME_NETWORKS)
def test_every_shipped_network_loads_strictly_and_equals_its_onnx_file(anatomy_name, network_name):
    model_set = load_model_set(anatomy_name)
    size = NETWORK_SIZES[model_set.get_setting("size")]
    network, inputs = build_network_and_inputs(network_name, load_anatomy(anatomy_name), size)
    # The agent's auxiliary head is the only layer that is not exported.
    load_weights(network, model_set.directory / f"{network_name}.onnx", partial_layers=["encoder.coordinates"])
    with torch.no_grad():
        outputs = network.eval()(*inputs)
    expected_outputs = model_set.run_network(network_name, *(tensor.numpy() for tensor in inputs))
    for actual, expected in zip(outputs if isinstance(outputs, tuple) else [outputs], expected_outputs, strict=True):
        np.testing.assert_allclose(actual, expected, atol=2e-3)


def build_linear_network(**output_counts):
    network = nn.Sequential()
    for name, output_count in output_counts.items():
        network.add_module(name, nn.Linear(3, output_count))
    return network


@pytest.fixture
def exported_network(tmp_path):
    """A network with the layers `body` and `head`, and the path of its ONNX file."""
    network = build_linear_network(body=3, head=2)
    export_network(network, (torch.randn(2, 3),), tmp_path / "network.onnx")
    return network, tmp_path / "network.onnx"


@pytest.mark.parametrize(
    ("output_counts", "partial_layers", "expected_message"),
    [
        ({"trunk": 3, "head": 2}, [], "trunk.weight is missing"),
        ({"body": 3}, [], "head.weight is unexpected"),
        ({"body": 3, "head": 4}, [], r"head.weight has shape \(2, 3\), expected \(4, 3\)"),
        ({"body": 3, "renamed_head": 2}, ["renamed_head"], "head.weight is unexpected"),
    ],
)
def test_an_unmatched_tensor_is_refused(output_counts, partial_layers, expected_message, exported_network):
    with pytest.raises(InputError, match=rf"network\.onnx: .*{expected_message}"):
        load_weights(build_linear_network(**output_counts), exported_network[1], partial_layers)


def test_declared_heads_and_borrowed_networks_load_partially(exported_network):
    source, path = exported_network
    extended_network = build_linear_network(body=3, head=4, new_head=1)
    load_weights(extended_network, path, partial_layers=["head", "new_head"])
    borrowing_network = build_linear_network(trunk=3, head=4)
    borrow_weights(borrowing_network, path)
    for network in (extended_network, borrowing_network):
        assert torch.equal(network.head.weight[:2], source.head.weight.half().float())


def test_a_damaged_file_is_named(tmp_path):
    (tmp_path / "network.onnx").write_text("not a network")
    with pytest.raises(InputError, match=r"network\.onnx: not a valid ONNX file"):
        load_weights(build_linear_network(body=3), tmp_path / "network.onnx")


def test_the_engine_refuses_a_network_with_external_weights(tmp_path):
    """ONNX lets a network keep its weights in any file. Those of a model set must be self-contained."""
    directory = shutil.copytree(SHIPPED_MODEL_DIRECTORY / "fetal-brain", tmp_path / "fetal-brain")
    path = directory / "finder.onnx"
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="weights")
    write_manifest(directory, "MIT", {})
    with pytest.raises(InputError, match=r"finder\.onnx: ONNX Runtime cannot"):
        load_model_set("fetal-brain", tmp_path).run_network("finder", np.zeros((1, 48, 48, 48), np.float32))
