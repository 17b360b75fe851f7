"""Every graph builds as a TensorRT engine. TensorRT-RTX can do that without a GPU; running one needs a card."""

import json
from importlib.util import find_spec

import pytest
import support_tensorrt
from support_models import any_model, python

from fvo_ros.engine.onnx_export import export_onnx

# Half precision runs the operators of float32 and casts besides, so one ViT stands for the fall-back.
CASES = [("small", "float32"), ("croco", "float32"), *((name, "float16") for name in ("croco", "dinov2", "paper"))]


@pytest.mark.parametrize(("name", "precision"), CASES)
def test_every_graph_builds_from_onnx(name, precision, tmp_path):
    trt = pytest.importorskip("tensorrt_rtx_bindings", reason="TensorRT-RTX has wheels for x86-64 only")
    logger = trt.Logger(trt.Logger.ERROR)
    for module, inputs in support_tensorrt.graphs(any_model(name, tmp_path), precision):
        export_onnx(module, inputs, tmp_path / "graph.onnx")
        builder = trt.Builder(logger)
        network = builder.create_network()
        parser = trt.OnnxParser(network, logger)
        parsed = parser.parse_from_file(str(tmp_path / "graph.onnx"))
        assert parsed, [parser.get_error(i).desc() for i in range(parser.num_errors)]
        assert network.num_inputs == len(inputs)
        layers = [network.get_layer(i) for i in range(network.num_layers)]
        norms = [layer.get_input(0).dtype for layer in layers if layer.type == trt.LayerType.NORMALIZATION]
        assert set(norms) == {trt.float32} or (name == "small" and not norms)
        assert builder.build_serialized_network(network, builder.create_builder_config()) is not None


@pytest.mark.skipif(not find_spec("torch_tensorrt"), reason="needs torch-tensorrt-rtx: see docs/engines.md")
@pytest.mark.parametrize(("name", "precision"), CASES)
def test_torch_tensorrt_makes_one_engine_of_every_graph(name, precision):
    result = python(support_tensorrt.__file__, name, precision)
    assert result.returncode == 0, result.stderr[-3000:]
    encode, decode = map(json.loads, result.stdout.splitlines())
    for graph in encode, decode:
        assert graph["bytes"] > 0
        assert graph["ports"] == graph["built"]
