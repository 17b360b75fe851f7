"""Turns the inner convolutions of a matching model's ONNX encoder into 8-bit ones. All else stays in float32.

Each channel gets a step of its own. ONNX Runtime's quantiser gives them all one, which makes the flow noisier.
"""

from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime
from numpy.typing import ArrayLike
from onnx import NodeProto, helper, numpy_helper

from fvo_ros.engine.trials import CAMERA, USUAL, varied_pairs

_NARROW = 16  # channels; a layer with fewer reads the pixels or gives the flow, and needs its precision
_ROOM = 1.2  # times the largest value in the trials; clipping harms far more than rounding
_OWN = 0.85  # a channel's range is its own to this power, and the widest one's to the rest


class _Grid(NamedTuple):
    """How a tensor is stored in bytes."""

    step: np.ndarray  # (channels, 1, 1)
    zero: np.uint8
    mean: np.ndarray  # of each channel at usual speeds, in steps


def _grids(model: onnx.ModelProto, tensors: Collection[str]) -> dict[str, _Grid]:
    probe = onnx.ModelProto.FromString(model.SerializeToString())
    probe.graph.output.extend(onnx.ValueInfoProto(name=name) for name in tensors)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(probe.SerializeToString(), options, providers=["CPUExecutionProvider"])
    image, previous, camera = session.get_inputs()
    features, seen = np.zeros(previous.shape, np.float32), defaultdict(list)
    for pair in varied_pairs():
        for frame in pair:
            given = {image.name: frame.reshape(image.shape).astype(np.float32), camera.name: CAMERA[None]}
            features, *values = session.run([model.graph.output[0].name, *tensors], given | {previous.name: features})
        for name, value in zip(tensors, values):
            seen[name].append([summary(value, (0, 2, 3)) for summary in (np.min, np.max, np.mean)])
    grids = {}
    for name, summaries in seen.items():
        least, most, mean = np.swapaxes(summaries, 0, 1)
        reach, zero = np.maximum(-least, most).max(0) + 1e-6, 128 * (least.min() < 0)
        reach = _ROOM * np.maximum(reach, reach.max() / 30) ** _OWN * reach.max() ** (1 - _OWN)
        step = (reach / (255 - zero)).astype(np.float32)
        grids[name] = _Grid(step[:, None, None], np.uint8(zero), mean[:USUAL].mean(0) / step)
    return grids


class _Rewriter:
    """The steps are folded into the weights, since the fast kernel takes one scale for a whole tensor."""

    def __init__(self, model: onnx.ModelProto, grids: dict[str, _Grid]) -> None:
        self._graph, self._grids = model.graph, grids
        self._one, self._in_bytes = self._constant(np.float32(1)), set[str]()

    def _constant(self, value: ArrayLike) -> str:
        name = f"int8_constant_{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def _add(self, operator: str, inputs: list[str], output: str) -> NodeProto:
        self._graph.node.append(helper.make_node(operator, inputs, [output]))
        return self._graph.node[-1]

    def convolve(self, layer: NodeProto, weight: np.ndarray, bias: np.ndarray, y: str, as_float: bool) -> None:
        """`y` may lie after a ReLU, whose work the byte's range then does."""
        x, one = layer.input[0], self._one
        given, made = self._grids[x], self._grids[y]
        x_grid, y_grid = ([one, self._constant(grid.zero)] for grid in (given, made))
        if x not in self._in_bytes:
            self._add("Mul", [x, self._constant(1 / given.step)], f"{x}_steps")
            self._add("QuantizeLinear", [f"{x}_steps", *x_grid], f"{x}_bytes")
        self._in_bytes |= {x, y}
        weight = weight * given.step / made.step[:, None]
        unit = np.abs(weight).max((1, 2, 3)) / 126 + np.float32(1e-7)
        weight /= unit[:, None, None, None]
        # Neighbouring inputs are alike, so each tap's rounding error is passed on to the next.
        sums = weight.reshape(*weight.shape[:2], -1).cumsum(2).round()
        whole = np.diff(sums, prepend=0).reshape(weight.shape)
        # The bias makes up for what rounding the weights takes from a usual input, or the flow would lean one way.
        bias = bias / made.step.ravel() / unit + (weight - whole).sum((2, 3)) @ given.mean
        kernel = map(self._constant, (whole.astype(np.int8), unit, np.int8(0)))
        inputs = [f"{x}_bytes", *x_grid, *kernel, *y_grid, self._constant(bias.round().astype(np.int32))]
        self._add("QLinearConv", inputs, f"{y}_bytes").attribute.extend(layer.attribute)
        if as_float:
            self._add("DequantizeLinear", [f"{y}_bytes", *y_grid], f"{y}_steps")
            self._add("Mul", [f"{y}_steps", self._constant(made.step)], y)


def quantise(path: Path) -> None:
    """In place. A graph without such convolutions, as a decoder is, stays as it was."""
    model = onnx.load(path)
    weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    nodes, readers = list(model.graph.node), defaultdict(list)
    for node in nodes:
        for name in node.input:
            readers[name].append(node)
    layers = [node for node in nodes if node.op_type == "Conv" and min(weights[node.input[1]].shape[:2]) >= _NARROW]
    if not layers:
        return
    ends = {}  # each layer's result, after a ReLU if that is all that reads it
    for layer in layers:
        after = readers[layer.output[0]]
        ends[layer.name] = (after[0] if [node.op_type for node in after] == ["Relu"] else layer).output[0]
    rewriter = _Rewriter(model, _grids(model, {*ends.values(), *(layer.input[0] for layer in layers)}))
    del model.graph.node[:]
    for node in nodes:
        if end := ends.get(node.name):
            as_float = any(reader.name not in ends for reader in readers[end])
            rewriter.convolve(node, weights[node.input[1]], weights[node.input[2]], end, as_float)
        elif node.output[0] not in ends.values():
            model.graph.node.append(node)
    read = {name for node in model.graph.node for name in node.input}
    kept = [tensor for tensor in model.graph.initializer if tensor.name in read]
    del model.graph.initializer[:]
    model.graph.initializer.extend(kept)
    onnx.save(model, path)
