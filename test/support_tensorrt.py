"""Runs the product's torch-tensorrt conversion where there is no GPU: python support_tensorrt.py MODEL PRECISION.

Lowering, converters and TensorRT-RTX's builder are real. What asks for a card is answered here: the device's
number and kind, the compiled runtime, and loading the finished engine. Hence a process of its own.
"""

import json
import os
import sys
import tempfile
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import torch
from support_models import any_model

from fvo_ros.model.graphs import graph


def graphs(model, precision, batch=1):
    """Both graphs, as engines are given them."""
    network = model.load(half=precision == "float16")
    encode, inputs = graph(network, "encode", batch)
    with torch.no_grad():
        return [(encode, inputs), graph(network, "decode", batch, encode(*inputs)[1].shape[1:])]


def main(name, precision):
    import tensorrt_rtx_bindings

    sys.modules["tensorrt_rtx"] = tensorrt_rtx_bindings
    torch.cuda.get_device_capability, torch.cuda.current_device = lambda *_: (8, 9), lambda: 0
    torch._C._CudaDeviceProperties = object
    is_file = os.path.isfile
    with patch("os.path.isfile", lambda path: is_file(path) and "libtorchtrt" not in str(path)):
        from torch_tensorrt.dynamo.conversion import _TRTInterpreter as converter

    from fvo_ros.engine.tensorrt import convert

    engine = partial(SimpleNamespace, get_aliased_input_tensor=lambda _name: None)
    loaded = SimpleNamespace(deserialize_cuda_engine=lambda plan: engine(serialize=lambda: plan))
    converter.trt.Runtime = lambda _logger: loaded
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.object(converter.TRTInterpreter, "run", autospec=True, side_effect=converter.TRTInterpreter.run) as run,
    ):
        for module, inputs in graphs(any_model(name, Path(folder)), precision, batch=1 if name == "small" else 2):
            plan, ports = convert(module, inputs, Path(folder))
            network = run.call_args.args[0].ctx.net
            sides = {
                "inputs": map(network.get_input, range(network.num_inputs)),
                "outputs": map(network.get_output, range(network.num_outputs)),
            }
            built = {side: {x.name: list(x.shape) for x in tensors} for side, tensors in sides.items()}
            print(json.dumps({"bytes": len(plan), "ports": ports, "built": built}))


if __name__ == "__main__":
    main(*sys.argv[1:])
