"""Export of torch networks to ONNX, and import of their weights for further training.

The tensor names in the files are torch attribute names, so renaming a layer changes the stored format.
"""

import copy
import io
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from google.protobuf.message import DecodeError
from onnx import numpy_helper
from torch import Tensor, nn

from sonoplane.core.errors import InputError
from sonoplane.inference.runtime import open_session, run_session

FLOAT16_SUFFIX = ".fp16"
MAX_REPORTED_TENSOR_COUNT = 4


def export_network(
    network: nn.Module, examples: tuple[Tensor, ...], path: Path, dynamic_axes: tuple[int, ...] = (0,)
) -> None:
    """Write a network as ONNX with 16-bit weights, after checking that its outputs equal those of torch.

    Args:
        network: The network, which is not modified.
        examples: One tensor per input, for tracing and for the comparison.
        path: The file to write.
        dynamic_axes: The axes of the inputs that may have any length.
    """
    network = copy.deepcopy(network).cpu().eval()
    examples = tuple(example.cpu() for example in examples)
    for parameter in network.parameters():
        if parameter.ndim > 1:
            parameter.data = parameter.data.half().float()
    input_names = [f"input{index}" for index in range(len(examples))]
    axis_names = {
        name: {axis: f"{name}_{axis}" for axis in dynamic_axes if axis < example.ndim}
        for name, example in zip(input_names, examples, strict=True)
    }
    buffer: Any = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        # Without constant folding, the weights keep their torch names, which `load_weights` relies on.
        torch.onnx.export(
            network, examples, buffer, input_names=input_names, dynamic_axes=axis_names, opset_version=17,
            do_constant_folding=False, dynamo=False,
        )  # fmt: skip
    model = onnx.load_from_string(buffer.getvalue())
    for node in model.graph.node:
        node.doc_string = ""  # holds the source paths of the exporting machine
    _convert_weights_to_float16(model.graph)
    payload = model.SerializeToString()
    with torch.no_grad():
        torch_outputs = network(*examples)
    torch_outputs = torch_outputs if isinstance(torch_outputs, tuple) else (torch_outputs,)
    onnx_outputs = run_session(open_session(payload), *(example.contiguous().numpy() for example in examples))
    for actual, expected in zip(onnx_outputs, torch_outputs, strict=True):
        np.testing.assert_allclose(actual, expected.numpy(), rtol=1e-3, atol=2e-3, err_msg=f"{path} differs from torch")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(payload)


def _convert_weights_to_float16(graph: onnx.GraphProto) -> None:
    """Store each losslessly convertible weight as float16, followed by a cast to float32."""
    for initializer in graph.initializer:
        values, name = numpy_helper.to_array(initializer), initializer.name
        if values.dtype == np.float32 and values.ndim > 1 and np.array_equal(values.astype(np.float16), values):
            stored_name = name + FLOAT16_SUFFIX
            initializer.CopyFrom(numpy_helper.from_array(values.astype(np.float16), stored_name))
            graph.node.insert(0, onnx.helper.make_node("Cast", [stored_name], [name], to=onnx.TensorProto.FLOAT))


def read_weights(path: Path) -> dict[str, np.ndarray]:
    """Read the tensors of an exported network, by torch name."""
    try:
        graph = onnx.load(path).graph
    except DecodeError as error:
        raise InputError(f"{path}: not a valid ONNX file ({error})") from error
    weights = {tensor.name.removesuffix(FLOAT16_SUFFIX): numpy_helper.to_array(tensor) for tensor in graph.initializer}
    # The exporter stores equal tensors once, and defines the duplicates by Identity nodes.
    for node in graph.node:
        if node.op_type == "Identity" and node.input[0] in weights:
            weights[node.output[0]] = weights[node.input[0]]
    return weights


def load_weights(network: nn.Module, path: Path, partial_layers: Sequence[str] = ()) -> None:
    """Set all weights of a network from its exported file.

    Args:
        network: The network to modify.
        path: An ONNX file from `export_network`.
        partial_layers: Attribute paths, such as "heatmaps.1", of layers that are new, resized or never exported. They
            load as in `borrow_weights`.

    Raises:
        InputError: If the file has a tensor that the network lacks or, outside `partial_layers`, lacks a tensor of
            the network or has it in another shape.
    """
    weights, state = read_weights(path), network.state_dict()
    partial_prefixes = tuple(f"{layer}." for layer in partial_layers)
    mismatches = []
    for name, tensor in state.items():
        if name.startswith(partial_prefixes) or name.endswith("num_batches_tracked"):
            continue
        if name not in weights:
            mismatches.append(f"{name} is missing")
        elif weights[name].shape != tensor.shape:
            mismatches.append(f"{name} has shape {weights[name].shape}, expected {tuple(tensor.shape)}")
    mismatches += [f"{name} is unexpected" for name in weights if name not in state]
    if mismatches:
        raise InputError(
            f"{path}: {len(mismatches)} tensors do not match {type(network).__name__}: "
            + "; ".join(mismatches[:MAX_REPORTED_TENSOR_COUNT])
        )
    _copy_overlapping_weights(weights, network)


def borrow_weights(network: nn.Module, path: Path) -> None:
    """Initialise a network from the exported file of a different one.

    Tensors are matched by name, and only the index range that both have is copied. So a network that is narrower, or
    has more landmarks or planes, keeps its random initialisation for the remainder.
    """
    _copy_overlapping_weights(read_weights(path), network)


def _copy_overlapping_weights(weights: dict[str, np.ndarray], network: nn.Module) -> None:
    for name, tensor in network.state_dict().items():
        if name in weights and weights[name].ndim == tensor.ndim:
            overlap = tuple(map(slice, np.minimum(weights[name].shape, tensor.shape)))
            tensor[overlap] = torch.tensor(weights[name][overlap])
